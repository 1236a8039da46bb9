import itertools

import pytest

from engine.kernels.adaptive_parallelism import AdaptiveParallelism

SERIAL_STEP = 0.002


def simulate_run(n_steps, parallel_step):
    """Return the total seconds. `parallel_step` maps the elapsed time to the duration of a parallel step."""
    parallelism, clock = AdaptiveParallelism(threads=2), 0.0
    while n_steps:
        batch = min(n_steps, parallelism.max_steps, 8)
        seconds = batch * (SERIAL_STEP if parallelism.is_serial else parallel_step(clock))
        parallelism.record_batch(batch, seconds)
        n_steps, clock = n_steps - batch, clock + seconds
    return clock


def test_execution_stays_parallel_when_it_is_faster():
    assert simulate_run(1000, lambda clock: SERIAL_STEP / 2) < 0.505 * 1000 * SERIAL_STEP


@pytest.mark.parametrize("slowdown", [1.2, 3, 30])
def test_overhead_is_small_when_parallel_execution_is_slower(slowdown):
    assert simulate_run(5000, lambda clock: SERIAL_STEP * slowdown) < 1.1 * 5000 * SERIAL_STEP


def test_parallel_execution_resumes_after_a_period_of_contention():
    seconds = simulate_run(5000, lambda clock: SERIAL_STEP * (5 if clock < 1 else 0.5))
    assert seconds < 0.6 * 5000 * SERIAL_STEP


def test_short_stall_does_not_trigger_backoff():
    steps = itertools.chain([0.001] * 20, [0.004], itertools.repeat(0.001))
    assert simulate_run(1000, lambda clock: next(steps)) < 0.52 * 1000 * SERIAL_STEP
