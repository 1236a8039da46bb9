"""Limits on the number, duration and memory of jobs."""

from functools import cache

from pydantic import Field, PositiveFloat, PositiveInt

from service.core.errors import InvalidInputError
from service.core.resources import get_usable_memory
from service.core.settings import EnvironmentSettings


class JobLimits(EnvironmentSettings):
    max_queued_jobs: PositiveInt = 1000
    max_job_seconds: PositiveFloat = 6 * 3600
    max_job_bytes: PositiveInt = Field(default_factory=lambda: get_usable_memory() * 9 // 10)
    # A job fails once this many workers have died while they ran it.
    max_job_attempts: PositiveInt = 3
    # A worker is considered dead after this many seconds without a heartbeat.
    heartbeat_timeout: PositiveFloat = 15


@cache
def get_job_limits() -> JobLimits:
    return JobLimits()


def format_gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB"


def validate_memory_estimate(required: int, available: int | None) -> None:
    """Raise if a job needs more bytes than are `available`, which is None while no worker is registered."""
    if available is not None and required > available:
        raise InvalidInputError(
            f"This job needs about {format_gigabytes(required)} of memory, and a worker has "
            f"{format_gigabytes(available)} (TREEVOTE_MAX_JOB_BYTES). Use fewer rows, columns or estimators, "
            "smaller trees, or a larger worker."
        )
