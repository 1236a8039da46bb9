"""Any exception as an RFC 9457 problem document."""

import errno
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import orjson
from sqlalchemy import exc

from engine import errors as engine
from service.core.errors import (
    InsufficientStorageError,
    InvalidInputError,
    ServiceError,
    ServiceUnavailableError,
)

MEDIA_TYPE = "application/problem+json"
ENGINE_STATUSES: dict[type[Exception], int] = {
    engine.InvalidParameterError: 422,
    engine.InvalidDataError: 422,
    engine.InvalidModelError: 422,
    engine.TrainingFailedError: 422,
    engine.EngineError: 422,
}
# The error codes of SQLite and PostgreSQL for a full disk.
DISK_FULL_CODES = {"SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE", "53100"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ProblemDetails:
    status: int
    detail: str
    extensions: Mapping[str, Any] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)

    def to_json(self) -> bytes:
        title = HTTPStatus(self.status).phrase
        document = {"type": "about:blank", "title": title, "status": self.status, "detail": self.detail}
        return orjson.dumps({**document, **self.extensions}, option=orjson.OPT_SERIALIZE_NUMPY)


def to_problem_details(error: Exception) -> ProblemDetails:
    """Return the response for `error`. An unexpected error is logged, and its text is not sent to the client."""
    for error_class, status in ENGINE_STATUSES.items():
        if isinstance(error, error_class):
            return ProblemDetails(status, str(error))
    if service_error := error if isinstance(error, ServiceError) else _translate_storage_error(error):
        return ProblemDetails(
            service_error.status, service_error.detail, service_error.extensions, service_error.headers
        )
    log.error("Unexpected error", exc_info=error)
    return ProblemDetails(500, "The service failed unexpectedly. Its log has the cause.")


def _translate_storage_error(error: Exception) -> ServiceError | None:
    cause = getattr(error, "orig", error)
    code = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None)
    if code in DISK_FULL_CODES or getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return InsufficientStorageError(
            "The disk is full, so nothing was stored. Free some space, then retry."
        )
    if isinstance(error, exc.DataError):
        return InvalidInputError("A value is out of the database's range, or holds a NUL character.")
    if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError) or getattr(
        error, "connection_invalidated", False
    ):
        log.warning("The database is unavailable: %s", cause)
        return ServiceUnavailableError(
            "The database is unavailable. Loaded models still predict; retry this request shortly."
        )
    return None
