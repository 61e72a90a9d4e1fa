"""What the kernel is compiled for, and where it finds each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil

import numpy as np

LANES = 32  # threads in a warp
MOST_WARPS = 8
# The most registers of weights in one thread. ΔW, the signals and the average need about four times as many.
MOST_WORDS = 48
# Up to FEW_WORDS of weights, a thread needs only FEW_REGISTERS, so 32 programs can run on one multiprocessor.
FEW_WORDS = 12
FEW_REGISTERS = 64


def padded(count: int) -> int:
    """The next power of two, since Triton allows no other lengths."""
    return 1 << (count - 1).bit_length()


def tile_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Each layer's weights and then its biases, as padded two-dimensional tiles.

    Layer ``l`` has its inputs along axis ``l % 2`` and its nodes along the other. Its outputs thus
    lie the way that the next layer's inputs do, and neither pass transposes anything.
    """
    widths = [padded(size) for size in sizes]
    if len(sizes) == 3 and sizes[-1] <= 4:  # a first tile smaller than a warp would get a poor layout
        widths[1] = max(widths[1], LANES // widths[0])
    shapes = []
    for layer, (inputs, nodes) in enumerate(pairwise(widths)):
        shapes += [(nodes, inputs), (nodes, 1)] if layer % 2 else [(inputs, nodes), (1, nodes)]
    return shapes


def _weights_per_lane(shapes: Sequence[tuple[int, int]]) -> int:
    """About how many weights each thread of a single warp would hold. Lanes fill axis 1 first."""
    count = 0
    for weights, biases in zip(shapes[::2], shapes[1::2], strict=True):
        across = min(weights[1], LANES)
        count += sum(
            ceil(height * across / LANES) * ceil(width / across) for height, width in (weights, biases)
        )
    return count


@dataclass(frozen=True)
class Plan:
    """The kernel's compile-time constants. Triton's disk cache knows a plan by its ``repr``, so whatever
    the kernel reads is a field.

    A row of the table holds the padded inputs, the padded targets, and the row's fold and weight.
    """

    activation: str
    output: str
    rule: str
    per_row: bool
    layers: int
    shapes: tuple[tuple[int, int], ...]
    starts: tuple[int, ...]  # of each tile, among a member's slots
    slots: int
    features: int
    fold_column: int
    columns: int
    warps: int
    registers: int | None  # a cap for each thread


def make_plan(sizes: Sequence[int], activation: str, output: str, rule: str, batch: int, bits: int) -> Plan:
    shapes = tile_shapes(sizes)
    *starts, end = 0, *accumulate(height * width for height, width in shapes)
    fold_column = padded(sizes[0]) + padded(sizes[-1])
    words = _weights_per_lane(shapes) * bits // 32
    return Plan(
        activation,
        output,
        rule,
        per_row=batch == 1,
        layers=len(sizes) - 1,
        shapes=tuple(shapes),
        starts=tuple(starts),
        # An odd stride rules out vector loads, whose layout would scatter a node's weights over the lanes.
        slots=end | 1,
        features=padded(sizes[0]),
        fold_column=fold_column,
        columns=(fold_column + 1) // 4 * 4 + 4,  # aligned rows are loaded four numbers at a time
        # The fewest warps that hold the weights: sums in one warp need neither shared memory nor barriers.
        warps=min(padded(ceil(words / MOST_WORDS)), MOST_WARPS),
        registers=FEW_REGISTERS if words <= FEW_WORDS and bits == 32 and len(sizes) <= 3 else None,
    )


def parameter_slots(sizes: Sequence[int], plan: Plan) -> list[np.ndarray]:
    """The slot of each of a member's numbers in ``MLP.tensors()``."""
    tiles = [
        start + np.arange(height * width).reshape(height, width)
        for start, (height, width) in zip(plan.starts, plan.shapes, strict=True)
    ]
    slots = []
    for layer, (inputs, nodes) in enumerate(pairwise(sizes)):
        weights, biases = tiles[2 * layer : 2 * layer + 2]
        slots += [(weights if layer % 2 else weights.T)[:nodes, :inputs].ravel(), biases.ravel()[:nodes]]
    return slots
