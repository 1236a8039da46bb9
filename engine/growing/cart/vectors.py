"""SIMD helpers for a node's keys and sums."""

from typing import Any

from engine.arrays import Array
from engine.kernels import simd
from engine.kernels.intrinsics import i32
from engine.kernels.jit import inline_kernel
from engine.kernels.simd_float64 import LANES


@inline_kernel
def splat_key(key: int) -> Any:
    return simd.splat(i32(key), LANES)


@inline_kernel
def is_within(n_lanes: int) -> Any:
    """Return a mask in which the first `n_lanes` lanes are set."""
    return simd.is_greater(splat_key(n_lanes), simd.make_steps(LANES))


@inline_kernel
def add_masked(mask: Any, sums: Array, start: int, weight: Any, value: Any) -> tuple[Any, Any]:
    """Return `weight` and `value` plus the rows of `sums` from `start` on, in the lanes where `mask` is set."""
    weights, values = simd.load_pairs(sums, start, LANES)
    return simd.select(mask, weight + weights, weight), simd.select(mask, value + values, value)
