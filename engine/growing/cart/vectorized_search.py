"""SIMD split search for the most common case: the variance criterion, and no missing keys.

It builds no entries. `search_all` and `evaluate_one` return a gain and the largest key on the left.
"""

from typing import Any

from engine.arrays import Array
from engine.growing.cart.criteria import INVALID_GAIN, MIN_WEIGHT_FRACTION
from engine.growing.cart.histograms import fill_bins
from engine.growing.cart.state import CartConfig, NodeTotals, SplitSearchBuffers
from engine.growing.cart.vectors import add_masked, is_within, splat_key
from engine.kernels import simd
from engine.kernels.intrinsics import from_bits, i64, to_bits, u64
from engine.kernels.jit import inline_kernel
from engine.kernels.simd_float64 import LANES, reduce_add, splat

# Up to this many rows are compared pairwise. More are summed into a histogram, if it is dense enough.
MAX_PAIRWISE_ROWS = 32
MAX_BINS_PER_ROW = 8
# A score carries its key in its lowest bits, so one maximum finds both, and the smallest key wins a tie.
LABEL_BITS = 16
LABEL_MASK = (1 << LABEL_BITS) - 1
NO_SCORE = -1
PAIRED_LANES = 2 * LANES


@inline_kernel
def can_search_all(n_rows: int, span: int, config: CartConfig) -> bool:
    is_dense = n_rows <= MAX_PAIRWISE_ROWS or span <= MAX_BINS_PER_ROW * n_rows
    return config.min_samples_leaf == 1 and span <= LABEL_MASK and is_dense


@inline_kernel
def search_all(
    keys: Array, min_key: int, max_key: int, sums: Array, totals: NodeTotals, buffers: SplitSearchBuffers
) -> tuple[float, int]:
    if len(keys) <= MAX_PAIRWISE_ROWS:
        best = _search_pairwise(keys, min_key, max_key, sums, totals)
    else:
        fill_bins(keys, min_key, max_key + 1 - min_key, sums, buffers)
        best = _search_bins(max_key - min_key, buffers.bins, totals)
    return from_bits(best & ~LABEL_MASK) * totals.weight, min_key + LABEL_MASK - (best & LABEL_MASK)


@inline_kernel
def evaluate_one(
    keys: Array, last_left: int, sums: Array, totals: NodeTotals, config: CartConfig
) -> tuple[float, int]:
    weight, value, n_left = sum_left(keys, last_left, sums)
    score = simd.extract_last(_score_splits(splat(weight), splat(value), totals))
    is_allowed = min(n_left, len(keys) - n_left) >= config.min_samples_leaf
    return from_bits(to_bits(score) & ~LABEL_MASK) * totals.weight if is_allowed else INVALID_GAIN, last_left


@inline_kernel
def sum_left(keys: Array, last_left: int, sums: Array) -> tuple[float, float, int]:
    """Return the total weight, total value and count of the rows whose key is at most `last_left`."""
    weight, value, count = splat(0.0), splat(0.0), 0
    for start in range(0, len(keys), LANES):
        is_left = simd.is_greater(splat_key(last_left + 1), simd.load(keys, start, LANES))
        is_left = simd.bit_and(is_left, is_within(len(keys) - start))
        weight, value = add_masked(is_left, sums, start, weight, value)
        count += i64(simd.count_set_lanes(is_left))
    return reduce_add(weight), reduce_add(value), count


@inline_kernel
def find_next_key(keys: Array, last_left: int) -> int:
    minimum = splat_key(2**31 - 1)
    for start in range(0, len(keys), LANES):
        block = simd.load(keys, start, LANES)
        is_right = simd.bit_and(simd.is_greater(block, splat_key(last_left)), is_within(len(keys) - start))
        minimum = simd.select(is_right, simd.select_min(minimum, block), minimum)
    return i64(simd.reduce_min(minimum))


@inline_kernel
def _search_pairwise(keys: Array, min_key: int, max_key: int, sums: Array, totals: NodeTotals) -> int:
    """Return the best labeled score. Each lane evaluates the split just after one row's key."""
    best = simd.splat(NO_SCORE, LANES)
    for start in range(0, len(keys), LANES):
        limits, weight, value = simd.load(keys, start, LANES), splat(0.0), splat(0.0)
        for row in range(u64(len(keys))):
            is_right = simd.is_greater(simd.splat(keys[row], LANES), limits)
            weight = simd.select(is_right, weight, weight + splat(sums[row].weight))
            value = simd.select(is_right, value, value + splat(sums[row].value))
        is_valid = simd.bit_and(simd.is_greater(splat_key(max_key), limits), is_within(len(keys) - start))
        best = _update_best(
            best, _score_splits(weight, value, totals), simd.subtract(limits, splat_key(min_key)), is_valid
        )
    return i64(simd.reduce_max(best))


@inline_kernel
def _search_bins(n_splits: int, bins: Array, totals: NodeTotals) -> int:
    """Return the best labeled score, and reset `bins` to zero."""
    best, weight_before, value_before = simd.splat(NO_SCORE, LANES), splat(0.0), splat(0.0)
    for start in range(0, n_splits + 1, LANES):
        weights, values = simd.load_pairs(bins, start, LANES)
        simd.store(bins, start, simd.splat(0.0, PAIRED_LANES))
        weight, value = simd.compute_prefix_sum(weights), simd.compute_prefix_sum(values)
        scores = _score_splits(weight_before + weight, value_before + value, totals)
        is_valid = simd.bit_and(simd.is_greater(weights, splat(0.0)), is_within(n_splits - start))
        best = _update_best(best, scores, simd.add(splat_key(start), simd.make_steps(LANES)), is_valid)
        weight_before = weight_before + splat(simd.extract_last(weight))
        value_before = value_before + splat(simd.extract_last(value))
    return i64(simd.reduce_max(best))


@inline_kernel
def _score_splits(weight: Any, value: Any, totals: NodeTotals) -> Any:
    excess = value - weight * splat(totals.mean)
    right_weight = simd.select_max(splat(totals.weight) - weight, splat(totals.weight * MIN_WEIGHT_FRACTION))
    return excess * excess / (weight * right_weight)


@inline_kernel
def _update_best(best: Any, scores: Any, offsets: Any, is_valid: Any) -> Any:
    labeled = simd.pack_labels(scores, simd.subtract(splat_key(LABEL_MASK), offsets), LABEL_BITS)
    return simd.select(is_valid, simd.select_max(best, labeled), best)
