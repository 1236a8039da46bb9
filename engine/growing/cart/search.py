"""Finds the best split of one node."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array
from engine.growing.cart.criteria import INVALID_GAIN, scan_entries
from engine.growing.cart.histograms import build_entries, find_key_range, gather_codes
from engine.growing.cart.state import (
    VARIANCE,
    BinnedCodes,
    CartConfig,
    NodeSamples,
    NodeTotals,
    SplitCandidate,
    SplitSearchBuffers,
)
from engine.growing.cart.vectorized_search import (
    can_search_all,
    evaluate_one,
    find_next_key,
    search_all,
    sum_left,
)
from engine.growing.nodes import Record
from engine.kernels.intrinsics import copy_record, i64, u64
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.math import compute_midpoint
from engine.kernels.random import derive_seed, sample_integer, sample_next, sample_uniform
from engine.kernels.sorting import INDEX_MASK, sort_items, to_sort_key

# With more than two classes, no single ordering of the categories is guaranteed to contain the best subset.
MAX_CLASS_ORDERINGS = 4
# This many sort keys above that of zero all represent floats below 1e-290.
N_RANDOM_RANKS = 2**24


class SplitInfo(NamedTuple):
    """Codes up to `last_left` go left; for a categorical split, the first `n_categories` of `left_set` do."""

    gain: float
    column: int
    last_left: int
    threshold: float
    missing_left: bool
    n_categories: int


@inline_kernel
def find_best_split(
    codes: BinnedCodes,
    columns: Array,
    record: Record,
    node: NodeSamples,
    totals: NodeTotals,
    config: CartConfig,
    buffers: SplitSearchBuffers,
    left_set: Array,
    seed: int,
) -> SplitInfo:
    """Search `max_features` columns in random order, and continue past that until one can be split.

    On return, `buffers.keys` holds the codes of the chosen column.
    """
    best = SplitInfo(INVALID_GAIN, 0, 0, 0.0, False, 0)
    keys = buffers.keys[: len(node.rows)]
    for n_tried in range(len(columns)):
        if n_tried >= config.max_features and best.gain >= 0:
            break
        column = sample_next(columns, n_tried, seed)
        bit = 1 << column if column < 64 else 0
        if record.constant & bit:
            continue
        gather_codes(codes, column, node.rows, keys)
        min_key, max_key = find_key_range(keys)
        if min_key == max_key:
            record.constant |= bit
            continue
        column_seed, missing = derive_seed(seed, ~column), codes.n_bins[column]
        is_number, is_pair = not codes.is_category[column], max_key == min_key + 1
        is_random = config.random_thresholds and is_number
        sampled = _sample_split(codes, column, keys, min_key, max_key, column_seed) if is_random else min_key
        if config.criterion == VARIANCE and max_key != missing:
            if is_random or is_pair:
                best = _pick_best(best, column, evaluate_one(keys, sampled, node.sums, totals, config))
                continue
            if is_number and can_search_all(len(keys), max_key + 1 - min_key, config):
                best = _pick_best(
                    best, column, search_all(keys, min_key, max_key, node.sums, totals, buffers)
                )
                continue
        if is_random:
            for index in range(len(keys)):
                keys[index] = i64(keys[index] > sampled) + i64(keys[index] == missing)
            min_key, max_key, missing = 0, 2, 2
        entries = buffers.entries[: build_entries(keys, min_key, max_key, node, config, buffers)]
        if not is_number:
            best = _search_set(entries, column, missing, totals, config, buffers, best, left_set, column_seed)
            continue
        gain, low, high, missing_left = _search_threshold(entries, missing, totals, config, buffers)
        if gain > best.gain and high == missing:
            best = SplitInfo(gain, column, codes.n_bins[column] - 1, np.inf, missing_left, 0)
        elif gain > best.gain:
            low, high = (sampled, sampled + 1) if is_random else (low, high)
            best = SplitInfo(gain, column, low, _get_threshold(codes, column, low, high), missing_left, 0)
    if best.gain >= 0:
        gather_codes(codes, best.column, node.rows, keys)
    return (
        _complete_split(best, codes, keys, node, totals, config, left_set)
        if np.isnan(best.threshold)
        else best
    )


@inline_kernel
def _pick_best(best: SplitInfo, column: int, new: tuple[float, int]) -> SplitInfo:
    """Return `best`, or the vectorized search's `candidate` if it is better, with a NaN threshold for now."""
    return SplitInfo(new[0], column, new[1], np.nan, False, 0) if new[0] > best.gain else best


@inline_kernel
def _complete_split(
    split: SplitInfo,
    codes: BinnedCodes,
    keys: Array,
    node: NodeSamples,
    totals: NodeTotals,
    config: CartConfig,
    left_set: Array,
) -> SplitInfo:
    """Compute the threshold and the missing-value direction of a split from the vectorized search."""
    gain, column, last_left = split.gain, split.column, split.last_left
    is_left_heavier = sum_left(keys, last_left, node.sums)[0] > totals.weight / 2
    if codes.is_category[column]:
        left_set[0] = last_left + is_left_heavier
        return SplitInfo(gain, column, 0, 0.0, False, 1)
    high = last_left + 1 if config.random_thresholds else find_next_key(keys, last_left)
    return SplitInfo(
        gain, column, last_left, _get_threshold(codes, column, last_left, high), is_left_heavier, 0
    )


@inline_kernel
def _get_threshold(codes: BinnedCodes, column: int, low: int, high: int) -> float:
    first = codes.first_bin[u64(column)]
    return compute_midpoint(codes.maximums[u64(first + low)], codes.minimums[u64(first + high)])


@inline_kernel
def _search_threshold(
    entries: Array, missing: int, totals: NodeTotals, config: CartConfig, buffers: SplitSearchBuffers
) -> tuple[float, int, int, bool]:
    """Return the gain, the codes on either side of the threshold, and whether missing values go left."""
    n_present = len(entries)
    while entries[n_present - 1].key >> config.class_bits == missing:
        n_present -= 1
    n_missing = len(entries) - n_present
    gain, low, high, missing_left = INVALID_GAIN, 0, 0, False
    for missing_first in range(1 + (n_missing > 0)):
        if missing_first:
            for index in range(len(entries)):
                copy_record(
                    buffers.scratch_entries,
                    index,
                    entries,
                    index + (n_present if index < n_missing else -n_missing),
                )
            entries = buffers.scratch_entries[: len(entries)]
        candidate = scan_entries(entries, totals, config, buffers)
        # Only missing values on the left is the mirror image of a split from the first pass.
        if candidate.gain > gain and not (missing_first and candidate.n_left == n_missing):
            gain = candidate.gain
            low = entries[candidate.n_left - 1].key >> config.class_bits
            high = entries[candidate.n_left].key >> config.class_bits
            missing_left = missing_first == 1 if n_missing else candidate.left_weight > totals.weight / 2
    return gain, low, high, missing_left


@inline_kernel
def _sample_split(codes: BinnedCodes, column: int, keys: Array, min_key: int, max_key: int, seed: int) -> int:
    """Sample a threshold between the node's extreme values, and return the largest code on its left."""
    missing, first = codes.n_bins[column], codes.first_bin[column]
    if max_key == missing:
        max_key = min_key
        for index in range(len(keys)):
            max_key = max(max_key, 0 if keys[index] == missing else keys[index])
    low, high = codes.maximums[first + min_key], codes.minimums[first + max_key]
    fraction = sample_uniform(seed, 0)
    sampled = low * (1 - fraction) + high * fraction
    if not np.isfinite(sampled):
        sampled = codes.minimums[first + min_key + i64(fraction * (max_key - min_key))]
    last_left, size = min_key, max_key - min_key
    while size > 1:
        half = size >> 1
        last_left += half * (codes.minimums[u64(first + last_left + half)] <= sampled)
        size -= half
    return last_left


@internal_kernel
def _search_set(
    entries: Array,
    column: int,
    missing: int,
    totals: NodeTotals,
    config: CartConfig,
    buffers: SplitSearchBuffers,
    best: SplitInfo,
    left_set: Array,
    seed: int,
) -> SplitInfo:
    """Sort the categories by mean target or by class proportion, and split that order (Fisher, 1958)."""
    ordered = buffers.scratch_entries[: len(entries)]
    label = -1
    for _ in range(MAX_CLASS_ORDERINGS if config.class_bits and not config.random_thresholds else 1):
        if config.class_bits:
            label = _find_next_class(buffers.node_class_weights, label)
            if label < 0:
                break
        _order_categories(entries, label, totals, config, buffers, seed)
        if config.random_thresholds:
            _merge_at_random(ordered, config.class_bits, seed)
        split = scan_entries(ordered, totals, config, buffers)
        if split.gain > best.gain:
            count = _list_categories(
                entries, split, totals.weight, missing, config.class_bits, buffers, left_set
            )
            best = SplitInfo(split.gain, column, 0, 0.0, False, count)
    return best


@inline_kernel
def _find_next_class(weights: Array, previous: int) -> int:
    """Return the class after `previous` in order of descending weight, or -1."""
    best_label = -1
    for label in range(len(weights)):
        is_after = previous < 0 or (weights[label], previous) < (weights[previous], label)
        if is_after and weights[label] > (weights[best_label] if best_label >= 0 else 0.0):
            best_label = label
    return best_label


@inline_kernel
def _order_categories(
    entries: Array, label: int, totals: NodeTotals, config: CartConfig, buffers: SplitSearchBuffers, seed: int
) -> None:
    """Fill `scratch_entries`, with the source indices in `items`. Rare categories sort to the middle."""
    node_mean = buffers.node_class_weights[label] / totals.weight if label >= 0 else totals.mean
    items, start = buffers.items[: len(entries)], 0
    while start < len(entries):
        code, stop, weight, value = entries[start].key >> config.class_bits, start, 0.0, 0.0
        while stop < len(entries) and entries[stop].key >> config.class_bits == code:
            entry = entries[stop]
            weight += entry.weight
            value += (
                entry.weight * (entry.key == code << config.class_bits | label) if label >= 0 else entry.value
            )
            stop += 1
        if config.random_thresholds or weight < config.min_category_weight:
            rank = to_sort_key(0.0) + sample_integer(seed, code, N_RANDOM_RANKS)
        else:
            rank = to_sort_key(value / weight - node_mean)
        for index in range(start, stop):
            items[index] = rank << 32 | index
        start = stop
    sort_items(items, buffers.scratch_items)
    for index in range(len(items)):
        copy_record(buffers.scratch_entries, index, entries, items[index] & INDEX_MASK)


@inline_kernel
def _merge_at_random(ordered: Array, class_bits: int, seed: int) -> None:
    """Merge the categories into two keys at a random boundary, which is then the only candidate split."""
    n_boundaries = 0
    for index in range(1, len(ordered)):
        n_boundaries += (ordered[index].key ^ ordered[index - 1].key) >> class_bits != 0
    n_left, n_passed, previous = i64(sample_uniform(seed, -1) * n_boundaries), 0, ordered[0].key >> class_bits
    for index in range(len(ordered)):
        code = ordered[index].key >> class_bits
        n_passed += code != previous
        previous = code
        ordered[index].key = i64(n_passed > n_left) << class_bits | ordered[index].key & (
            (1 << class_bits) - 1
        )


@inline_kernel
def _list_categories(
    entries: Array,
    candidate: SplitCandidate,
    weight: float,
    missing: int,
    class_bits: int,
    buffers: SplitSearchBuffers,
    left_set: Array,
) -> int:
    """Write the side without missing values, or else the lighter, to `left_set`. Unseen categories go right."""
    is_first = buffers.scores
    for index in range(len(entries)):
        is_first[u64(buffers.items[index] & INDEX_MASK)] = index < candidate.n_left
    lists_first = candidate.left_weight <= weight / 2
    if entries[len(entries) - 1].key >> class_bits == missing:
        lists_first = is_first[len(entries) - 1] == 0
    count = 0
    for index in range(len(entries)):
        code = entries[index].key >> class_bits
        if (is_first[index] == 1) == lists_first and (count == 0 or left_set[count - 1] != code):
            left_set[count] = code
            count += 1
    return count
