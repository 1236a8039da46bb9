"""The SQLite file: private to its owner, and without any trace of deleted rows."""

import fcntl
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import OperationalError

from service.core.settings import get_settings
from service.database.connection import begin_write_transaction, get_database_engine

FILE_MODE = 0o600
INCREMENTAL_AUTO_VACUUM = 2
# Bounds the time for which other writers wait, and the log that erasing needs on a nearly full disk.
PAGES_PER_TRANSACTION = 512
# A checkpoint blocks writers while it waits for readers, so it gives up early and is retried.
CHECKPOINT_TIMEOUT_MILLISECONDS = 1000
ERASE_RETRY_INTERVAL_SECONDS = 2

log = logging.getLogger(__name__)

# Set at first, because an earlier process may have ended between a delete and its erasure.
_erasure_pending = threading.Event()
_erasure_pending.set()
_erasure_lock = threading.Lock()


@contextmanager
def lock_database_file() -> Iterator[None]:
    """Create the file if it is absent, and keep other starting processes waiting until the block ends."""
    file = Path(get_database_engine().url.database or "").resolve()
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with file.with_name(f"{file.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not file.exists():
            file.touch(FILE_MODE)
        # SQLite gives a new log the database's mode. A file that another user owns keeps the mode they chose.
        for suffix in ("", "-wal", "-shm"):
            with suppress(FileNotFoundError, PermissionError):
                file.with_name(file.name + suffix).chmod(FILE_MODE)
        with get_database_engine().connect() as connection:
            if not _read_pragma(connection, "page_count"):
                # Most bytes are in large blobs.
                connection.exec_driver_sql("PRAGMA page_size = 32768")
                connection.exec_driver_sql(f"PRAGMA auto_vacuum = {INCREMENTAL_AUTO_VACUUM}")
            # Readers then never wait for the writer. The file remembers the mode.
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        yield


def enable_incremental_vacuum() -> None:
    """Rewrite a file that was created without `auto_vacuum`, which also erases all that was deleted from it."""
    with get_database_engine().connect() as connection:
        if _read_pragma(connection, "auto_vacuum") == INCREMENTAL_AUTO_VACUUM:
            return
        log.info("Rewriting the database file once, so that it can shrink after a delete")
        connection.exec_driver_sql(f"PRAGMA auto_vacuum = {INCREMENTAL_AUTO_VACUUM}")
        connection.exec_driver_sql("VACUUM")
    erase_deleted_rows()


@contextmanager
def begin_delete_transaction() -> Iterator[Connection]:
    """Begin a write. On SQLite, the deleted rows are erased afterward from the file and its log."""
    with begin_write_transaction() as connection:
        yield connection
    _erasure_pending.set()
    # The delete is committed, so a full disk or a long write must not fail the request.
    with suppress(OperationalError):
        erase_deleted_rows()


def erase_deleted_rows() -> None:
    """If an erasure is pending, truncate the free pages off the file, and empty the log.

    `secure_delete = FAST` has zeroed the deleted bytes in the pages that remain. The erasure stays pending if it
    fails, or if a reader still uses the log, so call this periodically.
    """
    if not get_settings().uses_sqlite:
        return
    with _erasure_lock:
        if not _erasure_pending.is_set():
            return
        _erasure_pending.clear()
        is_complete = False
        try:
            _release_free_pages()
            is_complete = _truncate_log()
        finally:
            if not is_complete:
                _erasure_pending.set()


def _release_free_pages() -> None:
    free_page_count = 1
    while free_page_count:
        with begin_write_transaction() as connection:
            # Python's driver steps a statement without result columns once, which releases one page.
            for _ in range(min(_read_pragma(connection, "freelist_count"), PAGES_PER_TRANSACTION)):
                connection.exec_driver_sql("PRAGMA incremental_vacuum(1)").close()
            free_page_count = _read_pragma(connection, "freelist_count")


def _truncate_log() -> bool:
    with get_database_engine().connect() as connection:
        # So that the timeout ends with the connection.
        connection.detach()
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {CHECKPOINT_TIMEOUT_MILLISECONDS}")
        is_busy = _read_pragma(connection, "wal_checkpoint(TRUNCATE)")
    return not is_busy


def _read_pragma(connection: Connection, pragma: str) -> int:
    return int(connection.exec_driver_sql(f"PRAGMA {pragma}").scalar_one())
