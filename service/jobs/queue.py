"""The durable job queue. The `jobs` table holds a job's state, and DBOS only delivers its id to a worker."""

from collections.abc import Callable
from functools import cache

from dbos import DBOSClient, EnqueueOptions, WorkflowSerializationFormat
from sqlalchemy import func, select

from service.core.callers import dump_current_caller
from service.core.errors import TooManyRequestsError
from service.database.connection import begin_write_transaction, build_upsert, get_database_engine
from service.database.tables import generate_id, jobs
from service.jobs.idempotency import IdempotencyKey
from service.jobs.limits import get_job_limits
from service.jobs.schemas import Job, JobSpec

APPLICATION = "treevote"
# Never changed: DBOS gives a job only to a worker of the same version, with a workflow of the same name.
APPLICATION_VERSION = "1"
WORKFLOW = "run_job"
QUEUE = "jobs"


def build_workflow_options(workflow_id: str) -> EnqueueOptions:
    """Return the options of a workflow, whose id is that of a job or of a search attempt."""
    return {
        "queue_name": QUEUE,
        "workflow_name": WORKFLOW,
        "workflow_id": workflow_id,
        "app_version": APPLICATION_VERSION,
        "serialization_type": WorkflowSerializationFormat.PORTABLE,
    }


def submit_once(validate: Callable[[], JobSpec], idempotency_key: IdempotencyKey | None) -> Job:
    """Return the job that has `idempotency_key`, or else enqueue the spec that `validate` returns."""
    if idempotency_key is None:
        return enqueue_job(validate(), None)
    if job := idempotency_key.find_job():
        return job
    spec = validate()
    return idempotency_key.find_unscoped_job(spec) or enqueue_job(spec, idempotency_key)


def enqueue_job(spec: JobSpec, idempotency_key: IdempotencyKey | None) -> Job:
    job_id = generate_id("job")
    values = vars(spec) | (idempotency_key.to_columns() if idempotency_key else {})
    row = build_upsert(jobs).values(
        id=job_id, status="queued", stage="queued", submitter=dump_current_caller(), **values
    )
    with begin_write_transaction() as connection:
        n_queued = connection.execute(select(func.count()).where(jobs.c.status == "queued")).scalar_one()
        if n_queued >= get_job_limits().max_queued_jobs:
            raise TooManyRequestsError(
                f"{n_queued} jobs are queued already (TREEVOTE_MAX_QUEUED_JOBS). Try again later."
            )
        if stored := connection.execute(row.on_conflict_do_nothing().returning(jobs)).mappings().first():
            get_queue_client().enqueue_in_transaction(connection, build_workflow_options(job_id), job_id)
            return Job.from_row(stored)
    # A concurrent request with the same key inserted its job first.
    return submit_once(lambda: spec, idempotency_key)


@cache
def get_queue_client() -> DBOSClient:
    return DBOSClient(
        system_database_engine=get_database_engine(),
        application_name=APPLICATION,
        lazy=True,
        retry_connection_errors=False,
    )
