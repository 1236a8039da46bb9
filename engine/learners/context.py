"""The seed, threads, progress callback and warnings that a learner receives with its rows and parameters."""

import hashlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from engine.data.training_set import TrainingSet

# Takes the fraction done, from 0 to 1, and the newest learning curve point, such as {"round": 7, "loss": 0.3}.
# It is called often, from any thread, and may raise to abort training. The progress is the largest fraction so far.
ProgressCallback = Callable[[float, Mapping[str, float] | None], None]

ROWS_PER_THREAD = 600


@dataclass(frozen=True)
class Context:
    seed: int = 0
    threads: int = 1
    # A factor for each class, in the schema's order.
    class_weights: tuple[float, ...] | None = None
    # Rows that drive early stopping, in place of an inner split.
    early_stopping_set: TrainingSet | None = None
    # The fraction of a time budget that this training may spend.
    time_fraction: float = 1.0
    report: ProgressCallback = lambda fraction, point: None
    warnings: list[str] = field(default_factory=list)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def scale_progress(self, start: float, stop: float, *, with_curve: bool = False) -> Self:
        """Return the context of a step whose progress maps to the range from `start` to `stop`."""

        def report(fraction: float, point: Mapping[str, float] | None) -> None:
            self.report(start + fraction * (stop - start), point if with_curve else None)

        return replace(self, report=report)

    def limit_threads(self, n_rows: int) -> int:
        """Return the thread count for fits of `n_rows` rows. Small fits are mostly Python, and contend for the GIL."""
        return max(1, min(self.threads, n_rows // ROWS_PER_THREAD))

    def seed_for(self, step: int) -> int:
        """Return a 63-bit seed that is independent of that of any other `step` or job seed."""
        return int.from_bytes(hashlib.blake2b(b"%d %d" % (self.seed, step), digest_size=8).digest()) >> 1

    def create_step(self, index: int, n_steps: int) -> Self:
        """Return the context of step `index` of `n_steps` sequential steps, with a seed of its own."""
        return replace(self.scale_progress(index / n_steps, (index + 1) / n_steps), seed=self.seed_for(index))


class ParallelSteps:
    """Steps of similar size that may run in parallel. They divide the threads, and their progress is summed."""

    def __init__(self, context: Context, n_steps: int) -> None:
        self._context, self._lock = context, threading.Lock()
        self._progress, self._total = [0.0] * n_steps, 0.0

    def create_step(self, index: int) -> Context:
        context, n_steps = self._context, len(self._progress)

        def report(fraction: float, point: Mapping[str, float] | None) -> None:
            with self._lock:
                gain = max(0.0, fraction - self._progress[index])
                self._progress[index] += gain
                self._total += gain
            context.report(min(1.0, self._total / n_steps), None)

        threads = max(1, context.threads // n_steps)
        return replace(context, seed=context.seed_for(index), threads=threads, report=report)
