"""A search's time budget, part of which is reserved for training the final model."""

from math import inf
from time import monotonic

# The reserve is this multiple of the final fits' estimated time, plus a margin for validation and storage.
SAFETY_FACTOR = 1.25
RESERVE_FRACTION, MAX_RESERVE_SECONDS = 0.08, 5.0


class SearchBudget:
    """`final_fits` is the cost of the final model, in fits of one fold."""

    def __init__(self, seconds: float, elapsed: float, final_fits: float) -> None:
        self.seconds, self._start, self._final_fits = seconds, monotonic() - elapsed, final_fits

    @property
    def elapsed(self) -> float:
        return monotonic() - self._start

    def get_remaining_seconds(self, fit_seconds: float) -> float:
        """Return the seconds left for trials, if one fit of the best trial takes `fit_seconds`."""
        if self.seconds == inf:
            return inf
        reserve = min(RESERVE_FRACTION * self.seconds, MAX_RESERVE_SECONDS)
        return self.seconds - self.elapsed - SAFETY_FACTOR * self._final_fits * fit_seconds - reserve
