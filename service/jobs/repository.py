"""Reading, canceling and deleting jobs."""

from functools import partial
from typing import Any

from sqlalchemy import Connection, RowMapping, bindparam, delete, select, update

from service.core.errors import NotFoundError
from service.core.pagination import Page, PageRequest
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.large_values import join_json
from service.database.sqlite_file import begin_delete_transaction
from service.database.tables import curve_batches, get_utc_now, jobs
from service.jobs.schemas import ACTIVE_STATUSES, Job, Status

# Built once, since a client that waits runs it many times a second, on CPUs that training needs.
SELECT_JOB_BY_ID = select(jobs).filter_by(id=bindparam("id"))


def get_job(job_id: str) -> Job:
    with begin_read_transaction() as connection:
        if row := connection.execute(SELECT_JOB_BY_ID, {"id": job_id}).mappings().first():
            return load_job(connection, row)
    raise NotFoundError(f"There is no job {job_id[:200]!r}. GET /v1/jobs lists them.")


def list_jobs(page: PageRequest, status: Status | None) -> Page[Job]:
    query = select(jobs) if status is None else select(jobs).filter_by(status=status)
    with begin_read_transaction() as connection:
        return page.fetch_newest_first(connection, query, jobs.c.serial, partial(load_job, connection))


def cancel_job(job_id: str) -> None:
    """A job that has ended is not changed."""
    statement = update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(ACTIVE_STATUSES))
    with begin_write_transaction() as connection:
        connection.execute(
            statement.values(status="cancelled", stage="cancelled", seconds_left=None, finished=get_utc_now())
        )


def delete_job(job_id: str) -> None:
    with begin_delete_transaction() as connection:
        connection.execute(delete(jobs).filter_by(id=job_id))


def load_job(connection: Connection, row: RowMapping) -> Job:
    return Job.from_row({**row, "result": join_json(connection, row["result"])})


def read_curve_points(job: Job, n_points: int) -> list[dict[str, Any]]:
    """Return the current attempt's learning curve, without its first `n_points`."""
    query = select(curve_batches.c.points).filter_by(job_id=job.id, attempt=job.attempt)
    query = query.where(curve_batches.c.position > n_points).order_by(curve_batches.c.position)
    with begin_read_transaction() as connection:
        return [point for batch in connection.scalars(query) for point in batch]
