"""`treevote serve`: API processes, with training workers beside them."""

import logging
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.process import BaseProcess

from service.api.origin_check import is_loopback
from service.core.concurrency import run_periodically
from service.core.errors import ConflictError, ForbiddenError
from service.core.logs import configure_logs
from service.core.processes import spawn_process
from service.core.settings import get_settings

RESTART_INTERVAL_SECONDS = 2
WORKER_STOP_TIMEOUT_SECONDS = 10
# Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
KEEP_ALIVE_SECONDS = 75

log = logging.getLogger(__name__)


def serve(host: str, port: int, processes: int, training_workers: int) -> None:
    os.environ.update(TREEVOTE_SERVER_ID=secrets.token_hex(8), TREEVOTE_OWN_WORKERS=str(training_workers))
    configure_logs()
    if get_settings().admin_key is None and not is_loopback(host):
        raise ForbiddenError(
            f"Without a key the service binds only to loopback. To use {host}, set TREEVOTE_ADMIN_KEY."
        )
    _validate_port_is_free(host, port)
    # The server raises the signal again once it has drained, and the workers must still be stopped after that.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with ExitStack() as stack:
        if processes > 1:
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(_run_workers(training_workers))
        _run_api(host, port, processes)


def _run_api(host: str, port: int, processes: int) -> None:
    import uvicorn

    from service.database.connection import get_database_engine
    from service.database.migration import prepare_database

    log.info("Database: %s", get_database_engine().url.set(query={}))
    prepare_database()
    log.info(
        "Starting at http://%s:%d, with the console there and the API reference at /docs",
        f"[{host}]" if ":" in host else host,
        port,
    )
    uvicorn.run(
        "service.api.app:create_app",
        factory=True,
        host=host,
        port=port,
        workers=processes,
        lifespan="on",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        timeout_lame_duck=get_settings().drain_seconds,
        timeout_graceful_shutdown=get_settings().shutdown_seconds,
        timeout_worker_healthcheck=60,
    )


def _validate_port_is_free(host: str, port: int) -> None:
    """Fail before the kernels are compiled, which takes minutes."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise ConflictError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
        ) from None


@contextmanager
def _run_workers(count: int) -> Iterator[None]:
    def start_worker() -> BaseProcess:
        return spawn_process("service.cli:start_worker", orphan_signal=signal.SIGTERM)

    def restart_dead_workers() -> None:
        with lock:
            for index, worker in enumerate(workers):
                # A worker that was told to stop exits with 0.
                if worker.exitcode:
                    log.warning("A training worker ended with code %d, and is started again", worker.exitcode)
                    workers[index] = start_worker()

    workers, lock = [start_worker() for _ in range(count)], threading.Lock()
    try:
        with run_periodically(restart_dead_workers, RESTART_INTERVAL_SECONDS):
            yield
    finally:
        lock.acquire()
        for worker in workers:
            worker.terminate()
        for worker in workers:
            worker.join(WORKER_STOP_TIMEOUT_SECONDS)
            worker.kill()
