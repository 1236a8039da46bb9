"""FastAPI dependencies that routes share: path parameters, pagination, and submitting and waiting for jobs."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Annotated

from fastapi import Depends, Header, Path, Query, Request
from sqlalchemy.exc import SQLAlchemyError

from service.api.readiness import readiness
from service.core.pagination import PageRequest
from service.jobs import repository
from service.jobs.idempotency import IdempotencyKey
from service.jobs.queue import submit_once
from service.jobs.schemas import Job, JobSpec
from service.models.references import parse_reference
from service.predictions.resolver import model_resolver

# The poll interval is a fraction of the time waited so far, and a smaller one when the job is about to end.
MIN_POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS = 0.015, 0.5
POLL_FRACTION, FINAL_POLL_FRACTION = 0.05, 0.01

Wait = Annotated[
    float, Query(ge=0, le=86_400, description="Seconds to delay the response until the job ends.")
]


async def poll_job(job: Job, timeout: float) -> AsyncIterator[Job]:
    """Yield the job's state repeatedly until it ends, `timeout` seconds pass, or this replica drains."""
    started = monotonic()
    yield job
    while job.is_active and (waited := monotonic() - started) < timeout and not readiness.is_draining:
        await asyncio.sleep(min(_compute_poll_interval(job, waited), timeout - waited))
        # The job survives a database outage, so a waiting client gets no error.
        with suppress(SQLAlchemyError):
            job = await asyncio.to_thread(repository.get_job, job.id)
        yield job


def _compute_poll_interval(job: Job, waited: float) -> float:
    seconds_left = job.progress.seconds_left
    is_ending = seconds_left is not None and seconds_left <= MAX_POLL_INTERVAL_SECONDS
    fraction = FINAL_POLL_FRACTION if is_ending else POLL_FRACTION
    return min(max(MIN_POLL_INTERVAL_SECONDS, waited * fraction), MAX_POLL_INTERVAL_SECONDS)


async def wait_for_job(job: Job, timeout: float, request: Request) -> Job:
    latest = job
    async for latest in poll_job(job, timeout):
        if latest.is_active and await request.is_disconnected():
            break
    if latest.model:
        # The client may request a prediction from the new version at once.
        with suppress(SQLAlchemyError):
            await asyncio.to_thread(model_resolver.refresh_model, parse_reference(latest.model).name)
    return latest


@dataclass
class _JobSubmitter:
    request: Request
    wait: Wait = 0
    idempotency_key: Annotated[
        str | None,
        Header(
            min_length=1, max_length=255, description="A repeat by the same API key returns the first job."
        ),
    ] = None

    async def submit(self, validate: Callable[[], JobSpec]) -> Job:
        """Run `validate` in a thread, enqueue the job that it returns, and wait for it as the client asked."""
        key = None
        if self.idempotency_key is not None:
            path, body = self.request.scope["path"], await self.request.json()
            key = IdempotencyKey.from_request(self.idempotency_key, path, body)
        job = await asyncio.to_thread(submit_once, validate, key)
        return await wait_for_job(job, self.wait, self.request)


# For a route that starts a job: it adds `?wait=` and Idempotency-Key.
Submission = Annotated[_JobSubmitter, Depends(_JobSubmitter)]


async def _parse_page_request(
    limit: Annotated[int, Query(ge=1, le=1000, description="The maximum number of items on a page.")] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,9}$", description="A page's `next`.")] = None,
) -> PageRequest:
    return PageRequest(limit, None if cursor is None else int(cursor))


Paging = Annotated[PageRequest, Depends(_parse_page_request)]


Ref = Annotated[str, Path(description="`name:3`, `name@alias`, or `name` for its alias `live`.")]


Index = Annotated[int, Path(ge=0, lt=2**31)]


Members = Annotated[
    list[str],
    Query(
        default_factory=list, description="A member to look inside, by name or index. Repeat it to go deeper."
    ),
]


JobFromPath = Annotated[Job, Depends(repository.get_job)]
