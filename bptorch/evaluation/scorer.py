"""Scoring any model on any rows of a dataset, with one numbering of the classes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bptorch.data.dataset import Dataset
from bptorch.evaluation.scores import (
    Scores,
    class_scores,
    finite,
    regression_scores,
    root_mean_square,
    standard_error,
)
from bptorch.model.core import CoreModel

_CHUNK_CELLS = 1_000_000
_TIME_BLOCKS = 8  # errors are autocorrelated in time, so each block counts as one observation


class Comparison(NamedTuple):
    """A baseline that does as well as the network, or better."""

    rival: str
    target: str
    ours: float | None  # RMSE or accuracy; balanced accuracy if the class weights are balanced
    theirs: float
    clear: bool  # whether the gap is more than two standard errors


class Scorer:
    def __init__(self, dataset: Dataset, model: CoreModel) -> None:
        self.dataset = dataset
        self.model = model
        self.names = model.targets.names
        self.classes: list[Any] | None = None
        if model.targets.classes is None:
            self.actual = dataset.targets.to_numpy(dtype=float)
        else:
            labels = dataset.targets.iloc[:, 0]
            self.classes = list(dict.fromkeys([*model.targets.classes, *labels.dropna().unique().tolist()]))
            self.actual = self._positions(labels)

    def predict(self, model: CoreModel, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``aligned`` values, and their intervals' margins or NaN."""
        values = []
        margins = []
        model = model.at_horizon
        for chunk in np.array_split(rows, 1 + len(rows) * len(model.inputs) // _CHUNK_CELLS):
            numbers = model.read(self.dataset.inputs.iloc[chunk])
            found = model.margins(numbers, predicted := model.values(numbers))
            values.append(self.aligned(model, predicted))
            margins.append(np.full((len(chunk), len(self.names), 2), np.nan) if found is None else found)
        return np.concatenate(values), np.concatenate(margins)

    def aligned(self, model: CoreModel, values: np.ndarray) -> np.ndarray:
        """A model's values with a column for each of ``classes``. The model may know only some classes."""
        if self.classes is None:
            return values
        probabilities = np.zeros((len(values), len(self.classes)))
        probabilities[:, self._positions(model.targets.classes)] = values
        return probabilities

    def score(self, rows: np.ndarray, values: np.ndarray, uncertainty: bool = False) -> Scores | None:
        """``uncertainty`` adds the standard error of the RMSE or the accuracy."""
        if not len(rows):
            return None
        groups = self._groups(rows) if uncertainty else None
        if self.classes is None:
            return regression_scores(self.actual[rows], values, self.names, groups)
        return class_scores(self.actual[rows], values, self.classes, groups)

    def brief_score(self, rows: np.ndarray, values: np.ndarray) -> Scores | None:
        """Like ``score``, but for classes only the accuracy: the rest are too slow for each small round."""
        if self.classes is None:
            return self.score(rows, values)
        return {"accuracy": float((values.argmax(axis=1) == self.actual[rows]).mean())}

    def comparisons(
        self, rival: str, rows: np.ndarray, ours: np.ndarray, theirs: np.ndarray
    ) -> Iterator[Comparison]:
        """A paired comparison of the errors, for each target on which the network does not win."""
        groups = self._groups(rows)
        actual = self.actual[rows]
        for target, name in enumerate(self.names):
            if self.classes is None:
                known = ~np.isnan(actual[:, target])
                errors = np.array([(values - actual)[known, target] for values in (ours, theirs)])
            else:
                known = actual >= 0
                errors = np.array([values.argmax(axis=1) != actual for values in (ours, theirs)], float)
                if self.dataset.balanced:
                    counts = np.bincount(actual)
                    errors *= np.sqrt(len(actual) / np.count_nonzero(counts) / counts[actual])
            if not known.any():
                continue
            our_score, their_score = map(root_mean_square, errors)
            if np.isfinite(their_score) and not our_score < their_score:
                gaps = np.subtract(*np.square(errors / (our_score or 1)))
                clear = not gaps.mean() <= 2 * (standard_error(gaps, groups[known]) or 0)
                if self.classes is not None:
                    our_score, their_score = 1 - np.square(errors).mean(axis=1)
                yield Comparison(rival, name, finite(our_score), float(their_score), clear)

    def _groups(self, rows: np.ndarray) -> np.ndarray:
        if (times := self.dataset.order_in_time) is None:
            return self.dataset.as_scored.groups_of(rows)
        return times[rows].argsort(kind="stable").argsort() * _TIME_BLOCKS // max(len(rows), 1)

    def _positions(self, labels: Any) -> np.ndarray:
        return pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
