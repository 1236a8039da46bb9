"""Following, canceling and deleting jobs of every kind."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import suppress

from fastapi import Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy.exc import SQLAlchemyError

from service.api.dependencies import JobFromPath, Paging, Wait, poll_job, wait_for_job
from service.api.routing import create_router, require_scope
from service.core.callers import get_restricted_caller
from service.core.errors import ConflictError, ForbiddenError
from service.core.pagination import Page
from service.jobs import repository
from service.jobs.queue import get_queue_client
from service.jobs.schemas import Job, Status

router = create_router("/v1/jobs", "Jobs")


@router.get("", dependencies=[require_scope("train")])
def list_jobs(page: Paging, status: Status | None = None) -> Page[Job]:
    """List jobs.

    Newest first.
    """
    return repository.list_jobs(page, status)


@router.get("/{job_id}", dependencies=[require_scope("train")])
async def get_job(job: JobFromPath, request: Request, wait: Wait = 0) -> Job:
    """Read a job, or wait for it."""
    return await wait_for_job(job, wait, request)


@router.get("/{job_id}/events", dependencies=[require_scope("train")], response_class=EventSourceResponse)
async def stream_events(job: JobFromPath, request: Request) -> AsyncIterator[ServerSentEvent]:
    """Follow a job as server-sent events.

    `progress` carries the job whenever it changes, `curve` a point of the learning curve, and `end` the ended job.

    A new stream, and a new attempt, give the curve from its start.
    """
    sent, n_points = None, 0
    async for latest in poll_job(job, math.inf):
        if latest == sent:
            continue
        if sent and sent.attempt != latest.attempt:
            n_points = 0
        with suppress(SQLAlchemyError):
            for point in await asyncio.to_thread(repository.read_curve_points, latest, n_points):
                n_points += 1
                yield ServerSentEvent(event="curve", data=point)
        if not latest.is_active:
            await wait_for_job(latest, 0, request)
        yield ServerSentEvent(event="progress" if latest.is_active else "end", data=latest)
        sent = latest


@router.post("/{job_id}/cancel", dependencies=[require_scope("train")])
def cancel_job(job: JobFromPath) -> Job:
    """Cancel a job.

    A queued job never runs, and a running one stops and stores nothing. An ended job stays as it is.

    403: The job was not submitted by a `train` key, and this key is not an admin.
    """
    if (
        job.is_active
        and get_restricted_caller()
        and (job.submitter is None or job.submitter.scope != "train")
    ):
        raise ForbiddenError(
            f"Job {job.id} was submitted by {job.submitter or 'an unrecorded key'}, so cancelling it needs a key "
            "of scope 'admin'."
        )
    repository.cancel_job(job.id)
    return repository.get_job(job.id)


@router.delete("/{job_id}", status_code=204, dependencies=[require_scope("admin")])
def delete_job(job: JobFromPath) -> None:
    """Delete a job.

    Deletes an ended job, but not the model or dataset that it created.

    409: The job has not ended.
    """
    if job.is_active:
        raise ConflictError(f"The job is {job.status}. Cancel it first: POST /v1/jobs/{job.id}/cancel.")
    get_queue_client().delete_workflow(job.id, delete_children=True)
    repository.delete_job(job.id)
