"""Messages between a worker and its job process, besides the `JobAttempt` to run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

READY = "ready"
STOP = "stop"


@dataclass(frozen=True)
class ProgressMessage:
    stage: str
    fraction: float
    # The learning curve's points since the last message.
    points: Sequence[Mapping[str, float]] = ()


@dataclass(frozen=True)
class FinishedMessage:
    error: str | None = None
