"""Leaf-wise and depth-wise growth. They share one loop, and differ in which open node is split next."""

import numpy as np

from engine.arrays import Array
from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.fixed_point import LOW_MASK, estimate_noise, rescale_node
from engine.growing.histogram.gains import (
    INVALID_GAIN,
    GainTerms,
    compute_left_sums,
    compute_terms,
    get_bins,
    has_missing,
    order_bins,
    restrict_splits,
    score_splits,
    to_gain,
)
from engine.growing.histogram.histograms import NO_NODE, fill_histograms, get_thread_columns
from engine.growing.histogram.slots import acquire_slot, release_slot, sample_inputs, transfer_slot
from engine.growing.histogram.splitting import choose_sides, select_split, split_nodes
from engine.growing.histogram.state import (
    DEPTHWISE,
    N_NODES,
    N_OPEN,
    NO_SLOT,
    GrowerConfig,
    GrowerThreadState,
    SharedBuffers,
    SplitScanBuffers,
    TreeInputs,
)
from engine.growing.nodes import Record
from engine.kernels.intrinsics import i64, u64
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.random import derive_seed
from engine.kernels.team import wait_at_barrier


@inline_kernel
def grow_by_node(
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> None:
    if _can_split(state.nodes[0], config):
        _push_open(0, state)
    while state.counters[N_OPEN]:
        index = _pop_open(config, state)
        node = state.nodes[index]
        if node.is_coarse and not rescale_node(index, round, shared, state):
            release_slot(node, state)
            continue
        if node.slot == NO_SLOT or node.segment < 0:
            release_slot(node, state)
            acquire_slot(node, state)
            wait_at_barrier(shared.barrier, state.thread)
            small, large = index, NO_NODE
        elif _resolve_split(index, matrix, config, round, shared, scan, state):
            split_nodes(
                index, index + 1, matrix.segments[node.segment], matrix, config, round, shared, scan, state
            )
            if state.counters[N_NODES] + 1 >= 2 * config.max_leaves:
                return
            if not (
                _can_split(state.nodes[node.left], config) or _can_split(state.nodes[node.left + 1], config)
            ):
                release_slot(node, state)
                continue
            small, large = transfer_slot(node, state)
        else:
            _enqueue_node(index, config, shared, state)
            continue
        fill_histograms(small, large, matrix, round, shared, state)
        for child in (small, large):
            if child != NO_NODE and _can_split(state.nodes[child], config):
                _search_node(child, matrix, config, round, shared, scan, state)
        wait_at_barrier(shared.barrier, state.thread)
        for child in (small, large):
            if child != NO_NODE:
                _enqueue_node(child, config, shared, state)


@inline_kernel
def _can_split(node: Record, config: GrowerConfig) -> bool:
    is_heavy = (node.total & LOW_MASK) * node.hess_unit >= 2 * config.min_child_weight
    return bool(node.depth < config.max_depth and node.count >= 2 * config.min_samples_leaf and is_heavy)


@inline_kernel
def _push_open(index: int, state: GrowerThreadState) -> None:
    state.open_nodes[state.counters[N_OPEN]] = index
    state.counters[N_OPEN] += 1


@inline_kernel
def _pop_open(config: GrowerConfig, state: GrowerThreadState) -> int:
    state.counters[N_OPEN] -= 1
    open_nodes = state.open_nodes
    last = chosen = state.counters[N_OPEN]
    for i in range(0 if config.is_depth_first else last):
        node, best = state.nodes[open_nodes[i]], state.nodes[open_nodes[chosen]]
        by_depth = config.growth == DEPTHWISE and node.depth != best.depth
        chosen = i if (node.depth < best.depth if by_depth else node.gain > best.gain) else chosen
    index, open_nodes[chosen] = open_nodes[chosen], open_nodes[last]
    return i64(index)


@inline_kernel
def _find_best_gain(
    left: Array,
    node: Record,
    terms: GainTerms,
    segment: Record,
    config: GrowerConfig,
    scan: SplitScanBuffers,
    seed: int,
) -> float:
    best = score_splits(left, node, terms, segment, config, scan.scores)
    return to_gain(restrict_splits(scan.scores[: len(left)], best, segment, config, seed), terms.parent_score)


@internal_kernel
def _search_node(
    index: int,
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> None:
    """Record the best gain of each of this thread's segments. Only the best segment's split is resolved later."""
    node, seed = state.nodes[index], derive_seed(round.seed, index)
    histogram, gains = shared.histograms[node.slot], shared.gains[node.slot]
    terms = compute_terms(node, config)
    sample_inputs(index, config, round, scan)
    for column in get_thread_columns(round, shared, state.thread):
        for segment_id in range(u64(matrix.first_segments[column]), u64(matrix.first_segments[column + 1])):
            segment, gain = matrix.segments[segment_id], -np.inf
            if scan.is_allowed[u64(segment.input)]:
                bins = get_bins(histogram, segment)
                order = order_bins(bins, node, segment, config, scan)
                left = compute_left_sums(bins, segment, order, has_missing(bins, segment), scan.left)
                gain = _find_best_gain(left, node, terms, segment, config, scan, seed ^ i64(segment_id))
            gains[segment_id] = gain


@internal_kernel
def _enqueue_node(index: int, config: GrowerConfig, shared: SharedBuffers, state: GrowerThreadState) -> None:
    """Select a searched node's best segment, and open the node if its gain may reach `config.gamma`."""
    node = state.nodes[index]
    node.gain, node.segment = -np.inf, -1
    if _can_split(node, config):
        gains = shared.gains[node.slot]
        for segment_id in range(len(gains)):
            if gains[segment_id] > node.gain:
                node.gain, node.segment = gains[segment_id], segment_id
    noise = estimate_noise(node, config.l2)
    node.is_coarse = abs(node.gain) < noise and config.gamma < noise
    if node.is_coarse:
        node.gain, node.segment = noise, -1
    if node.is_coarse or node.gain >= config.gamma:
        _push_open(index, state)
    else:
        release_slot(node, state)


@internal_kernel
def _resolve_split(
    index: int,
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> bool:
    """Write the node's best split to `scan.sides`. Return False if its gain is lower than the search reported.

    Bins hold no row counts. Rows are counted only if a side's hessian does not prove `min_samples_leaf`.
    """
    node = state.nodes[index]
    segment, seed = matrix.segments[node.segment], derive_seed(round.seed, index) ^ node.segment
    bins = get_bins(shared.histograms[node.slot], segment)
    terms = compute_terms(node, config)
    order = order_bins(bins, node, segment, config, scan)
    left = compute_left_sums(bins, segment, order, has_missing(bins, segment), scan.left)
    _find_best_gain(left, node, terms, segment, config, scan, seed)
    scores = scan.scores[: len(left)]
    split = select_split(scores, segment)
    if (
        min(left[split] & LOW_MASK, (node.total - left[split]) & LOW_MASK)
        <= (config.min_samples_leaf - 1) * node.max_hess
    ):
        _count_rows(node, segment, matrix, shared, scan, state.thread)
        counts = compute_left_sums(scan.bins, segment, order, has_missing(bins, segment), scan.left)
        for i in range(len(counts)):
            if min(counts[i], node.count - counts[i]) < config.min_samples_leaf:
                scores[i] = INVALID_GAIN
        split = select_split(scores, segment)
        gain = to_gain(scores[split], terms.parent_score)
        if gain < node.gain:
            shared.gains[node.slot, node.segment] = gain
            return False
    choose_sides(split, segment, order, has_missing(bins, segment), scan.sides)
    return True


@inline_kernel
def _count_rows(
    node: Record,
    segment: Record,
    matrix: BinnedMatrix,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    thread: int,
) -> None:
    """Write the prefix sums of the row counts per bin to `scan.bins`."""
    column, partial = matrix.by_column[segment.column], shared.exchange[thread]
    partial[:] = 0
    for row in shared.rows[node.start : node.stop]:
        partial[column[row]] += 1
    wait_at_barrier(shared.barrier, thread)
    counts, rest = scan.bins[: segment.n_codes], node.count
    for code in range(len(counts)):
        counts[code] = 0
        for other in range(len(shared.exchange)):
            counts[code] += shared.exchange[other, segment.bin_offset + code]
        rest -= counts[code]
    if segment.common_bin >= 0:
        counts[segment.common_bin] = rest
    for code in range(1, len(counts)):
        counts[code] += counts[code - 1]
    wait_at_barrier(shared.barrier, thread)
