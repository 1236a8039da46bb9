"""Counter-based random numbers: each depends only on a seed and an index, so threads share no state."""

from engine.arrays import Array
from engine.kernels.intrinsics import i64, u64
from engine.kernels.jit import inline_kernel


@inline_kernel
def derive_seed(seed: int, index: int) -> int:
    """Return output `index` of SplitMix64 for `seed`, truncated to 63 bits."""
    word = u64(seed) + (u64(index) + u64(1)) * u64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return i64((word ^ (word >> u64(31))) >> u64(1))


@inline_kernel
def sample_uniform(seed: int, index: int) -> float:
    """Return a uniform float in [0, 1), with a resolution of 2^-31."""
    return (derive_seed(seed, index) >> 32) * 2.0**-31


@inline_kernel
def sample_integer(seed: int, index: int, limit: int) -> int:
    """Return a uniform integer in [0, `limit`)."""
    return (derive_seed(seed, index) >> 32) * limit >> 31


@inline_kernel
def sample_next(items: Array, index: int, seed: int) -> int:
    """Do one Fisher-Yates step: swap a random element of `items[index:]` to `index`, and return it."""
    chosen = index + sample_integer(seed, index, len(items) - index)
    items[index], items[chosen] = items[chosen], items[index]
    return i64(items[index])
