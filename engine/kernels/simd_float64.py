"""Operators on vectors of eight float64. A mask is an integer whose low eight bits correspond to the lanes."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from engine.arrays import Floats
from engine.kernels import simd
from engine.kernels.intrinsics import intrinsic
from engine.kernels.jit import inline_kernel

LANES = 8
F64X8 = simd.VectorType(types.float64, LANES)


def _define_op(operation: Callable[..., Any], result: Any, emit: Callable[..., Any]) -> None:
    type_callable(operation)(lambda _: lambda left, right: result if left == right == F64X8 else None)
    lower_builtin(operation, F64X8, F64X8)(lambda _, builder, __, args: emit(builder, *args))


def _define_comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(symbol, left, right), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return emit


_define_op(operator.add, F64X8, lambda builder, left, right: builder.fadd(left, right, flags=["contract"]))
_define_op(operator.sub, F64X8, lambda builder, left, right: builder.fsub(left, right, flags=["contract"]))
_define_op(operator.mul, F64X8, lambda builder, left, right: builder.fmul(left, right, flags=["contract"]))
_define_op(operator.truediv, F64X8, lambda builder, left, right: builder.fdiv(left, right))
_define_op(operator.le, types.int64, _define_comparison("<="))
_define_op(operator.eq, types.int64, _define_comparison("=="))


@inline_kernel
def load(array: Floats, offset: int) -> Any:
    return simd.load(array, offset, LANES)


@inline_kernel
def splat(number: float) -> Any:
    return simd.splat(number, LANES)


@inline_kernel
def reduce_add(numbers: Any) -> float:
    """Return the sum of the lanes, added in the same order on every processor."""
    return float(simd.extract_last(simd.compute_prefix_sum(numbers)))


@intrinsic
def select(typing: Any, mask: Any, if_set: Any, if_clear: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.trunc(args[0], ir.IntType(LANES))
        return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES)), *args[1:])

    return F64X8(types.int64, F64X8, F64X8), generate
