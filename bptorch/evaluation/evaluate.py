"""A fit, judged on its dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.evaluation.baselines import linear_model
from bptorch.evaluation.scores import Scores, class_scores, finite, mean, mean_and_spread, regression_scores
from bptorch.model.fitted import LEVEL, Model
from bptorch.record import FitRecord

# One round of cross-validation: the rows it learnt from, the rows it held out, and its model.
Round = tuple[np.ndarray, np.ndarray, Model]


@dataclass(frozen=True)
class Evaluation:
    """The arrays have a row for each of the dataset's.

    ``actual`` and ``predicted`` are (rows, targets) numbers, with NaN in unlabelled rows; or for classes
    (rows,) positions in ``classes``, with -1.
    """

    dataset: Dataset
    fit: FitRecord
    seed: int
    classes: list[Any] | None  # the model's, then any that only test rows have
    values: np.ndarray  # ``Model.values``
    actual: np.ndarray
    predicted: np.ndarray
    scores: dict[str, Scores | None]  # "train", "validation" and "test"
    baselines: dict[str, Scores | None]  # on the test rows
    intervals: Scores | None
    cross_validation: Scores | None

    @property
    def held_out(self) -> str:
        """The split to judge by: the test rows, or the training rows if there are none."""
        return "test" if self.scores["test"] else "train"


@np.errstate(all="ignore")  # a wild test row may overflow; its scores then become None
def evaluate(dataset: Dataset, fit: FitRecord, seed: int, rounds: Sequence[Round] = ()) -> Evaluation:
    judge = _Judge(dataset, fit.model)
    train, test = dataset.rows("train"), dataset.rows("test")
    values = fit.model.values(dataset.inputs)
    predicted = judge.answers(fit.model, values)
    validation = None
    if fit.validation is not None:
        known = ~np.isnan(fit.validation).any(axis=1)
        validation = judge.score(train[known], judge.answers(fit.model, fit.validation[known]))
    return Evaluation(
        dataset=dataset,
        fit=fit,
        seed=seed,
        classes=judge.classes,
        values=values,
        actual=judge.actual,
        predicted=predicted,
        scores={
            "train": judge.score(train, predicted[train]),
            "validation": validation,
            "test": judge.score(test, predicted[test]),
        },
        baselines=_baselines(judge, seed),
        intervals=_intervals(fit.model, judge.actual[test], predicted[test]),
        cross_validation=_cross_validation(judge, rounds, seed) if len(rounds) else None,
    )


class _Judge:
    """Scores any model on any rows, with one numbering of the classes."""

    def __init__(self, dataset: Dataset, model: Model) -> None:
        self.dataset, self.names = dataset, model.targets.names
        self.classes: list[Any] | None = None
        if model.targets.classes is None:
            self.actual = dataset.targets.to_numpy(dtype=float)
        else:
            labels = dataset.targets.iloc[:, 0]
            self.classes = list(dict.fromkeys([*model.targets.classes, *labels.dropna().unique().tolist()]))
            self.actual = self._positions(labels)

    def answers(self, model: Model, values: np.ndarray) -> np.ndarray:
        if model.targets.classes is None:
            return values
        return self._positions(model.targets.classes)[values.argmax(axis=1)]

    def score(self, rows: np.ndarray, predicted: np.ndarray) -> Scores | None:
        if not len(rows):
            return None
        if self.classes is None:
            return regression_scores(self.actual[rows], predicted, self.names)
        return class_scores(self.actual[rows], predicted, self.classes)

    def score_model(self, model: Model, rows: np.ndarray) -> Scores | None:
        return self.score(rows, self.answers(model, model.values(self.dataset.inputs.iloc[rows])))

    def _positions(self, labels: Any) -> np.ndarray:
        return pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))


def _baselines(judge: _Judge, seed: int) -> dict[str, Scores | None]:
    dataset = judge.dataset
    train, test = dataset.rows("train"), dataset.rows("test")
    scores = {"linear": judge.score_model(linear_model(dataset, train, seed), test) if len(test) else None}
    if dataset.last_value is not None:
        scores["last_value"] = judge.score(test, dataset.last_value.to_numpy(dtype=float)[test])
    if judge.classes is None:
        means = [mean(column) for column in judge.actual[train].T]
        scores["mean"] = judge.score(test, np.tile(means, (len(test), 1)))
    else:
        scores["majority"] = judge.score(test, np.full(len(test), np.bincount(judge.actual[train]).argmax()))
    return scores


def _intervals(model: Model, actual: np.ndarray, predicted: np.ndarray) -> Scores | None:
    if (margin := model.margin()) is None:
        return None
    covered = np.abs(actual - predicted) <= margin
    names = list(enumerate(model.targets.names))
    return {
        "level": LEVEL,
        "half_width": {name: finite(margin[i]) for i, name in names},
        "test_coverage": {name: float(covered[:, i].mean()) if len(actual) else None for i, name in names},
    }


def _cross_validation(judge: _Judge, rounds: Sequence[Round], seed: int) -> Scores:
    measure = "rmse" if judge.classes is None else "accuracy"

    def gathered(scores: list[Scores]) -> Scores:
        group = mean_and_spread([one[measure] for one in scores])
        if "per_target" in scores[0]:
            group["per_target"] = {
                name: gathered([one["per_target"][name] for one in scores]) for name in judge.names
            }
        return group

    network = [judge.score_model(model, held) for _, held, model in rounds]
    linear = [judge.score_model(linear_model(judge.dataset, rows, seed), held) for rows, held, _ in rounds]
    return {
        "rounds": len(rounds),
        "measure": measure,
        **gathered([scores for scores in network if scores]),
        "linear": gathered([scores for scores in linear if scores]),
    }
