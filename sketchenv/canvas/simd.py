"""Eight-lane vectors for kernels.

A stroke's rows are a few dozen pixels long, so a loop that LLVM vectorises by itself spends most of its time
in alias checks and remainders. These values are plain LLVM vectors, and compile for any CPU. They hold
float32, int32 or booleans, take the usual operators, and a scalar operand adopts their type.

Loads and stores index an array's memory as if it were flat, and check no bounds.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
_INT32 = ir.IntType(32)


class Vector(types.Type):
    """Numba's type for eight lanes of `dtype`."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager[vector.dtype].get_value_type(), LANES))


FLOATS, INTEGERS, MASK = Vector(types.float32), Vector(types.int32), Vector(types.boolean)


def _lanes(numbers: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT32, len(numbers)), list(numbers))


def _shuffle(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, _lanes(lanes))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, wanted: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    scalar = context.cast(builder, value, given, wanted.dtype)
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    return _shuffle(builder, builder.insert_element(empty, scalar, _INT32(0)), [0] * LANES)


def _call_llvm(builder: Any, name: str, *values: Any, result: Any = None) -> Any:
    signature = ir.FunctionType(result or values[0].type, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _compare(builder: Any, symbol: str, left: Any, right: Any) -> Any:
    compare = builder.fcmp_ordered if left.type.element == ir.FloatType() else builder.icmp_signed
    return compare(symbol, left, right)


def _define_binary(function: Callable[..., Any], emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(function)
    def infer(context: Any) -> Callable[..., Any]:
        def typer(left: Any, right: Any) -> Any:
            vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
            return (result or vectors.pop()) if len(vectors) == 1 else None

        return typer

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, *operand, wanted) for operand in operands))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        prefix = "f" if left.type.element == ir.FloatType() else ""
        return getattr(builder, prefix + instruction)(left, right)

    return emit


def _comparison(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: _compare(builder, symbol, left, right)


def _extreme(which: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_float = left.type.element == ir.FloatType()
        name = f"llvm.{which}num.v8f32" if is_float else f"llvm.s{which}.v8i32"
        result = _call_llvm(builder, name, left, right)
        if is_float:
            result.fastmath.add("nnan")  # with no NaN to order, this is one instruction
        return result

    return emit


def minimum(left: Any, right: Any) -> Any:
    """The lesser of two vectors, lane by lane. Either may be a scalar."""
    raise TypeError("minimum() works only inside a kernel")


def maximum(left: Any, right: Any) -> Any:
    """The greater of two vectors, lane by lane. Either may be a scalar."""
    raise TypeError("maximum() works only inside a kernel")


_INSTRUCTIONS = {
    "add": "add",
    "sub": "sub",
    "mul": "mul",
    "truediv": "div",
    "lshift": "shl",
    "rshift": "ashr",
}
for _name, _instruction in (_INSTRUCTIONS | {"and_": "and_", "or_": "or_", "xor": "xor"}).items():
    _define_binary(getattr(operator, _name), _arithmetic(_instruction))
    _define_binary(getattr(operator, "i" + _name.rstrip("_")), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ne": "!="}.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), MASK)
_define_binary(minimum, _extreme("min"))
_define_binary(maximum, _extreme("max"))


def _define_unary(name: str, given: Vector, result: Any, emit: Callable[..., Any]) -> Any:
    def definition(typing: Any, vector: Any) -> Any:
        return (result(given), lambda context, builder, _, values: emit(builder, values[0]))

    definition.__name__ = name
    return intrinsic(definition)


def _round(builder: Any, vector: Any) -> Any:
    return builder.fptosi(_call_llvm(builder, "llvm.rint.v8f32", vector), ir.VectorType(_INT32, LANES))


sqrt = _define_unary("sqrt", FLOATS, FLOATS, lambda b, v: _call_llvm(b, "llvm.sqrt.v8f32", v))
absolute = _define_unary("absolute", FLOATS, FLOATS, lambda b, v: _call_llvm(b, "llvm.fabs.v8f32", v))
rounded = _define_unary("rounded", FLOATS, INTEGERS, _round)  # halves go to the even neighbour
to_float = _define_unary("to_float", INTEGERS, FLOATS, lambda b, v: b.sitofp(v, ir.VectorType(ir.FloatType(), 8)))
total = _define_unary(
    "total",
    INTEGERS,
    types.int32,
    lambda b, v: _call_llvm(b, "llvm.vector.reduce.add.v8i32", v, result=_INT32),
)
any_lane = _define_unary(
    "any_lane",
    MASK,
    types.boolean,
    lambda b, v: _call_llvm(b, "llvm.vector.reduce.or.v8i1", v, result=ir.IntType(1)),
)
as_bits = _define_unary("as_bits", MASK, types.uint8, lambda b, v: b.bitcast(v, ir.IntType(LANES)))


@intrinsic
def count_bits(typing: Any, number: Any) -> Any:
    """How many bits of a whole `number` are set."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ctpop(context.cast(builder, args[0], number, types.int64))

    return types.int64(number), emit


@intrinsic
def splat(typing: Any, scalar: Any) -> Any:
    """A vector with `scalar` in every lane."""
    wanted = FLOATS if isinstance(scalar, types.Float) else INTEGERS
    return wanted(scalar), lambda context, builder, _, args: _broadcast(context, builder, args[0], scalar, wanted)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """The vector 0, 1, ..., 7."""
    return INTEGERS(), lambda *_: _lanes(range(LANES))


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """A vector that takes `chosen` in the lanes where `mask` is true, and `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(args[0], args[1], _broadcast(context, builder, args[2], other, chosen))

    return chosen(MASK, chosen, other), emit


@intrinsic
def per_channel(typing: Any, vector: Any) -> Any:
    """Repeat each lane three times: one value a pixel becomes three vectors that line up with RGB bytes."""
    result = types.UniTuple(vector, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = [lane // 3 for lane in range(3 * LANES)]
        parts = [_shuffle(builder, args[0], lanes[start : start + LANES]) for start in range(0, 24, LANES)]
        return context.make_tuple(builder, result, parts)

    return result(vector), emit


_HALVES = ir.VectorType(ir.IntType(16), 2 * LANES)


@intrinsic
def dot_halves(typing: Any, first: Any, second: Any) -> Any:
    """Each lane holds two 16-bit numbers: low times low plus high times high. On x86 this is one instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        wide = [builder.sext(builder.bitcast(arg, _HALVES), ir.VectorType(_INT32, 2 * LANES)) for arg in args]
        products = builder.mul(*wide)
        return builder.add(*(_shuffle(builder, products, range(half, 2 * LANES, 2)) for half in (0, 1)))

    return INTEGERS(INTEGERS, INTEGERS), emit


def _swap_halves(builder: Any, vector: Any) -> Any:
    swapped = _shuffle(builder, builder.bitcast(vector, _HALVES), [half ^ 1 for half in range(2 * LANES)])
    return builder.bitcast(swapped, vector.type)


swap_halves = _define_unary("swap_halves", INTEGERS, INTEGERS, _swap_halves)


def _pointer(context: Any, builder: Any, array: Any, args: Any, count: int = LANES) -> tuple[Any, Any]:
    address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
    stored = ir.VectorType(context.get_data_type(array.dtype), count)
    return builder.bitcast(address, stored.as_pointer()), stored


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Eight elements of a C-contiguous float32, int32 or uint8 array. Bytes widen to int32."""
    result = FLOATS if array.dtype == types.float32 else INTEGERS

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = builder.load(_pointer(context, builder, array, args)[0], align=1)
        return builder.zext(vector, context.get_value_type(result)) if array.dtype == types.uint8 else vector

    return result(array, types.intp), emit


@intrinsic
def load_rgb(typing: Any, array: Any, index: Any) -> Any:
    """The eight RGB pixels at byte `index` of `array`, as a red, a green and a blue vector. It reads 28 bytes."""
    result = types.UniTuple(INTEGERS, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Four pixels go into each half of a vector, so that one byte shuffle can pick out a channel.
        places = args[1], builder.add(args[1], args[1].type(12))
        halves = [builder.load(_pointer(context, builder, array, (args[0], at), 16)[0], align=1) for at in places]
        raw = builder.shuffle_vector(*halves, _lanes(range(32)))
        channels = []
        for channel in range(3):
            firsts = [16 * (pixel // 4) + 3 * (pixel % 4) + channel for pixel in range(LANES)]
            order = [place for first in firsts for place in (first, 32, 32, 32)]  # 32 is a zero
            widened = builder.shuffle_vector(raw, ir.Constant(raw.type, None), _lanes(order))
            channels.append(builder.bitcast(widened, context.get_value_type(INTEGERS)))
        return context.make_tuple(builder, result, channels)

    return result(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a `vector` over eight elements of a C-contiguous array, from `index` on. For uint8 it is narrowed."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, stored = _pointer(context, builder, array, args)
        builder.store(builder.trunc(args[2], stored) if array.dtype == types.uint8 else args[2], pointer, align=1)

    return types.void(array, types.intp, vector), emit


@intrinsic
def store_bytes(typing: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Three integer vectors as 24 bytes. Narrowing them together takes a third of the shuffles."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def joined(first: Any, second: Any, count: int) -> Any:
            return builder.shuffle_vector(first, second, _lanes(range(count)))

        a, b, c = cgutils.unpack_tuple(builder, args[2])
        wide = joined(joined(a, b, 16), joined(c, c, 16), 32)
        for name, bound in (("smax", 0), ("smin", 255)):  # no value changes, but LLVM then uses saturating packs
            wide = _call_llvm(builder, f"llvm.{name}.v32i32", wide, ir.Constant(wide.type, [bound] * 32))
        narrow = builder.trunc(wide, ir.VectorType(ir.IntType(8), 32))
        builder.store(joined(narrow, narrow, 24), _pointer(context, builder, array, args, 24)[0], align=1)

    return types.void(array, types.intp, vectors), emit


@intrinsic
def take_ticket(typing: Any, counter: Any) -> Any:
    """Atomically add one to `counter[0]` and return its old value, so that threads can share a queue."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, ir.IntType(64)(1), "monotonic")

    return types.int64(counter), emit


@intrinsic
def copy_bytes(typing: Any, target: Any, target_index: Any, source: Any, source_index: Any, count: Any) -> Any:
    """Copy `count` bytes from `source` to `target`, by memcpy.

    Numba's slice assignment copies one element at a time.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        ends = (
            _pointer(context, builder, target, args[:2])[0],
            _pointer(context, builder, source, args[2:4])[0],
        )
        cgutils.raw_memcpy(builder, *ends, args[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), emit
