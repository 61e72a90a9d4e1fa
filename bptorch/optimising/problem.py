"""The objective and the constraints of an optimisation, as functions of a model's scaled inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bptorch.errors import Limit
from bptorch.model.clusters import NEAR
from bptorch.model.constraints import owners
from bptorch.model.core import CoreModel
from bptorch.model.graph import gradient
from bptorch.model.inputs import NumberInput, encode_rows
from bptorch.optimising.expressions import Condition

FREE_INPUTS = Limit(200, "inputs to search")
PINNED = 1e-9  # bounds closer than this make an equality constraint
_STEP = 1e-6  # the finite-difference step for the gradient of the distance
# The tolerance of "=" on a target, as a fraction of its range. Integer inputs may not get any closer.
_NEARLY = 1e-3


class Rows(NamedTuple):
    """Linear constraints: ``low <= weights @ values <= high``."""

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def excess(self, values: np.ndarray) -> np.ndarray:
        sums = values @ self.weights.T
        return np.maximum(self.low - sums, sums - self.high).clip(0)


class Problem:
    """A constrained optimisation problem over a model's inputs.

    In a point, each numeric input is scaled so that its training range is 0 to 1, and each categorical
    input is the index of its category. The ``terms`` of a point are its ``unit_rows``, the model's outputs,
    and its distance from the training rows. The objective and every constraint are linear in the terms, and
    are scaled to vary by about 1. With no objective, the best point is the one nearest to the training rows.
    """

    def __init__(
        self,
        model: CoreModel,
        objective: np.ndarray | None,
        conditions: Sequence[Condition],
        whole: Sequence[int],
        extrapolate: bool,
    ) -> None:
        self.model = model
        inputs = model.inputs
        self.owner = owners(inputs)
        self.numeric = np.array([isinstance(item, NumberInput) for item in inputs])
        ends = [
            (item.low, item.high) if isinstance(item, NumberInput) else (0, len(item.categories) - 1)
            for item in inputs
        ]
        self.origin, highs = np.array(ends, float).T
        self.span = np.where(self.numeric & (highs > self.origin), highs - self.origin, 1.0)
        self.level = np.array([k for item in inputs for k in range(len(item.features))])  # by unit column
        self.allowed = {
            i: np.ones(len(item.categories), bool) for i, item in enumerate(inputs) if item.categories
        }
        self.whole = np.isin(np.arange(len(inputs)), whole)
        rest = self._bound(conditions, highs, extrapolate)
        FREE_INPUTS.check(int((self.low < self.high).sum()), "The model", "Fix some with where=.")

        lowest = self.numbers(np.zeros((1, len(inputs))))
        features = [item.features for item in inputs]
        lowest[:, ~self.numeric] = highs[~self.numeric] + 1  # no category
        self._shift = encode_rows(features, lowest)[0]
        self._gain = np.array([self.span[i] / getattr(inputs[i], "scale", 1) for i in self.owner])
        self.width = len(self.owner) + len(model.targets.scale) + 1
        rows = [
            self._scaled(weights, condition.low, condition.high)
            for condition in rest
            for weights in condition.sums
        ]
        if model.domain.constraints and not extrapolate:
            weights = np.zeros((len(model.domain.constraints.low), self.width))
            weights[:, model.domain.constraints.columns] = model.domain.constraints.weights
            rows += zip(weights, model.domain.constraints.low, model.domain.constraints.high, strict=True)
        if model.domain.clusters and not extrapolate:
            rows.append((np.eye(1, self.width, self.width - 1)[0], -np.inf, NEAR))
        self.rows = Rows(
            np.reshape([row[0] for row in rows], (len(rows), self.width)),
            *np.reshape([row[1:] for row in rows], (-1, 2)).T,
        )
        self.linear = ~self.rows.weights[:, len(self.owner) :].any(axis=1)
        self.pinned = self.rows.high - self.rows.low < PINNED
        self.slack = np.where(self.linear, 10 * PINNED, _NEARLY * self.pinned)
        self.objective = (
            np.eye(1, self.width, self.width - 1)[0]
            if objective is None
            else self._scaled(objective, 0, 0)[0]
        )

    def _bound(
        self, conditions: Sequence[Condition], highs: np.ndarray, extrapolate: bool
    ) -> list[Condition]:
        """Turn each condition on a single input into bounds, and return the others."""
        rest = []
        count = len(highs)
        low, high = np.full(count, -np.inf), np.full(count, np.inf)
        for condition in conditions:
            i, *others = np.flatnonzero(condition.sums[:, :-1].any(axis=0)).tolist()
            if others or i >= count:
                rest.append(condition)
            elif condition.categories is not None:
                self.allowed[i] &= condition.categories
            else:
                bounds = np.sort(
                    (np.array([condition.low, condition.high]) - condition.sums[0, -1]) / condition.sums[0, i]
                )
                low[i], high[i] = max(low[i], bounds[0]), min(high[i], bounds[1])
        self.whole &= (np.ceil(low) <= np.floor(high)) & (low < high)
        low, high = np.where(self.whole, np.ceil(low), low), np.where(self.whole, np.floor(high), high)
        if extrapolate:  # the training range replaces a bound that is not given
            self.least = np.where(np.isfinite(low), low, np.minimum(self.origin, high))
            self.most = np.where(np.isfinite(high), high, np.maximum(highs, low))
        else:
            self.least, self.most = np.maximum(low, self.origin), np.minimum(high, highs)
        self.least[self.whole], self.most[self.whole] = (
            np.ceil(self.least[self.whole]),
            np.floor(self.most[self.whole]),
        )
        self.low, self.high = self.points(self.least), self.points(self.most)
        self.empty = (self.least > self.most).any() or not all(map(np.any, self.allowed.values()))
        return rest

    def _scaled(self, weights: np.ndarray, low: float, high: float) -> tuple[np.ndarray, float, float]:
        """Convert a weighted sum of inputs and outputs, and its bounds, to a scaled sum of ``terms``."""
        count = len(self.span)
        targets = self.model.targets
        ranges = 4 * np.array(targets.scale) if targets.measured is None else np.ptp(targets.measured, axis=1)
        term_weights = np.r_[(weights[:count] * self.span)[self.owner], weights[count:-1], 0]
        size = (
            np.abs(term_weights)
            @ np.r_[np.ones(len(self.owner)), np.ones(len(ranges)) if targets.classes else ranges, 0]
            or 1.0
        )
        unused = ~np.isin(np.arange(count), self.owner)
        constant = weights[-1] + weights[:count] @ np.where(unused, self.least, self.origin)
        return term_weights / size, (low - constant) / size, (high - constant) / size

    def points(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers - self.origin) / self.span

    def numbers(self, points: np.ndarray) -> np.ndarray:
        """Rows as ``Model.read`` gives them."""
        return self.origin + points * self.span

    def units(self, points: np.ndarray) -> np.ndarray:
        values = points[:, self.owner]
        return np.where(self.numeric[self.owner], values, values == self.level)

    def terms(self, points: np.ndarray) -> np.ndarray:
        units = self.units(points)
        return np.column_stack([units, self.model.values(self.numbers(points)), self._distances(units)])

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """The Jacobian of ``terms`` at one point, with shape (terms, inputs)."""
        unit_slopes = (self.owner[:, None] == np.arange(len(point))) * self.numeric * 1.0
        steps = _STEP * np.vstack([unit_slopes.T, -unit_slopes.T])
        near = self._distances(self.units(point[None]) + steps).reshape(2, -1)
        outputs = gradient(self.model.operations, self.numbers(point[None]))[0] * self.span
        return np.vstack([unit_slopes, outputs, (near[0] - near[1]) / (2 * _STEP)])

    def violation(self, terms: np.ndarray) -> np.ndarray:
        """Each point's largest constraint violation, or 0 if it is feasible."""
        return (self.rows.excess(terms) - self.slack).max(axis=1, initial=0)

    def typical(self) -> np.ndarray:
        """Points typical of the training rows: their cluster centres, or else the inputs' fill values."""
        mean = [getattr(item, "fill", 0.0) for item in self.model.inputs]
        points = self.points(np.array([mean]))
        if self.model.domain.clusters:
            units = (self.model.domain.clusters.middles - self._shift) / self._gain
            points = points.repeat(len(units), axis=0)
            for i in np.unique(self.owner):
                columns = units[:, self.owner == i]
                points[:, i] = columns[:, 0] if self.numeric[i] else columns.argmax(axis=1)
        return points

    def _distances(self, units: np.ndarray) -> np.ndarray:
        if self.model.domain.clusters:
            return self.model.domain.clusters.distances(self._shift + units * self._gain)
        return np.sqrt(np.square(units - 0.5).mean(axis=1))
