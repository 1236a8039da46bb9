"""Job attempts. Each start of a job is an attempt, and only the newest attempt may write to the job."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, func, insert, select, update
from sqlalchemy.exc import SQLAlchemyError

from service.core.errors import ServiceError
from service.core.problems import to_problem_details
from service.database.connection import begin_write_transaction
from service.database.tables import curve_batches, get_utc_now, jobs
from service.jobs.limits import get_job_limits
from service.jobs.schemas import ACTIVE_STATUSES

RETRY_INTERVAL_SECONDS = 1
MAX_DATABASE_FAILURES = 5
POINTS_PER_BATCH = 10_000
MIN_FRACTION_FOR_ESTIMATE = 0.02
JobRow = Row[*tuple[Any, ...]]


class AttemptSupersededError(Exception):
    """The job was canceled, or another attempt will finish it."""


@dataclass(frozen=True)
class JobAttempt:
    job_id: str
    number: int
    kind: str
    plan: Mapping[str, Any]

    def update_job(self, connection: Connection, **values: Any) -> None:
        """Update the job's row, which stays locked until the transaction ends, so a cancellation cannot interleave."""
        statement = update(jobs).filter_by(id=self.job_id, attempt=self.number, status="running")
        if not connection.execute(statement.values(values)).rowcount:
            raise AttemptSupersededError

    def record_progress(self, connection: Connection, stage: str, fraction: float, seconds: float) -> None:
        """Store the progress, and estimate the remaining time from the elapsed `seconds`."""
        can_estimate = fraction >= MIN_FRACTION_FOR_ESTIMATE
        seconds_left = round(seconds * (1 - fraction) / fraction, 1) if can_estimate else None
        self.update_job(connection, stage=stage, fraction=fraction, seconds_left=seconds_left)

    def extend_curve(self, connection: Connection, curve: Sequence[Mapping[str, float]]) -> None:
        """Store the new points of the learning `curve`. Call `update_job` first, for its lock."""
        key = {"job_id": self.job_id, "attempt": self.number}
        n_stored = connection.scalar(select(func.max(curve_batches.c.position)).filter_by(**key)) or 0
        for start in range(n_stored, len(curve), POINTS_PER_BATCH):
            points = curve[start : start + POINTS_PER_BATCH]
            connection.execute(
                insert(curve_batches).values(position=start + len(points), points=points, **key)
            )

    def add_parallel_attempts(self, connection: Connection) -> list[str]:
        """Return the ids of the child workflows to start. Only a search has any."""
        return []

    def fail(self, reason: str) -> bool:
        """Record a failure, and return whether it ends the job."""
        with begin_write_transaction() as connection:
            self.update_job(connection, **_build_failure_values(reason))
        return True

    def requeue(self) -> None:
        with begin_write_transaction() as connection:
            self.update_job(
                connection, status="queued", stage="queued", fraction=0, seconds_left=None, worker=None
            )


def claim_job(job_id: str, worker_id: str) -> JobAttempt | None:
    """Start an attempt. Return None if the job has ended, or if `max_job_attempts` workers have died during it."""
    with begin_write_transaction() as connection:
        job = lock_active_job(connection, job_id)
        if job is None:
            return None
        n_lost = job.lost_attempts + (job.status == "running")
        connection.execute(update(jobs).filter_by(id=job_id).values(lost_attempts=n_lost))
        if fail_if_retry_limit_exceeded(connection, job_id, n_lost):
            return None
        start_attempt(connection, job, worker_id)
        return JobAttempt(job_id, job.attempt + 1, job.kind, job.plan)


def lock_active_job(connection: Connection, job_id: str) -> JobRow | None:
    job = connection.execute(select(jobs).filter_by(id=job_id).with_for_update()).first()
    return job if job is not None and job.status in ACTIVE_STATUSES else None


def start_attempt(connection: Connection, job: JobRow, worker_id: str) -> None:
    values = {
        "status": "running",
        "stage": "starting",
        "fraction": 0,
        "seconds_left": None,
        "started": get_utc_now(),
    }
    statement = update(jobs).filter_by(id=job.id)
    connection.execute(statement.values(attempt=job.attempt + 1, worker=worker_id, **values))


def fail_if_retry_limit_exceeded(connection: Connection, job_id: str, n_lost: int) -> bool:
    """Fail the job if `n_lost` dead workers reach `max_job_attempts`, and return whether it did."""
    if n_lost < get_job_limits().max_job_attempts:
        return False
    reason = (
        f"Its worker died each of the {n_lost} times that it ran, so it was given up. "
        "It may need more memory than a worker has: try fewer rows or estimators."
    )
    connection.execute(update(jobs).filter_by(id=job_id).values(_build_failure_values(reason)))
    return True


def retry_on_database_error[Result](action: Callable[[], Result]) -> Result:
    """Retry `action` for as long as the database is unavailable or full."""
    while True:
        try:
            return action()
        except SQLAlchemyError as error:
            if to_problem_details(error).status not in (503, 507):
                raise
        time.sleep(RETRY_INTERVAL_SECONDS)


def retry_after_outages[Result](action: Callable[[], Result]) -> Result:
    """Run `action` again after an outage of any length, but at most MAX_DATABASE_FAILURES times in all.

    A statement that the database can never accept, or that ends its connection, raises the same errors as an
    outage. It is told apart by failing again each time that the database is available.
    """
    failure_count = 0
    while True:
        try:
            return action()
        except SQLAlchemyError as error:
            if to_problem_details(error).status != 503:
                raise
            if (failure_count := failure_count + 1) == MAX_DATABASE_FAILURES:
                raise ServiceError(
                    f"The database was available, but failed {failure_count} times to read the job's input or "
                    f"save its result ({type(getattr(error, 'orig', error)).__name__}). The worker's log has "
                    "the cause."
                ) from error
        time.sleep(RETRY_INTERVAL_SECONDS)
        retry_on_database_error(_check_database)


def _check_database() -> None:
    with begin_write_transaction() as connection:
        connection.execute(select(1))


def _build_failure_values(reason: str) -> dict[str, Any]:
    return {
        "status": "failed",
        "stage": "failed",
        "error": reason,
        "seconds_left": None,
        "finished": get_utc_now(),
    }
