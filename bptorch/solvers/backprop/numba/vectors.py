"""A SIMD vector type for numba, built on LLVM's portable vectors, so it serves x86 and Arm alike.

A vector holds a few nodes of ``members`` networks, members varying fastest. With four lanes and two
members it is (node 0 of A, node 0 of B, node 1 of A, node 1 of B). Vectors add, subtract, multiply and
divide lane by lane, and a plain number stands for itself in every lane.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    lower_builtin,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from bptorch.solvers.backprop.compiling import TAILORED

Vec = Any  # in annotations: a vector, or a pointer to vectors, inside a kernel
intrinsic: Any = extending.intrinsic  # numba's stubs keep the first parameter, which callers do not pass
_INT32 = ir.IntType(32)


class Lanes(NamedTuple):
    """What is fixed when a kernel is compiled. Passed to a kernel, it arrives as a vector of zeros."""

    bits: int
    length: int
    members: int
    table: tuple[int, ...] = ()  # the layout's, for a kernel that is tailored to one shape

    @property
    def nodes(self) -> int:
        return self.length // self.members


class Vector(types.Type):
    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.scalar = types.float32 if lanes.bits == 32 else types.float64
        shape = f"{TAILORED}{hash(lanes.table):x}" if lanes.table else ""
        super().__init__(f"Vector{lanes[:3]}{shape}")

    @property
    def whole(self) -> ir.VectorType:
        return ir.VectorType(ir.IntType(self.lanes.bits), self.lanes.length)

    @property
    def llvm(self) -> ir.VectorType:
        return ir.VectorType(ir.FloatType() if self.lanes.bits == 32 else ir.DoubleType(), self.lanes.length)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


typeof_impl.register(Lanes)(lambda lanes, _: Vector(lanes))
unbox(Vector)(lambda vector, _, __: NativeValue(ir.Constant(vector.llvm, None)))


def _shuffle(builder: Any, vector: Any, picks: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INT32, len(picks)), list(picks)))


def _repeat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, 1), None), scalar, _INT32(0))
    return _shuffle(builder, single, [0] * count)


def call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = vectors[0].type
    full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
    signature = ir.FunctionType(kind, [kind] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), vectors)


def _lanewise(emit: Callable[..., Any], *kinds: Any) -> Any:
    """An intrinsic's signature and code, for ``emit(builder, *vectors)``."""
    vector = next(kind for kind in kinds if isinstance(kind, Vector))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def widened(value: Any, kind: Any) -> Any:
            if kind == vector:
                return value
            return _repeat(builder, context.cast(builder, value, kind, vector.scalar), vector.lanes.length)

        return emit(builder, *map(widened, values, kinds))

    return vector(*kinds), generate


def _define(symbol: Any, instruction: str) -> None:
    @type_callable(symbol)
    def kind(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, Vector) else b if isinstance(b, Vector) else None

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        _, code = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), *signature.args)
        return code(context, builder, signature, values)

    for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(symbol, *kinds)(generate)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c"""
    return _lanewise(lambda builder, *abc: call(builder, "fmuladd", *abc), a, b, c)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """``then`` in the lanes where a < b; ``otherwise`` in the rest, and where either is NaN."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def any_positive(_: Any, x: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_ordered(">", values[0], ir.Constant(x.llvm, None))
        packed = builder.bitcast(flags, ir.IntType(x.lanes.length))
        return builder.icmp_unsigned("!=", packed, packed.type(0))

    return types.boolean(x), generate


@intrinsic
def exact_exp(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "exp", x), x)


@intrinsic
def exact_log(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "log", x), x)


@intrinsic
def square_root(_: Any, x: Any) -> Any:
    return _lanewise(lambda builder, x: call(builder, "sqrt", x), x)


@intrinsic
def bits_of(_: Any, x: Any) -> Any:
    """Each float's bit pattern, read as a whole number."""
    return _lanewise(lambda builder, value: builder.sitofp(builder.bitcast(value, x.whole), x.llvm), x)


@intrinsic
def with_bits(_: Any, x: Any) -> Any:
    """The float whose bit pattern is the whole number x."""
    return _lanewise(lambda builder, value: builder.bitcast(builder.fptosi(value, x.whole), x.llvm), x)


def _over_nodes(vector: Vector, join: Callable[..., Any]) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        distance = vector.lanes.members
        while distance < vector.lanes.length:
            x = join(builder, x, _shuffle(builder, x, [lane ^ distance for lane in range(x.type.count)]))
            distance *= 2
        return x

    return _lanewise(emit, vector)


@intrinsic
def node_sum(_: Any, x: Any) -> Any:
    """Each member's sum over its nodes, in all its lanes."""
    return _over_nodes(x, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def node_max(_: Any, x: Any) -> Any:
    return _over_nodes(x, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def set_node(_: Any, x: Any, node: Any, value: Any) -> Any:
    """x with the lanes of one of its nodes taken from ``value``."""
    lanes = x.lanes

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if lanes.nodes == 1:
            return values[2]
        nodes = ir.Constant(
            ir.VectorType(_INT32, lanes.length), [i // lanes.members for i in range(lanes.length)]
        )
        wanted = _repeat(builder, builder.trunc(values[1], _INT32), lanes.length)
        return builder.select(builder.icmp_signed("==", nodes, wanted), values[2], values[0])

    return x(x, types.int64, x), generate


def load_node(builder: Any, like: Vector, kind: Any, source: Any, node: Any) -> Any:
    """The code of ``broadcast``, for a ``source`` of this ``kind``."""
    lanes = like.lanes
    width = lanes.members if isinstance(kind.dtype, Vector) else 1
    address = builder.gep(
        builder.bitcast(source, ir.VectorType(like.llvm.element, width).as_pointer()), [node]
    )
    loaded = builder.load(address, align=lanes.bits // 8)
    return _shuffle(builder, loaded, [lane % width for lane in range(lanes.length)])


@intrinsic
def broadcast(_: Any, like: Any, source: Any, node: Any) -> Any:
    """One node's values, repeated for every node of a vector.

    ``source`` points to vectors, which have a value for each member, or to numbers that members share.
    """
    return like(like, source, types.int64), lambda _, builder, __, values: load_node(
        builder, like, source, *values[1:]
    )


@intrinsic
def stacked(_: Any, upper: Any, lower: Any) -> Any:
    """Two vectors as one. Their long chains of operations then alternate, and so overlap."""
    both = Vector(upper.lanes._replace(length=2 * upper.lanes.length))
    picks = ir.Constant(ir.VectorType(_INT32, both.lanes.length), list(range(both.lanes.length)))
    return both(upper, lower), lambda _, builder, __, values: builder.shuffle_vector(*values, picks)


@intrinsic
def halves(_: Any, both: Any) -> Any:
    """The reverse of ``stacked``."""
    length = both.lanes.length // 2
    pair = types.UniTuple(Vector(both.lanes._replace(length=length)), 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [_shuffle(builder, values[0], range(first, first + length)) for first in (0, length)]
        return context.make_tuple(builder, pair, parts)

    return pair(both), generate


@intrinsic
def ahead(_: Any, pointer: Any, count: Any) -> Any:
    """The pointer, advanced by ``count`` entries."""
    return pointer(pointer, types.int64), lambda _, builder, __, values: builder.gep(values[0], values[1:])


@intrinsic
def prefetch(_: Any, pointer: Any, count: Any) -> Any:
    """Prefetch the entry ``count`` places after the pointer, which will be read soon."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        address = builder.bitcast(builder.gep(values[0], values[1:]), cgutils.voidptr_t)
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(pointer, types.int64), generate


@intrinsic
def accumulate(_: Any, sums: Any, x: Any) -> Any:
    """Add each lane to a float64 at ``sums``: in float32, a million rows' errors would lose digits."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        wide = ir.VectorType(ir.DoubleType(), x.lanes.length)
        address = builder.bitcast(values[0], wide.as_pointer())
        term = values[1] if x.lanes.bits == 64 else builder.fpext(values[1], wide)
        builder.store(builder.fadd(builder.load(address, align=8), term), address, align=8)

    return types.void(sums, x), generate


def _pointer(array: Any, element: Any, *others: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return types.CPointer(element)(array, *others), generate


@intrinsic
def vectors(_: Any, array: Any, like: Any) -> Any:
    """A contiguous array, aligned to a vector's size, as a pointer to vectors."""
    return _pointer(array, like, like)


@intrinsic
def numbers(_: Any, array: Any) -> Any:
    """A contiguous array as a pointer to its numbers."""
    return _pointer(array, array.dtype)


@intrinsic
def shared(_: Any, array: Any, like: Any) -> Any:
    """As ``numbers``, for ``broadcast``.

    With a single member, numbers are read as vectors are, so no separate code is compiled for them.
    """
    return _pointer(array, like if like.lanes.members == 1 else array.dtype, like)


@intrinsic
def entry(_: Any, like: Any, table: Any, position: Any) -> Any:
    """A number of the layout's table. In a tailored kernel it is a constant, so loops unroll."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = values[1]
        known = like.lanes.table
        if known:
            constant = ir.Constant(ir.ArrayType(ir.IntType(64), len(known)), list(known))
            source = builder.bitcast(cgutils.global_constant(builder, "table", constant), source.type)
        return builder.load(builder.gep(source, [values[2]]))

    return types.int64(like, table, types.int64), generate


def _fact(name: str) -> Any:
    @intrinsic
    def fact(_: Any, like: Any) -> Any:
        value = getattr(like.lanes, name)
        return types.int64(like), lambda context, *_: context.get_constant(types.int64, value)

    return fact


bits = _fact("bits")
members_in = _fact("members")
nodes_in = _fact("nodes")
