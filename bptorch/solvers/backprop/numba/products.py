"""Matrix products of vectors, in tiles that stay in the registers."""

from collections.abc import Callable
from itertools import chain, product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import int64, types
from numba.core import cgutils

from bptorch.solvers.backprop.compiling import inline, routine

from .vectors import Vec, call, intrinsic, load_node

_INDEX = ir.IntType(64)
_SHAPE = types.UniTuple(types.int64, 3)
# For each width of a tile, its heights. Twelve sums and their operands fill AVX2's 16 registers.
_TILES = {3: (4, 3, 1), 2: (5, 4, 1), 1: (7, 6, 2, 1)}


class Matrix(NamedTuple):
    """Entry (i, j) lies at ``first + i·down + j·across``, counted from ``data``."""

    data: Vec
    first: Any
    down: Any
    across: Any


@inline
def matrix(data: Vec, first: int, down: int, across: int) -> Matrix:
    """A literal number has a type of its own, for which numba would compile every product again."""
    return Matrix(data, int64(first), int64(down), int64(across))


def _position(builder: Any, matrix: list[Any], i: Any, j: Any) -> Any:
    return builder.add(matrix[1], builder.add(builder.mul(i, matrix[2]), builder.mul(j, matrix[3])))


def _address(builder: Any, matrix: list[Any], i: Any, j: Any) -> Any:
    return builder.gep(matrix[0], [_position(builder, matrix, i, j)])


def _pieces(builder: Any, total: Any, sizes: tuple[int, ...]) -> Any:
    """Emits loops that cover ``total`` in pieces, the largest first. Yields each piece's positions.

    A small piece is limited by the latency of its sums. So only the first two sizes, which differ by 1, are
    used if they can cover ``total``.
    """
    done = _INDEX(0)
    largest = _INDEX(sizes[0])
    fewest = builder.sdiv(builder.add(total, _INDEX(sizes[1])), largest)
    even = builder.sub(total, builder.mul(fewest, _INDEX(sizes[1])))
    for size in sizes:
        count = builder.sdiv(builder.sub(total, done), _INDEX(size))
        if size == sizes[0]:
            count = builder.select(builder.icmp_signed(">=", even, _INDEX(0)), even, count)
        with cgutils.for_range(builder, count) as loop:
            start = builder.add(done, builder.mul(loop.index, _INDEX(size)))
            yield [builder.add(start, _INDEX(k)) for k in range(size)]
        done = builder.add(done, builder.mul(count, _INDEX(size)))


def _product(
    builder: Any, kinds: Any, values: Any, start: Callable[..., Any], finish: Callable[..., Any] | None = None
) -> None:
    """Emits ``C = start + A·B``, where ``values`` begin with C, A, B and C's rows, B's rows and C's columns.

    A's entries are single nodes, as ``broadcast`` reads them. The other matrices' entries are vectors.
    ``start`` gives an entry's first value from its position and column; ``finish`` gets its last.
    """
    c, a, b, (height, depth, width) = (cgutils.unpack_tuple(builder, value) for value in values[:4])
    for columns in _pieces(builder, width, tuple(_TILES)):
        for rows in _pieces(builder, height, _TILES[len(columns)]):
            places = [[_position(builder, c, i, j) for j in columns] for i in rows]
            sums = [
                [
                    cgutils.alloca_once_value(builder, start(*pair))
                    for pair in zip(row_places, columns, strict=True)
                ]
                for row_places in places
            ]
            with cgutils.for_range(builder, depth) as loop:
                right = [builder.load(_address(builder, b, loop.index, j)) for j in columns]
                for i, row_sums in zip(rows, sums, strict=True):
                    node = _position(builder, a, i, loop.index)
                    left = load_node(builder, kinds[0][0].dtype, kinds[1][0], a[0], node)
                    for vector, total in zip(right, row_sums, strict=True):
                        builder.store(call(builder, "fmuladd", left, vector, builder.load(total)), total)
            for place, total in zip(chain(*places), map(builder.load, chain(*sums)), strict=True):
                builder.store(total, builder.gep(c[0], [place]))
                if finish:
                    finish(place, total)


@intrinsic
def _multiply(_: Any, c: Any, a: Any, b: Any, shape: Any, biases: Any, gain: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def start(place: Any, column: Any) -> Any:
            return builder.fmul(values[5], builder.load(builder.gep(values[4], [column])))

        _product(builder, signature.args, values, start)

    return types.void(c, a, b, _SHAPE, biases, gain), generate


@routine
def multiply(c: Matrix, a: Matrix, b: Matrix, shape: tuple[int, ...], biases: Vec, gain: Vec) -> None:
    """``C = A·B``, plus ``gain`` times the ``biases`` in each row."""
    _multiply(c, a, b, shape, biases, gain)


@intrinsic
def _update(_: Any, steps: Any, a: Any, b: Any, shape: Any, weights: Any, keep: Any, move: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def start(place: Any, column: Any) -> Any:
            old = builder.load(builder.gep(builder.extract_value(values[0], 0), [place]))
            return builder.fmul(values[5], old)

        def finish(place: Any, step: Any) -> None:
            address = builder.gep(values[4], [place])
            builder.store(call(builder, "fmuladd", values[6], step, builder.load(address)), address)

        _product(builder, signature.args, values, start, finish)

    return types.void(steps, a, b, _SHAPE, weights, keep, move), generate


@routine
def update(
    steps: Matrix, a: Matrix, b: Matrix, shape: tuple[int, ...], weights: Vec, keep: Vec, move: Vec
) -> None:
    """``ΔW = keep·ΔW + A·B`` and ``W = W + move·ΔW``, where W has the same layout as ΔW."""
    _update(steps, a, b, shape, weights, keep, move)


def _interleaved(builder: Any, vectors: list[Any], unit: int) -> list[Any]:
    """One round of transposing squares of ``len(vectors)`` units a side. A unit is ``unit`` lanes."""
    half = len(vectors) // 2
    length = vectors[0].type.count

    def picks(start: int) -> ir.Constant:
        parts = range(0, length, len(vectors) * unit), range(start, start + half), (0, length), range(unit)
        lanes = [first + place * unit + side + lane for first, place, side, lane in product(*parts)]
        return ir.Constant(ir.VectorType(ir.IntType(32), length), lanes)

    return [
        builder.shuffle_vector(vectors[i], vectors[i + half], picks(start))
        for i in range(half)
        for start in (0, half)
    ]


@intrinsic
def transpose(_: Any, target: Any, source: Any, rows: Any) -> Any:
    """Copy the first column of ``source`` to that of ``target``, with rows and nodes exchanged.

    That is a square of as many rows as a vector has nodes. Those past ``rows`` repeat the last.
    """
    lanes = target[0].dtype.lanes
    near = min(max(128 // (lanes.bits * lanes.members), 1), lanes.nodes)  # nodes that are cheap to shuffle

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target_, source_ = (cgutils.unpack_tuple(builder, value) for value in values[:2])
        last = builder.sub(values[2], _INDEX(1))
        square = []
        for i in map(_INDEX, range(lanes.nodes)):
            row = builder.select(builder.icmp_signed("<", i, last), i, last)
            square.append(builder.load(_address(builder, source_, row, _INDEX(0))))
        for _ in range(near.bit_length() - 1):
            square = [
                vector
                for first in range(0, lanes.nodes, near)
                for vector in _interleaved(builder, square[first : first + near], lanes.members)
            ]
        for _ in range((lanes.nodes // near).bit_length() - 1):
            for first in range(near):
                square[first::near] = _interleaved(builder, square[first::near], near * lanes.members)
        for i, vector in enumerate(square):
            builder.store(vector, _address(builder, target_, _INDEX(i), _INDEX(0)))

    return types.void(target, source, types.int64), generate


@intrinsic
def copy_row(_: Any, target: Any, place: Any, source: Any, row: Any, length: Any) -> Any:
    """Copy a row between two matrices of numbers whose rows have this ``length``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, start = (builder.gep(values[i], [builder.mul(values[i + 1], values[4])]) for i in (0, 2))
        cgutils.raw_memcpy(builder, to, start, values[4], source.dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate
