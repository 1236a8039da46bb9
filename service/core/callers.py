"""The identity of the key that a request, or the job that it started, acts for."""

from contextvars import ContextVar
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Caller(BaseModel):
    """An API key, as it was when it was used."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(description="The key's id; `admin` for TREEVOTE_ADMIN_KEY; `local` without keys.")
    name: str
    scope: Literal["predict", "train", "admin"]

    def __str__(self) -> str:
        return f"the {self.scope} key {self.name!r} ({self.id})"


ADMIN_CALLER = Caller(id="admin", name="admin", scope="admin")
LOCAL_CALLER = Caller(id="local", name="local", scope="admin")

# Set for every route, and while a job saves its result. None only for a job stored without a submitter, by
# schema revision 0001. It has no default, so that code that runs for no caller fails rather than acts as an admin.
current_caller: ContextVar[Caller | None] = ContextVar("current_caller")


def get_restricted_caller() -> Caller | None:
    """Return the current caller if it is known not to be an admin."""
    caller = current_caller.get()
    return None if caller is None or caller.scope == "admin" else caller


def dump_current_caller() -> dict[str, Any] | None:
    """Return the current caller as the value of a JSON column."""
    caller = current_caller.get()
    return None if caller is None else caller.model_dump()
