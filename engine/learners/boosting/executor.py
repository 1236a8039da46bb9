"""The threads that run the boosting kernel, and their workspaces."""

import time
from collections.abc import Callable

import numpy as np

from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.state import GrowerConfig, GrowerWorkspace
from engine.growing.histogram.workspace import create_serial_workspace, create_workspaces
from engine.kernels import direct
from engine.kernels.adaptive_parallelism import AdaptiveParallelism
from engine.kernels.team import ThreadTeam
from engine.learners.boosting.rounds import run_rounds
from engine.learners.boosting.state import BoostingConfig, BoostingThreadState, RowBuffers, TreeOutputBuffers

# The matrix cells and histogram bins that a round must visit per thread, to outweigh the barriers.
CELLS_PER_THREAD = 100_000
# A batch of rounds visits about this many, which keeps progress reports and cancellation responsive.
CELLS_PER_BATCH = 20_000_000
MAX_ROUNDS_PER_BATCH = 64


class BoostingExecutor:
    def __init__(self, matrix: BinnedMatrix, config: GrowerConfig, n_scores: int, threads: int) -> None:
        n_rows = matrix.by_column.shape[1]
        cells = n_scores * (matrix.by_column.size + config.max_leaves * int(matrix.n_codes.sum()) // 4)
        self.max_batch_rounds = max(1, min(CELLS_PER_BATCH // cells, MAX_ROUNDS_PER_BATCH))
        self.team = team = ThreadTeam(min(threads, cells // CELLS_PER_THREAD), n_rows)
        self._parallelism = AdaptiveParallelism(team.size)
        # With at least two trees per thread in a round, each thread grows entire trees and none waits for another.
        by_tree = team.size > 1 and n_scores >= 2 * team.size
        teams = [ThreadTeam(1, n_rows) for _ in range(team.size)] if by_tree else [team]
        self.workspaces = [
            workspace for group in teams for workspace in create_workspaces(matrix, config, group)
        ]
        self._states = [
            _create_thread_state(workspace, team, thread, by_tree)
            for thread, workspace in enumerate(self.workspaces)
        ]
        serial = create_serial_workspace(self.workspaces[0])
        serial_state = self._states[0]._replace(
            barrier=serial.shared.barrier, stop=n_rows, is_tree_parallel=False
        )
        self._serial = serial, serial_state
        self._run_rounds: Callable[..., None] | None = None

    def run_batch(
        self,
        first: int,
        max_rounds: int,
        config: BoostingConfig,
        rows: RowBuffers,
        buffers: TreeOutputBuffers,
    ) -> int:
        """Run 1 to `max_rounds` rounds, starting at round `first`, and return how many ran."""
        n_rounds = min(max_rounds, len(buffers.extents), self._parallelism.max_steps)
        start = time.perf_counter()
        buffers.counters[:] = 0
        example = first, n_rounds, config, rows, self._serial[0], self._serial[1], buffers
        self._run_rounds = run_kernel = self._run_rounds or direct.get_entry_point(run_rounds, *example)

        def run_thread(workspace: GrowerWorkspace, state: BoostingThreadState) -> None:
            run_kernel(first, n_rounds, config, rows, workspace, state, buffers)

        if self._parallelism.is_serial:
            run_thread(*self._serial)
        else:
            self.team.run(lambda thread: run_thread(self.workspaces[thread], self._states[thread]))
        self._parallelism.record_batch(n_rounds, time.perf_counter() - start)
        return n_rounds


def _create_thread_state(
    workspace: GrowerWorkspace, team: ThreadTeam, thread: int, is_tree_parallel: bool
) -> BoostingThreadState:
    return BoostingThreadState(
        barrier=team.barrier,
        thread=thread,
        start=team.shards[thread].start,
        stop=team.shards[thread].stop,
        is_tree_parallel=is_tree_parallel,
        inputs=np.empty_like(workspace.scan.inputs),
        columns=np.empty_like(workspace.matrix.n_codes),
        is_sampled=np.empty_like(workspace.scan.is_allowed),
        sums=np.empty((workspace.config.max_leaves, 3)),
        values=np.empty(workspace.config.max_leaves),
    )
