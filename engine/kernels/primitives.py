"""Scalar and array intrinsics that Numba lacks, or implements slowly."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import make_array, populate_array


def literal_intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Define a Numba intrinsic whose constant arguments are typed as literals."""
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(typer)
    return compiled


def _emit_array(context: Any, builder: Any, array_type: Any, data: Any, size: Any) -> Any:
    array = make_array(array_type)(context, builder)
    itemsize = context.get_abi_sizeof(context.get_data_type(array_type.dtype))
    populate_array(array, data, [size], [cgutils.intp_t(itemsize)], itemsize, None)
    return array._getvalue()


@literal_intrinsic
def allocate_on_stack(_: Any, size: Any, dtype: Any) -> Any:
    """Return an uninitialized array of constant `size`, which lives until the calling function returns."""
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        buffer = cgutils.alloca_once(builder, context.get_data_type(array_type.dtype), size.literal_value)
        buffer.align = 64
        return _emit_array(context, builder, array_type, buffer, cgutils.intp_t(size.literal_value))

    return array_type(size, dtype), generate


@literal_intrinsic
def slice_from(_: Any, array: Any, start: Any) -> Any:
    """Return `array[start:]` of a contiguous 1-D array, without the instructions that clamp a slice."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source = make_array(array)(context, builder, arguments[0])
        data, size = builder.gep(source.data, [arguments[1]]), builder.sub(source.nitems, arguments[1])
        return _emit_array(context, builder, array, data, size)

    return array(array, types.int64), generate


@literal_intrinsic
def multiply_add(_: Any, first: Any, second: Any, addend: Any) -> Any:
    """Return `first * second + addend`, as one fused instruction where the processor has it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        double = ir.DoubleType()
        fma_type = ir.FunctionType(double, [double] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], fma_type), arguments)

    return types.float64(types.float64, types.float64, types.float64), generate


@literal_intrinsic
def is_unlikely(_: Any, condition: Any) -> Any:
    """Return `condition`, hinted as rarely true, so that its branch takes no registers from a hot loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bit = cgutils.bool_t
        expect = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(bit, [bit, bit]), "llvm.expect.i1"
        )
        return builder.call(expect, [arguments[0], cgutils.false_bit])

    return types.boolean(types.boolean), generate
