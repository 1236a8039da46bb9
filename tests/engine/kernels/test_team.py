import numpy as np
import pytest

from engine.kernels.jit import kernel
from engine.kernels.team import ThreadTeam, wait_at_barrier


@kernel
def sum_in_lockstep(barrier, thread, values, totals):
    for step in range(len(totals)):
        values[thread] = step + thread
        wait_at_barrier(barrier, thread)
        totals[step, thread] = values[0] + values[1]
        wait_at_barrier(barrier, thread)


def test_barrier_makes_the_writes_of_other_threads_visible():
    values, totals = np.zeros(2), np.zeros((50, 2))
    with ThreadTeam(2, 10_000) as team:
        team.run(lambda thread: sum_in_lockstep(team.barrier, thread, values, totals))
    assert totals.tolist() == [[2 * step + 1] * 2 for step in range(50)]


@pytest.mark.parametrize("failing_thread", [0, 1])
def test_error_in_one_thread_aborts_the_barrier_and_is_raised(failing_thread):
    def run_task(thread):
        if thread == failing_thread:
            raise MemoryError("the first error")
        sum_in_lockstep(team.barrier, thread, np.zeros(2), np.zeros((1, 2)))

    with ThreadTeam(2, 10_000) as team, pytest.raises(MemoryError, match="the first error"):
        team.run(run_task)
