"""Logs: one JSON object a line, or plain text on a terminal. They never hold row data."""

import logging
import sys
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from engine.kernels.cache import get_cache_directory
from service.core.settings import get_settings

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """`extra={"fields": {...}}` adds fields to a line."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if identifier := request_id.get():
            line["request_id"] = identifier
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own text may quote a cell.
            line["error"] = type(error).__name__
            line["traceback"] = "".join(traceback.format_tb(error.__traceback__))
        return orjson.dumps(line, default=str).decode()


def configure_logs() -> None:
    style = get_settings().log_format
    handler = logging.StreamHandler()
    if style == "json" or (style == "auto" and not sys.stderr.isatty()):
        handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, format="%(message)s", force=True)
    logging.captureWarnings(True)
    logging.getLogger("service").setLevel(get_settings().log_level.upper())
    # DBOS adds a handler of its own to a logger that has none.
    logging.getLogger("dbos").handlers = [handler]
    logging.getLogger("dbos").propagate = False


def log_first_compilation() -> None:
    """Log when kernels start to compile, since a start that takes minutes would look hung."""
    from engine.kernels.events import call_on_first_compile  # imports Numba, which is slow

    message = "Compiling kernels into %s. It takes a few minutes, on a first start and after an upgrade."
    call_on_first_compile(lambda: logging.getLogger("service").info(message, get_cache_directory()))
