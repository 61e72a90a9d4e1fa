"""Which hidden nodes one network can spare, and what is left when they are gone."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from bptorch.model.part import Layer

_JITTER = 1e-10  # keeps a Gram matrix invertible when nodes are exact copies
_REFIT_RIDGE = 1e-5
_SHORTLIST = 3  # nodes of an earlier layer that are really tried, each at the cost of a forward pass


def without_nodes(
    layer: Layer, gram: np.ndarray, means: np.ndarray, kept: np.ndarray, gone: np.ndarray, ridge: float
) -> Layer:
    """The layer that reads only the ``kept`` nodes, with the others replaced by their regression on those.

    ``gram`` and ``means`` are of the nodes' outputs. Without the ``ridge``, survivors that are nearly alike
    would get huge opposite weights.
    """
    weight, bias = layer
    slopes = np.linalg.solve(gram[kept][:, kept] + ridge * np.eye(len(kept)), gram[kept][:, gone])
    replaced = Layer(weight[:, gone], bias).after(slopes, means[gone] - means[kept] @ slopes)
    return Layer(weight[:, kept] + replaced.weight, replaced.bias)


class Verdict(NamedTuple):
    f: float
    p: float
    depth: int
    node: int  # among the layer's present nodes


class Thinning:
    """A network that loses nodes one at a time, on its training rows ``x`` and ``t``."""

    def __init__(
        self, layers: list[Layer], activation: str, output: str, x: np.ndarray, t: np.ndarray
    ) -> None:
        self.layers, self.activation, self.output, self.t = list(layers), activation, output, t
        if np.isnan(t).any():  # a target that was not measured counts as predicted
            self.t = np.where(np.isnan(t), self._outputs(x, self.layers), t)
        self.signals = [x]  # the inputs, then each hidden layer's outputs
        self.grams: list[np.ndarray] = []  # of each hidden layer's centred outputs
        self.cross: np.ndarray  # of the last one's with the targets
        self._refresh(0)

    @property
    def freedom(self) -> int:
        """The residual degrees of freedom of the targets' regression on the last hidden layer."""
        return len(self.t) - len(self.grams[-1]) - 1

    def dead_node(self, width: float) -> tuple[int, int] | None:
        """The least needed node whose outgoing weights and threshold all lie within ±width."""
        found = []
        for depth in self._spare_layers():
            sizes = np.maximum(
                np.abs(self.layers[depth + 1].weight).max(axis=0), np.abs(self.layers[depth].bias)
            )
            own = self._own_work(depth)
            found += [(own[node], depth, int(node)) for node in np.flatnonzero(sizes <= width)]
        return min(found)[1:] if found else None

    def weakest(self) -> Verdict | None:
        """The node with the lowest partial F, in any layer."""
        verdicts: list[Verdict] = []
        for depth in self._spare_layers():
            last = depth == len(self.grams) - 1
            nodes = range(len(self.grams[depth])) if last else np.argsort(self._own_work(depth))[:_SHORTLIST]
            f = self.last_layer_f() if last else self.earlier_layer_f(depth, nodes)
            best, outputs = int(f.argmin()), self.t.shape[1]
            p = fdtrc(outputs, outputs * self.freedom, f[best])
            verdicts.append(Verdict(float(f[best]), float(p), depth, int(nodes[best])))
        return min(verdicts, default=None)

    def last_layer_f(self) -> np.ndarray:
        """Each node's partial F in the regression of the targets on the layer, pooled over the targets."""
        inverse = self._inverse(-1)
        slopes = inverse @ self.cross
        residual = max(self.total - (slopes * self.cross).sum(), 1e-12 * self.total, 1e-300)
        return np.square(slopes).sum(axis=1) / np.diag(inverse) / (residual / self.freedom)

    def earlier_layer_f(self, depth: int, nodes: Iterable[int]) -> np.ndarray:
        """The rise in the network's error without each node, against its residual variance."""
        error = self._error(self.signals[depth + 1], self.layers[depth + 1 :])
        without = [
            self._error(
                np.delete(self.signals[depth + 1], node, 1),
                [self._refitted(depth, node), *self.layers[depth + 2 :]],
            )
            for node in nodes
        ]
        return (np.array(without) - error).clip(0) / (max(error, 1e-300) / self.freedom)

    def remove(self, depth: int, node: int) -> None:
        self.layers[depth + 1] = self._refitted(depth, node)
        rest = np.arange(len(self.grams[depth])) != node
        self.layers[depth] = Layer(self.layers[depth].weight[rest], self.layers[depth].bias[rest])
        self.signals[depth + 1], self.grams[depth] = (
            self.signals[depth + 1][:, rest],
            self.grams[depth][rest][:, rest],
        )
        if depth == len(self.grams) - 1:
            self.cross = self.cross[rest]
        else:
            self._refresh(depth + 1)

    def _refitted(self, depth: int, node: int) -> Layer:
        """The next layer, once least squares has passed this node's work to the survivors and the bias."""
        gram, means = self.grams[depth], self.signals[depth + 1].mean(axis=0)
        rest = np.flatnonzero(np.arange(len(gram)) != node)
        return without_nodes(
            self.layers[depth + 1], gram, means, rest, np.array([node]), _REFIT_RIDGE * len(self.t)
        )

    def _own_work(self, depth: int) -> np.ndarray:
        """How much of the next layer's net input each node supplies that no other could."""
        return np.square(self.layers[depth + 1].weight).sum(axis=0) / np.diag(self._inverse(depth))

    def _inverse(self, depth: int) -> np.ndarray:
        gram = self.grams[depth]
        return np.linalg.inv(gram + _JITTER * len(self.t) * np.eye(len(gram)))

    def _spare_layers(self) -> list[int]:
        return [depth for depth, gram in enumerate(self.grams) if len(gram) > 1]

    def _error(self, signal: np.ndarray, layers: list[Layer]) -> float:
        return float(np.square(self.t - self._outputs(signal, layers)).sum())

    def _outputs(self, signal: np.ndarray, layers: list[Layer]) -> np.ndarray:
        for depth, layer in enumerate(layers, start=1):
            signal = layer.outputs(self.output if depth == len(layers) else self.activation, signal)
        return signal

    def _refresh(self, first: int) -> None:
        """Compute the hidden layers from this one on."""
        del self.signals[first + 1 :], self.grams[first:]
        for layer in self.layers[first:-1]:
            self.signals.append(layer.outputs(self.activation, self.signals[-1]))
            centred = self.signals[-1] - self.signals[-1].mean(axis=0)
            self.grams.append(centred.T @ centred)
        targets = self.t - self.t.mean(axis=0)
        self.cross, self.total = centred.T @ targets, float(np.square(targets).sum())
