"""A 64-byte vector of floats for numba, so that hot loops do not rely on auto-vectorisation.

A vector has 16 float32 or 8 float64 lanes. LLVM maps it to whatever registers the processor has.
Arithmetic operators work between vectors, and between a vector and a number. Offsets count
elements from the start of a C-contiguous array and are not checked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as numba_intrinsic
from numba.extending import lower_builtin, models, register_jitable, register_model, type_callable

BYTES = 64
LANES = 16  # in float32; a multiple of every vector's length
HEADROOM = 64  # lets a caller of exp2 reach the denormal numbers with one multiplication
I32 = ir.IntType(32)

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = numba_intrinsic


@register_jitable  # type: ignore[untyped-decorator]
def padded(count: int) -> int:
    """`count` rounded up to whole vectors."""
    return (count + LANES - 1) // LANES * LANES


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.lanes = BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


register_model(Vector)(VectorModel)


def _constant(kind: Any, value: float) -> Any:
    return ir.Constant(kind, [value] * kind.count)


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, I32(0))
    return builder.shuffle_vector(first, empty, _constant(ir.VectorType(I32, lanes), 0))


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments as vectors, with numbers spread over all lanes."""
    vector = next(kind for kind in signature.args if isinstance(kind, Vector))
    return [
        value
        if isinstance(kind, Vector)
        else _spread(builder, context.cast(builder, value, kind, vector.dtype), vector.lanes)
        for value, kind in zip(arguments, signature.args, strict=True)
    ]


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    kind = arguments[0].type
    suffix = f"v{kind.count}f{BYTES * 8 // kind.count}"
    shape = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.{suffix}")
    return builder.call(function, arguments, fastmath=("nnan", "nsz") if "max" in name else ())


def _address(context: Any, builder: Any, array: Any, arguments: Any, lanes: int) -> Any:
    data = context.make_array(array)(context, builder, arguments[0]).data
    kind = ir.VectorType(context.get_value_type(array.dtype), lanes)
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer()), kind


def _resize(builder: Any, value: Any, kind: Any) -> Any:
    if value.type == kind:
        return value
    wider = isinstance(kind.element, ir.DoubleType)
    return builder.fpext(value, kind) if wider else builder.fptrunc(value, kind)


@intrinsic
def lanes_of(_: Any, like: Any) -> Any:
    """The length of a vector in the precision of the array or vector `like`."""
    lanes = Vector(like.dtype).lanes
    return types.intp(like), lambda context, *_: context.get_constant(types.intp, lanes)


@intrinsic
def splat(_: Any, number: Any, like: Any) -> Any:
    """`number` in every lane, in the precision of the array or vector `like`."""
    vector = Vector(like.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        value = context.cast(builder, arguments[0], number, like.dtype)
        return _spread(builder, value, vector.lanes)

    return vector(number, like), build


@intrinsic
def load(_: Any, array: Any, offset: Any, like: Any) -> Any:
    """The elements from `offset` on, in the precision of the array or vector `like`."""
    vector = Vector(like.dtype)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        address, kind = _address(context, builder, array, arguments, vector.lanes)
        value = builder.load(address, align=4, typ=kind)
        return _resize(builder, value, context.get_value_type(vector))

    return vector(array, types.intp, like), build


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write the lanes from `offset` on, rounded to the array's precision."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, kind = _address(context, builder, array, arguments, vector.lanes)
        builder.store(_resize(builder, arguments[2], kind), address, align=4)

    return types.void(array, types.intp, vector), build


@intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that numba would add."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.load(builder.gep(data, [arguments[1]]))

    return array.dtype(array, types.intp), build


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing an element from memory into the second-level cache."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        address, _ = _address(context, builder, array, arguments, 1)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(
            function, [builder.bitcast(address, cgutils.voidptr_t), I32(0), I32(2), I32(1)]
        )

    return types.void(array, types.intp), build


def _lanewise(instruction: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return instruction(builder, *_vectors(context, builder, signature, arguments))

        return (a if isinstance(a, Vector) else b)(a, b), build

    return apply


def _define(operation: Any, instruction: Callable[[Any, Any, Any], Any]) -> None:
    """Give an operator its meaning for vectors."""

    def result(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, Vector)), None)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return instruction(builder, *_vectors(context, builder, signature, arguments))

    type_callable(operation)(lambda _: result)
    for operands in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(operation, *operands)(build)


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)


maximum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _each_lane(name: str) -> Callable[..., Any]:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return _call(builder, name, arguments[0].type, arguments[0])

        return vector(vector), build

    return apply


absolute, sqrt = _each_lane("fabs"), _each_lane("sqrt")


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a × b + c, for a vector c."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _vectors(context, builder, signature, arguments)
        return _call(builder, "fmuladd", values[0].type, *values)

    return c(a, b, c), build


@intrinsic
def where_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b, `otherwise` in the rest."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, yes, no = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", left, right), yes, no)

    return (a if isinstance(a, Vector) else b)(a, b, then, otherwise), build


@intrinsic
def lanes_above(_: Any, a: Any, b: Any) -> Any:
    """An integer with one bit set for each lane where a > b."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        above = builder.fcmp_ordered(">", *_vectors(context, builder, signature, arguments))
        return builder.zext(builder.bitcast(above, ir.IntType(above.type.count)), ir.IntType(64))

    return types.int64(a, b), build


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], cgutils.true_bit)

    return types.int64(types.int64), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), build


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The largest lane of a vector without NaN."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _call(builder, "vector.reduce.fmax", arguments[0].type.element, arguments[0])

    return vector.dtype(vector), build


@intrinsic
def tag(_: Any, vector: Any, offset: Any, room: Any) -> Any:
    """Put each float32 lane's position in its lowest bits, so that a maximum is an arg-max too.

    `room` is a power of 2 above every position.
    """

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        whole = ir.VectorType(I32, LANES)
        start = _spread(builder, builder.trunc(arguments[1], I32), LANES)
        position = builder.add(start, ir.Constant(whole, list(range(LANES))))
        mask = _spread(builder, builder.neg(builder.trunc(arguments[2], I32)), LANES)
        high = builder.and_(builder.bitcast(arguments[0], whole), mask)
        return builder.bitcast(builder.or_(high, position), arguments[0].type)

    return vector(vector, types.intp, types.intp), build


@intrinsic
def tag_of(_: Any, number: Any, room: Any) -> Any:
    """The position that `tag` put in a float32."""

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        mask = builder.sub(builder.trunc(arguments[1], I32), I32(1))
        low = builder.and_(builder.bitcast(arguments[0], I32), mask)
        return builder.zext(low, ir.IntType(64))

    return types.int64(types.float32, types.intp), build


def _exp2_polynomial(terms: int) -> list[float]:
    """Coefficients of 2^x on [-1/2, 1/2], highest first. The last is 1, so that 2^0 is exact."""
    nodes = np.polynomial.chebyshev.chebpts1(4 * terms) / 2
    slopes = np.expm1(nodes * math.log(2)) / nodes
    return [*np.polyfit(nodes, slopes, terms - 1).tolist(), 1.0]


@intrinsic
def exp2(_: Any, vector: Any) -> Any:
    """2^(x + HEADROOM) to a few units in the last place, if that is a normal number."""
    single = vector.dtype == types.float32
    mantissa, terms = (23, 6) if single else (52, 11)

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        x = arguments[0]
        whole = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
        # Adding 1.5 × 2^mantissa rounds x to an integer and leaves it in the lowest bits.
        magic = _constant(x.type, 1.5 * 2.0**mantissa + HEADROOM)
        shifted = builder.fadd(x, magic)
        fraction = builder.fsub(x, builder.fsub(shifted, magic))
        power, *rest = (_constant(x.type, c) for c in _exp2_polynomial(terms))
        for coefficient in rest:
            power = _call(builder, "fmuladd", x.type, power, fraction, coefficient)
        exponent = builder.shl(builder.bitcast(shifted, whole), _constant(whole, mantissa))
        return builder.bitcast(builder.add(builder.bitcast(power, whole), exponent), x.type)

    return vector(vector), build
