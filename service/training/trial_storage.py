"""A search's trials in the database, as one attempt reads and writes them. Calls block during an outage."""

from functools import partial

from sqlalchemy import Connection, func, insert, select, update

from engine.tuning.trials import TrialRecord
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.tables import get_utc_now, trials
from service.jobs.attempts import AttemptSupersededError, retry_on_database_error
from service.training.repository import list_trials, to_trial_row
from service.training.search_attempts import SearchAttempt, has_waiting_job


class DatabaseTrialStorage:
    def __init__(self, attempt: SearchAttempt) -> None:
        self._attempt, self._job_id = attempt, attempt.job_id

    def list_trials(self) -> list[TrialRecord]:
        return retry_on_database_error(self._read_trials)

    def claim_trial(self, max_trials: int) -> TrialRecord | None:
        """Claim a trial. If none remains, the last attempt gets None, and others AttemptSupersededError."""
        return retry_on_database_error(partial(self._begin_trial, max_trials))

    def save_trial(self, trial: TrialRecord) -> None:
        retry_on_database_error(partial(self._save_trial, trial))

    def _read_trials(self) -> list[TrialRecord]:
        with begin_read_transaction() as connection:
            return list_trials(connection, self._job_id)

    def _begin_trial(self, max_trials: int) -> TrialRecord | None:
        attempt = self._attempt
        with begin_write_transaction() as connection:
            attempt.update_job(connection)
            # It has one only if the response to an earlier commit was lost.
            attempt.release_trial(connection)
            has_others = attempt.has_other_attempts(connection)
            yields_to_job = has_others and has_waiting_job(connection)
            if not yields_to_job and (
                trial := self._claim_released_trial(connection) or self._create_trial(connection, max_trials)
            ):
                return trial
            if not has_others:
                attempt.mark_as_last(connection)
                return None
            attempt.delete(connection)
        raise AttemptSupersededError

    def _claim_released_trial(self, connection: Connection) -> TrialRecord | None:
        unclaimed = select(trials).filter_by(job_id=self._job_id, shift_id=None).order_by(trials.c.number)
        if (row := connection.execute(unclaimed).first()) is None:
            return None
        statement = update(trials).filter_by(job_id=self._job_id, number=row.number)
        connection.execute(statement.values(shift_id=self._attempt.id))
        return TrialRecord(row.number, params=row.facts["params"])

    def _create_trial(self, connection: Connection, max_trials: int) -> TrialRecord | None:
        trial = TrialRecord(
            connection.execute(select(func.count()).where(trials.c.job_id == self._job_id)).scalar_one()
        )
        if trial.number >= max_trials:
            return None
        connection.execute(
            insert(trials).values(job_id=self._job_id, shift_id=self._attempt.id, **to_trial_row(trial))
        )
        return trial

    def _save_trial(self, trial: TrialRecord) -> None:
        with begin_write_transaction() as connection:
            self._attempt.update_job(connection)
            times = {"started": get_utc_now()} if trial.status == "running" else {}
            statement = update(trials).filter_by(job_id=self._job_id, number=trial.number)
            connection.execute(statement.values(to_trial_row(trial) | times))
