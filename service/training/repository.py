"""Conversion between trials and their database rows."""

from dataclasses import replace
from typing import Any

from sqlalchemy import Connection, select

from engine.tuning.trials import TrialRecord
from service.database.tables import get_utc_now, trials


def list_trials(connection: Connection, job_id: str) -> list[TrialRecord]:
    """Return the job's trials by number. A running trial has its elapsed seconds."""
    records = []
    for row in connection.execute(select(trials).filter_by(job_id=job_id).order_by(trials.c.number)):
        trial = TrialRecord(row.number, row.status, **row.facts)
        is_running = row.status == "running" and row.started is not None
        records.append(
            replace(trial, seconds=(get_utc_now() - row.started).total_seconds()) if is_running else trial
        )
    return records


def to_trial_row(trial: TrialRecord) -> dict[str, Any]:
    attributes = dict(vars(trial))
    return {"number": attributes.pop("number"), "status": attributes.pop("status"), "facts": attributes}
