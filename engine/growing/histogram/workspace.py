"""Allocates the buffers of the histogram grower."""

import numpy as np

from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.state import (
    NODE,
    OBLIVIOUS,
    STRIDE,
    GrowerConfig,
    GrowerThreadState,
    GrowerWorkspace,
    SharedBuffers,
    SplitScanBuffers,
)
from engine.kernels.arguments import allocate_aligned
from engine.kernels.sorting import N_DIGITS
from engine.kernels.team import ThreadTeam
from engine.model.tree import SPLIT

POOL_BYTES = 256 << 20
MAX_CANDIDATES = 512


def create_workspaces(matrix: BinnedMatrix, config: GrowerConfig, team: ThreadTeam) -> list[GrowerWorkspace]:
    """Return one workspace for each thread of `team`, which grows one tree at a time."""
    n_columns, n_rows = matrix.by_column.shape
    n_blocks, n_slots = len(team.block_starts) - 1, _count_slots(config, n_columns)
    scratch_rows = np.empty(n_rows, np.uint32)
    shared = SharedBuffers(
        barrier=team.barrier,
        claims=np.zeros_like(team.barrier),
        block_starts=team.block_starts,
        first_blocks=team.first_blocks,
        packed=np.empty(n_rows, np.int64),
        rows=np.empty(n_rows, np.uint32),
        scratch_rows=scratch_rows,
        nodes=np.zeros((team.size, 2 * config.max_leaves), NODE),
        histograms=allocate_aligned((n_slots, n_columns, STRIDE), np.int64),
        gains=np.empty((n_slots, len(matrix.segments))),
        partial=allocate_aligned((team.size, n_columns, STRIDE), np.int64),
        exchange=allocate_aligned((team.size, STRIDE), np.int64),
        magnitudes=np.empty((n_blocks, 2)),
        leaf_of_row=scratch_rows,  # reused, since a finished tree needs no scratch rows
        leaf_sums=np.empty((n_blocks, config.max_leaves, 3)),
    )
    states = (_create_state(thread, matrix, config, shared) for thread in range(team.size))
    return [GrowerWorkspace(matrix, config, shared, _create_scan(matrix), state) for state in states]


def create_serial_workspace(first: GrowerWorkspace) -> GrowerWorkspace:
    """Return a single-thread workspace that reuses the memory of `first`, the workspace of thread 0."""
    shared = first.shared
    return first._replace(
        shared=shared._replace(
            barrier=np.zeros_like(shared.barrier[:1]),
            first_blocks=shared.first_blocks[[0, -1]],
            nodes=shared.nodes[:1],
            exchange=shared.exchange[:1],
        )
    )


def _create_scan(matrix: BinnedMatrix) -> SplitScanBuffers:
    n_inputs = matrix.segments["input"].max() + 1
    return SplitScanBuffers(
        left=allocate_aligned((MAX_CANDIDATES,), np.int64),
        scores=allocate_aligned((MAX_CANDIDATES,), np.float64),
        level_scores=allocate_aligned((MAX_CANDIDATES,), np.float64),
        is_split_allowed=allocate_aligned((MAX_CANDIDATES,), np.int64),
        bins=np.empty(STRIDE, np.int64),
        order=np.empty(STRIDE, np.int64),
        scratch_order=np.empty(STRIDE + N_DIGITS, np.int64),
        sides=np.empty(STRIDE, np.uint8),
        goes_right=np.empty(STRIDE, np.uint8),
        inputs=allocate_aligned((n_inputs,), np.int64),
        is_allowed=allocate_aligned((n_inputs,), np.bool_),
    )


def _create_state(
    thread: int, matrix: BinnedMatrix, config: GrowerConfig, shared: SharedBuffers
) -> GrowerThreadState:
    max_categories = matrix.segments["n_bins"][matrix.segments["is_category"]].max(initial=0)
    return GrowerThreadState(
        thread=thread,
        nodes=shared.nodes[thread],
        open_nodes=allocate_aligned((config.max_leaves,), np.int64),
        free_slots=allocate_aligned((len(shared.histograms),), np.int64),
        categories=np.empty(config.max_leaves * int(max_categories), np.int32),
        counters=allocate_aligned((4,), np.int64),
        splits=np.zeros(config.max_leaves, SPLIT),
    )


def _count_slots(config: GrowerConfig, n_columns: int) -> int:
    """Return the pool size: a slot per node of a level for oblivious trees, else what fits in POOL_BYTES."""
    if config.growth == OBLIVIOUS:
        return max(1, config.max_leaves // 2)
    return max(2, min(config.max_leaves, POOL_BYTES // (n_columns * STRIDE * 8)))
