"""The input and output of a job handler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from engine.learners.context import ProgressCallback

if TYPE_CHECKING:
    from service.jobs.attempts import JobAttempt


@dataclass(frozen=True)
class JobContext:
    attempt: JobAttempt
    # Both raise once the job is cancelled.
    report: ProgressCallback
    begin_stage: Callable[[str], None]

    @property
    def job_id(self) -> str:
        return self.attempt.job_id

    @property
    def plan(self) -> Mapping[str, Any]:
        return self.attempt.plan


@dataclass(frozen=True)
class JobResult:
    model: str | None = None
    result: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()


# A job may run twice, so its handler writes nothing, and returns this callback. It is called inside the
# transaction that marks the job as succeeded, and again if the database was unavailable.
CommitCallback = Callable[[Connection], JobResult]
