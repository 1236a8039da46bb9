"""Applies a chosen split: partitions the rows and creates the child nodes."""

import numpy as np

from engine.arrays import Array, Floats
from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.fixed_point import unpack_low
from engine.growing.histogram.gains import INVALID_GAIN, get_bins, optimize_leaf
from engine.growing.histogram.state import (
    N_NODES,
    N_SET_CODES,
    NO_SLOT,
    GrowerConfig,
    GrowerThreadState,
    SharedBuffers,
    SplitScanBuffers,
    TreeInputs,
)
from engine.growing.nodes import Record
from engine.kernels.intrinsics import copy_record, i64, to_bits, u64
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.team import wait_at_barrier

# The side of a bin. A bin without training rows is UNSEEN, and follows the missing values.
LEFT, RIGHT, UNSEEN = range(3)


@internal_kernel
def select_split(scores: Floats, segment: Record) -> int:
    """Return the index of the best score. Of adjacent splits that differ only by empty bins, take the middle."""
    best, first = to_bits(INVALID_GAIN), len(scores) - 1
    for split in range(len(scores)):
        best = max(best, to_bits(scores[split]))
    for split in range(len(scores)):
        first = min(first, split if to_bits(scores[split]) == best else len(scores))
    if segment.is_category:
        return first
    last = first
    while (last + 1) % segment.n_bins and scores[last + 1] == scores[first]:
        last += 1
    return last if last + 1 == segment.n_bins else (first + last) // 2


@internal_kernel
def choose_sides(split: int, segment: Record, order: Array, has_missing: bool, sides: Array) -> None:
    if segment.is_category:
        sides[: segment.n_bins + 1] = UNSEEN
        for i in range(len(order)):
            sides[order[i]] = LEFT if i <= split else RIGHT
        return
    last_left = split % segment.n_bins
    sides[: last_left + 1] = LEFT
    sides[last_left + 1 : segment.n_bins] = RIGHT
    sides[segment.n_bins] = UNSEEN if not has_missing else LEFT if split >= segment.n_bins else RIGHT


@internal_kernel
def split_nodes(
    first: int,
    stop: int,
    segment: Record,
    matrix: BinnedMatrix,
    config: GrowerConfig,
    round: TreeInputs,
    shared: SharedBuffers,
    scan: SplitScanBuffers,
    state: GrowerThreadState,
) -> None:
    """Split each of the nodes `first` to `stop` into two children, all by the same `scan.sides`."""
    column, nodes = matrix.by_column[segment.column], state.nodes
    _route_codes(segment, scan.sides, LEFT, scan.goes_right)
    for index in range(first, stop):
        node = nodes[index]
        _add_children(index, get_bins(shared.histograms[node.slot], segment), scan.sides, state)
        middle = _partition(column, scan.goes_right, shared.rows, shared.scratch_rows, node.start, node.stop)
        nodes[node.left].stop = nodes[node.left + 1].start = middle
        if segment.monotone:
            _narrow_bounds(node, segment.monotone, config, nodes)
    wait_at_barrier(shared.barrier, state.thread)

    balance = 0.0
    for index in range(first, stop):
        left, right = nodes[nodes[index].left], nodes[nodes[index].left + 1]
        left.count = 0
        for shard in range(len(shared.nodes)):
            part = shared.nodes[shard, nodes[index].left]
            left.count += i64(part.stop - part.start)
        right.count = nodes[index].count - left.count
        by_hessian = (unpack_low(left.total) - unpack_low(right.total)) * left.hess_unit
        balance += by_hessian if len(round.weights) else left.count - right.count
    default = scan.sides[segment.n_bins]
    if default == UNSEEN:
        default = LEFT if balance > 0 else RIGHT

    _route_codes(segment, scan.sides, default, scan.goes_right)
    set_size = _list_categories(segment, scan.sides, default, state) if segment.is_category else 0
    threshold = 0.0 if segment.is_category else _get_threshold(segment, scan.sides, matrix.edges)
    for index in range(first, stop):
        node = nodes[index]
        middle = _partition(
            column, scan.goes_right, shared.rows, shared.scratch_rows, node.zero_start, node.zero_stop
        )
        nodes[node.left].zero_stop = nodes[node.left + 1].zero_start = middle
        node.feature, node.threshold = segment.feature, threshold
        node.first_category, node.n_categories = state.counters[N_SET_CODES] if set_size else 0, set_size
        node.is_mirrored = segment.is_category and default == LEFT
        node.missing_left = not segment.is_category and default == LEFT
    state.counters[N_SET_CODES] += set_size


@internal_kernel
def _route_codes(segment: Record, sides: Array, default: int, goes_right: Array) -> None:
    if segment.common_bin >= 0:
        goes_right[:] = default if sides[segment.common_bin] == UNSEEN else sides[segment.common_bin]
    codes = goes_right[segment.bin_offset : segment.bin_offset + segment.n_codes]
    for code in range(len(codes)):
        codes[code] = default if sides[code] == UNSEEN else sides[code]


@internal_kernel
def _partition(column: Array, goes_right: Array, rows: Array, scratch: Array, start: int, stop: int) -> int:
    """Partition stably and without branches, by writing each row to both sides. Return the boundary."""
    rows, scratch = rows[start:stop], scratch[start:stop]
    n_right = u64(0)
    for index in range(u64(len(rows))):
        row = rows[index]
        rows[index - n_right] = scratch[n_right] = row
        n_right += u64(goes_right[column[row]])
    right = rows[len(rows) - i64(n_right) :]
    for index in range(len(right)):
        right[index] = scratch[index]
    return i64(stop) - i64(n_right)


@inline_kernel
def _add_children(parent: int, bins: Array, sides: Array, state: GrowerThreadState) -> None:
    node, first = state.nodes[parent], state.counters[N_NODES]
    state.counters[N_NODES] += 2
    for index in range(first, first + 2):
        copy_record(state.nodes, index, state.nodes, parent)
        child = state.nodes[index]
        child.depth, child.slot = node.depth + 1, NO_SLOT
        child.is_coarse = child.is_rescaled = False
    left_total = bins[0] if sides[0] == LEFT else 0
    for code in range(u64(1), u64(len(bins))):
        left_total += bins[code] - bins[code - u64(1)] if sides[code] == LEFT else 0
    node.left = first
    state.nodes[first].total, state.nodes[first + 1].total = left_total, node.total - left_total


@internal_kernel
def _narrow_bounds(node: Record, direction: int, config: GrowerConfig, nodes: Array) -> None:
    lower, upper = nodes[node.left + (direction < 0)], nodes[node.left + (direction > 0)]
    if lower.total and upper.total:
        low = optimize_leaf(lower.total, node, config.l1, config.l2)[0]
        lower.high = upper.low = (low + optimize_leaf(upper.total, node, config.l1, config.l2)[0]) / 2


@inline_kernel
def _list_categories(segment: Record, sides: Array, default: int, state: GrowerThreadState) -> int:
    left_set, set_size = state.categories[state.counters[N_SET_CODES] :], 0
    for code in range(segment.n_bins):
        if sides[code] != default and sides[code] != UNSEEN:
            left_set[set_size] = segment.first_code + code
            set_size += 1
    return set_size


@inline_kernel
def _get_threshold(segment: Record, sides: Array, edges: Floats) -> float:
    n_left = 0
    for code in range(u64(segment.n_bins)):
        n_left += sides[code] == LEFT
    return np.inf if n_left == segment.n_bins else float(edges[segment.first_edge + n_left - 1])
