"""A model as a list of primitive operations. Prediction, gradients and every export walk that list.

The NumPy export includes this code as it is, so it imports nothing from the package.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np


class Operation(NamedTuple):
    """Gives ``width`` values for each row. The first in a list has the kind "row", and gives the inputs."""

    kind: str
    sources: tuple[int, ...]  # the positions of earlier operations
    constants: tuple[np.ndarray, ...]  # each array has an entry for each of the values
    width: int
    symbol: str = ""  # the values' name in an equation, if they have a name
    part: str = ""  # the part of the model that it belongs to, as a heading


def _normalise(x: np.ndarray) -> np.ndarray:
    return x / x.sum(axis=-1, keepdims=True)


def _tanh(x: np.ndarray) -> np.ndarray:
    """For large float64 arrays this uses ``exp``, which takes half the time and is accurate to 4e-16."""
    if np.size(x) < 1024 or x.dtype != np.float64:
        return np.tanh(x)
    y = x.clip(-20, 20)
    np.exp(np.add(y, y, out=y), out=y)
    return np.subtract(1, np.divide(2, np.add(y, 1, out=y), out=y), out=y)


# Each takes its sources, then its constants.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    # Value by value. A category is its position, and is NaN or negative if it is empty or unknown.
    "fill": lambda x, value: np.where(np.isnan(x), value, x),
    "empty": lambda x: np.isnan(x) * 1.0,
    "indicator": lambda x, position, frequency: np.where(x >= 0, (x == position) - frequency, 0.0),
    "standardise": lambda x, centre, scale: (x - centre) / scale,
    "rescale": lambda x, scale, centre: x * scale + centre,
    "clip": np.clip,
    "linear": lambda x: x,
    "square": np.square,
    "log": lambda x, floor: np.log(np.maximum(x, floor)),
    "exp": np.exp,
    "tanh": _tanh,
    "sigmoid": lambda x: 0.5 + 0.5 * _tanh(0.5 * x),
    "sum": lambda *xs: sum(xs),
    # On a whole vector.
    "take": lambda x, positions: x[..., positions],
    "join": lambda *xs: np.concatenate(xs, axis=-1),
    "smallest": lambda x: x.min(axis=-1, keepdims=True),
    "dense": lambda x, weight, bias: x @ weight.T + bias,
    "softmax": lambda x: _normalise(np.exp(x - x.max(axis=-1, keepdims=True))),
    "normalise": _normalise,
}


def last_uses(operations: Sequence[Operation]) -> dict[int, int]:
    return {source: i for i, operation in enumerate(operations) for source in operation.sources}


def evaluate(operations: Sequence[Operation], known: dict[int, Any], keep: bool = False) -> list[Any]:
    """Each operation's values, from those that are ``known``. Unless ``keep``, each is freed after use."""
    values = list(map(known.get, range(len(operations))))
    last = {} if keep else last_uses(operations)
    for i, operation in enumerate(operations):
        if i not in known:
            values[i] = FUNCTIONS[operation.kind](
                *map(values.__getitem__, operation.sources), *operation.constants
            )
        for source in () if keep else operation.sources:
            if last[source] == i:
                values[source] = None
    return values
