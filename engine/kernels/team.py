"""A thread team, as in OpenMP: threads run one kernel on separate rows and synchronize at spin barriers.

Growing a tree takes hundreds of barriers, too many to return to Python for each.
"""

from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Self

import numpy as np

from engine.arrays import Array
from engine.kernels.intrinsics import load_acquire, store_release, yield_processor
from engine.kernels.jit import internal_kernel

# Two cache lines of int64, which prevents false sharing between the threads' counters.
SPACING = 16
ABORT_FLAG = 1  # the column of the barrier after the arrival count
SPINS_BEFORE_YIELDING = 2000
MAX_BLOCKS = 64
MIN_BLOCK_ROWS = 1024

Task = Callable[[int], object]


class ThreadTeam:
    """Rows are divided into blocks that depend only on `n_rows`. A thread's shard is a range of blocks.

    Floats are summed per block, so the sums are identical for any number of threads.
    """

    def __init__(self, threads: int, n_rows: int) -> None:
        n_blocks = min(MAX_BLOCKS, 1 << max(0, (n_rows // MIN_BLOCK_ROWS).bit_length() - 1))
        self.size = max(1, min(threads, n_blocks))
        self.block_starts = np.arange(n_blocks + 1) * n_rows // n_blocks
        self.first_blocks = np.arange(self.size + 1) * n_blocks // self.size
        bounds = self.block_starts[self.first_blocks].tolist()
        self.shards = [slice(bounds[thread], bounds[thread + 1]) for thread in range(self.size)]
        self.barrier = np.zeros((self.size, SPACING), np.int64)
        self._tasks: list[SimpleQueue[Task | None]] = [SimpleQueue() for _ in range(1, self.size)]
        self._finished, self._errors = SimpleQueue[None](), list[BaseException]()
        for thread in range(1, self.size):
            Thread(target=self._run_worker, args=(thread,), daemon=True).start()

    def run(self, task: Task) -> None:
        """Call `task(thread)` on every thread at once, wait for all, and raise the first error."""
        for tasks in self._tasks:
            tasks.put(task)
        self._run_task(task, 0)
        for _ in self._tasks:
            self._finished.get()
        if self._errors:
            raise self._errors[0]

    def _run_task(self, task: Task, thread: int) -> None:
        try:
            task(thread)
        except BaseException as error:
            # In this order, so that the cause comes before the errors of the threads that it aborts.
            self._errors.append(error)
            self.barrier[:, ABORT_FLAG] = 1

    def _run_worker(self, thread: int) -> None:
        while task := self._tasks[thread - 1].get():
            self._run_task(task, thread)
            self._finished.put(None)

    def run_on_shards(self, task: Callable[[slice], object]) -> None:
        self.run(lambda thread: task(self.shards[thread]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for tasks in self._tasks:
            tasks.put(None)


@internal_kernel
def wait_at_barrier(barrier: Array, thread: int) -> None:
    """Spin until every thread has arrived and its writes are visible. Raise if another thread failed."""
    arrivals = barrier[thread, 0] + 1
    store_release(barrier, thread * SPACING, arrivals)
    for other in range(len(barrier)):
        spins = 0
        while load_acquire(barrier, other * SPACING) < arrivals:
            spins += 1
            if spins > SPINS_BEFORE_YIELDING:
                if load_acquire(barrier, thread * SPACING + ABORT_FLAG):
                    raise RuntimeError("The barrier was aborted, because another thread failed.")
                yield_processor()
