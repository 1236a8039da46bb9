"""Fixed-point quantization: the gradient is the high half of an int64, and the hessian is the low half.

Units are powers of two, so scaling the target by a power of two changes no packed value.
"""

import numpy as np

from engine.arrays import Array, Floats
from engine.growing.histogram.state import NO_SLOT, GrowerThreadState, SharedBuffers, TreeInputs
from engine.growing.nodes import Record
from engine.kernels.intrinsics import from_bits, i64, to_bits, u64
from engine.kernels.jit import fastmath_kernel, inline_kernel, internal_kernel
from engine.kernels.math import ROUNDING_BIAS
from engine.kernels.team import wait_at_barrier

LOW_MASK = 0xFFFFFFFF
# The bits of 2^52, whose low mantissa bits hold an integer. This is cheaper than an int-to-float conversion.
INTEGER_BITS, SIGN = 0x433 << 52, 1 << 31
MAX_HALF = 2**31 - 1
# A node is pure if its gradients differ from a common multiple of its hessians by at most this fraction.
PURITY_TOLERANCE = 1e-13
# A gain is significant if it is this many times the gain that rounding error alone would give.
NOISE_MARGIN = 1000.0


@inline_kernel
def unpack_high(packed: int) -> float:
    return float(from_bits(i64(u64(packed) >> u64(32)) ^ (INTEGER_BITS | SIGN))) - (2.0**52 + SIGN)


@inline_kernel
def unpack_low(packed: int) -> float:
    return float(from_bits(packed & LOW_MASK | INTEGER_BITS)) - 2.0**52


@inline_kernel
def unpack_sums(packed: int, node: Record) -> tuple[float, float]:
    """Return the gradient and the hessian that `packed` represents in the units of `node`."""
    hessian = unpack_low(packed) * node.hess_unit
    return unpack_high(packed) * node.grad_unit + hessian * node.center, hessian


@inline_kernel
def estimate_noise(node: Record, l2: float) -> float:
    """Return the magnitude below which a gain in `node` is indistinguishable from rounding error."""
    if node.is_rescaled or node.count < 2:
        return 0.0
    gradient, hessian = unpack_sums(node.total, node)
    slope = (node.center - gradient / (hessian + l2)) * node.hess_unit
    return float(NOISE_MARGIN * node.count * (node.grad_unit**2 + slope**2) / (hessian + l2))


@inline_kernel
def _choose_unit(magnitude: float, n_rows: int) -> float:
    """Return the smallest power of two with which no sum of `n_rows` rounded-up values overflows a half."""
    return float(from_bits(((to_bits(max(magnitude / (MAX_HALF - n_rows), 1e-300)) >> 52) + 1) << 52))


@inline_kernel
def pack_sums(gradient: float, hessian: float, grad_scale: float, hess_scale: float) -> int:
    """Quantize into one int64. A positive hessian never rounds to 0, so a bin is zero only if it is empty."""
    low = to_bits(max(hessian * hess_scale, 1.0) + ROUNDING_BIAS) & LOW_MASK
    return i64((to_bits(gradient * grad_scale + ROUNDING_BIAS) << 32) + low) if hessian > 0 else 0


@fastmath_kernel
def _sum_magnitudes(gradient: Floats, hessian: Floats) -> tuple[float, float]:
    grad_total = hess_total = 0.0
    for row in range(len(gradient)):
        grad_total += abs(gradient[row])
        hess_total += hessian[row]
    return grad_total, hess_total


@internal_kernel
def init_root(round: TreeInputs, shared: SharedBuffers, state: GrowerThreadState) -> None:
    """Quantize this thread's shard and initialize the root. Zero-weight rows are listed after the others."""
    first, last = shared.first_blocks[state.thread], shared.first_blocks[state.thread + 1]
    for block in range(first, last):
        start, stop = shared.block_starts[block], shared.block_starts[block + 1]
        grad_total, hess_total = _sum_magnitudes(round.gradient[start:stop], round.split_hessian[start:stop])
        shared.magnitudes[block, 0], shared.magnitudes[block, 1] = grad_total, hess_total
    wait_at_barrier(shared.barrier, state.thread)
    grad_total = hess_total = 0.0
    for block in range(len(shared.magnitudes)):
        grad_total += shared.magnitudes[block, 0]
        hess_total += shared.magnitudes[block, 1]

    root = state.nodes[0]
    root.grad_unit, root.hess_unit = (
        _choose_unit(grad_total, len(shared.rows)),
        _choose_unit(hess_total, len(shared.rows)),
    )
    start, stop = shared.block_starts[first], shared.block_starts[last]
    packed, rows = shared.packed[start:stop], shared.rows[start:stop]
    gradient, hessian = round.gradient[start:stop], round.split_hessian[start:stop]
    grad_scale, hess_scale = 1 / root.grad_unit, 1 / root.hess_unit
    total, count, low, high = 0, 0, MAX_HALF, 0
    for row in range(len(packed)):
        value = pack_sums(gradient[row], hessian[row], grad_scale, hess_scale)
        packed[row], rows[row] = value, start + row
        total, count = total + value, count + (value != 0)
        low, high = min(low, value & LOW_MASK if value else MAX_HALF), max(high, value & LOW_MASK)
    if count < len(rows):
        _move_zero_rows_last(packed, rows, shared.scratch_rows[start:stop])
    root.start, root.stop, root.zero_start, root.zero_stop = start, start + count, start + count, stop
    root.left = root.depth = 0
    root.center, root.low, root.high, root.slot = 0.0, -np.inf, np.inf, NO_SLOT
    root.is_coarse = root.is_rescaled = False
    _reduce_totals(root, total, count, low, high, shared, state.thread)


@inline_kernel
def _move_zero_rows_last(packed: Array, rows: Array, scratch: Array) -> None:
    n_active = n_zero = u64(0)
    for index in range(len(rows)):
        rows[n_active] = scratch[n_zero] = rows[index]
        is_zero = u64(packed[index] == 0)
        n_active += u64(1) - is_zero
        n_zero += is_zero
    for index in range(n_zero):
        rows[n_active + index] = scratch[index]


@internal_kernel
def _reduce_totals(
    node: Record, total: int, count: int, low: int, high: int, shared: SharedBuffers, thread: int
) -> None:
    """Combine every thread's totals for its shard, and store the result in `node`."""
    partial = shared.exchange
    partial[thread, 0], partial[thread, 1], partial[thread, 2], partial[thread, 3] = total, count, low, high
    wait_at_barrier(shared.barrier, thread)
    node.total, node.count, node.min_hess, node.max_hess = 0, 0, MAX_HALF, 0
    for other in range(len(partial)):
        node.total += partial[other, 0]
        node.count += partial[other, 1]
        node.min_hess, node.max_hess = (
            min(node.min_hess, partial[other, 2]),
            max(node.max_hess, partial[other, 3]),
        )
    wait_at_barrier(shared.barrier, thread)


@internal_kernel
def rescale_node(index: int, round: TreeInputs, shared: SharedBuffers, state: GrowerThreadState) -> bool:
    """Quantize a node's rows again, centered on their mean and in finer units. Return False if it is pure.

    This is rare, so every thread sums all the shards, in row order.
    """
    node, gradient, hessian = state.nodes[index], round.gradient, round.split_hessian
    node.is_coarse, node.is_rescaled = False, True
    grad_total = hess_total = size = spread = 0.0
    for shard in range(len(shared.nodes)):
        for row in shared.rows[shared.nodes[shard, index].start : shared.nodes[shard, index].stop]:
            grad_total += gradient[row]
            hess_total += hessian[row]
            size += abs(gradient[row])
    center = grad_total / hess_total
    for shard in range(len(shared.nodes)):
        for row in shared.rows[shared.nodes[shard, index].start : shared.nodes[shard, index].stop]:
            spread += abs(gradient[row] - center * hessian[row])
    if not spread > PURITY_TOLERANCE * size:
        wait_at_barrier(shared.barrier, state.thread)
        return False

    node.center, node.grad_unit, node.hess_unit = (
        center,
        _choose_unit(spread, node.count),
        _choose_unit(hess_total, node.count),
    )
    total, low, high = 0, MAX_HALF, 0
    for row in shared.rows[node.start : node.stop]:
        value = pack_sums(
            gradient[row] - center * hessian[row], hessian[row], 1 / node.grad_unit, 1 / node.hess_unit
        )
        shared.packed[row] = value
        total, low, high = total + value, min(low, value & LOW_MASK), max(high, value & LOW_MASK)
    _reduce_totals(node, total, i64(node.stop - node.start), low, high, shared, state.thread)
    return True
