"""One part of a model: members that read the same features, and whose outputs are averaged."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from bptorch.model.graph import Graph, Steps
from bptorch.model.inputs import Feature, encode_rows
from bptorch.model.operations import FUNCTIONS, evaluate
from bptorch.sampling import sample
from bptorch.settings import ACTIVATIONS

_SENSITIVITY_ROWS = 1_000
CLIPPED = {"poslin": (0.0, 1e300), "satlin": (0.0, 1.0), "satlins": (-1.0, 1.0)}  # MATLAB's functions


class Layer(NamedTuple):
    weight: np.ndarray  # (nodes, inputs)
    bias: np.ndarray  # (nodes,)

    def outputs(self, function: str, signal: np.ndarray) -> np.ndarray:
        return FUNCTIONS[function](FUNCTIONS["dense"](signal, *self))

    def after(self, gains: np.ndarray, shift: np.ndarray | None = None) -> "Layer":
        """Fold a scaling in. For z, the new layer gives what this layer gives for ``z · gains + shift``.

        ``gains`` is a factor for each input, or a matrix of (z's values, inputs).
        """
        weight = self.weight * gains if gains.ndim == 1 else self.weight @ gains.T
        return Layer(weight, self.bias if shift is None else self.bias + self.weight @ shift)

    def astype(self, dtype: Any) -> "Layer":
        return Layer(self.weight.astype(dtype), self.bias.astype(dtype))


@dataclass(frozen=True)
class Part:
    """Networks, or a polynomial in the form of a network.

    A linear part has one member with no hidden layer. A quadratic part has one member whose hidden nodes
    square their input.
    """

    members: list[list[Layer]] = field(repr=False)
    activation: str
    output: str
    features: list[list[Feature]] = field(repr=False)  # for each input
    results: list[Steps] = field(repr=False)  # from each mean output to its value
    name: str = ""
    share: float = 1.0  # its stacking weight in the blend
    # Each hidden layer's function, for an imported network that ``activation`` cannot describe.
    functions: list[str] = field(default_factory=list)

    @property
    def networks(self) -> list[list[Layer]]:
        return self.members if self.activation in ACTIVATIONS else []

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for group in self.features for feature in group]

    @property
    def logs(self) -> list[int]:
        """The targets that it models on a log scale."""
        return [target for target, steps in enumerate(self.results) if steps[-1] == ("exp",)]

    def after(self, gains: np.ndarray, shift: np.ndarray | None = None) -> Self:
        """With a scaling folded into each member's first layer; see ``Layer.after``."""
        return replace(self, members=[[first.after(gains, shift), *rest] for first, *rest in self.members])

    def values(self, features: np.ndarray) -> np.ndarray:
        graph = Graph(features.shape[1])
        graph.each(self.add_members(graph, 0, 1), list(enumerate(self.results)))
        return evaluate(graph.operations, {0: features})[-1]

    def sensitivity(self, rows: np.ndarray) -> np.ndarray:
        """How much each input changes the members' first layer over ``read``'s rows. The largest is 1."""
        z = encode_rows(self.features, sample(rows, _SENSITIVITY_ROWS))
        z -= z.mean(axis=0)
        weights = np.vstack([member[0].weight for member in self.members]).astype(float)
        cuts = np.cumsum(list(map(len, self.features)))[:-1]
        pairs = zip(np.hsplit(z, cuts), np.hsplit(weights, cuts), strict=True)
        sensitivities = np.sqrt(
            [max(np.sum(block.T @ block * (weight.T @ weight)), 0) for block, weight in pairs]
        )
        return sensitivities / (sensitivities.max() or 1)

    def add_members(self, graph: Graph, features: int, first: int) -> int:
        """Add the members, numbered from ``first``, and their mean."""
        outputs = []
        count = len(self.results)
        for m, member in enumerate(self.members, first):
            sizes = [member[0].weight.shape[1], *(len(layer.bias) for layer in member)]
            kind = "Network" if self.networks else "Polynomial"
            graph.part = f"{kind} {m} ({'-'.join(map(str, sizes))})"
            signal = features
            for depth, layer in enumerate(member[:-1], 1):
                function = self.functions[depth - 1] if self.functions else self.activation
                bounds = [np.full(len(layer.bias), end) for end in CLIPPED.get(function, ())]
                signal = graph.add("dense", signal, *layer)
                signal = graph.add("clip" if bounds else function, signal, *bounds, symbol=f"h{m}_{depth}_")
            symbol = f"n{m}_" if self.output == "softmax" else ""
            net = graph.add("dense", signal, *member[-1], symbol=symbol)
            outputs.append(graph.add(self.output, net, symbol=f"o{m}_"))
        graph.part = "Result"
        return graph.add(
            "standardise", graph.add("sum", outputs), [0.0] * count, [float(len(outputs))] * count
        )
