"""The ASGI application: the request middleware, then the prediction fast path, then FastAPI's routes."""

import gc
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from fastapi import FastAPI
from starlette.types import ASGIApp

from service.api.error_handlers import add_error_handlers
from service.api.fast_path.router import FastPathMiddleware
from service.api.middleware import RequestMiddleware
from service.api.openapi import TreevoteApp
from service.api.readiness import readiness
from service.api.routes import (
    datasets,
    estimators,
    jobs,
    keys,
    model_files,
    models,
    operations,
    predictions,
    reports,
    training,
    tuning,
    v2,
)
from service.console.routes import add_console_routes
from service.core.concurrency import run_periodically
from service.core.logs import configure_logs, log_first_compilation
from service.database.sqlite_file import ERASE_RETRY_INTERVAL_SECONDS, erase_deleted_rows
from service.keys.cache import KEY_REFRESH_INTERVAL_SECONDS, api_key_cache
from service.predictions.resolver import ALIAS_REFRESH_INTERVAL_SECONDS, model_resolver
from service.predictions.warm_up import warm_up_predictions
from service.training.warm_up import warm_up_training

ROUTERS = [
    datasets.router,
    training.router,
    jobs.router,
    predictions.router,
    v2.router,
    models.router,
    model_files.router,
    estimators.router,
    reports.router,
    tuning.router,
    keys.router,
    operations.router,
]


@asynccontextmanager
async def _manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
    api_key_cache.refresh()
    warm_up_training()
    readiness.drain_on_signals()
    with (
        _prepare_predictions(),
        run_periodically(api_key_cache.refresh, KEY_REFRESH_INTERVAL_SECONDS),
        run_periodically(readiness.check_workers, 0.1),
        run_periodically(erase_deleted_rows, ERASE_RETRY_INTERVAL_SECONDS),
    ):
        yield


def create_app() -> ASGIApp:
    configure_logs()
    log_first_compilation()
    api = TreevoteApp(_manage_lifespan)
    add_error_handlers(api)
    for router in ROUTERS:
        api.include_router(router)
    add_console_routes(api)
    return RequestMiddleware(FastPathMiddleware(api))


# The event loop releases the GIL in every kernel. While another thread runs Python, such as one that loads a model,
# it waits this long to reacquire it, and the default of 5 ms is the time of a hundred predictions.
GIL_SWITCH_INTERVAL_SECONDS = 0.0002


@contextmanager
def _prepare_predictions() -> Iterator[None]:
    warm_up_predictions()
    # Otherwise each full garbage collection traverses every imported object, while requests wait.
    gc.freeze()
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    with run_periodically(model_resolver.refresh_references, ALIAS_REFRESH_INTERVAL_SECONDS):
        yield
