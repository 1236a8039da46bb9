"""Split criteria, evaluated over sorted entries. A gain is the impurity decrease times the node's weight."""

import numpy as np

from engine.arrays import Array, Floats
from engine.growing.cart.state import (
    ENTROPY,
    VARIANCE,
    CartConfig,
    NodeTotals,
    SplitCandidate,
    SplitSearchBuffers,
)
from engine.kernels.intrinsics import u64
from engine.kernels.jit import inline_kernel, internal_kernel

INVALID_GAIN = -1.0
# Of a node's weight. A smaller side's weight, computed by subtraction, would be rounding error.
MIN_WEIGHT_FRACTION = 1e-15


@inline_kernel
def scan_entries(
    entries: Array, totals: NodeTotals, config: CartConfig, buffers: SplitSearchBuffers
) -> SplitCandidate:
    """Return the best split of `entries` in their current order. Its gain is negative if none is allowed."""
    first, last = _find_allowed_range(entries, config.min_samples_leaf)
    if config.criterion == VARIANCE:
        return _scan_variance(entries, first, last, totals.weight, totals.mean)
    is_entropy = config.criterion == ENTROPY
    return _scan_classes(
        entries, first, last, config.class_bits, is_entropy, buffers.scores, buffers.class_weights
    )


@inline_kernel
def _find_allowed_range(entries: Array, min_samples_leaf: int) -> tuple[int, int]:
    """Return the first and last entry counts on the left that leave `min_samples_leaf` rows on each side."""
    first, n_left = 1, entries[0].count
    while n_left < min_samples_leaf and first < len(entries):
        n_left += entries[first].count
        first += 1
    last, n_right = len(entries) - 1, entries[len(entries) - 1].count
    while n_right < min_samples_leaf and last > 0:
        last -= 1
        n_right += entries[last].count
    return first, last


@inline_kernel
def _scan_variance(entries: Array, first: int, last: int, total_weight: float, mean: float) -> SplitCandidate:
    """Scan sums centered on `mean`. The two sides' sums are then opposite, which avoids cancellation."""
    best, best_left, best_weight = INVALID_GAIN, u64(0), 0.0
    weight = value = 0.0
    min_weight = total_weight * MIN_WEIGHT_FRACTION
    for index in range(u64(last)):
        weight += entries[index].weight
        value += entries[index].value - entries[index].weight * mean
        n_left = index + u64(1)
        score = value * value / (weight * max(total_weight - weight, min_weight))
        if (score > best) & (n_left >= u64(first)) & (entries[index].key != entries[n_left].key):
            best, best_left, best_weight = score, n_left, weight
    return SplitCandidate(best * total_weight, int(np.int64(best_left)), best_weight)


@internal_kernel
def _scan_classes(
    entries: Array, first: int, last: int, class_bits: int, is_entropy: bool, scores: Floats, classes: Floats
) -> SplitCandidate:
    """Scan by Gini or entropy. Each side is summed from its own end, since subtraction would lose precision."""
    classes[:] = 0.0
    weight = terms = 0.0
    for index in range(len(entries) - 1, -1, -1):
        weight += entries[u64(index)].weight
        terms += _add_to_class(classes, entries, u64(index), class_bits, is_entropy)
        scores[u64(index)] = _compute_purity(terms, weight, is_entropy)

    classes[:] = 0.0
    best, best_left, best_weight = -np.inf, 0, 0.0
    weight = terms = 0.0
    for index in range(last):
        weight += entries[u64(index)].weight
        terms += _add_to_class(classes, entries, u64(index), class_bits, is_entropy)
        n_left = index + 1
        score = _compute_purity(terms, weight, is_entropy) + scores[u64(n_left)]
        is_boundary = (entries[u64(index)].key ^ entries[u64(n_left)].key) >> class_bits != 0
        if (score > best) & (n_left >= first) & is_boundary:
            best, best_left, best_weight = score, n_left, weight
    return SplitCandidate(max(best - scores[0], 0.0) if best_left else INVALID_GAIN, best_left, best_weight)


@inline_kernel
def _add_to_class(classes: Floats, entries: Array, index: int, class_bits: int, is_entropy: bool) -> float:
    """Add an entry, and return the increase in its class's term: w^2 for Gini, w log w for entropy.

    `classes` holds a (weight w, term) pair for each class.
    """
    offset = u64(entries[index].key & ((1 << class_bits) - 1)) << u64(1)
    weight = classes[offset] + entries[index].weight
    term, before = weight * (np.log2(weight) if is_entropy else weight), classes[offset + u64(1)]
    classes[offset], classes[offset + u64(1)] = weight, term
    return float(term - before)


@inline_kernel
def _compute_purity(terms: float, weight: float, is_entropy: bool) -> float:
    """Return the negative weighted impurity, up to a constant."""
    return terms - weight * np.log2(weight) if is_entropy else terms / weight
