"""The worker: it takes one job at a time from the queue, and requeues the jobs of dead workers."""

import logging
import os
import secrets
import signal
import socket
import threading
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from time import monotonic
from typing import NoReturn

from dbos import DBOS, WorkflowSerializationFormat
from sqlalchemy.exc import SQLAlchemyError

from service.core.concurrency import run_periodically
from service.core.logs import configure_logs, request_id
from service.core.settings import get_settings
from service.database.connection import get_database_engine
from service.database.migration import prepare_database
from service.jobs import heartbeats
from service.jobs.attempts import AttemptSupersededError, JobAttempt, claim_job, retry_on_database_error
from service.jobs.limits import get_job_limits
from service.jobs.queue import APPLICATION, APPLICATION_VERSION, QUEUE, WORKFLOW, build_workflow_options
from service.training.search_attempts import claim_search_attempt, is_search
from service.worker.process_handle import JobProcess
from service.worker.supervisor import AttemptSupervisor

QUEUE_POLL_INTERVAL_SECONDS = 0.05
HEARTBEAT_INTERVAL_SECONDS = 1

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, job_process: JobProcess) -> None:
        self._id = f"{socket.gethostname()}-{os.getpid()}-{secrets.token_hex(3)}"
        self._job_process = job_process
        self._attempt: JobAttempt | None = None
        self._stopping = threading.Event()
        self._exit_code = 0
        # After an outage every worker looks dead, until it has had time to send a heartbeat.
        self._grace_period_end = 0.0

    def run(self) -> NoReturn:
        configure_logs()
        prepare_database()
        self._configure_queue()
        self._job_process.wait_until_ready()
        _set_on_stop_signal(self._stopping)
        # Registered before it can hold a job, so that its death is always noticed.
        heartbeats.record_heartbeat(self._id, None)
        DBOS.launch()
        DBOS.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=QUEUE_POLL_INTERVAL_SECONDS)
        self._send_heartbeat()
        log.info("Worker %s is taking jobs", self._id)
        with (
            run_periodically(
                self._send_heartbeat, min(HEARTBEAT_INTERVAL_SECONDS, get_job_limits().heartbeat_timeout / 4)
            ),
            run_periodically(_touch_health_file, HEARTBEAT_INTERVAL_SECONDS),
        ):
            self._stopping.wait()
            self._job_process.kill()
        self._shut_down()

    def _configure_queue(self) -> None:
        DBOS(
            config={
                "name": APPLICATION,
                "application_version": APPLICATION_VERSION,
                "executor_id": self._id,
                "system_database_url": get_settings().database_url,
                "system_database_engine": get_database_engine(),
                "run_migrations": False,
                "log_level": "ERROR",
            }
        )

        # `claim_job` bounds the attempts, since it can tell a dead worker from a requeued job.
        @DBOS.workflow(
            name=WORKFLOW, max_recovery_attempts=None, serialization_type=WorkflowSerializationFormat.PORTABLE
        )
        def run_job(job_id: str) -> None:
            request_id.set(job_id)
            try:
                self._run_job(job_id)
            except Exception:
                if not self._stopping.is_set():
                    log.exception("The worker cannot continue")
                    self._exit_code = 1
                    self._stopping.set()
            if self._stopping.is_set():
                # To return would tell DBOS that the job is done.
                threading.Event().wait()

    def _run_job(self, job_id: str) -> None:
        attempt = None if self._stopping.is_set() else retry_on_database_error(lambda: self._claim(job_id))
        if attempt is None:
            return
        self._attempt = attempt
        log.info("Job %s started, attempt %d", job_id, attempt.number)
        # The reason may quote a cell, so it stays out of the log.
        log.info("Job %s %s", job_id, "failed" if self._supervise(attempt) else "left this worker")

    def _claim(self, job_id: str) -> JobAttempt | None:
        if is_search(job_id):
            return claim_search_attempt(job_id, DBOS.workflow_id or job_id, self._id)
        return claim_job(job_id, self._id)

    def _supervise(self, attempt: JobAttempt) -> bool:
        """Return whether the job failed. A search continues after an error that fails only one trial."""
        with suppress(AttemptSupersededError):
            while not self._stopping.is_set():
                self._job_process.wait_until_ready()
                enqueue_attempt = partial(_enqueue_child_workflow, attempt.job_id)
                error = AttemptSupervisor(attempt, self._job_process, self._stopping, enqueue_attempt).run()
                if error is None or retry_on_database_error(partial(attempt.fail, error)):
                    return error is not None
        return False

    def _send_heartbeat(self) -> None:
        try:
            if not self._stopping.is_set():
                heartbeats.record_heartbeat(self._id, get_settings().server_id)
            expired = heartbeats.list_expired_workers(only_deregistered=monotonic() < self._grace_period_end)
        except SQLAlchemyError:
            self._grace_period_end = monotonic() + get_job_limits().heartbeat_timeout
            raise
        if expired and not self._stopping.is_set():
            for job in DBOS.recover_workflows(expired):
                log.warning("Job %s is queued again, since its worker is gone", job.workflow_id)
            heartbeats.delete_expired_workers(expired)

    def _shut_down(self) -> NoReturn:
        with suppress(SQLAlchemyError, AttemptSupersededError):
            if self._attempt and not self._exit_code:
                self._attempt.requeue()
        DBOS.destroy()
        with suppress(SQLAlchemyError):
            heartbeats.deregister_worker(self._id)
        log.info("Worker %s has stopped", self._id)
        # A plain exit would wait for the thread that holds the unfinished job.
        os._exit(self._exit_code)


def _set_on_stop_signal(event: threading.Event) -> None:
    """A handler that called `event.set` would deadlock if it interrupted the holder of the event's lock."""
    signals = SimpleQueue[int]()

    def wait_for_signal() -> None:
        signals.get()
        event.set()

    threading.Thread(target=wait_for_signal, daemon=True).start()
    for number in (signal.SIGINT, signal.SIGTERM):
        # `SimpleQueue.put` is reentrant.
        signal.signal(number, lambda received, _: signals.put(received))


def _enqueue_child_workflow(job_id: str, workflow_id: str) -> None:
    # A recovered workflow first gets the children of its earlier run back, one for each call.
    while (
        DBOS.enqueue_workflow_with_options(build_workflow_options(workflow_id), job_id).workflow_id
        != workflow_id
    ):
        pass


def _touch_health_file() -> None:
    """Touch the file apart from the heartbeat, so that a database outage does not get a busy worker restarted."""
    if file := get_settings().health_file:
        file.touch()
