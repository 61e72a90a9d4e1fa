"""Matrix products of vectors, in tiles that stay in the registers."""

from itertools import product
from typing import Any, NamedTuple

from llvmlite import ir
from numba import int64, types
from numba.core import cgutils

from bptorch.solvers.backprop.compiling import inline

from .vectors import Vec, call, intrinsic, load_node

_INDEX = ir.IntType(64)
# For each width of a tile, its heights. Twelve sums and their operands fill AVX2's 16 registers.
_TILES = {3: (4, 2, 1), 2: (6, 2, 1), 1: (8, 2, 1)}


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
    """Emits loops that cover ``total`` in pieces, the largest first. Yields each piece's positions."""
    done = _INDEX(0)
    for size in sizes:
        left = builder.sub(total, done)
        count = builder.sdiv(left, _INDEX(size))
        if size == 3:  # two pieces of 2 are quicker than 3 and 1
            odd = builder.icmp_signed("==", builder.srem(left, _INDEX(3)), _INDEX(1))
            count = builder.sub(
                count, builder.zext(builder.and_(odd, builder.icmp_signed(">", count, _INDEX(0))), _INDEX)
            )
        with cgutils.for_range(builder, count) as loop:
            start = builder.add(done, builder.mul(loop.index, _INDEX(size)))
            yield [builder.add(start, _INDEX(k)) for k in range(size)]
        done = builder.add(done, builder.mul(count, _INDEX(size)))


@intrinsic
def multiply(_: Any, c: Any, keep: Any, s: Any, gain: Any, a: Any, b: Any, shape: Any) -> Any:
    """``C = keep·S + gain·A·B``, where ``shape`` is C's rows, B's rows and C's columns.

    A's entries are single nodes, as ``spread`` reads them. The other matrices' entries are vectors.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        c_, s_, a_, b_, (height, depth, width) = (
            cgutils.unpack_tuple(builder, values[i]) for i in (0, 2, 4, 5, 6)
        )
        for columns in _pieces(builder, width, tuple(_TILES)):
            for rows in _pieces(builder, height, _TILES[len(columns)]):
                cells = list(product(range(len(rows)), range(len(columns))))
                sums = {
                    cell: cgutils.alloca_once_value(builder, ir.Constant(keep.llvm, None)) for cell in cells
                }
                with cgutils.for_range(builder, depth) as loop:
                    right = [builder.load(_address(builder, b_, loop.index, j)) for j in columns]
                    for i, row in enumerate(rows):
                        left = load_node(builder, keep, a[0], a_[0], _position(builder, a_, row, loop.index))
                        for j, vector in enumerate(right):
                            builder.store(
                                call(builder, "fmuladd", left, vector, builder.load(sums[i, j])), sums[i, j]
                            )
                for i, j in cells:
                    old = builder.fmul(values[1], builder.load(_address(builder, s_, rows[i], columns[j])))
                    new = call(builder, "fmuladd", values[3], builder.load(sums[i, j]), old)
                    builder.store(new, _address(builder, c_, rows[i], columns[j]))

    return types.void(c, keep, s, gain, a, b, types.UniTuple(types.int64, 3)), generate


@intrinsic
def transpose(_: Any, target: Any, source: Any, rows: Any) -> Any:
    """The first column of ``source`` as that of ``target``, with rows and nodes exchanged.

    That is a square of as many rows as a vector has nodes. Those past ``rows`` repeat the last.
    """
    lanes = target[0].dtype.lanes
    half = lanes.nodes // 2

    def interleaved(start: int) -> ir.Constant:
        picks = product(range(start, start + half), (0, lanes.length), range(lanes.members))
        return ir.Constant(
            ir.VectorType(ir.IntType(32), lanes.length),
            [node * lanes.members + side + member for node, side, member in picks],
        )

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        target_, source_ = (cgutils.unpack_tuple(builder, value) for value in values[:2])
        last, square = builder.sub(values[2], _INDEX(1)), []
        for i in map(_INDEX, range(lanes.nodes)):
            row = builder.select(builder.icmp_signed("<", i, last), i, last)
            square.append(builder.load(_address(builder, source_, row, _INDEX(0))))
        for _ in range(half.bit_length()):
            square = [
                builder.shuffle_vector(square[i], square[i + half], interleaved(start))
                for i in range(half)
                for start in (0, half)
            ]
        for i, vector in enumerate(square):
            builder.store(vector, _address(builder, target_, _INDEX(i), _INDEX(0)))

    return types.void(target, source, types.int64), generate


@intrinsic
def copy_row(_: Any, target: Any, place: Any, source: Any, row: Any, length: Any) -> Any:
    """Between two matrices of numbers whose rows have this length."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, start = (builder.gep(values[i], [builder.mul(values[i + 1], values[4])]) for i in (0, 2))
        cgutils.raw_memcpy(builder, to, start, values[4], source.dtype.bitwidth // 8)

    return types.void(target, types.int64, source, types.int64, types.int64), generate
