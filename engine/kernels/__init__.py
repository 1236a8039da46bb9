"""Building blocks of the Numba kernels: decorators, a disk cache, intrinsics and threading."""
