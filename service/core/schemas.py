"""Base classes and types for request and response bodies."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from types import UnionType
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from service.core.errors import InvalidInputError, suggest_similar_name

MAX_NAME_LENGTH = 128
FORBIDDEN_NAME_CHARACTERS = re.compile(r"[:@/\\?#%\x00-\x1f\x7f]")


class RequestBody(BaseModel):
    """A request body. No value is coerced, and an unknown field is rejected with the closest known one."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_fields(cls, provided: Any) -> Any:
        return reject_unknown_fields(provided, cls)


def reject_unknown_fields(provided: Any, model: type[BaseModel]) -> Any:
    for name in provided if isinstance(provided, dict) else ():
        if name not in model.model_fields:
            raise ValueError(f"Unknown field {name!r}. {suggest_similar_name(name, model.model_fields)}")
    return provided


def load_stored[Schema: BaseModel](schema: type[Schema], stored: Mapping[str, Any]) -> Schema:
    """Load a request that was validated when it was stored, possibly by another release.

    Unknown fields are dropped and the current limits are not applied, in nested models too.
    """
    with suppress(ValidationError):
        return schema.model_validate(stored)
    fields = schema.model_fields
    values = {name: _load_field(fields[name].annotation, stored[name]) for name in fields if name in stored}
    return schema.model_construct(**values)


def _load_field(annotation: Any, value: Any) -> Any:
    for member in get_args(annotation) if isinstance(annotation, UnionType) else [annotation]:
        if isinstance(value, dict) and isinstance(member, type) and issubclass(member, BaseModel):
            return load_stored(member, value)
    return value


class ProblemDocument(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = Field(description="The cause, and how to fix it.")


def validate_name(name: str) -> str:
    if FORBIDDEN_NAME_CHARACTERS.search(name) or not name.strip(". ") or len(name) > MAX_NAME_LENGTH:
        raise ValueError(
            f"A name is part of a URL, so it has 1 to {MAX_NAME_LENGTH} characters, not only dots or spaces, "
            "and none of : @ / \\ ? # % or control characters."
        )
    return name


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(validate_name)]


def reject_unknown_parameters(provided: Iterable[str], known: Collection[str]) -> None:
    for name in provided:
        if name not in known:
            raise InvalidInputError(f"Unknown query parameter {name!r}. {suggest_similar_name(name, known)}")
