"""A trained model: raw columns go in, real units come out."""

import math
import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bptorch.errors import InputError
from bptorch.model.coding import CategoryInput, Input, Targets, Task, encode_inputs
from bptorch.names import fold
from bptorch.settings import check_number

_CHUNK_ROWS = 16_384
LEVEL = 0.9  # of a prediction interval, unless set
SMALLEST_SCORE = 1e-12  # class scores are clipped to [this, 1] before they are scaled to sum to 1


class Layer(NamedTuple):
    weight: np.ndarray  # (nodes, inputs)
    bias: np.ndarray  # (nodes,)


@dataclass(frozen=True)
class Window:
    """A forecast's inputs are the last ``lags`` values; its target lies ``horizon`` steps on."""

    lags: int
    horizon: int


def activate(name: str, net: np.ndarray) -> np.ndarray:
    if name == "tanh":
        return np.tanh(net)
    if name == "sigmoid":
        return 0.5 + 0.5 * np.tanh(0.5 * net)
    if name == "softmax":
        powers = np.exp(net - net.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)
    return net


@dataclass(frozen=True)
class Model:
    """Networks whose outputs are averaged, with the coding of their columns.

    ``trend``, which only a forecast has, is a linear map of the features that is added to the
    result in the target's units: a saturating network cannot follow a series out of its range.
    ``residuals``, (count, targets), are sorted sizes of out-of-fold errors, which give the intervals.
    """

    inputs: list[Input]
    targets: Targets
    members: list[list[Layer]]
    activation: str
    output: str
    trend: Layer | None = None
    window: Window | None = None
    residuals: np.ndarray | None = None

    @property
    def task(self) -> Task:
        return "regression" if self.targets.classes is None else "classification"

    @property
    def input_names(self) -> list[str]:
        return [item.name for item in self.inputs]

    @property
    def hidden(self) -> list[list[int]]:
        """Each member's hidden layer sizes."""
        return [[len(layer.bias) for layer in member[:-1]] for member in self.members]

    def predict(self, data: Any) -> np.ndarray:
        """Class labels or values: (rows,) for one target, (rows, targets) for several.

        A data frame's columns are found by name; an array's are taken in the order of ``input_names``.
        """
        return self.answers(self.values(self._checked(data)))

    def predict_proba(self, data: Any) -> np.ndarray:
        """(rows, classes), in the order of ``targets.classes``."""
        if self.targets.classes is None:
            raise InputError("Only a model of classes gives probabilities.")
        return self.values(self._checked(data))

    def predict_interval(self, data: Any, level: float = LEVEL) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, shaped as ``predict``'s result, that hold this share of true values."""
        margin = self.margin(level)
        if margin is None:
            raise InputError(f"A {level:.0%} interval needs a regression with enough validation rows.")
        values = self.values(self._checked(data))
        return self.answers(values - margin), self.answers(values + margin)

    def margin(self, level: float = LEVEL) -> np.ndarray | None:
        """Each target's conformal half-width, unless there are too few residuals for this level."""
        check_number("interval", level, 0, 1)
        if self.residuals is None:
            return None
        rank = math.ceil(round(level * (len(self.residuals) + 1), 9))
        return self.residuals[max(rank, 1) - 1] if rank <= len(self.residuals) else None

    def columns(self, data: Any) -> pd.DataFrame:
        """The model's inputs among the data, under the model's own names."""
        names = self.input_names
        if not isinstance(data, pd.DataFrame):
            if np.ndim(data) != 2 or np.shape(data)[1] != len(names):
                raise InputError(f"Expected rows of {len(names)} values: {', '.join(names)}.")
            return pd.DataFrame(data, columns=names)
        given = list(data.columns)
        positions = []
        for name in names:
            found = [i for i, other in enumerate(given) if other == name]
            found = found or [i for i, other in enumerate(given) if fold(other) == fold(name)]
            if len(found) != 1:
                problem = "stands more than once" if found else "is missing"
                raise InputError(
                    f"The model's input '{name}' {problem}. The columns are: {', '.join(map(str, given))}."
                )
            positions.append(found[0])
        return data.iloc[:, positions].set_axis(names, axis=1)

    def values(self, frame: pd.DataFrame) -> np.ndarray:
        """Target values or class probabilities, (rows, outputs), for a frame with the inputs' names."""
        values = np.empty((len(frame), len(self.targets.scale)))
        for start in range(0, len(frame), _CHUNK_ROWS):
            features = encode_inputs(self.inputs, frame.iloc[start : start + _CHUNK_ROWS])
            outputs = sum(self._forward(member, features) for member in self.members)
            chunk = self.targets.decode(np.asarray(outputs) / len(self.members))
            if self.trend is not None:
                chunk += features @ self.trend.weight.T + self.trend.bias
            values[start : start + _CHUNK_ROWS] = chunk
        if self.targets.classes is None:
            return values
        scores = values.clip(SMALLEST_SCORE, 1)
        return scores / scores.sum(axis=1, keepdims=True)

    def answers(self, values: np.ndarray) -> np.ndarray:
        """What ``predict`` returns for these ``values``."""
        if self.targets.classes is not None:
            return np.array(self.targets.classes)[values.argmax(axis=1)]
        return values[:, 0] if values.shape[1] == 1 else values

    def _forward(self, member: list[Layer], signal: np.ndarray) -> np.ndarray:
        for weight, bias in member[:-1]:
            signal = activate(self.activation, signal @ weight.T + bias)
        return activate(self.output, signal @ member[-1].weight.T + member[-1].bias)

    def _checked(self, data: Any) -> pd.DataFrame:
        frame = self.columns(data)
        for item in self.inputs:
            if isinstance(item, CategoryInput) and (unseen := item.unfamiliar(frame[item.name])).any():
                warnings.warn(
                    f"Column '{item.name}' holds '{frame[item.name][unseen].iloc[0]}', which no training "
                    f"row had; it counts as empty. The model knows: {', '.join(item.categories)}.",
                    stacklevel=3,
                )
        return frame
