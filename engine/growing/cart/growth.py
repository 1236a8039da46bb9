"""The main loop of CART: splits nodes until a stopping criterion applies."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.growing.cart.search import SplitInfo, find_best_split
from engine.growing.cart.state import (
    VARIANCE,
    BinnedCodes,
    CartConfig,
    NodeSamples,
    NodeTotals,
    SplitSearchBuffers,
)
from engine.growing.nodes import Record
from engine.kernels.intrinsics import copy_record, i64, u64
from engine.kernels.jit import fastmath_kernel, inline_kernel, kernel
from engine.kernels.random import derive_seed

# Indices into `GrowthState.progress`, which lets growth resume after `categories` has been enlarged.
N_NODES, N_PENDING, N_SET_CODES, N_SPLITS = range(4)
# To avoid cancellation, a node's values are recentered when their mean exceeds this multiple of their spread.
MAX_MEAN_TO_SPREAD = 1000.0


class GrowthState(NamedTuple):
    nodes: Array
    pending: Array  # split nodes whose children have not been searched
    categories: Array
    progress: Array
    goes_left: Array  # by category code; False between uses


@kernel
def init_samples(weights: Floats, is_variance: bool, sample: NodeSamples) -> int:
    """Fill `sample` with the rows of positive weight, and return their count."""
    n_rows = u64(0)
    for row in range(len(weights)):
        sums = sample.sums[n_rows]
        sample.rows[n_rows], sums.weight = row, weights[row]
        sums.value = sample.target[row] * (weights[row] if is_variance else 1.0)
        n_rows += u64(weights[row] > 0)
    return i64(n_rows)


@kernel
def grow_tree(
    codes: BinnedCodes,
    columns: Array,
    sample: NodeSamples,
    scratch: NodeSamples,
    config: CartConfig,
    buffers: SplitSearchBuffers,
    growth: GrowthState,
    seed: int,
) -> bool:
    """Grow depth first, or best first with `max_leaves`. Return False if `growth.categories` is too small."""
    nodes, pending, progress = growth.nodes, growth.pending, growth.progress
    n_needed = 2 * len(growth.goes_left)
    while progress[N_NODES] == 0 or progress[N_PENDING]:
        if progress[N_SET_CODES] + n_needed > len(growth.categories):
            return False
        if progress[N_NODES] == 0:
            first, progress[N_NODES] = 0, 1
        else:
            first = nodes[_pop_pending(growth, config.max_leaves > 0)].left
            progress[N_SPLITS] += 1
            if progress[N_SPLITS] + 1 == config.max_leaves:
                break
        for index in range(first, first + 1 + (first > 0)):
            node = nodes[index]
            rows = slice_samples(sample, node.start, node.stop)
            if len(rows.rows) < config.min_samples_split or node.depth >= config.max_depth:
                continue
            spread = find_target_gap(rows)
            if spread == 0:
                continue
            totals = _sum_node(rows, spread, config, buffers)
            left_set = growth.categories[progress[N_SET_CODES] :]
            split = find_best_split(
                codes, columns, node, rows, totals, config, buffers, left_set, derive_seed(seed, index)
            )
            if split.gain >= 0:
                n_left = _partition(codes, split, left_set, rows, scratch, buffers.keys, growth.goes_left)
                _record_split(node, split, codes.features[split.column], n_left, growth)
                pending[progress[N_PENDING]] = index
                progress[N_PENDING] += 1
    for index in pending[: progress[N_PENDING]]:
        nodes[index].left = 0
    return True


@inline_kernel
def slice_samples(sample: NodeSamples, start: int, stop: int) -> NodeSamples:
    return NodeSamples(sample.rows[start:stop], sample.sums[start:stop], sample.target)


@inline_kernel
def _pop_pending(growth: GrowthState, best_first: bool) -> int:
    pending = growth.pending
    growth.progress[N_PENDING] -= 1
    last = chosen = growth.progress[N_PENDING]
    if best_first:
        for slot in range(last):
            if growth.nodes[pending[slot]].gain > growth.nodes[pending[chosen]].gain:
                chosen = slot
    index, pending[chosen] = pending[chosen], pending[last]
    return i64(index)


@inline_kernel
def find_target_gap(node: NodeSamples) -> float:
    """Return the distance from the first row's target to the first different one, or 0 in a pure node."""
    for index in range(u64(1), u64(len(node.rows))):
        if node.target[node.rows[index]] != node.target[node.rows[0]]:
            return abs(node.target[node.rows[index]] - node.target[node.rows[0]])
    return 0.0


@fastmath_kernel
def _sum_rows(sums: Array) -> NodeTotals:
    weight = value = 0.0
    for index in range(len(sums)):
        weight += sums[index].weight
        value += sums[index].value
    return NodeTotals(weight, value / weight)


@inline_kernel
def _sum_node(
    node: NodeSamples, spread: float, config: CartConfig, buffers: SplitSearchBuffers
) -> NodeTotals:
    totals = _sum_rows(node.sums)
    if config.criterion == VARIANCE and abs(totals.mean) > MAX_MEAN_TO_SPREAD * spread:
        reference = node.target[node.rows[0]]
        for index in range(len(node.rows)):
            node.sums[index].value = node.sums[index].weight * (node.target[node.rows[index]] - reference)
        return _sum_rows(node.sums)
    if config.criterion != VARIANCE and len(buffers.node_class_weights):
        buffers.node_class_weights[:] = 0.0
        for index in range(len(node.rows)):
            buffers.node_class_weights[u64(node.sums[index].value)] += node.sums[index].weight
    return totals


@inline_kernel
def _partition(
    codes: BinnedCodes,
    split: SplitInfo,
    left_set: Array,
    node: NodeSamples,
    scratch: NodeSamples,
    keys: Array,
    goes_left: Array,
) -> int:
    """Partition stably and without branches, by writing each row to both sides. Return the left count."""
    if split.n_categories:
        for code in left_set[: split.n_categories]:
            goes_left[code] = True
        for index in range(len(node.rows)):
            keys[index] = not goes_left[u64(keys[index])]
        for code in left_set[: split.n_categories]:
            goes_left[code] = False
    missing_code = codes.n_bins[split.column] if split.missing_left else -1
    n_left = n_right = u64(0)
    for index in range(len(node.rows)):
        is_right = u64((keys[index] > split.last_left) & (keys[index] != missing_code))
        node.rows[n_left] = scratch.rows[n_right] = node.rows[index]
        copy_record(scratch.sums, n_right, node.sums, index)
        copy_record(node.sums, n_left, node.sums, index)
        n_left += u64(1) - is_right
        n_right += is_right
    for index in range(n_right):
        node.rows[n_left + index] = scratch.rows[index]
    for index in range(n_right):
        copy_record(node.sums, n_left + index, scratch.sums, index)
    return i64(n_left)


@inline_kernel
def _record_split(node: Record, split: SplitInfo, feature: int, n_left: int, growth: GrowthState) -> None:
    progress = growth.progress
    node.feature, node.threshold, node.gain = feature, split.threshold, split.gain
    node.missing_left, node.left = split.missing_left, progress[N_NODES]
    node.first_category = progress[N_SET_CODES] if split.n_categories else 0
    node.n_categories = split.n_categories
    left, right = growth.nodes[node.left], growth.nodes[node.left + 1]
    left.start, left.stop = node.start, node.start + np.uint32(n_left)
    right.start, right.stop = left.stop, node.stop
    left.left = right.left = 0
    left.constant = right.constant = node.constant
    left.depth = right.depth = node.depth + 1
    progress[N_NODES] += 2
    progress[N_SET_CODES] += split.n_categories
