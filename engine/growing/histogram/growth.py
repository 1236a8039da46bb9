"""The kernel that every thread of a team runs to grow one tree."""

import numpy as np

from engine.growing.histogram.by_level import grow_by_level
from engine.growing.histogram.by_node import grow_by_node
from engine.growing.histogram.fixed_point import init_root
from engine.growing.histogram.state import (
    N_FREE,
    N_NODES,
    N_OPEN,
    N_SET_CODES,
    OBLIVIOUS,
    GrowerThreadState,
    GrowerWorkspace,
    SharedBuffers,
    TreeInputs,
)
from engine.growing.nodes import write_splits
from engine.kernels.intrinsics import u64
from engine.kernels.jit import inline_kernel, kernel


@kernel
def grow_tree(workspace: GrowerWorkspace, round: TreeInputs) -> None:
    """Grow the tree into `workspace.state`, and write this thread's row leaves and leaf sums to `shared`."""
    matrix, config, shared, scan, state = workspace
    counters = state.counters
    counters[N_NODES], counters[N_OPEN], counters[N_SET_CODES], counters[N_FREE] = (
        1,
        0,
        0,
        len(state.free_slots),
    )
    for slot in range(len(state.free_slots)):
        state.free_slots[slot] = slot
    if state.thread == 0 and len(round.columns) < len(matrix.n_codes):
        shared.gains[:] = -np.inf
    init_root(round, shared, state)
    if config.growth == OBLIVIOUS:
        grow_by_level(matrix, config, round, shared, scan, state)
    else:
        grow_by_node(matrix, config, round, shared, scan, state)
    n_leaves = write_splits(state.nodes[: counters[N_NODES]], state.splits) + 1
    _assign_leaves(shared, state)
    _sum_leaves(n_leaves, round, shared, state.thread)


@inline_kernel
def _assign_leaves(shared: SharedBuffers, state: GrowerThreadState) -> None:
    for index in range(state.counters[N_NODES]):
        node = state.nodes[index]
        if not node.left:
            leaf = ~node.ref
            for start, stop in ((node.start, node.stop), (node.zero_start, node.zero_stop)):
                for i in range(start, stop):
                    shared.leaf_of_row[shared.rows[i]] = leaf
        elif node.is_mirrored:
            split = state.splits[node.ref]
            split.left, split.right = split.right, split.left


@inline_kernel
def _sum_leaves(n_leaves: int, round: TreeInputs, shared: SharedBuffers, thread: int) -> None:
    for block in range(shared.first_blocks[thread], shared.first_blocks[thread + 1]):
        sums = shared.leaf_sums[block]
        sums[:n_leaves] = 0.0
        for row in range(u64(shared.block_starts[block]), u64(shared.block_starts[block + 1])):
            leaf, gradient, hessian = shared.leaf_of_row[row], round.gradient[row], round.hessian[row]
            sums[leaf, 0] += gradient
            sums[leaf, 1] += hessian
            sums[leaf, 2] += round.weights[row] if len(round.weights) else 1.0
