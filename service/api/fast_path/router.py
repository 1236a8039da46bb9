"""Dispatch of the prediction routes before FastAPI, whose routing and parsing cost more than a prediction."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from time import perf_counter
from typing import NamedTuple

from starlette.types import ASGIApp, Receive, Scope, Send

from service.api.fast_path.infer import handle_infer
from service.api.fast_path.predict import handle_predict
from service.keys.cache import api_key_cache
from service.models.references import build_reference
from service.predictions.executor import BoundedExecutor
from service.predictions.limits import get_limits
from service.predictions.loaded_model import LoadedModel
from service.predictions.resolver import model_resolver

# The FastAPI routes with the same paths exist only for the API reference.
FAST_PATH_MESSAGE = "FastPathMiddleware handles this route before FastAPI."


class FastPathRoute(NamedTuple):
    path: str
    handler: Callable[[LoadedModel, BoundedExecutor, Scope, Receive, Send], Awaitable[None]]


ROUTES = {
    re.compile(re.sub(r"\{\w+\}", "([^/]+)", route.path)): route
    for route in (
        FastPathRoute("/v1/models/{ref}/predict", handle_predict),
        FastPathRoute("/v2/models/{name}/infer", handle_infer),
        FastPathRoute("/v2/models/{name}/versions/{version}/infer", handle_infer),
    )
}


class FastPathMiddleware:
    """Runs inside RequestMiddleware, which checks the request and converts errors to responses."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._pool = BoundedExecutor(
            "scoring", get_limits().prediction_threads, get_limits().max_open_predictions
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or (match := _match_route(scope["path"])) is None:
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        route, reference = match
        try:
            api_key_cache.authorize(scope["authorization"], "predict")
            loaded_model = model_resolver.find_loaded(reference) or await model_resolver.get_model(reference)
            loaded_model.last_used = perf_counter()
            await route.handler(loaded_model, self._pool, scope, receive, send)
        except Exception:
            # RequestMiddleware logs and times requests that have a route. Successes are timed per model.
            scope["route"] = route
            raise
        loaded_model.metrics.observe_latency(perf_counter() - started)


@lru_cache(maxsize=1024)
def _match_route(path: str) -> tuple[FastPathRoute, str] | None:
    for pattern, route in ROUTES.items():
        if match := pattern.fullmatch(path):
            return route, build_reference(*match.groups())
    return None
