"""The middleware that every request passes first. It is plain ASGI, because it adds to each prediction's latency."""

import logging
import re
import secrets
from collections.abc import Awaitable
from itertools import count
from time import perf_counter

from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api.error_handlers import build_problem_response
from service.api.origin_check import PROXY_ERROR_MESSAGE, PROXY_HEADERS, validate_host_and_origin
from service.core.errors import ForbiddenError, InvalidInputError
from service.core.logs import request_id
from service.core.problems import to_problem_details
from service.core.settings import get_settings

REQUEST_ID_PATTERN = re.compile(rb"[\w.-]{1,64}")
REQUEST_SECONDS = Histogram(
    "treevote_request_seconds",
    "Request latency, except for successful predictions, which are timed by model.",
    ["route", "status"],
    buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
)

log = logging.getLogger(__name__)


class RequestMiddleware:
    """Checks a request's origin, assigns its id, times and logs it, and converts errors to problem documents.

    It stores the headers as a dict in `scope["header"]`, and the Authorization header in `scope["authorization"]`.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._keyless = get_settings().admin_key is None
        self._logs_everything = log.isEnabledFor(logging.DEBUG)
        self._ids = map(f"{secrets.token_hex(6)}-%x".encode().__mod__, count())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = perf_counter(), 0
        header = scope["header"] = dict(scope["headers"])
        scope["authorization"] = header.get(b"authorization")
        identifier = header.get(b"x-request-id")
        if identifier is None or not REQUEST_ID_PATTERN.fullmatch(identifier):
            identifier = next(self._ids)
        request_id.set(identifier.decode())

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), (b"x-request-id", identifier)]
            return send(message)

        try:
            if self._keyless:
                validate_host_and_origin(header.get(b"host"), header.get(b"origin"))
                if not PROXY_HEADERS.isdisjoint(header):
                    raise ForbiddenError(PROXY_ERROR_MESSAGE)
            if "\0" in scope["path"] or b"%00" in scope["query_string"]:
                raise InvalidInputError("The URL contains a NUL character. Remove it.")
            await self._app(scope, receive, send_with_id)
        except Exception as error:
            if not status:
                await build_problem_response(to_problem_details(error), scope["path"])(
                    scope, receive, send_with_id
                )
            elif status < 400:
                # Starlette raises an error again after its handler has responded. This one broke a stream.
                log.error("A response was truncated", exc_info=error)
        if status >= 400 or "route" in scope or self._logs_everything:
            _record_request(scope, status, perf_counter() - started)


def _record_request(scope: Scope, status: int, seconds: float) -> None:
    method, path = scope["method"], scope["path"]
    route = f"{method} {scope['route'].path}" if "route" in scope and status != 405 else "other"
    REQUEST_SECONDS.labels(route, status).observe(seconds)
    level = logging.DEBUG if path.startswith(("/health/", "/metrics")) else logging.INFO
    fields = {"method": method, "path": path, "status": status, "milliseconds": round(seconds * 1000, 1)}
    log.log(level, "%s %r %d", method, path, status, extra={"fields": fields})
