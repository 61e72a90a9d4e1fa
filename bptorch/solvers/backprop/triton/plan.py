"""What the kernel is compiled for, and where it finds each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from math import ceil

import numpy as np

LANES = 32  # threads in a warp
MOST_WARPS = 8
# The most registers of weights in one thread. ΔW and the signals need about three times as many.
MOST_WORDS = 48
# Up to FEW_WORDS of weights, a thread needs only FEW_REGISTERS, so 32 programs can run on one multiprocessor.
FEW_WORDS = 12
FEW_REGISTERS = 64
MOST_REGISTERS = 255
SHORTEST_SIDE = 16  # of a matrix product in Triton
CHUNK = 32  # the inputs that a batch reads at a time


def padded(count: int) -> int:
    """The next power of two, since Triton allows no other lengths."""
    return 1 << (count - 1).bit_length()


def _row_tiles(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """For single rows: each layer's weights and then its biases, as padded two-dimensional tiles.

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


def _batch_tiles(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """For batches, every layer has its inputs along axis 0. The first tile is that of one chunk."""
    widths = [CHUNK, *(max(padded(size), SHORTEST_SIDE) for size in sizes[1:])]
    return [shape for inputs, nodes in pairwise(widths) for shape in ((inputs, nodes), (1, nodes))]


def tile_shapes(sizes: Sequence[int], batch: int) -> list[tuple[int, int]]:
    return _row_tiles(sizes) if batch == 1 else _batch_tiles(sizes)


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

    The inputs come in chunks, whose number is not a constant, so one kernel for batches serves every table.
    They therefore lie last: a member's slots end with the first layer's weights, and a row of the table
    holds the padded targets, the row's fold and weight, and then the padded inputs.
    """

    activation: str
    output: str
    rule: str
    rows: int  # that pass through the network together
    layers: int
    shapes: tuple[tuple[int, int], ...]
    starts: tuple[int, ...]  # of each tile, among a member's slots
    features: int  # in a chunk
    chunk_slots: int
    fold_column: int
    input_column: int
    warps: int
    registers: int  # for each thread; left to itself, the assembler would take fewer and spill


def make_plan(sizes: Sequence[int], activation: str, output: str, rule: str, batch: int, bits: int) -> Plan:
    by_row = batch == 1
    shapes = tile_shapes(sizes, batch)
    *starts, end = 0, *accumulate(height * width for height, width in shapes[1:])
    targets = max(shapes[-1])
    words = _weights_per_lane(shapes) * bits // 32
    is_tiny = by_row and words <= FEW_WORDS and bits == 32 and len(sizes) <= 3
    return Plan(
        activation,
        output,
        rule,
        rows=1 if by_row else max(padded(batch), SHORTEST_SIDE),
        layers=len(sizes) - 1,
        shapes=tuple(shapes),
        # An odd stride rules out vector loads, whose layout would scatter a node's weights over the lanes.
        starts=(end | by_row, *starts),
        features=shapes[0][0],
        chunk_slots=shapes[0][0] * shapes[0][1],
        fold_column=targets,
        input_column=(targets + 1) // 4 * 4 + 4,  # aligned rows are loaded four numbers at a time
        # For rows, the fewest warps that hold the weights: sums in one warp need no shared memory.
        warps=min(padded(ceil(words / MOST_WORDS)), MOST_WARPS) if by_row else MOST_WARPS,
        registers=FEW_REGISTERS if is_tiny else MOST_REGISTERS,
    )


def parameter_slots(sizes: Sequence[int], plan: Plan, chunks: int) -> list[np.ndarray]:
    """The slot of each of a member's numbers in ``MLP.tensors()``."""
    shapes = [(chunks * plan.features, plan.shapes[0][1]), *plan.shapes[1:]]
    tiles = [
        start + np.arange(height * width).reshape(height, width)
        for start, (height, width) in zip(plan.starts, shapes, strict=True)
    ]
    slots = []
    for layer, (inputs, nodes) in enumerate(pairwise(sizes)):
        weights, biases = tiles[2 * layer : 2 * layer + 2]
        by_node = weights if plan.rows == 1 and layer % 2 else weights.T
        slots += [by_node[:nodes, :inputs].ravel(), biases.ravel()[:nodes]]
    return slots
