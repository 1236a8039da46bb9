"""Computes the gain of every candidate split of one segment in one node, on XGBoost's scale."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.growing.histogram.fixed_point import unpack_high, unpack_low, unpack_sums
from engine.growing.histogram.state import GrowerConfig, SplitScanBuffers
from engine.growing.nodes import Record
from engine.kernels.intrinsics import from_bits, i64, to_bits, u64
from engine.kernels.jit import inline_kernel, internal_kernel, ir_inline_kernel
from engine.kernels.primitives import multiply_add
from engine.kernels.random import sample_integer
from engine.kernels.simd_float64 import LANES
from engine.kernels.sorting import INDEX_MASK, sort_items, to_sort_key

# Valid scores are non-negative, so their maximum can be computed on their bit patterns.
INVALID_GAIN = -1.0


class GainTerms(NamedTuple):
    """Per-node constants of the gain formula: `gain = split_score - parent_score`."""

    min_units: float  # the minimum hessian of each side, in fixed-point units
    slope: float
    shift: float
    parent_score: float


@inline_kernel
def compute_terms(node: Record, config: GrowerConfig) -> GainTerms:
    """Return the constants. Scores are relative to the node's value, so a large mean gradient loses no precision."""
    min_units = max(
        config.min_child_weight / node.hess_unit, float(config.min_samples_leaf * node.min_hess), 1.0
    )
    gradient, hessian = unpack_sums(node.total, node)
    mass = hessian + config.l2
    slope = (node.center * config.l2 - unpack_high(node.total) * node.grad_unit) / mass * node.hess_unit
    shift = gradient / mass * config.l2
    return GainTerms(min_units, slope, shift, 0.0 if _is_bounded(config) else shift * gradient / mass)


@inline_kernel
def _is_bounded(config: GrowerConfig) -> bool:
    return config.is_monotone or config.l1 > 0


@inline_kernel
def get_bin(bins: Array, code: int) -> int:
    """Return the packed sum of the bin `code`, from the prefix sums `bins`."""
    return i64(bins[u64(code)] - (bins[u64(code) - u64(1)] if code else 0))


@ir_inline_kernel
def get_bins(histogram: Array, segment: Record) -> Array:
    """Return the prefix sums of the bins of `segment`."""
    return histogram[u64(segment.column), segment.bin_offset : segment.bin_offset + segment.n_codes]


@internal_kernel
def order_categories(bins: Array, node: Record, config: GrowerConfig, order: Array, scratch: Array) -> int:
    """Sort the nonempty bins by smoothed mean gradient into `order`. The best subset is a prefix of it."""
    n_filled, mean = 0, unpack_high(node.total) / unpack_low(node.total)
    smoothing = config.category_smoothing / node.hess_unit
    for code in range(len(bins)):
        packed = get_bin(bins, code)
        if packed:
            hessian = unpack_low(packed)
            order[n_filled] = (
                to_sort_key((unpack_high(packed) - mean * hessian) / (hessian + smoothing)) << 32 | code
            )
            n_filled += 1
    sort_items(order[:n_filled], scratch)
    for i in range(n_filled):
        order[i] &= INDEX_MASK
    return n_filled


@ir_inline_kernel
def compute_left_sums(bins: Array, segment: Record, order: Array, both_sides: bool, out: Array) -> Array:
    """Return the packed sum on the left of each candidate split.

    Numeric split b has bins 0 to b on the left. With `both_sides`, split n_bins + b adds the missing values.
    Categorical split b has the first b + 1 bins of `order` on the left.
    """
    n_written = _write_left_sums(bins, segment, order, both_sides, out)
    return out[:n_written] if n_written else bins[: segment.n_bins]


@inline_kernel
def _write_left_sums(bins: Array, segment: Record, order: Array, both_sides: bool, left: Array) -> int:
    """Fill `left` and return its length, or return 0 if the left sums are `bins` itself."""
    running, n_bins = 0, u64(segment.n_bins)
    if segment.is_category:
        for i in range(len(order)):
            running += get_bin(bins, order[i])
            left[i] = running
        return len(order)
    if not both_sides:
        return 0
    missing = get_bin(bins, n_bins)
    for code in range(n_bins):
        left[code], left[n_bins + code] = bins[code], bins[code] + missing
    return 2 * i64(n_bins)


@inline_kernel
def score_splits(
    left: Array, node: Record, terms: GainTerms, segment: Record, config: GrowerConfig, scores: Floats
) -> float:
    """Fill `scores` and return the best. `left` and `scores` must be padded to a whole SIMD vector."""
    min_units, slope, shift, _ = terms
    if _is_bounded(config):
        return _score_bounded(left, node, segment, config, min_units, scores)
    grad_unit, hess_unit, n_splits = node.grad_unit, node.hess_unit, len(left)
    damping = config.l2 + config.category_smoothing if segment.is_category else config.l2
    total, best = unpack_low(node.total), to_bits(INVALID_GAIN)
    for split in range(u64(n_splits + LANES - 1) & ~u64(LANES - 1)):
        units = unpack_low(left[split])
        rest, excess = total - units, multiply_add(unpack_high(left[split]), grad_unit, slope * units)
        left_mass = multiply_add(units, hess_unit, damping)
        right_mass = multiply_add(rest, hess_unit, damping)
        score = multiply_add((excess - shift) ** 2, right_mass, excess**2 * left_mass) / (
            left_mass * right_mass
        )
        score = score if (min(units, rest) >= min_units) & (split < u64(n_splits)) else INVALID_GAIN
        scores[split] = score
        best = max(best, to_bits(score))
    return float(from_bits(best))


@inline_kernel
def optimize_leaf(packed: int, node: Record, l1: float, l2: float) -> tuple[float, float]:
    """Return a leaf's optimal value within the node's bounds, and twice the loss reduction."""
    gradient, hessian = unpack_sums(packed, node)
    shrunk = gradient - min(max(gradient, -l1), l1)
    value = min(max(-shrunk / (hessian + l2), node.low), node.high)
    return value, -(2 * gradient * value + (hessian + l2) * value * value + 2 * l1 * abs(value))


@internal_kernel
def _score_bounded(
    left: Array, node: Record, segment: Record, config: GrowerConfig, min_units: float, scores: Floats
) -> float:
    """Score splits like `score_splits`, with L1 regularization or monotone constraints."""
    node_gain, direction = optimize_leaf(node.total, node, config.l1, config.l2)[1], float(segment.monotone)
    l2 = config.l2 + config.category_smoothing if segment.is_category else config.l2
    if segment.is_category:
        node_gain = optimize_leaf(node.total, node, config.l1, l2)[1]
    total, best = unpack_low(node.total), to_bits(INVALID_GAIN)
    for split in range(len(left)):
        left_value, left_gain = optimize_leaf(left[split], node, config.l1, l2)
        right_value, right_gain = optimize_leaf(node.total - left[split], node, config.l1, l2)
        gain, units = left_gain + right_gain - node_gain, unpack_low(left[split])
        is_allowed = (
            (units >= min_units)
            & (total - units >= min_units)
            & (direction * (right_value - left_value) >= 0)
        )
        score = gain if is_allowed & (gain > 0) else INVALID_GAIN
        scores[split] = score
        best = max(best, to_bits(score))
    return float(from_bits(best))


@inline_kernel
def restrict_splits(scores: Floats, best: float, segment: Record, config: GrowerConfig, seed: int) -> float:
    """Invalidate the splits that `max_subset_size` or `random_thresholds` exclude. Return the best score left."""
    if segment.is_category and len(scores) > 2 * segment.max_subset_size + 1:
        scores[segment.max_subset_size : len(scores) - 1 - segment.max_subset_size] = INVALID_GAIN
        best = INVALID_GAIN
        for score in scores:
            best = max(best, score)
    return _sample_split(scores, segment, seed) if config.random_thresholds else best


@internal_kernel
def _sample_split(scores: Floats, segment: Record, seed: int) -> float:
    """Invalidate all but one threshold, sampled from the valid range, with missing values on either side."""
    period = len(scores) if segment.is_category else segment.n_bins
    first, last = 0, min(period, len(scores)) - 1
    while first <= last and _get_best_at(first, period, scores) < 0:
        first += 1
    while first < last and _get_best_at(last, period, scores) < 0:
        last -= 1
    if first > last:
        return INVALID_GAIN
    sampled = first + sample_integer(seed, 0, last + 1 - first)
    mirror = sampled + period if len(scores) > period else sampled
    retained = scores[sampled], scores[mirror]
    for split in range(len(scores)):
        scores[split] = INVALID_GAIN
    scores[sampled], scores[mirror] = retained
    return max(retained)


@inline_kernel
def _get_best_at(i: int, period: int, scores: Floats) -> float:
    return float(max(scores[i], scores[i + period if len(scores) > period else i]))


@inline_kernel
def to_gain(score: float, parent_score: float) -> float:
    return score - parent_score if score >= 0 else -np.inf


@inline_kernel
def has_missing(bins: Array, segment: Record) -> bool:
    return bool(segment.n_codes > segment.n_bins and get_bin(bins, segment.n_bins) != 0)


@ir_inline_kernel
def order_bins(
    bins: Array, node: Record, segment: Record, config: GrowerConfig, scan: SplitScanBuffers
) -> Array:
    n_filled = (
        order_categories(bins, node, config, scan.order, scan.scratch_order) if segment.is_category else 0
    )
    return scan.order[:n_filled]
