"""Oblivious growth: all nodes of a level use the one split with the highest total gain."""

import numpy as np

from engine.arrays import Array
from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.fixed_point import estimate_noise, pack_sums, rescale_node, unpack_sums
from engine.growing.histogram.gains import (
    INVALID_GAIN,
    compute_left_sums,
    compute_terms,
    get_bin,
    get_bins,
    has_missing,
    order_bins,
    restrict_splits,
    score_splits,
    to_gain,
)
from engine.growing.histogram.histograms import NO_NODE, fill_histograms, get_thread_columns
from engine.growing.histogram.slots import acquire_slot, sample_inputs, transfer_slot
from engine.growing.histogram.splitting import choose_sides, select_split, split_nodes
from engine.growing.histogram.state import (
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
def grow_by_level(
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> None:
    acquire_slot(state.nodes[0], state)
    fill_histograms(0, NO_NODE, matrix, round, shared, state)
    for depth in range(config.max_depth):
        first, stop = (1 << depth) - 1, (2 << depth) - 1
        level = state.nodes[first:stop]
        segment_id, gain = _search_level(level, matrix, config, round, shared, scan, state)
        noise = 0.0
        for index in range(len(level)):
            noise += estimate_noise(level[index], config.l2)
        if gain < noise:
            if not _rescale_level(first, stop, matrix, round, shared, state):
                return
            segment_id, gain = _search_level(level, matrix, config, round, shared, scan, state)
        if gain < config.gamma * len(level):
            return

        segment = matrix.segments[segment_id]
        order, n_splits, _ = _score_level(
            level, segment, config, shared, scan, derive_seed(round.seed, depth) ^ segment_id
        )
        split = select_split(scan.level_scores[:n_splits], segment)
        any_missing = False
        for index in range(len(level)):
            node = level[index]
            any_missing |= has_missing(get_bins(shared.histograms[node.slot], segment), segment)
            parent = _score_node(node, segment, order, config, shared, scan)[1] if node.count > 1 else np.inf
            node.gain = max(to_gain(scan.scores[split], parent), 0.0)
        choose_sides(split, segment, order, any_missing, scan.sides)
        split_nodes(first, stop, segment, matrix, config, round, shared, scan, state)
        if depth + 1 == config.max_depth:
            return
        for index in range(len(level)):
            small, large = transfer_slot(level[index], state)
            fill_histograms(small, large, matrix, round, shared, state)
            wait_at_barrier(shared.barrier, state.thread)


@inline_kernel
def _rescale_level(
    first: int,
    stop: int,
    matrix: BinnedMatrix,
    round: TreeInputs,
    shared: SharedBuffers,
    state: GrowerThreadState,
) -> bool:
    """Rescale the nodes `first` to `stop`, and rebuild their histograms. Return False if all are pure."""
    is_mixed = False
    for index in range(first, stop):
        if state.nodes[index].count > 1 and rescale_node(index, round, shared, state):
            is_mixed = True
            fill_histograms(index, NO_NODE, matrix, round, shared, state)
            wait_at_barrier(shared.barrier, state.thread)
    return is_mixed


@internal_kernel
def _search_level(
    level: Array,
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> tuple[int, float]:
    """Return the index of the segment with the highest total gain over `level`, and that gain."""
    gains, depth = shared.gains[0], level[0].depth
    sample_inputs(depth, config, round, scan)
    for column in get_thread_columns(round, shared, state.thread):
        for segment_id in range(matrix.first_segments[column], matrix.first_segments[column + 1]):
            segment, gains[segment_id] = matrix.segments[segment_id], -np.inf
            if scan.is_allowed[u64(segment.input)]:
                gains[segment_id] = _score_level(
                    level, segment, config, shared, scan, derive_seed(round.seed, depth) ^ segment_id
                )[2]
    wait_at_barrier(shared.barrier, state.thread)
    best = 0
    for segment_id in range(len(gains)):
        best = segment_id if gains[segment_id] > gains[best] else best
    gain = gains[best]
    wait_at_barrier(shared.barrier, state.thread)
    return best, gain


@inline_kernel
def _score_node(
    node: Record,
    segment: Record,
    order: Array,
    config: GrowerConfig,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
) -> tuple[int, float]:
    """Fill `scan.scores`. Return the number of candidate splits, and the node's parent score."""
    bins = get_bins(shared.histograms[node.slot], segment)
    left = compute_left_sums(bins, segment, order, segment.n_codes > segment.n_bins, scan.left)
    terms = compute_terms(node, config)
    score_splits(left, node, terms, segment, config, scan.scores)
    return len(left), terms.parent_score


@internal_kernel
def _score_level(
    level: Array,
    segment: Record,
    config: GrowerConfig,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    seed: int,
) -> tuple[Array, int, float]:
    """Fill `scan.level_scores`. Return the category order, the number of candidates, and the best gain."""
    order = scan.order[:0]
    if segment.is_category:
        _pool_bins(level, segment, shared, scan)
        order = order_bins(scan.bins[: segment.n_codes], shared.nodes[0, 0], segment, config, scan)
    totals, is_allowed, n_splits = scan.level_scores, scan.is_split_allowed, 0
    for index in range(len(level)):
        if level[index].count > 1:
            n_before = n_splits
            n_splits, parent = _score_node(level[index], segment, order, config, shared, scan)
            for split in range(u64(n_before), u64(n_splits)):
                totals[split], is_allowed[split] = 0.0, 0
            for split in range(u64(n_splits)):
                totals[split] += scan.scores[split] - parent if scan.scores[split] >= 0 else 0.0
                is_allowed[split] |= i64(scan.scores[split] >= 0)
    best = INVALID_GAIN
    for split in range(u64(n_splits)):
        totals[split] = totals[split] if is_allowed[split] != 0 and totals[split] >= 0 else INVALID_GAIN
        best = max(best, totals[split])
    return order, n_splits, to_gain(restrict_splits(totals[:n_splits], best, segment, config, seed), 0.0)


@inline_kernel
def _pool_bins(level: Array, segment: Record, shared: SharedBuffers, scan: SplitScanBuffers) -> None:
    """Sum the level's histograms into `scan.bins`, in the root's units. They only order the categories."""
    root, pooled = shared.nodes[0, 0], scan.bins[: segment.n_codes]
    for code in range(len(pooled)):
        gradient = hessian = 0.0
        for index in range(len(level)):
            bins = get_bins(shared.histograms[level[index].slot], segment)
            sums = unpack_sums(get_bin(bins, code), level[index])
            gradient, hessian = gradient + sums[0], hessian + sums[1]
        pooled[code] = pack_sums(
            gradient - root.center * hessian, hessian, 1 / root.grad_unit, 1 / root.hess_unit
        )
        pooled[code] += pooled[code - 1] if code else 0
