"""Arithmetic for kernels."""

import numpy as np

from engine.kernels.intrinsics import from_bits, to_bits
from engine.kernels.jit import inline_kernel

# Adding this rounds a float to an integer, which is then in the low bits of the mantissa.
ROUNDING_BIAS = 1.5 * 2.0**52
LOG2_E = 1.4426950408889634
LN2_HIGH, LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10


@inline_kernel
def exp(x: float) -> float:
    """Return e^x to a relative 1e-14, with `x` clipped to [-700, 700]. Unlike libm's, it vectorizes."""
    x = min(max(x, -700.0), 700.0)
    exponent = np.rint(x * LOG2_E)
    remainder = x - exponent * LN2_HIGH - exponent * LN2_LOW
    series = 1 / 39916800
    for divisor in (3628800, 362880, 40320, 5040, 720, 120, 24, 6, 2, 1, 1):
        series = series * remainder + 1 / divisor
    return float(series * from_bits((to_bits(exponent + ROUNDING_BIAS) + 1023) << 52))


@inline_kernel
def compute_midpoint(low: float, high: float) -> float:
    """Return a threshold with low <= threshold < high, also for adjacent floats and for infinities."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low
