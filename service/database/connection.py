"""Transactions. They block, so call them from a plain `def` route or a thread, never on the event loop."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from sqlite3 import Connection as SqliteConnection
from threading import Thread
from typing import Any

import orjson
from sqlalchemy import Connection, Engine, ExecutionContext, Table, create_engine, event
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import OperationalError

from service.core.settings import get_settings
from service.database.size_limit import validate_value_size

SQLITE_OPTIONS = {"timeout": 60}
POSTGRESQL_OPTIONS = {
    "connect_timeout": 3,
    # A server that vanishes without closing its connections is noticed in seconds.
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 10_000,
}
# Execution options for a query of large values, which PostgreSQL would otherwise send as hexadecimal text.
BINARY_RESULTS = {"binary": True}


def to_json(value: Any) -> bytes:
    """Return strict JSON, in which NaN and infinity are null."""
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)


def _serialize_json_column(value: Any) -> str:
    content = to_json(value)
    validate_value_size(content)
    return content.decode()


@cache
def get_database_engine() -> Engine:
    return _create_engine(get_settings().database_connections, is_for_polls=False)


@cache
def _get_polling_engine() -> Engine:
    """On PostgreSQL it has its own connection, since hung requests may hold all the others."""
    return get_database_engine() if get_settings().uses_sqlite else _create_engine(1, is_for_polls=True)


def _create_engine(pool_size: int, *, is_for_polls: bool) -> Engine:
    engine = create_engine(
        get_settings().database_url,
        connect_args=SQLITE_OPTIONS if get_settings().uses_sqlite else POSTGRESQL_OPTIONS,
        pool_size=pool_size,
        max_overflow=-1 if get_settings().uses_sqlite else 0,
        pool_timeout=10,
        pool_pre_ping=not get_settings().uses_sqlite,
        hide_parameters=True,
        json_serializer=_serialize_json_column,
        json_deserializer=orjson.loads,
    )
    if get_settings().uses_sqlite:
        event.listen(engine, "connect", _configure_sqlite)
    else:
        from service.database.timeouts import install_reply_timeout  # imports psycopg, which is slow

        event.listen(engine, "before_cursor_execute", _choose_format, named=True)
        install_reply_timeout(engine, only_for_pings=not is_for_polls)
    return engine


def _choose_format(cursor: Any, context: ExecutionContext, **_: object) -> None:
    if context.execution_options.get("binary"):
        from psycopg.pq import Format  # not at the top, where it would slow every start on SQLite

        cursor.format = Format.BINARY


def _configure_sqlite(connection: SqliteConnection, _: object) -> None:
    connection.isolation_level = "IMMEDIATE"
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = FAST")
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")


def begin_read_transaction() -> AbstractContextManager[Connection]:
    """Read from one snapshot, so that concurrently deleted data is seen completely or not at all."""
    return _begin_snapshot(get_database_engine())


def begin_poll_transaction() -> AbstractContextManager[Connection]:
    """Begin a short periodic read. If PostgreSQL does not respond, it raises and the next one reconnects."""
    return _begin_snapshot(_get_polling_engine())


@contextmanager
def _begin_snapshot(engine: Engine) -> Iterator[Connection]:
    with engine.connect() as connection:
        if get_settings().uses_sqlite:
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        yield connection


@contextmanager
def begin_write_transaction() -> Iterator[Connection]:
    """Commit at the end, or roll back on an error. SQLite has one writer at a time, so compute before it."""
    with get_database_engine().begin() as connection:
        if get_settings().uses_sqlite:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        yield connection


@contextmanager
def begin_bulk_write_transaction() -> Iterator[Connection]:
    """Begin a large write. SQLite's data is durable once it is in the log, so the checkpoint runs afterward."""
    if not get_settings().uses_sqlite:
        with begin_write_transaction() as connection:
            yield connection
        return
    with begin_write_transaction() as connection:
        connection.exec_driver_sql("PRAGMA wal_autocheckpoint = 0")
        # So that the setting ends with the connection.
        connection.detach()
        yield connection
    Thread(target=_run_checkpoint, daemon=True).start()


def _run_checkpoint() -> None:
    """Checkpoint SQLite's log. If that fails, as on a full disk, a later commit retries it."""
    with suppress(OperationalError), get_database_engine().connect() as connection:
        connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")


def build_upsert(table: Table) -> postgresql.Insert | sqlite.Insert:
    """Return an INSERT that supports ON CONFLICT, whose syntax is the same in both databases."""
    return sqlite.insert(table) if get_settings().uses_sqlite else postgresql.insert(table)
