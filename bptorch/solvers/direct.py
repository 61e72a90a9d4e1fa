"""The direct solve: fixed random hidden nodes, and output weights from a linear system."""

import numpy as np
import torch
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform
from torch import Tensor

from bptorch.errors import Limit
from bptorch.messages import Message
from bptorch.model.part import Layer
from bptorch.model.ridge import CLASS_GAIN, ridge_layer
from bptorch.settings import ModelSettings
from bptorch.solvers.base import Solver
from bptorch.solvers.evidence import scaled_nodes
from bptorch.solvers.hyperparameters import Hyperparameters
from bptorch.solvers.progress import Stop

_NODES = Limit(5_000, "nodes")
_VALUES = Limit(200_000_000, "nodes times rows")
_RISE = {"tanh": 1.0, "sigmoid": 2.0}  # the change in a node's net input between its two rows
_STEEPER = (2, 4, 8, 16, 32)  # tried in turn until a square system is well conditioned
_SINGLE_PRECISION_ERROR = 1e-5  # the error that rounding to float32 may add to an exact fit, in scaled units


def nodes_between(signals: np.ndarray, pairs: np.ndarray, rise: np.ndarray) -> Layer:
    """For each pair of rows, a node centred midway between them, with weights along their difference."""
    first, second = signals[pairs[0]], signals[pairs[1]]
    lengths = np.square(second - first).sum(axis=1)
    steepness = np.divide(rise, lengths, out=np.zeros_like(rise), where=lengths > 1e-12)
    weight = (second - first) * steepness[:, None]
    return Layer(weight, -(weight * (first + second) / 2).sum(axis=1))


class Direct(Solver):
    """An extreme learning machine: fixed hidden nodes, and ridge regression for the output layer.

    One epoch solves each member. Weights from U(-1, 1) would make the hidden outputs nearly collinear, so
    the nodes are placed among the training rows instead. The work is done on the CPU, in float64.
    """

    label = "direct solve"
    uses = ("solver.relevance",)
    outputs = ("linear",)
    double = True

    @classmethod
    def hidden_sizes(cls, settings: ModelSettings, inputs: int, outputs: int, rows: int) -> list[int]:
        many = [min(max(rows // 2, 2), 200)]  # fixed nodes must be many
        return many if settings.hidden == "auto" else super().hidden_sizes(settings, inputs, outputs, rows)

    @classmethod
    def needs_every_row(cls, sizes: list[int], rows: int) -> bool:
        return sizes[-2] + 1 == rows  # a square system

    @classmethod
    def check_size(cls, settings: Hyperparameters, members: int, sizes: list[int], rows: int) -> None:
        super().check_size(settings, members, sizes, rows)
        advice = "That needs too much memory for solver=direct. Lower model.hidden, or use solver=bp."
        _NODES.check(max(sizes[1:-1]), "A layer", advice)
        _VALUES.check(max(sizes[1:-1]) * rows, "A layer", advice)

    def prepare(self) -> None:
        self.singular = torch.zeros_like(self.progress.running)

    def state(self) -> dict[str, Tensor]:
        return {"singular": self.singular}

    def restart(self, members: Tensor) -> None:
        """Nothing is carried from one solve to the next."""

    def notes(self) -> list[Message]:
        if not self.singular.any():
            return []
        return [
            Message(
                "singular_system",
                "The square system is singular or nearly so (are two rows alike?), so the fit is by "
                "least squares and is not exact.",
            )
        ]

    def epoch(self) -> tuple[Tensor, ...]:
        network = self.network
        objective = self.objective
        for member in self.progress.running.nonzero()[:, 0].tolist():
            rows = objective.row_fold != objective.member_fold[member]
            x, t, self.weight = (
                tensor[rows].cpu().numpy() for tensor in (objective.x, objective.t, objective.weight)
            )
            fresh = self.progress.epochs[member] == 0
            network.put_member(member, self._draw(member, x, t) if fresh else self._solve(member, x, t))
        error = objective.train_error(network)
        ending = torch.full_like(self.progress.stop, Stop.CONVERGED)
        return error, self.progress.end_epoch(network, objective, error, ending)

    def _solve(self, member: int, x: np.ndarray, t: np.ndarray) -> list[Layer]:
        hidden = self.network.member(member)[:-1]
        for layer in hidden:
            x = self._outputs(x, layer)
        return [*hidden, self._last(x, t)]

    def _draw(self, member: int, x: np.ndarray, t: np.ndarray) -> list[Layer]:
        rng = np.random.default_rng([self.seed, int(self.objective.member_id[member]), 2])
        layers: list[Layer] = []
        sizes = self.network.sizes[1:-1]
        for depth, nodes in enumerate(sizes, start=1):
            rise = _RISE[self.network.activation] * rng.uniform(0.8, 1.25, nodes)
            if depth == len(sizes) and nodes + 1 == len(x) and not self.objective.validates:
                if exact := self._exact(x, t, rise):
                    return layers + exact
                self.singular[member] = True
            if self.settings.relevance and depth == 1:
                known = np.nan_to_num(t)
                drawn = scaled_nodes(x, known - known.mean(axis=0), self.weight, nodes, rng)
                layers.append(Layer(*(_RISE[self.network.activation] * array for array in drawn)))
            else:
                layers.append(nodes_between(x, _steep_pairs(x, np.nan_to_num(t), nodes, rng), rise))
            x = self._outputs(x, layers[-1])
        return [*layers, self._last(x, t)]

    def _last(self, x: np.ndarray, t: np.ndarray) -> Layer:
        """The output layer. Softmax occurs only in a blend, whose parts must have one output function."""
        gain = CLASS_GAIN if self.network.output == "softmax" else 1
        return Layer(*(gain * array for array in ridge_layer(x, t, self.weight)))

    def _exact(self, x: np.ndarray, t: np.ndarray, rise: np.ndarray) -> list[Layer] | None:
        """A node on each edge of the rows' minimum spanning tree, then Gaussian elimination."""
        pairs = np.array(minimum_spanning_tree(squareform(pdist(x) + 1)).nonzero())
        for steepness in _STEEPER:
            hidden = nodes_between(x, pairs, steepness * rise)
            try:
                solution = np.linalg.solve(np.column_stack([self._outputs(x, hidden), np.ones(len(x))]), t)
            except np.linalg.LinAlgError:
                continue
            layers = [hidden, Layer(solution[:-1].T, solution[-1])]
            first, last = (Layer(*(part.astype(np.float32) for part in layer)) for layer in layers)
            rounded = self._outputs(x.astype(np.float32), first) @ last.weight.T + last.bias
            if np.abs(rounded - t).max() <= _SINGLE_PRECISION_ERROR * max(1, np.abs(t).max(), len(x) / 20):
                return layers
        return None

    def _outputs(self, x: np.ndarray, layer: Layer) -> np.ndarray:
        return layer.outputs(self.network.activation, x)


def _steep_pairs(x: np.ndarray, t: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random pairs of rows, (2, count), favouring those between which the targets change fast."""
    pairs = rng.integers(len(x), size=(2, 20 * count))
    run, rise = (np.linalg.norm(values[pairs[0]] - values[pairs[1]], axis=1) for values in (x, t))
    odds = np.where(run > 1e-6, rise / (run + 0.05 * run.mean() + 1e-300), 0) + 1e-9
    return pairs[:, rng.choice(len(odds), count, replace=False, p=odds / odds.sum())]
