"""Schemas of jobs and their progress."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from service.core.callers import Caller

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]
ACTIVE_STATUSES = ("queued", "running")


class Progress(BaseModel):
    fraction: float
    stage: str
    seconds_left: float | None


class Job(BaseModel):
    id: str
    kind: str
    status: Status
    model: str | None = Field(description="The version that it made, once it has succeeded.")
    name: str | None = Field(description="The name of the model that it trains.")
    algorithm: str | None
    task: str | None = Field(description="As given, or as inferred.")
    result: dict[str, Any] | None = Field(description="Its output other than a model.")
    error: str | None
    warnings: list[str]
    progress: Progress
    attempt: int = Field(description="How often a worker has started it.")
    worker: str | None
    submitter: Caller | None = Field(description="The key that submitted it.")
    request: dict[str, Any]
    created: datetime
    started: datetime | None
    finished: datetime | None

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        resolved = {key: row["plan"].get(key) for key in ("name", "algorithm", "task")}
        return cls.model_validate({**row, **resolved, "progress": dict(row)})

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE_STATUSES


@dataclass(frozen=True)
class JobSpec:
    """A validated request, and the plan that a worker executes."""

    kind: str
    request: Mapping[str, Any]
    plan: Mapping[str, Any]
    warnings: Sequence[str] = ()
