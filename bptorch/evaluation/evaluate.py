"""A fit, judged on its dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.cells import Cell
from bptorch.data.cleaning import outliers_among
from bptorch.data.dataset import Dataset
from bptorch.ensembles.record import FitRecord
from bptorch.evaluation.baselines import baseline_values
from bptorch.evaluation.scorer import Comparison, Scorer
from bptorch.evaluation.scores import Scores, beyond, finite, mean_and_spread
from bptorch.evaluation.steps import step_scores
from bptorch.forecast.steps import coming
from bptorch.model.core import LEVEL, Model


class Round(NamedTuple):
    """A model, the rows that it learnt from, and rows that informed nothing in it."""

    rows: np.ndarray
    held: np.ndarray
    model: Model
    teacher: Model | None = None  # the blend that it was distilled from


@dataclass(frozen=True)
class Evaluation:
    """The arrays have a row for each of the dataset's.

    ``actual`` and ``predicted`` are (rows, targets) numbers, with NaN where nothing was measured; or for
    classes (rows,) positions in ``classes``, with -1.
    """

    dataset: Dataset
    fit: FitRecord  # with a forecast at its last step alone
    saved: Model  # the fit's model, unless it then learnt the test rows too
    seed: int
    classes: list[Any] | None  # the model's, then any that only test rows have
    fitted: np.ndarray  # ``Model.values``, with a column for each of ``classes``
    values: np.ndarray  # the same, but from a round that held the row out if that is how the score is made
    margins: np.ndarray | None  # of the intervals around ``values``
    actual: np.ndarray
    predicted: np.ndarray
    held: np.ndarray  # the rows of the test score
    wild: list[Cell]
    scores: dict[str, Scores | None]  # "train", "validation", "test", and "test_without_wild"
    baselines: dict[str, Scores | None]  # on the rows of the test score
    baselines_without_wild: dict[str, Scores | None]  # empty if none of those rows is wild
    comparisons: list[Comparison]  # that the network did not win
    intervals: Scores | None
    cross_validation: Scores | None
    steps: list[Scores]  # of a forecast

    @property
    def kind(self) -> str:
        return "cross_validation" if self.dataset.cross_validated and len(self.held) else "test_rows"

    @property
    def held_out(self) -> str:
        """The split to judge by: the test rows, or the training rows if there are none."""
        if self.kind == "cross_validation":
            return self.kind
        return "test" if self.scores["test"] else "train"

    @property
    def split(self) -> np.ndarray:
        """What each row's ``values`` are."""
        if self.kind != "cross_validation":
            return self.dataset.split
        return np.where(np.isin(np.arange(len(self.values)), self.held), self.kind, self.dataset.split)

    def rows(self, split: str) -> np.ndarray:
        """Those to draw: a wild row would squeeze all others into a corner."""
        return self.sound(np.flatnonzero(self.split == split))

    def sound(self, rows: np.ndarray) -> np.ndarray:
        """Those of these rows that have no wild cell."""
        return rows[~np.isin(rows, [cell.row for cell in self.wild])]


class _HeldOut:
    """What the rounds' models, and baselines that learn the same rows, say of the rows that they held out."""

    def __init__(
        self,
        scorer: Scorer,
        rounds: Sequence[Round],
        answers: Iterable[tuple[np.ndarray, np.ndarray]],
        seed: int,
        guard: bool,
        rivals: bool,
    ) -> None:
        """``answers`` are each round's ``Scorer.predict`` of those rows."""
        self.rounds, self.rows = rounds, np.concatenate([one.held for one in rounds])
        self.values, self.margins = map(np.concatenate, zip(*answers, strict=True))
        each = [
            baseline_values(scorer.dataset, *one[:2], scorer.classes, seed, guard, rivals) for one in rounds
        ]
        for one, found in zip(rounds, each, strict=True):
            found |= {"blend": scorer.predict(one.teacher, one.held)[0]} if one.teacher else {}
        names = [name for name in each[0] if all(name in one for one in each)]
        self.baselines = {name: np.concatenate([one[name] for one in each]) for name in names}


@np.errstate(all="ignore")  # a wild test row may overflow; its scores then become None
def evaluate(
    dataset: Dataset,
    fit: FitRecord,
    seed: int,
    rounds: Sequence[Round] = (),
    saved: Model | None = None,
    guard: bool = True,
    rivals: bool = True,
) -> Evaluation:
    """``rounds`` are those of a cross-validation. Without ``rivals``, the only learnt baseline is linear."""
    scorer, train, test = Scorer(dataset, fit.model), dataset.fit_rows, dataset.rows("test")
    fitted, margins = scorer.predict(fit.model, np.arange(len(dataset.split)))
    values, pooled = fitted.copy(), dataset.cross_validated and len(rounds) > 0
    answers = (scorer.predict(one.model, one.held) for one in rounds)
    crossed = _HeldOut(scorer, rounds, answers, seed, guard, rivals and pooled) if len(rounds) else None
    tested = (
        _HeldOut(
            scorer,
            [Round(train, test, fit.model, fit.teacher)],
            [(fitted[test], margins[test])],
            seed,
            guard,
            rivals,
        )
        if len(test)
        else None
    )
    scored = crossed if pooled else tested
    held = scored.rows if scored else test
    if scored:
        values[held], margins[held] = scored.values, scored.margins
    if dataset.window and dataset.window.every_step:  # the last rows are the coming steps
        final, last = saved or fit.model, (dataset.whole or dataset).inputs.iloc[-1:]
        ahead, reach = coming(final, final.read(last), LEVEL)
        values[-len(ahead) :], margins[-len(ahead) :] = ahead, np.nan if reach is None else reach
    elif saved and len(new := dataset.rows("unlabelled")):
        values[new], margins[new] = scorer.predict(saved, new)

    wild = outliers_among(dataset, train) + outliers_among(dataset, test) if guard else []
    sound, learnt = (~np.isin(rows, [cell.row for cell in wild]) for rows in (held, train))
    scores = {"train": scorer.score(train[learnt], fitted[train[learnt]]), "validation": None}
    if fit.validation is not None:
        known = learnt & ~np.isnan(fit.validation).any(axis=1)
        scores["validation"] = scorer.score(train[known], scorer.aligned(fit.model, fit.validation[known]))
    scores["test"] = scorer.score(held, values[held], uncertainty=True)
    if not sound.all():
        scores["test_without_wild"] = scorer.score(held[sound], values[held[sound]], uncertainty=True)
    baselines = scored.baselines if scored else {}
    naive = ["last_value", "last_season"][: 1 + (dataset.window.season > 1)] if dataset.window else []
    plain = ["linear", *naive, "majority" if scorer.classes else "mean"]
    return Evaluation(
        dataset=dataset,
        fit=replace(fit, model=fit.model.at_horizon),
        saved=saved or fit.model,
        seed=seed,
        classes=scorer.classes,
        fitted=fitted,
        values=values,
        margins=None if np.isnan(margins).all() else margins,
        actual=scorer.actual,
        predicted=values.argmax(axis=1) if scorer.classes else values,
        held=held,
        wild=wild,
        scores=scores,
        baselines=_baseline_scores(scorer, baselines, held, slice(None)) or dict.fromkeys(plain),
        baselines_without_wild={} if sound.all() else _baseline_scores(scorer, baselines, held, sound),
        comparisons=[
            comparison
            for name, other in baselines.items()
            if name != plain[-1]
            for comparison in scorer.comparisons(name, held[sound], values[held[sound]], other[sound])
        ],
        intervals=_intervals(scorer, train[learnt], held, values, margins),
        cross_validation=_cross_validation(scorer, crossed) if crossed else None,
        steps=step_scores(dataset, fit.model, test)
        if dataset.window and dataset.window.every_step and len(test)
        else [],
    )


def _baseline_scores(
    scorer: Scorer, values: dict[str, np.ndarray], held: np.ndarray, some: np.ndarray | slice
) -> dict[str, Scores | None]:
    scores = {name: scorer.score(held[some], one[some]) for name, one in values.items()}
    if (majority := scores.get("majority")) and majority["auc"] is not None:
        majority["auc"] = 0.5  # a constant ranks nothing, though it differs a little between rounds
    return scores


def _intervals(
    scorer: Scorer, usual: np.ndarray, held: np.ndarray, values: np.ndarray, margins: np.ndarray
) -> Scores | None:
    if np.isnan(margins).all():
        return None
    outside = pd.DataFrame(beyond(scorer.actual[held] - values[held], margins[held]), columns=scorer.names)
    coverage = (outside <= 0).sum() / outside.count()
    widths = pd.DataFrame(margins[usual].mean(axis=-1), columns=scorer.names)
    return {
        "level": LEVEL,
        "half_width": {name: finite(one.median()) for name, one in widths.items()},
        "half_width_range": {name: [finite(one.min()), finite(one.max())] for name, one in widths.items()},
        "test_coverage": {name: finite(share) for name, share in coverage.items()},
    }


def _cross_validation(scorer: Scorer, crossed: _HeldOut) -> Scores:
    """``mean`` pools the rows: a mean of the rounds' RMSEs is too low, and of single rows it is the MAE."""
    measure = "rmse" if scorer.classes is None else "accuracy"
    cuts = np.cumsum([len(one.held) for one in crossed.rounds])[:-1]

    def gathered(whole: Any, each: list[Any]) -> Scores:
        group = mean_and_spread([one[measure] for one in each])
        group |= {"mean": whole[measure], "standard_error": whole["standard_error"]}
        if "per_target" in whole:
            group["per_target"] = {
                name: gathered(whole["per_target"][name], [one["per_target"][name] for one in each])
                for name in scorer.names
            }
        return group

    network, linear = (
        gathered(
            scorer.score(crossed.rows, values, uncertainty=True),
            list(map(scorer.score, np.split(crossed.rows, cuts), np.split(values, cuts))),
        )
        for values in (crossed.values, crossed.baselines["linear"])
    )
    return {"rounds": len(crossed.rounds), "measure": measure, **network, "linear": linear}
