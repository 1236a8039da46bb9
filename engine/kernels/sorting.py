"""An allocation-free argsort. Each item is an int64 with a 31-bit key above a 32-bit index."""

from engine.arrays import Array
from engine.kernels.intrinsics import to_bits, u64
from engine.kernels.jit import inline_kernel, internal_kernel

INDEX_MASK = 0xFFFFFFFF
MAX_INSERTION_SORT_SIZE = 40
DIGIT_BITS = 8
N_DIGITS = 1 << DIGIT_BITS


@inline_kernel
def to_sort_key(number: float) -> int:
    """Return the leading bits of `number` as a 31-bit key that orders like the floats."""
    bits = to_bits(number)
    return ((bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)) >> 33) + (1 << 30)


@internal_kernel
def sort_items(items: Array, scratch: Array) -> None:
    """Sort in place; stable if the indices ascend. `scratch` needs `len(items) + N_DIGITS` elements."""
    if len(items) > MAX_INSERTION_SORT_SIZE:
        _sort_by_radix(items, scratch[N_DIGITS:], scratch[:N_DIGITS])
        return
    for index in range(1, len(items)):
        item, target = items[index], u64(index)
        while target and items[target - u64(1)] > item:
            items[target] = items[target - u64(1)]
            target -= u64(1)
        items[target] = item


@inline_kernel
def _sort_by_radix(items: Array, scratch: Array, starts: Array) -> None:
    varying = 0
    for index in range(len(items)):
        varying |= items[index] ^ items[0]
    for shift in range(32, 64, DIGIT_BITS):
        if not (varying >> shift) & (N_DIGITS - 1):
            continue
        for digit in range(N_DIGITS):
            starts[digit] = 0
        for index in range(len(items)):
            scratch[index] = items[index]
            starts[u64((items[index] >> shift) & (N_DIGITS - 1))] += 1
        total = 0
        for digit in range(N_DIGITS):
            starts[digit], total = total, total + starts[digit]
        for index in range(len(items)):
            bucket = u64((scratch[index] >> shift) & (N_DIGITS - 1))
            items[u64(starts[bucket])] = scratch[index]
            starts[bucket] += 1
