"""The boosting loop, as a kernel that every thread of a team runs.

Each round computes the derivatives, grows one tree per score, sets its leaves by a Newton step and updates the raw
predictions. The loop is compiled because on a small dataset a round is shorter than the Python call around it, and
on any dataset threads that return to Python block on the GIL.
"""

import math

from engine.arrays import Array, Floats
from engine.growing.histogram.state import N_NODES, N_SET_CODES, GrowerWorkspace, TreeInputs
from engine.kernels.direct import call_at
from engine.kernels.intrinsics import copy_record, fetch_add, u64
from engine.kernels.jit import inline_kernel, kernel
from engine.kernels.random import derive_seed
from engine.kernels.team import wait_at_barrier
from engine.learners.boosting.sampling import apply_row_weights, sample_inputs
from engine.learners.boosting.state import (
    CATEGORIES_USED,
    FIRST_CATEGORY,
    FIRST_LEAF,
    LEAVES_USED,
    N_CATEGORIES,
    N_LEAVES,
    TREES_CLAIMED,
    BoostingConfig,
    BoostingThreadState,
    RowBuffers,
    TreeOutputBuffers,
)

# Derivatives are computed and weighted in blocks of this many rows, while they are in the L1 cache.
BLOCK_ROWS = 512


@kernel
def run_rounds(
    first: int,
    n_rounds: int,
    config: BoostingConfig,
    rows: RowBuffers,
    workspace: GrowerWorkspace,
    state: BoostingThreadState,
    buffers: TreeOutputBuffers,
) -> None:
    n_scores, tree = len(rows.raw_prediction), -1
    for index in range(n_rounds):
        seed = derive_seed(config.seed, first + index)
        _set_derivatives(config, rows, state, seed)
        wait_at_barrier(state.barrier, state.thread)
        tree = _claim_next_tree(tree, state, buffers) if tree < 0 else tree
        while tree < (index + 1) * n_scores:
            output = tree - index * n_scores
            n_leaves = _grow_tree(output, derive_seed(seed, ~output), config, rows, workspace, state)
            _compute_leaf_values(n_leaves, config, workspace, state)
            if workspace.state.thread == 0:
                _store_tree(n_leaves, workspace, state, buffers, buffers.extents[index, output])
            _apply_tree(index, output, config, rows, workspace, state, buffers)
            tree = _claim_next_tree(tree, state, buffers)
        wait_at_barrier(state.barrier, state.thread)


@kernel
def add_steps(raw: Floats, leaf_of_row: Array, values: Floats, learning_rate: float) -> None:
    for row in range(len(raw)):
        raw[row] += learning_rate * values[leaf_of_row[row]]


@inline_kernel
def _set_derivatives(config: BoostingConfig, rows: RowBuffers, state: BoostingThreadState, seed: int) -> None:
    for start in range(state.start, state.stop, BLOCK_ROWS):
        stop = min(start + BLOCK_ROWS, state.stop)
        if config.derivatives:
            call_at(
                config.derivatives,
                (
                    rows.raw_prediction,
                    rows.target,
                    rows.gradient,
                    rows.hessian,
                    start,
                    stop,
                    config.loss_option,
                ),
            )
        if config.is_weighted:
            apply_row_weights(rows, config.sampling, seed, start, stop)


@inline_kernel
def _claim_next_tree(tree: int, state: BoostingThreadState, buffers: TreeOutputBuffers) -> int:
    return int(fetch_add(buffers.counters, TREES_CLAIMED, 1)) if state.is_tree_parallel else tree + 1


@inline_kernel
def _grow_tree(
    output: int,
    seed: int,
    config: BoostingConfig,
    rows: RowBuffers,
    workspace: GrowerWorkspace,
    state: BoostingThreadState,
) -> int:
    """Grow the tree of score `output`, and return its number of leaves."""
    n_columns = sample_inputs(workspace.matrix, config.inputs_per_tree, derive_seed(seed, -1), state)
    inputs = TreeInputs(
        rows.gradient[output],
        rows.hessian[output],
        rows.sampled if config.splits_by_gradient else rows.hessian[output],
        rows.sampled[: len(rows.sampled) if config.is_weighted else 0],
        state.inputs[: config.inputs_per_tree],
        state.columns[:n_columns],
        seed,
    )
    call_at(config.grow, (workspace, inputs))
    wait_at_barrier(workspace.shared.barrier, workspace.state.thread)
    return int(workspace.state.counters[N_NODES] // 2 + 1)


@inline_kernel
def _compute_leaf_values(
    n_leaves: int, config: BoostingConfig, workspace: GrowerWorkspace, state: BoostingThreadState
) -> None:
    sums, l1 = state.sums.flat, workspace.config.l1
    for index in range(u64(3 * n_leaves)):
        sums[index] = 0.0
    for block in range(len(workspace.shared.leaf_sums)):
        block_sums = workspace.shared.leaf_sums[block].flat
        for index in range(u64(3 * n_leaves)):
            sums[index] += block_sums[index]
    for leaf in range(n_leaves):
        gradient, hessian = state.sums[leaf, 0], state.sums[leaf, 1] + workspace.config.l2
        step = (min(max(gradient, -l1), l1) - gradient) / hessian if hessian > 0 else 0.0
        if config.damps_steps:
            # Newton overshoots under exp. This is the exact line search where it would, and cautious elsewhere.
            step = math.copysign(math.log1p(abs(step)), step)
        state.values[leaf] = min(max(step, -config.max_step), config.max_step)


@inline_kernel
def _store_tree(
    n_leaves: int,
    workspace: GrowerWorkspace,
    state: BoostingThreadState,
    buffers: TreeOutputBuffers,
    extent: Array,
) -> None:
    grower, n_categories = workspace.state, workspace.state.counters[N_SET_CODES]
    first = extent[FIRST_LEAF] = fetch_add(buffers.counters, LEAVES_USED, n_leaves)
    first_category = extent[FIRST_CATEGORY] = fetch_add(buffers.counters, CATEGORIES_USED, n_categories)
    extent[N_LEAVES], extent[N_CATEGORIES] = n_leaves, n_categories
    for leaf in range(n_leaves):
        copy_record(buffers.splits, first + leaf, grower.splits, leaf)
        buffers.leaves[first + leaf].cover, buffers.leaves[first + leaf].value_row = state.sums[leaf, 2], leaf
        buffers.values[first + leaf], buffers.hessians[first + leaf] = state.values[leaf], state.sums[leaf, 1]
    for index in range(n_categories):
        buffers.categories[first_category + index] = grower.categories[index]


@inline_kernel
def _apply_tree(
    index: int,
    output: int,
    config: BoostingConfig,
    rows: RowBuffers,
    workspace: GrowerWorkspace,
    state: BoostingThreadState,
    buffers: TreeOutputBuffers,
) -> None:
    raw, leaf_of_row = rows.raw_prediction[output], workspace.shared.leaf_of_row
    start, stop = (0, len(raw)) if state.is_tree_parallel else (state.start, state.stop)
    if len(buffers.leaf_of_row):
        for row in range(u64(start), u64(stop)):
            buffers.leaf_of_row[output, row] = leaf_of_row[row]
        return
    add_steps(raw[start:stop], leaf_of_row[start:stop], state.values, config.learning_rate)
    recorded = buffers.eval_scores[output, index]
    for slot in range(len(recorded)):
        if start <= rows.eval_rows[slot] < stop:
            recorded[slot] = raw[u64(rows.eval_rows[slot])]
