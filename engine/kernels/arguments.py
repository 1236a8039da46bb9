"""Allocation and normalization of the arrays that are passed to kernels."""

import math

import numpy as np
from numpy.typing import DTypeLike

from engine.arrays import Array

CACHE_LINE = 64


def allocate_aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> Array:
    """Return a zeroed array that starts on a cache line. Vector loads may overrun it by one cache line."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 2 * CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def to_read_only(array: Array, dtype: DTypeLike) -> Array:
    """Return a contiguous, aligned, read-only array, so that a kernel compiles once. Copy only if needed."""
    view = np.ascontiguousarray(array, dtype).view()
    view.setflags(write=False)
    return view if view.flags.aligned else to_read_only(view.copy(), dtype)
