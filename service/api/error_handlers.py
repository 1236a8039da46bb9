"""FastAPI's own errors, as problem documents."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from service.core.problems import MEDIA_TYPE, ProblemDetails, to_problem_details

MAX_LISTED_ERRORS = 5


def build_problem_response(problem: ProblemDetails, path: str) -> Response:
    if path.startswith("/v2"):
        # That protocol's clients look for `error`.
        problem = replace(problem, extensions={**problem.extensions, "error": problem.detail})
    return Response(problem.to_json(), problem.status, problem.headers, MEDIA_TYPE)


def add_error_handlers(app: FastAPI) -> None:
    for error_class in (RequestValidationError, HTTPException, ClientDisconnect, Exception):
        app.add_exception_handler(error_class, _handle_error)


async def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        problem = ProblemDetails(
            422, " ".join(map(_format_validation_error, error.errors()[:MAX_LISTED_ERRORS]))
        )
    elif isinstance(error, HTTPException):
        detail = error.detail
        if error.status_code in (404, 405):
            detail = f"There is no {request.method} {request.scope['path']}. The routes are listed at /docs."
        problem = ProblemDetails(error.status_code, detail, headers=error.headers or {})
    elif isinstance(error, ClientDisconnect):
        problem = ProblemDetails(400, "The connection closed before the whole body arrived.")
    else:
        problem = to_problem_details(error)
    return build_problem_response(problem, request.scope["path"])


def _format_validation_error(error: Mapping[str, Any]) -> str:
    source, *path = error["loc"]
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']}, at character {path[0]}."
    message = error["msg"].removeprefix("Value error, ")
    if not message.endswith((".", "?")):
        message += "."
    if path:
        return f"{'.'.join(map(str, path))}: {message}"
    return message if error["type"] == "value_error" else f"The {source} must be a JSON object."
