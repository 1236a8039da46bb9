"""The time budget of `auto`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic

from engine.learners.context import Context


class MemberTimeoutError(Exception):
    """Aborts the training of a member that cannot stop early."""


class TimeBudget:
    def __init__(self, seconds: float | None) -> None:
        self.is_limited, self.seconds = seconds is not None, seconds or math.inf
        self._start = monotonic()

    @property
    def seconds_spent(self) -> float:
        return monotonic() - self._start

    @property
    def seconds_left(self) -> float:
        return self.seconds - self.seconds_spent

    def add_timeout(self, context: Context) -> Context:
        """Return `context` with a progress callback that raises `MemberTimeoutError` once the budget is spent."""

        def report(fraction: float, point: Mapping[str, float] | None) -> None:
            if self.seconds_left < 0:
                raise MemberTimeoutError
            context.report(fraction, point)

        return replace(context, report=report)
