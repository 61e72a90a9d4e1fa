"""From a row of numbers to target values or class probabilities, as a list of operations."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bptorch.model.graph import Graph, Steps
from bptorch.model.inputs import add_features
from bptorch.model.operations import FUNCTIONS, Operation
from bptorch.model.part import Layer, Part

_SMALLEST_SCORE = 1e-12  # class scores are clipped to [this, 1] before they are scaled to sum to 1


def as_probabilities(scores: np.ndarray) -> np.ndarray:
    return FUNCTIONS["normalise"](scores.clip(_SMALLEST_SCORE, 1))


class Trend(NamedTuple):
    """A forecast's linear part. It is added to the networks' result, because networks cannot extrapolate.

    With ``picks``, (steps, the networks' inputs), the networks run once for each step. ``picks`` holds
    positions in a vector of the features followed by the layer's values. Those values are the linear
    forecasts and then further terms. With ``picks``, the layer reads only as many of the first features as
    it has weights.
    """

    layer: Layer
    picks: np.ndarray | None = None
    logs: tuple[int, ...] = ()  # the outputs for which the sum is a logarithm


class Computation(NamedTuple):
    operations: list[Operation]
    feature_spans: list[range]  # for each part, the operations for its features; the last gives them


@dataclass(frozen=True)
class Predictor:
    """The sum of the ``parts``' values, each times its stacking weight."""

    parts: list[Part] = field(repr=False)
    classifies: bool = False
    trend: Trend | None = None
    bounds: list[list[float]] | None = None  # as in ``Targets``

    @cached_property
    def computation(self) -> Computation:
        graph = Graph(len(self.parts[0].features))
        spans: list[range] = []
        if self.trend and self.trend.picks is not None:
            self._add_steps(graph, spans, self.trend.layer, self.trend.picks)
        else:
            self._add_one_step(graph, spans)
        count = graph.operations[-1].width
        if self.trend and self.trend.logs:
            steps: list[Steps] = [[("exp",)] if k in self.trend.logs else [] for k in range(count)]
            graph.each(graph.last, list(enumerate(steps)), "y")
        if self.bounds:
            graph.add("clip", graph.last, *np.transpose(self.bounds), symbol="y")
        if self.classifies:
            scores = graph.add("clip", graph.last, [_SMALLEST_SCORE] * count, [1.0] * count, symbol="s")
            graph.add("normalise", scores, symbol="p")
        return Computation(graph.operations, spans)

    def at_horizon(self) -> Self:
        """The predictor of only the last step. Its networks read the features directly."""
        if self.trend is None or self.trend.picks is None:
            return self
        layer = self.trend.layer
        picks = self.trend.picks[0]
        count = len(self.parts[0].results)
        width = len(self.parts[0].feature_names)
        weight = np.pad(layer.weight, ((0, 0), (0, width - layer.weight.shape[1])))
        picked = np.array([np.eye(1, width, k)[0] if k < width else weight[k - width] for k in picks])
        shift = np.pad(layer.bias, (width, 0))[picks]
        logs = tuple(k for k in self.trend.logs if k < count)
        return replace(
            self,
            parts=[part.after(picked.T, shift) for part in self.parts],
            trend=Trend(Layer(weight[:count], layer.bias[:count]), None, logs),
        )

    def _add_one_step(self, graph: Graph, spans: list[range]) -> None:
        values = []
        first_member = 1
        for number, part in enumerate(self.parts, 1):
            features = self._add_features(graph, spans, number)
            mean = part.add_members(graph, features, first_member)
            values.append(self._add_result(graph, mean, number, 1))
            first_member += len(part.members)
        result = self._add_blend(graph, values)
        if self.trend:
            self._add_trend(graph, result, graph.add("dense", features, *self.trend.layer, symbol="trend"))

    def _add_steps(self, graph: Graph, spans: list[range], layer: Layer, picks: np.ndarray) -> None:
        features = self._add_features(graph, spans, 1)  # all parts of a forecast share them
        graph.part = "Linear part"
        read = graph.add("take", features, range(layer.weight.shape[1]))
        linear = graph.add("dense", read, *layer, symbol="t")
        pool = graph.add("join", [features, linear])
        forecasts = graph.add("take", linear, range(len(picks) * len(self.parts[0].results)))
        values = []
        first_member = 1
        for number, part in enumerate(self.parts, 1):
            means = []
            for positions in picks:
                means.append(part.add_members(graph, graph.add("take", pool, positions), first_member))
                first_member += len(part.members)
            values.append(self._add_result(graph, graph.add("join", means), number, len(picks)))
        self._add_trend(graph, self._add_blend(graph, values), forecasts)

    @property
    def _result_symbol(self) -> str:
        return "" if self.classifies or self.trend or self.bounds else "y"

    def _add_features(self, graph: Graph, spans: list[range], number: int) -> int:
        blended = len(self.parts) > 1
        start = len(graph.operations)
        graph.part = f"Scaling for part {number}" if blended else "Scaling"
        features = add_features(graph, self.parts[number - 1].features, f"z{number}_" if blended else "z")
        spans.append(range(start, features + 1))
        return features

    def _add_result(self, graph: Graph, mean: int, number: int, steps: int) -> int:
        """From a part's mean outputs to its term of the sum."""
        part = self.parts[number - 1]
        results = list(enumerate(part.results * steps))
        if len(self.parts) == 1:
            graph.part = "Result"
            return graph.each(mean, results, self._result_symbol)
        graph.part = f"Result of part {number}"
        values = graph.each(mean, results, f"y{number}_")
        return graph.add("rescale", values, [part.share] * len(results), [0.0] * len(results))

    def _add_blend(self, graph: Graph, values: list[int]) -> int:
        graph.part = "Result"
        return graph.add("sum", values, symbol=self._result_symbol) if len(values) > 1 else values[0]

    def _add_trend(self, graph: Graph, result: int, trend: int) -> None:
        graph.add("sum", [result, trend], symbol="u" if self.trend and self.trend.logs else "y")
