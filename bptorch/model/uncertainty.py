"""Prediction intervals by conformal prediction, as operations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bptorch.model.graph import Graph, Steps
from bptorch.model.noise import NoiseModel
from bptorch.settings import check_number

LEVEL = 0.9  # of a prediction interval, unless set
NO_RESIDUAL = -1.0  # pads the front of the residuals of a target that has fewer than the others
_SPARSE = 3.0  # an interval is √(1 + this) times as wide at the distance that counts as far
_SMALLEST = 1e-307  # the least positive number that every export can hold
_WIDEST = 50.0  # the largest half-width on a log scale


class Uncertainty(NamedTuple):
    """Normalised conformal prediction.

    A half-width is a quantile of the residuals, times factors for the row's noise and for its distance from
    the training rows.
    """

    # (count, outputs): the absolute out-of-fold errors, each divided by the factors of its row, sorted
    residuals: np.ndarray | None = None
    noise: NoiseModel | None = None
    relative: Sequence[int] = ()  # the outputs whose errors are measured on a log scale

    def levels(self, values: np.ndarray) -> np.ndarray:
        """Target values on the scale of the errors."""
        levels = values.copy()
        logs = list(self.relative)
        levels[:, logs] = np.log(values[:, logs])
        return levels

    @property
    def residual_counts(self) -> np.ndarray:
        assert self.residuals is not None
        return (self.residuals != NO_RESIDUAL).sum(axis=0)

    def half_widths(self, level: float) -> np.ndarray | None:
        """The conformal quantiles, (outputs,), before each row's factors.

        An output with too few residuals gets NaN. The result is None if all outputs have too few.
        """
        check_number("interval", level, 0, 1)
        if self.residuals is None:
            return None
        counts = self.residual_counts
        above = counts - np.ceil((level * (counts + 1)).round(9)).clip(1).astype(int)
        if (above < 0).all():
            return None
        return np.where(above < 0, np.nan, self.residuals[-1 - above.clip(0), np.arange(len(counts))])

    def add_levels(self, graph: Graph, values: int) -> int:
        return self._add_for_relative(graph, values, ("log", _SMALLEST))

    def add_bounds(self, graph: Graph, levels: int, half_widths: int) -> int:
        """Add the operations that give all lower bounds, followed by all upper bounds."""
        count = graph.width(levels)
        up = self._add_for_relative(graph, half_widths, ("clip", 0.0, _WIDEST))
        down = graph.add("rescale", up, [-1.0] * count, [0.0] * count)
        ends = [graph.add("sum", [levels, offset]) for offset in (down, up)]
        return graph.add("join", [self._add_for_relative(graph, end, ("exp",)) for end in ends], symbol="b")

    def _add_for_relative(self, graph: Graph, source: int, step: tuple[object, ...]) -> int:
        if not self.relative:
            return source
        steps: list[Steps] = [[step] if k in self.relative else [] for k in range(graph.width(source))]
        return graph.each(source, list(enumerate(steps)))


def add_width_factors(
    graph: Graph, features: int, levels: int, squared_distance: int, noise: NoiseModel | None = None
) -> int:
    """What each output's half-width is multiplied by in this row."""
    count = graph.width(levels)
    sparsity = graph.add("log", graph.add("rescale", squared_distance, [_SPARSE], [1.0]), [1.0])
    roots = graph.add("rescale", graph.add("take", sparsity, [0] * count), [0.5] * count, [0.0] * count)
    terms = noise.add_terms(graph, features, levels) if noise else []
    return graph.add("exp", graph.add("sum", [roots, *terms]))
