"""Supervision of the job process during one attempt: progress, limits and cancellation."""

import threading
from collections.abc import Callable, Mapping
from time import monotonic

import psutil
from sqlalchemy.exc import SQLAlchemyError

from service.database.connection import begin_write_transaction
from service.jobs.attempts import AttemptSupersededError, JobAttempt
from service.jobs.limits import format_gigabytes, get_job_limits
from service.worker.messages import STOP, FinishedMessage, ProgressMessage
from service.worker.process_handle import JobProcess

POLL_INTERVAL_SECONDS = 0.25
# A job process that stops on request is reused. One that takes longer than this is killed.
STOP_TIMEOUT_SECONDS = 3


class AttemptSupervisor:
    def __init__(
        self,
        attempt: JobAttempt,
        job_process: JobProcess,
        stopping: threading.Event,
        enqueue_attempt: Callable[[str], None],
    ) -> None:
        """`enqueue_attempt` starts a child workflow with the id that it is passed."""
        self._attempt, self._job_process = attempt, job_process
        self._stopping, self._enqueue_attempt = stopping, enqueue_attempt
        self._started = monotonic()
        self._progress = ProgressMessage("starting", 0.0)
        self._curve: list[Mapping[str, float]] = []

    def run(self) -> str | None:
        """Wait until the job process is idle or the worker is stopping. Return the error message if the job failed."""
        try:
            self._job_process.pipe.send(self._attempt)
            while not self._stopping.is_set():
                if finished := self._receive_messages(POLL_INTERVAL_SECONDS):
                    return finished.error
                if limit_error := self._check_limits():
                    self._job_process.restart()
                    return limit_error
                if not self._record_progress():
                    self._job_process.pipe.send(STOP)
                    if not self._receive_messages(STOP_TIMEOUT_SECONDS):
                        self._job_process.restart()
                    break
        except EOFError, OSError, psutil.Error:
            if not self._stopping.is_set():
                self._job_process.restart()
                return "The job's process was killed, most likely for lack of memory. Try fewer rows or estimators."
        return None

    def _receive_messages(self, timeout: float) -> FinishedMessage | None:
        deadline = monotonic() + timeout
        while self._job_process.pipe.poll(max(deadline - monotonic(), 0)):
            message: ProgressMessage | FinishedMessage = self._job_process.pipe.recv()
            if isinstance(message, FinishedMessage):
                return message
            self._progress = message
            self._curve += message.points
        return None

    def _check_limits(self) -> str | None:
        if monotonic() - self._started > get_job_limits().max_job_seconds:
            return (
                f"The job passed the time limit of {get_job_limits().max_job_seconds:g} s (TREEVOTE_MAX_JOB_SECONDS). "
                "Use fewer estimators or rows, or a cheaper validation."
            )
        if psutil.Process(self._job_process.process.pid).memory_info().rss > get_job_limits().max_job_bytes:
            return (
                f"The job passed the memory limit of {format_gigabytes(get_job_limits().max_job_bytes)} "
                "(TREEVOTE_MAX_JOB_BYTES). Use fewer rows, columns or estimators, or a larger worker."
            )
        return None

    def _record_progress(self) -> bool:
        """Return whether this attempt still owns the job. Training continues through a database outage."""
        stage, fraction = self._progress.stage, min(self._progress.fraction, 1.0)
        try:
            with begin_write_transaction() as connection:
                self._attempt.record_progress(connection, stage, fraction, monotonic() - self._started)
                self._attempt.extend_curve(connection, self._curve)
                workflow_ids = self._attempt.add_parallel_attempts(connection)
        except SQLAlchemyError:
            return True
        except AttemptSupersededError:
            return False
        for workflow_id in workflow_ids:
            self._enqueue_attempt(workflow_id)
        return True
