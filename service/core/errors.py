"""The service's errors. Each message is shown to users, and names the cause and the fix."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from engine.errors import suggest_name

MAX_LISTED_NAMES = 20


class ServiceError(Exception):
    """`extensions`, such as `row` and `column`, become members of the problem document."""

    status: ClassVar[int] = 500
    headers: ClassVar[Mapping[str, str]] = {}

    def __init__(self, detail: str, **extensions: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.extensions = extensions


class BadRequestError(ServiceError):
    status = 400


class UnauthorizedError(ServiceError):
    status = 401
    headers: ClassVar[Mapping[str, str]] = {"www-authenticate": "Bearer"}


class ForbiddenError(ServiceError):
    status = 403


class NotFoundError(ServiceError):
    status = 404


class NotAcceptableError(ServiceError):
    status = 406


class RequestTimeoutError(ServiceError):
    status = 408


class ConflictError(ServiceError):
    status = 409


class ContentTooLargeError(ServiceError):
    status = 413


class UnsupportedMediaTypeError(ServiceError):
    status = 415


class InvalidInputError(ServiceError):
    status = 422


class TooManyRequestsError(ServiceError):
    status = 429
    headers: ClassVar[Mapping[str, str]] = {"retry-after": "1"}


class ServiceUnavailableError(ServiceError):
    status = 503
    headers: ClassVar[Mapping[str, str]] = {"retry-after": "2"}


class InsufficientStorageError(ServiceError):
    status = 507


def suggest_similar_name(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the `known` name closest to `name`, or else lists them."""
    return suggest_name(name[:200], known, 0.6, str.casefold, repr, _format_choices)


def _format_choices(names: list[str]) -> str:
    listed = ", ".join(map(repr, names[:MAX_LISTED_NAMES]))
    ending = ", ..." if len(names) > MAX_LISTED_NAMES else "."
    return f"Choose from {listed}{ending}" if names else "There are none."
