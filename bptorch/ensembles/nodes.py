"""Pruning statistics for one network: the dead zone, partial F tests, and least-squares refitting."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from bptorch.model.part import Layer

_JITTER = 1e-10  # keeps a Gram matrix invertible when nodes are exact copies
_REFIT_RIDGE = 1e-5
_SHORTLIST = 3  # the nodes of an earlier layer that are tested; each test costs a forward pass


def without_nodes(
    layer: Layer, gram: np.ndarray, means: np.ndarray, kept: np.ndarray, gone: np.ndarray, ridge: float
) -> Layer:
    """The layer that reads only the ``kept`` nodes. The others are replaced by a ridge regression on those.

    ``gram`` and ``means`` describe the nodes' outputs. Without the ``ridge``, kept nodes that are nearly
    collinear would get huge weights of opposite sign.
    """
    weight, bias = layer
    slopes = np.linalg.solve(gram[kept][:, kept] + ridge * np.eye(len(kept)), gram[kept][:, gone])
    replaced = Layer(weight[:, gone], bias).after(slopes, means[gone] - means[kept] @ slopes)
    return Layer(weight[:, kept] + replaced.weight, replaced.bias)


class FTest(NamedTuple):
    f: float
    p: float
    depth: int
    node: int  # the position among the layer's remaining nodes


class Thinning:
    """Backward elimination of one network's hidden nodes, on its training rows ``x`` and ``t``."""

    def __init__(
        self, layers: list[Layer], activation: str, output: str, x: np.ndarray, t: np.ndarray
    ) -> None:
        self.layers = list(layers)
        self.activation = activation
        self.output = output
        self.t = t
        if np.isnan(t).any():  # a missing target is replaced by its prediction
            self.t = np.where(np.isnan(t), self._outputs(x, self.layers), t)
        self.signals = [x]  # the inputs, then each hidden layer's outputs
        self.grams: list[np.ndarray] = []  # the Gram matrix of each hidden layer's centred outputs
        self.cross: np.ndarray  # cross-products of the last hidden layer's outputs and the targets
        self._refresh(0)

    @property
    def freedom(self) -> int:
        """The residual degrees of freedom of the targets' regression on the last hidden layer."""
        return len(self.t) - len(self.grams[-1]) - 1

    def dead_node(self, width: float) -> tuple[int, int] | None:
        """The layer and position of the node in the dead zone that contributes least, or None.

        A node is in the dead zone if its outgoing weights and its threshold all lie within ±width.
        """
        found = []
        for depth in self._prunable_layers():
            sizes = np.maximum(
                np.abs(self.layers[depth + 1].weight).max(axis=0), np.abs(self.layers[depth].bias)
            )
            contributions = self._unique_contributions(depth)
            found += [(contributions[node], depth, int(node)) for node in np.flatnonzero(sizes <= width)]
        return min(found)[1:] if found else None

    def weakest(self) -> FTest | None:
        """The node with the lowest partial F, in any layer."""
        tests: list[FTest] = []
        for depth in self._prunable_layers():
            last = depth == len(self.grams) - 1
            nodes = (
                range(len(self.grams[depth]))
                if last
                else np.argsort(self._unique_contributions(depth))[:_SHORTLIST]
            )
            f = self.last_layer_f() if last else self.earlier_layer_f(depth, nodes)
            best = int(f.argmin())
            outputs = self.t.shape[1]
            p = fdtrc(outputs, outputs * self.freedom, f[best])
            tests.append(FTest(float(f[best]), float(p), depth, int(nodes[best])))
        return min(tests, default=None)

    def last_layer_f(self) -> np.ndarray:
        """Each node's partial F in the regression of the targets on the layer, pooled over the targets."""
        inverse = self._inverse(-1)
        slopes = inverse @ self.cross
        residual = max(self.total - (slopes * self.cross).sum(), 1e-12 * self.total, 1e-300)
        return np.square(slopes).sum(axis=1) / np.diag(inverse) / (residual / self.freedom)

    def earlier_layer_f(self, depth: int, nodes: Iterable[int]) -> np.ndarray:
        """The rise in the network's error without each node, divided by the residual variance."""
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
        self.signals[depth + 1] = self.signals[depth + 1][:, rest]
        self.grams[depth] = self.grams[depth][rest][:, rest]
        if depth == len(self.grams) - 1:
            self.cross = self.cross[rest]
        else:
            self._refresh(depth + 1)

    def _refitted(self, depth: int, node: int) -> Layer:
        """The next layer without this node. Least squares moves its effect to other nodes and the bias."""
        gram = self.grams[depth]
        means = self.signals[depth + 1].mean(axis=0)
        rest = np.flatnonzero(np.arange(len(gram)) != node)
        return without_nodes(
            self.layers[depth + 1], gram, means, rest, np.array([node]), _REFIT_RIDGE * len(self.t)
        )

    def _unique_contributions(self, depth: int) -> np.ndarray:
        """Each node's contribution to the next layer's net input that the other nodes cannot explain."""
        return np.square(self.layers[depth + 1].weight).sum(axis=0) / np.diag(self._inverse(depth))

    def _inverse(self, depth: int) -> np.ndarray:
        gram = self.grams[depth]
        return np.linalg.inv(gram + _JITTER * len(self.t) * np.eye(len(gram)))

    def _prunable_layers(self) -> list[int]:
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
        self.cross = centred.T @ targets
        self.total = float(np.square(targets).sum())
