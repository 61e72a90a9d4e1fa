"""Building a list of operations, and differentiating it."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Self

import numpy as np

from bptorch.model.operations import Operation, evaluate
from bptorch.threads import by_chunks

Steps = list[tuple[Any, ...]]  # operations on one value, each a kind and its constants
_FEW_ROWS = 16  # so many rows are evaluated at once, with no limit on memory
_CHUNK_VALUES = 2**19  # the most values of the widest operation in one chunk of rows


class Graph:
    """A list of operations, each identified by its position. ``part`` is the heading of those added next."""

    def __init__(self, inputs: int) -> None:
        self.operations = [Operation("row", (), (), inputs, "x")]
        self.part = "Scaling"

    @classmethod
    def after(cls, operations: Sequence[Operation]) -> Self:
        """A graph that starts with these operations."""
        graph = cls(0)
        graph.operations = list(operations)
        return graph

    def width(self, operation: int) -> int:
        return self.operations[operation].width

    @property
    def last(self) -> int:
        return len(self.operations) - 1

    def add(self, kind: str, sources: int | Sequence[int], *constants: Any, symbol: str = "") -> int:
        sources = (sources,) if isinstance(sources, int) else tuple(sources)
        widths = [self.operations[source].width for source in sources]
        width = len(constants[0]) if constants else {"join": sum(widths), "smallest": 1}.get(kind, widths[0])
        self.operations.append(
            Operation(kind, sources, tuple(map(np.asarray, constants)), width, symbol, self.part)
        )
        return self.last

    def each(self, source: int, wanted: Sequence[tuple[int, Steps]], symbol: str = "") -> int:
        """Add values that each come from one position of ``source``, through their own steps.

        Values whose steps are of the same kinds share operations.
        """
        groups: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}
        for place, (position, steps) in enumerate(wanted):
            groups.setdefault(tuple(step[0] for step in steps), []).append((place, position, *steps))
        blocks = []
        for group in groups.values():
            _, positions, *columns = zip(*group, strict=True)
            whole = source and positions == tuple(range(self.operations[source].width))
            block = source if whole else self.add("take", source, positions)
            for column in columns:
                block = self.add(column[0][0], block, *np.array([step[1:] for step in column], float).T)
            blocks.append(block)
        if len(blocks) > 1:
            places = [value[0] for group in groups.values() for value in group]
            self.add("take", self.add("join", blocks), np.argsort(places))
        self.operations[-1] = self.operations[-1]._replace(symbol=symbol)
        return self.last


def computed(build: Callable[..., object], *arrays: np.ndarray) -> np.ndarray:
    """The values of the last operation that ``build`` adds, given a graph and a position for each array."""
    graph = Graph.after([Operation("row", (), (), array.shape[-1]) for array in arrays])
    build(graph, *range(len(arrays)))
    return evaluate(graph.operations, dict(enumerate(arrays)))[-1]


def evaluate_rows(operations: Sequence[Operation], rows: np.ndarray) -> np.ndarray:
    """The last operation's values for any number of rows, in bounded memory."""
    if len(rows) <= _FEW_ROWS:
        return evaluate(operations, {0: rows}, keep=True)[-1]
    length = max(256, _CHUNK_VALUES // max(operation.width for operation in operations))
    chunks = np.split(rows, range(length, len(rows), length))
    return by_chunks(lambda chunk: evaluate(operations, {0: chunk})[-1], chunks)


def _scatter(g: np.ndarray, y: np.ndarray, x: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    total = np.zeros((*g.shape[:-1], x.shape[-1]))
    np.add.at(total.T, positions, g.T)
    return [total]


# Vector-Jacobian products: from the gradient g of an operation's values y to the gradients of its sources.
SLOPES: dict[str, Callable[..., Sequence[np.ndarray]]] = {
    "fill": lambda g, *_: [g],
    "empty": lambda g, *_: [0 * g],
    "indicator": lambda g, *_: [0 * g],
    "standardise": lambda g, y, x, centre, scale: [g / scale],
    "rescale": lambda g, y, x, scale, centre: [g * scale],
    "clip": lambda g, y, x, *_: [g * (x == y)],
    "linear": lambda g, *_: [g],
    "square": lambda g, y, x: [2 * g * x],
    "log": lambda g, y, x, floor: [g * (x > floor) / np.maximum(x, floor)],
    "exp": lambda g, y, x: [g * y],
    "tanh": lambda g, y, x: [g * (1 - y * y)],
    "sigmoid": lambda g, y, x: [g * y * (1 - y)],
    "sum": lambda g, y, *xs: [g] * len(xs),
    "smallest": lambda g, y, x: [g * (x == y)],
    "take": _scatter,
    "join": lambda g, y, *xs: np.split(g, np.cumsum([x.shape[-1] for x in xs[:-1]], dtype=int), axis=-1),
    "dense": lambda g, y, x, weight, bias: [g @ weight],
    "softmax": lambda g, y, x: [y * (g - (g * y).sum(-1, keepdims=True))],
    "normalise": lambda g, y, x: [(g - (g * y).sum(-1, keepdims=True)) / x.sum(-1, keepdims=True)],
}


def slopes_of(
    operations: Sequence[Operation], values: list[Any], wanted: Collection[int]
) -> dict[int, np.ndarray]:
    """The derivatives of the final values, by reverse-mode automatic differentiation.

    There is an array of (outputs, rows, width) for each of the ``wanted`` operations.
    """
    slopes = {len(operations) - 1: np.eye(operations[-1].width)[:, None].repeat(len(values[0]), axis=1)}
    for i, (kind, sources, constants, *_) in reversed(list(enumerate(operations))):
        if i in slopes and i not in wanted:
            parts = SLOPES[kind](
                slopes.pop(i), values[i], *(values[source] for source in sources), *constants
            )
            for source, part in zip(sources, parts, strict=True):
                slopes[source] = slopes.get(source, 0) + part
    return slopes


def gradient(operations: Sequence[Operation], rows: np.ndarray) -> np.ndarray:
    """(rows, outputs, inputs): the derivative of each final value with respect to each input."""
    return slopes_of(operations, evaluate(operations, {0: rows}, keep=True), [0])[0].swapaxes(0, 1)
