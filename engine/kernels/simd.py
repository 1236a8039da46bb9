"""SIMD vectors as values inside kernels. LLVM splits each into as many registers as the processor needs.

A lane is one element of a vector. Every `count` argument must be a compile-time constant.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model
from numba.np.arrayobj import make_array

from engine.kernels.jit import inline_kernel
from engine.kernels.primitives import literal_intrinsic


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: VectorType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _emit_gep(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, vector: Any) -> Any:
    data = make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())


def _emit_shuffle(builder: Any, lanes: Any, indices: Sequence[int]) -> Any:
    """Select the lanes at `indices`. An index past the last lane gives zero."""
    mask = ir.VectorType(cgutils.int32_t, len(indices))(list(indices))
    return builder.shuffle_vector(lanes, lanes.type(None), mask)


@literal_intrinsic
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load `count` consecutive elements of a contiguous `array`, starting at the flat index `offset`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_emit_gep(context, builder, array, arguments[0], arguments[1], vector), align=1)

    return VectorType(array.dtype, count.literal_value)(array, types.uint64, count), generate


@literal_intrinsic
def load_pairs(_: Any, records: Any, offset: Any, count: Any) -> Any:
    """Load `count` records of two float64, and return a vector of each field."""
    half = VectorType(types.float64, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.DoubleType(), 2 * half.count)
        pairs = builder.load(
            _emit_gep(context, builder, records, arguments[0], arguments[1], vector), align=1
        )
        fields = [_emit_shuffle(builder, pairs, range(field, vector.count, 2)) for field in range(2)]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.UniTuple(half, 2)(records, types.uint64, count), generate


@literal_intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target, index, value = arguments
        builder.store(value, _emit_gep(context, builder, array, target, index, value.type), align=1)

    return types.void(array, types.uint64, lanes), generate


@literal_intrinsic
def splat(_: Any, value: Any, count: Any) -> Any:
    """Return a vector with `value` in each of `count` lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(ir.Undefined)
        first = builder.insert_element(empty, arguments[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, count.literal_value)(None))

    return VectorType(types.unliteral(value), count.literal_value)(value, count), generate


@literal_intrinsic
def make_steps(_: Any, count: Any) -> Any:
    """Return the int32 step vector 0, 1, ..., `count` - 1."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_value_type(signature.return_type)(list(range(count.literal_value)))

    return VectorType(types.int32, count.literal_value)(count), generate


def _define_binary(on_integers: str, on_floats: str, comparison: str = "") -> Callable[..., Any]:
    def typer(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operation = getattr(builder, on_floats if isinstance(a.dtype, types.Float) else on_integers)
            return operation(comparison, *arguments) if comparison else operation(*arguments)

        return (VectorType(types.boolean, a.count) if comparison else a)(a, b), generate

    return literal_intrinsic(typer)


add = _define_binary("add", "fadd")
subtract = _define_binary("sub", "fsub")
multiply = _define_binary("mul", "fmul")
bit_and = _define_binary("and_", "")
is_greater = _define_binary("icmp_signed", "fcmp_ordered", ">")
is_equal = _define_binary("icmp_signed", "fcmp_ordered", "==")


@literal_intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(*arguments)

    return if_true(condition, if_true, if_false), generate


@literal_intrinsic
def compute_prefix_sum(_: Any, lanes: Any) -> Any:
    """Return the inclusive prefix sums of `lanes`, whose count must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, count = arguments[0], lanes.count
        plus = builder.fadd if isinstance(lanes.dtype, types.Float) else builder.add
        for shift in (1 << step for step in range(count.bit_length() - 1)):
            sums = plus(sums, _emit_shuffle(builder, sums, [*[count] * shift, *range(count - shift)]))
        return sums

    return lanes(lanes), generate


@literal_intrinsic
def extract_last(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], cgutils.int32_t(lanes.count - 1))

    return lanes.dtype(lanes), generate


def _define_reduction(reduction: str) -> Callable[..., Any]:
    """Define a horizontal `reduction` over a vector of signed integers."""

    def typer(_: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0].type
            name = f"llvm.vector.reduce.{reduction}.v{vector.count}{vector.element}"
            reducer = ir.FunctionType(vector.element, [vector])
            return builder.call(cgutils.get_or_insert_function(builder.module, reducer, name), arguments)

        return lanes.dtype(lanes), generate

    return literal_intrinsic(typer)


reduce_min, reduce_max = _define_reduction("smin"), _define_reduction("smax")


@literal_intrinsic
def pack_labels(_: Any, numbers: Any, labels: Any, n_bits: Any) -> Any:
    """Bitcast non-negative float64 to int64, which keeps their order, with `labels` in the low `n_bits`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        words = context.get_value_type(signature.return_type)
        leading = builder.and_(builder.bitcast(arguments[0], words), words(-1 << n_bits.literal_value))
        return builder.or_(leading, builder.zext(arguments[1], words))

    return VectorType(types.int64, numbers.count)(numbers, labels, n_bits), generate


@inline_kernel
def select_max(a: Any, b: Any) -> Any:
    return select(is_greater(a, b), a, b)


@inline_kernel
def select_min(a: Any, b: Any) -> Any:
    return select(is_greater(a, b), b, a)


def _emit_bitmask(builder: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), ir.IntType(64))


@literal_intrinsic
def to_bitmask(_: Any, condition: Any) -> Any:
    """Return a boolean vector of up to 64 lanes as an integer, with lane 0 in the lowest bit."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_bitmask(builder, arguments[0])

    return types.uint64(condition), generate


@literal_intrinsic
def count_set_lanes(_: Any, condition: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(_emit_bitmask(builder, arguments[0]))

    return types.uint64(condition), generate


@literal_intrinsic
def append_bit(_: Any, number: Any, bit: Any) -> Any:
    """Return `2 * number + bit` in each lane."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, ones = arguments
        return builder.sub(builder.add(lanes, lanes), builder.sext(ones, lanes.type))

    return number(number, bit), generate
