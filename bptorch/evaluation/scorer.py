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
_TIME_BLOCKS = 8  # errors that are near in time are alike, so a block of them counts as one


class Comparison(NamedTuple):
    """A baseline that does as well as the network, or better."""

    rival: str
    target: str
    ours: float | None  # RMSE or accuracy, which is balanced if the classes' weights are
    theirs: float
    clear: bool  # whether the gap is more than two standard errors


class Scorer:
    def __init__(self, dataset: Dataset, model: CoreModel) -> None:
        self.dataset, self.names = dataset, model.targets.names
        self.classes: list[Any] | None = None
        if model.targets.classes is None:
            self.actual = dataset.targets.to_numpy(dtype=float)
        else:
            labels = dataset.targets.iloc[:, 0]
            self.classes = list(dict.fromkeys([*model.targets.classes, *labels.dropna().unique().tolist()]))
            self.actual = self._positions(labels)

    def predict(self, model: CoreModel, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ``aligned`` values, and their intervals' margins or NaN."""
        values, margins, model = [], [], model.at_horizon
        for some in np.array_split(rows, 1 + len(rows) * len(model.inputs) // _CHUNK_CELLS):
            numbers = model.read(self.dataset.inputs.iloc[some])
            found = model.margins(numbers, own := model.values(numbers))
            values.append(self.aligned(model, own))
            margins.append(np.full((len(some), len(self.names), 2), np.nan) if found is None else found)
        return np.concatenate(values), np.concatenate(margins)

    def aligned(self, model: CoreModel, values: np.ndarray) -> np.ndarray:
        """A model's values with a column for each of ``classes``, of which it may know only some."""
        if self.classes is None:
            return values
        chances = np.zeros((len(values), len(self.classes)))
        chances[:, self._positions(model.targets.classes)] = values
        return chances

    def score(self, rows: np.ndarray, values: np.ndarray, uncertainty: bool = False) -> Scores | None:
        """``uncertainty`` adds the standard error of the RMSE or the accuracy."""
        if not len(rows):
            return None
        groups = self._groups(rows) if uncertainty else None
        if self.classes is None:
            return regression_scores(self.actual[rows], values, self.names, groups)
        return class_scores(self.actual[rows], values, self.classes, groups)

    def brief_score(self, rows: np.ndarray, values: np.ndarray) -> Scores | None:
        """For classes only the accuracy, as the other scores cost far more than a few rows are worth."""
        if self.classes is None:
            return self.score(rows, values)
        return {"accuracy": float((values.argmax(axis=1) == self.actual[rows]).mean())}

    def comparisons(
        self, rival: str, rows: np.ndarray, ours: np.ndarray, theirs: np.ndarray
    ) -> Iterator[Comparison]:
        groups, actual = self._groups(rows), self.actual[rows]
        for target, name in enumerate(self.names):
            if self.classes is None:
                known = ~np.isnan(actual[:, target])
                misses = np.array([(one - actual)[known, target] for one in (ours, theirs)])
            else:
                known, misses = (
                    actual >= 0,
                    np.array([one.argmax(axis=1) != actual for one in (ours, theirs)], float),
                )
                if self.dataset.balanced:
                    counts = np.bincount(actual)
                    misses *= np.sqrt(len(actual) / np.count_nonzero(counts) / counts[actual])
            if not known.any():
                continue
            own, other = map(root_mean_square, misses)
            if np.isfinite(other) and not own < other:
                gaps = np.subtract(*np.square(misses / (own or 1)))
                clear = not gaps.mean() <= 2 * (standard_error(gaps, groups[known]) or 0)
                own, other = (own, other) if self.classes is None else 1 - np.square(misses).mean(axis=1)
                yield Comparison(rival, name, finite(own), float(other), clear)

    def _groups(self, rows: np.ndarray) -> np.ndarray:
        if (times := self.dataset.order_in_time) is None:
            return self.dataset.groups_of(rows)
        return times[rows].argsort(kind="stable").argsort() * _TIME_BLOCKS // max(len(rows), 1)

    def _positions(self, labels: Any) -> np.ndarray:
        return pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object))
