"""A client-side timeout for PostgreSQL's replies.

A stopped or hung backend keeps its socket open and its kernel acknowledges every packet, so neither TCP
keepalives nor `statement_timeout` would end the wait.
"""

from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import Engine, event

REPLY_TIMEOUT_SECONDS = 2


class TimeoutConnection(psycopg.Connection[Any]):
    """Closes itself if a reply takes longer than `reply_timeout`, so that the pool replaces it."""

    reply_timeout: float | None = REPLY_TIMEOUT_SECONDS

    def wait[Result](self, gen: PQGen[Result], interval: float = 0.1, timeout: float | None = None) -> Result:
        try:
            return super().wait(gen, interval, self.reply_timeout if timeout is None else timeout)
        except psycopg.OperationalError:
            # After an error that the server reported, no statement is in progress.
            if self.reply_timeout and self.pgconn.transaction_status == TransactionStatus.ACTIVE:
                self.close()
            raise


def install_reply_timeout(engine: Engine, *, only_for_pings: bool) -> None:
    """With `only_for_pings`, it covers only the pool's check of a connection before each use."""

    @event.listens_for(engine, "do_connect", named=True)
    def connect(cargs: list[Any], cparams: dict[str, Any], **_: object) -> TimeoutConnection:
        return TimeoutConnection.connect(*cargs, **cparams)

    if not only_for_pings:
        return

    # The pool raises this event after its ping.
    @event.listens_for(engine, "checkout")
    def disable_timeout(connection: TimeoutConnection, *_: object) -> None:
        connection.reply_timeout = None

    @event.listens_for(engine, "checkin")
    def enable_timeout(connection: TimeoutConnection | None, *_: object) -> None:
        if connection is not None:
            connection.reply_timeout = REPLY_TIMEOUT_SECONDS
