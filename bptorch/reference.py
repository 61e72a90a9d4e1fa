"""Back-propagation for one network in float64 NumPy, with its gradients derived by hand.

This is the slow, simple implementation that every back end is tested against, so it imports nothing
from the rest of the package. A network is a list of (weights, biases), with weights of (nodes, inputs).
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

Layers = list[tuple[np.ndarray, np.ndarray]]

_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "linear": lambda net: net,
    "sigmoid": lambda net: 1 / (1 + np.exp(-net)),  # eq. 3
    "tanh": np.tanh,
    "softmax": lambda net: np.exp(net - net.max()) / np.exp(net - net.max()).sum(),
}
# The derivative f′, as a function of f's output. With softmax, the cross-entropy cancels it.
_SLOPES: dict[str, Callable[..., np.ndarray]] = {
    "linear": np.ones_like,
    "sigmoid": lambda out: out * (1 - out),
    "tanh": lambda out: 1 - out**2,
    "softmax": np.ones_like,
}


def _residuals(t: np.ndarray, out: np.ndarray) -> np.ndarray:
    """A target that was not measured is NaN, and adds nothing."""
    return np.where(np.isnan(t), 0, t - out)


@dataclass
class Network:
    layers: Layers
    activation: str
    output: str

    def outputs(self, x: np.ndarray) -> list[np.ndarray]:
        """One row's inputs, then each layer's outputs (eq. 1 and 2)."""
        outputs = [x]
        for depth, (weight, bias) in enumerate(self.layers, start=1):
            name = self.output if depth == len(self.layers) else self.activation
            outputs.append(_FUNCTIONS[name](weight @ outputs[-1] + bias))
        return outputs

    def error(self, x: np.ndarray, t: np.ndarray) -> float:
        """One row's error: eq. 4, or the cross-entropy."""
        out = self.outputs(x)[-1]
        if self.output == "softmax":
            return float(-np.sum(t[t > 0] * np.log(out[t > 0])))
        return float(0.5 * np.sum(_residuals(t, out) ** 2))

    def descent(self, x: np.ndarray, t: np.ndarray) -> Layers:
        """δ·O for every weight and bias: the negative gradient of one row's error."""
        outputs = self.outputs(x)
        delta = _residuals(t, outputs[-1]) * _SLOPES[self.output](outputs[-1])
        result: Layers = []
        for depth in reversed(range(len(self.layers))):
            result.insert(0, (np.outer(delta, outputs[depth]), delta))
            delta = _SLOPES[self.activation](outputs[depth]) * (self.layers[depth][0].T @ delta)
        return result


@dataclass
class Trainer:
    """Eq. 5 and the rate rules, on the rows of ``x`` and ``t`` that are not ``held_out``."""

    network: Network
    x: np.ndarray
    t: np.ndarray
    rate: float
    momentum: float = 0.0
    output_ratio: float = 1.0
    batch_size: int = 1
    rule: str = "off"
    step: float = 0.1
    tolerance: float = 1.04
    held_out: Sequence[int] = ()
    weights: np.ndarray | None = None  # of the rows
    lasso: float = 0.0
    decay: float = 0.0
    undos: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.weight = np.ones(len(self.x)) if self.weights is None else self.weights
        self.rows = [row for row in range(len(self.x)) if row not in self.held_out]
        self._forget_steps()
        self.error = self.mean_error(self.rows)

    def mean_error(self, rows: Iterable[int]) -> float:
        return float(
            np.mean([self.weight[row] * self.network.error(self.x[row], self.t[row]) for row in rows])
        )

    def update(self, rows: Sequence[int]) -> None:
        """Eq. 5, with the mean gradient of these rows."""
        descents = [self.network.descent(self.x[row], self.t[row]) for row in rows]
        layers = []
        for depth, (weight, bias) in enumerate(self.network.layers):
            rate = self.rate * (self.output_ratio if depth == len(self.network.layers) - 1 else 1)
            weight_step, bias_step = (
                rate
                * np.mean(
                    [
                        self.weight[row] * descent[depth][part]
                        for row, descent in zip(rows, descents, strict=True)
                    ],
                    axis=0,
                )
                + self.momentum * self.steps[depth][part]
                for part in (0, 1)
            )
            self.steps[depth] = (weight_step, bias_step)
            layers.append((weight + weight_step, bias + bias_step))
        self.network.layers = layers

    def shrink(self, updates: int) -> None:
        """The proximal step for this many updates: a group lasso on the inputs, then weight decay."""
        effective_rate = updates * self.rate / (1 - self.momentum)
        rows = len(self.x)
        layers = [(weight.copy(), bias) for weight, bias in self.network.layers]
        for outgoing in layers[0][0].T:
            if length := np.linalg.norm(outgoing):
                outgoing *= max(0, 1 - effective_rate * self.lasso / np.sqrt(rows) / length)
        self.network.layers = [
            (weight / (1 + effective_rate * self.decay / rows), bias) for weight, bias in layers
        ]

    def epoch(self, order: Sequence[int]) -> None:
        """Train on the rows in this order, then adapt the rate."""
        before = self.network.layers
        total = 0.0
        starts = range(0, len(order), self.batch_size)
        shrink_every = max(64 // self.batch_size, 1)
        for done, start in enumerate(starts, start=1):
            rows = [row for row in order[start : start + self.batch_size] if row not in self.held_out]
            if rows:
                total += self.mean_error(rows) * len(rows)
                self.update(rows)
            if done % shrink_every == 0 or done == len(starts):  # every 64 rows, and at the end
                self.shrink(done % shrink_every or shrink_every)
        # Summed over a single batch, the error would describe the weights before the epoch's only step.
        error = self.mean_error(self.rows) if self.batch_size >= len(order) else total / len(self.rows)

        if self.rule in ("guarded", "multiplicative") and not error <= self.tolerance * self.error:
            self.network.layers = before
            self._forget_steps()
            self.rate *= 0.5 if self.rule == "guarded" else 0.7
            self.undos += 1
            error = self.mean_error(self.rows)
        elif self.rule == "guarded":
            change = max(-1, (error - self.error) / error)
            self.rate = min(max(self.rate - self.step * change, self.rate / 2), 1)
        elif self.rule == "printed":
            self.rate = min(max(self.rate + self.step * (error - self.error) / error, 1e-6), 1 - 1e-6)
        elif self.rule == "multiplicative" and error < self.error:
            self.rate = min(self.rate * 1.05, 1)
        self.error = error

    def _forget_steps(self) -> None:
        self.steps = [(np.zeros_like(weight), np.zeros_like(bias)) for weight, bias in self.network.layers]
