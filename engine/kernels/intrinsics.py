"""LLVM instructions that Numba does not expose. Those that take an array and an index check no bounds."""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

if TYPE_CHECKING:
    from collections.abc import Callable

    def intrinsic(definition: Callable[..., Any]) -> Callable[..., Any]: ...

    u64: Callable[[Any], int]
    i64: Callable[[Any], int]
    i32: Callable[[Any], int]
else:
    from numba import int32 as i32
    from numba import int64 as i64
    from numba import uint64 as u64
    from numba.extending import intrinsic

__all__ = ["i32", "i64", "intrinsic", "leading_zeros", "trailing_zeros", "u64"]

I32, I64 = ir.IntType(32), ir.IntType(64)


def _emit_gep(context: Any, builder: Any, arg_types: Any, args: Any) -> Any:
    data = context.make_array(arg_types[0])(context, builder, args[0]).data
    return builder.gep(data, [context.cast(builder, args[1], arg_types[1], types.int64)])


def _emit_geps(context: Any, builder: Any, signature: Any, args: Any, vector: Any) -> list[Any]:
    elements = (_emit_gep(context, builder, signature.args[offset:], args[offset:]) for offset in (0, 2))
    return [builder.bitcast(element, vector.as_pointer()) for element in elements]


@intrinsic
def prefetch(typing: Any, array: Any, flat_index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(
            _emit_gep(context, builder, signature.args, args), ir.IntType(8).as_pointer()
        )
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], function_type)
        builder.call(function, [pointer, I32(0), I32(3), I32(1)])

    return types.void(array, flat_index), generate


@intrinsic
def load_four_bytes(typing: Any, array: Any, flat_index: Any) -> Any:
    """Load an unaligned uint32. With a mask, the same instructions read codes of 1, 2 or 4 bytes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = builder.bitcast(_emit_gep(context, builder, signature.args, args), I32.as_pointer())
        return builder.zext(builder.load(pointer, align=1), I64)

    return types.uint64(array, flat_index), generate


@intrinsic
def add_pair(typing: Any, array: Any, index: Any, source: Any, source_index: Any) -> Any:
    """Add `source[source_index]` to `array[index]`, both records of two float64, as one vector."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, added = _emit_geps(context, builder, signature, args, ir.VectorType(ir.DoubleType(), 2))
        total = builder.fadd(builder.load(target, align=8), builder.load(added, align=8))
        builder.store(total, target, align=8)

    return types.void(array, index, source, source_index), generate


@intrinsic
def copy_record(typing: Any, array: Any, index: Any, source: Any, source_index: Any) -> Any:
    """Copy `source[source_index]` to `array[index]` as one vector. Assignment would copy byte by byte."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        target, copied = _emit_geps(
            context, builder, signature, args, ir.VectorType(I64, array.dtype.size // 8)
        )
        builder.store(builder.load(copied, align=8), target, align=8)

    return types.void(array, index, source, source_index), generate


@intrinsic
def load_acquire(typing: Any, array: Any, flat_index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_emit_gep(context, builder, signature.args, args), "acquire", 8, typ=I64)

    return types.int64(array, flat_index), generate


@intrinsic
def store_release(typing: Any, array: Any, flat_index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store_atomic(args[2], _emit_gep(context, builder, signature.args, args), "release", 8)

    return types.void(array, flat_index, types.int64), generate


@intrinsic
def fetch_add(typing: Any, array: Any, flat_index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw(
            "add", _emit_gep(context, builder, signature.args, args), args[2], "monotonic"
        )

    return types.int64(array, flat_index, types.int64), generate


@intrinsic
def yield_processor(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(get_or_insert_function(builder.module, ir.FunctionType(I32, []), "sched_yield"), [])

    return types.void(), generate


@intrinsic
def to_bits(typing: Any, number: Any) -> Any:
    """Bitcast float64 to int64. Non-negative floats order like their bits, and an integer maximum vectorizes."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], I64)

    return types.int64(types.float64), generate


@intrinsic
def from_bits(typing: Any, bits: Any) -> Any:
    """Bitcast int64 to float64."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), generate
