"""Distribution of a hyperparameter search over workers.

Each worker runs one attempt, a row of `shifts`: it reads the data once, and claims trials from the database one
at a time. The first attempt is the job's own workflow, and the others are child workflows. No attempt waits for
another: one that finds no trial ends, and the last one trains the final model. A dead worker's attempt is
requeued like any job. Every change is made under the lock on the job's row.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select, update

from engine.tuning.request import Tune
from service.core.schemas import load_stored
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.tables import generate_id, get_utc_now, jobs, shifts, trials
from service.jobs.attempts import (
    AttemptSupersededError,
    JobAttempt,
    fail_if_retry_limit_exceeded,
    lock_active_job,
    start_attempt,
)
from service.jobs.heartbeats import count_live_workers
from service.training.repository import list_trials, to_trial_row

# A search with less estimated time remaining stays on one worker.
MIN_DISTRIBUTED_SEARCH_SECONDS = 4
# A job that has been queued for this long found no idle worker, so a search releases one.
MAX_QUEUE_WAIT = timedelta(seconds=1)


@dataclass(frozen=True)
class SearchAttempt(JobAttempt):
    id: str
    worker: str
    # The time budget counts from here.
    search_start: datetime

    @property
    def elapsed_seconds(self) -> float:
        return (get_utc_now() - self.search_start).total_seconds()

    @property
    def _key(self) -> dict[str, str]:
        return {"job_id": self.job_id, "id": self.id}

    def update_job(self, connection: Connection, **values: Any) -> None:
        super().update_job(connection, **values or {"status": "running"})
        if connection.scalar(select(shifts.c.worker).filter_by(**self._key)) != self.worker:
            raise AttemptSupersededError

    def record_progress(self, connection: Connection, stage: str, fraction: float, seconds: float) -> None:
        """Store the progress, unless another attempt has reported more."""
        self.update_job(connection)
        if fraction >= connection.execute(select(jobs.c.fraction).filter_by(id=self.job_id)).scalar_one():
            super().record_progress(connection, stage, fraction, self.elapsed_seconds)

    def add_parallel_attempts(self, connection: Connection) -> list[str]:
        n_attempts = connection.execute(
            select(func.count()).where(shifts.c.job_id == self.job_id)
        ).scalar_one()
        n_other_workers = count_live_workers(connection) - n_attempts
        if (
            n_other_workers <= 0
            or not (n_trials := self.count_distributable_trials(connection))
            or self._is_nearly_finished(connection)
        ):
            return []
        ids = [generate_id("shift") for _ in range(min(n_other_workers, n_trials))]
        connection.execute(insert(shifts), [{"job_id": self.job_id, "id": attempt_id} for attempt_id in ids])
        return ids

    def fail(self, reason: str) -> bool:
        """Fail only the running trial if there is one, as after running out of memory, and else the job."""
        with begin_write_transaction() as connection:
            self.update_job(connection)
            statement = select(trials.c.number).filter_by(
                job_id=self.job_id, shift_id=self.id, status="running"
            )
            number = connection.scalar(statement)
            if number is not None and (trial := list_trials(connection, self.job_id)[number]).params:
                failed = to_trial_row(replace(trial, status="failed", error=reason))
                connection.execute(update(trials).filter_by(job_id=self.job_id, number=number).values(failed))
                return False
        return super().fail(reason)

    def requeue(self) -> None:
        with begin_write_transaction() as connection:
            self.update_job(connection)
            if not self.has_other_attempts(connection):
                self.update_job(connection, status="queued", stage="queued", seconds_left=None, worker=None)
            connection.execute(update(shifts).filter_by(**self._key).values(worker=None))
            self.release_trial(connection)

    def release_trial(self, connection: Connection) -> None:
        statement = update(trials).filter_by(job_id=self.job_id, shift_id=self.id, status="running")
        connection.execute(statement.values(shift_id=None, started=None))

    def mark_as_last(self, connection: Connection) -> None:
        self.update_job(connection, worker=self.worker)
        connection.execute(update(shifts).filter_by(**self._key).values(is_last=True))

    def delete(self, connection: Connection) -> None:
        connection.execute(delete(shifts).filter_by(**self._key))

    def has_other_attempts(self, connection: Connection) -> bool:
        others = select(func.count(shifts.c.worker)).where(
            shifts.c.job_id == self.job_id, shifts.c.id != self.id
        )
        return bool(connection.scalar(others))

    def count_distributable_trials(self, connection: Connection) -> int:
        last = connection.scalar(select(shifts.c.id).filter_by(job_id=self.job_id, is_last=True))
        if last is not None or has_waiting_job(connection):
            return 0
        claimed = select(func.count(trials.c.shift_id)).where(trials.c.job_id == self.job_id)
        return load_stored(Tune, self.plan["tune"]).n_trials - connection.execute(claimed).scalar_one()

    def _is_nearly_finished(self, connection: Connection) -> bool:
        tune = load_stored(Tune, self.plan["tune"])
        if tune.seconds is not None and tune.seconds - self.elapsed_seconds < MIN_DISTRIBUTED_SEARCH_SECONDS:
            return True
        seconds = [trial.seconds for trial in list_trials(connection, self.job_id)] or [0.0]
        return sum(seconds) / len(seconds) * (tune.n_trials - len(seconds)) < MIN_DISTRIBUTED_SEARCH_SECONDS


def has_waiting_job(connection: Connection) -> bool:
    waiting = select(jobs.c.id).where(
        jobs.c.status == "queued", jobs.c.created < get_utc_now() - MAX_QUEUE_WAIT
    )
    return connection.scalar(waiting.limit(1)) is not None


def is_search(job_id: str) -> bool:
    with begin_read_transaction() as connection:
        plan = connection.scalar(select(jobs.c.plan).filter_by(id=job_id))
    return plan is not None and plan.get("tune") is not None


def claim_search_attempt(job_id: str, attempt_id: str, worker_id: str) -> SearchAttempt | None:
    """Claim a search attempt for `worker_id`.

    Return None if the job has ended, `max_job_attempts` workers have died during this attempt, or no trials remain.
    """
    key = {"job_id": job_id, "id": attempt_id}
    with begin_write_transaction() as connection:
        job = lock_active_job(connection, job_id)
        if job is None:
            return None
        if not job.attempt:
            start_attempt(connection, job, worker_id)
            connection.execute(insert(shifts).values(**key))
        row = connection.execute(select(shifts).filter_by(**key)).first()
        if row is None or fail_if_retry_limit_exceeded(
            connection, job_id, n_lost := row.n_lost + (row.worker is not None)
        ):
            return None
        attempt = SearchAttempt(
            job_id, job.attempt or 1, job.kind, job.plan, attempt_id, worker_id, job.started or get_utc_now()
        )
        attempt.release_trial(connection)
        if not attempt.has_other_attempts(connection):
            resumed = {"status": "running", "stage": "starting", "worker": worker_id}
            connection.execute(update(jobs).filter_by(id=job_id).values(resumed))
        elif not attempt.count_distributable_trials(connection):
            attempt.delete(connection)
            return None
        connection.execute(update(shifts).filter_by(**key).values(worker=worker_id, n_lost=n_lost))
        return attempt
