"""The process that runs jobs. It keeps its kernels loaded between jobs, and its crash fails only one job."""

import gc
import threading
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from time import monotonic

from sqlalchemy import select

from engine.learners.warm_up import warm_up as warm_up_learners
from engine.warm_up import warm_up_formats, warm_up_inference, warm_up_inspection
from service.core.callers import Caller, current_caller
from service.core.logs import configure_logs, log_first_compilation, request_id
from service.core.problems import to_problem_details
from service.database.connection import begin_write_transaction
from service.database.large_values import ValueSplitter
from service.database.tables import get_utc_now, jobs
from service.jobs.attempts import AttemptSupersededError, JobAttempt, retry_after_outages
from service.jobs.context import CommitCallback, JobContext
from service.training.warm_up import warm_up_training
from service.worker.messages import READY, FinishedMessage, ProgressMessage
from service.worker.registry import JOB_HANDLERS

REPORT_INTERVAL_SECONDS = 0.1


class ProgressReporter:
    """Sends progress to the worker periodically, and raises once the worker sends STOP."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._stage, self._fraction, self._next_report_time = "starting", 0.0, 0.0
        self._n_sent = 0
        self.curve: list[Mapping[str, float]] = []

    def begin_stage(self, stage: str) -> None:
        self._stage, self._next_report_time = stage, 0.0
        self.report(0.0, None)

    def report(self, fraction: float, point: Mapping[str, float] | None) -> None:
        with self._lock:
            self._fraction = max(self._fraction, float(fraction))
            if point:
                self.curve.append(point)
            if monotonic() < self._next_report_time:
                return
            if self._pipe.poll():
                raise AttemptSupersededError
            self._pipe.send(ProgressMessage(self._stage, self._fraction, self.curve[self._n_sent :]))
            self._n_sent, self._next_report_time = len(self.curve), monotonic() + REPORT_INTERVAL_SECONDS


def serve_jobs(pipe: Connection) -> None:
    configure_logs()
    log_first_compilation()
    for load in (warm_up_learners, warm_up_inference, warm_up_formats, warm_up_inspection, warm_up_training):
        load()
    resolve_name(JOB_HANDLERS["training"])
    gc.freeze()
    pipe.send(READY)
    while True:
        # A stop may arrive just after the job that it was meant for has ended.
        if isinstance(attempt := pipe.recv(), JobAttempt):
            request_id.set(attempt.job_id)
            pipe.send(FinishedMessage(_run_attempt(attempt, ProgressReporter(pipe))))
            gc.collect()


def _run_attempt(attempt: JobAttempt, reporter: ProgressReporter) -> str | None:
    """Run the job's handler and commit its result. Return the error message if it failed."""
    if attempt.kind not in JOB_HANDLERS:
        return f"This worker is too old for a job of the kind {attempt.kind!r}. Upgrade it."
    job_context = JobContext(attempt, reporter.report, reporter.begin_stage)
    try:
        commit = retry_after_outages(lambda: resolve_name(JOB_HANDLERS[attempt.kind])(job_context))
        retry_after_outages(lambda: _commit_result(attempt, commit, reporter.curve))
    except AttemptSupersededError:
        pass
    except MemoryError:
        return "The job ran out of memory. Use fewer rows, columns or estimators, or a larger worker."
    except Exception as error:
        return to_problem_details(error).detail
    return None


def _commit_result(attempt: JobAttempt, commit: CommitCallback, curve: Sequence[Mapping[str, float]]) -> None:
    with begin_write_transaction() as connection:
        attempt.update_job(connection, stage="done", fraction=1, seconds_left=0)
        attempt.extend_curve(connection, curve)
        submitter = connection.scalar(select(jobs.c.submitter).filter_by(id=attempt.job_id))
        current_caller.set(submitter and Caller.model_validate(submitter))
        job_result, splitter = commit(connection), ValueSplitter()
        values = vars(job_result) | {"result": splitter.split_json(job_result.result)}
        attempt.update_job(connection, status="succeeded", finished=get_utc_now(), **values)
        splitter.insert_parts(connection, job_id=attempt.job_id)
