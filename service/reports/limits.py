"""Limits on the cost and concurrency of reports that are computed inside a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import BoundedSemaphore

from pydantic import PositiveInt

from service.core.errors import TooManyRequestsError
from service.core.settings import EnvironmentSettings

PERMIT_TIMEOUT_SECONDS = 10


class ReportLimits(EnvironmentSettings):
    # Estimated from the sizes of the model and the rows, so that the same request always gets the same response.
    report_milliseconds: PositiveInt = 10_000
    concurrent_reports: PositiveInt = 2


@cache
def get_report_limits() -> ReportLimits:
    return ReportLimits()


@cache
def _get_semaphores() -> tuple[BoundedSemaphore, BoundedSemaphore]:
    """Return the semaphore of running reports, and that of running and waiting reports together."""
    return BoundedSemaphore(get_report_limits().concurrent_reports), BoundedSemaphore(
        4 * get_report_limits().concurrent_reports
    )


@contextmanager
def acquire_report_permit() -> Iterator[None]:
    """Acquire one of `concurrent_reports` permits. The queue is bounded, since each waiter blocks a shared thread."""
    running, admitted = _get_semaphores()
    with _acquire_semaphore(admitted, 0), _acquire_semaphore(running, PERMIT_TIMEOUT_SECONDS):
        yield


@contextmanager
def _acquire_semaphore(semaphore: BoundedSemaphore, timeout: float) -> Iterator[None]:
    if not semaphore.acquire(timeout=timeout):
        raise TooManyRequestsError("Too many reports are running (TREEVOTE_CONCURRENT_REPORTS). Retry.")
    try:
        yield
    finally:
        semaphore.release()
