"""Falls back to serial execution while a thread team is slower than one thread.

Threads synchronize at every barrier, so one that is often descheduled (under a CPU quota, or on a busy host)
stalls the whole team. Serial and parallel execution give identical results.
"""

# Cap on the time saved by parallel execution that can offset a later stall.
MAX_SAVED_TIME = 0.05
# Seconds of serial execution for each second that parallel execution lost.
BACKOFF_PER_SECOND_LOST = 20


class AdaptiveParallelism:
    """Compares the parallel and the serial time per step, over batches of similar steps."""

    def __init__(self, threads: int) -> None:
        self._has_team = threads > 1
        self.is_serial = not self._has_team
        # The batch size limit starts at 1 and doubles, which bounds the cost of a slow batch.
        self.max_steps = 1 if self._has_team else 2**31
        self._serial_time: float | None = None
        self._saved = self._backoff = 0.0

    def record_batch(self, n_steps: int, seconds: float) -> None:
        """Record that a batch of `n_steps` took `seconds`, and update `is_serial` and `max_steps`."""
        if not self._has_team:
            return
        if self.is_serial:
            self._serial_time, self._backoff = seconds / n_steps, self._backoff - seconds
            self.is_serial = self._backoff > 0
            self.max_steps = 2 * n_steps if self.is_serial else 1
        elif self._serial_time is None:
            # The first step includes page faults, so the second one measures the serial time per step.
            self.is_serial = True
        else:
            self._saved = min(self._saved + n_steps * self._serial_time - seconds, MAX_SAVED_TIME + seconds)
            self.max_steps = 2 * n_steps
            if self._saved < 0:
                self.is_serial, self._backoff, self._saved = True, -self._saved * BACKOFF_PER_SECOND_LOST, 0.0
