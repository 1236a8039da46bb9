"""Listing a search's trials."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from engine.tuning import trials
from service.api.dependencies import JobFromPath, Paging, Ref
from service.api.routing import create_router, require_scope
from service.core.pagination import Page, PageRequest
from service.database.connection import begin_read_transaction
from service.models import repository as models
from service.training.repository import list_trials
from service.training.schemas import TRIALS_ARTIFACT, Trial

router = create_router("/v1", "Tuning")


@router.get("/jobs/{job_id}/trials", dependencies=[require_scope("train")])
def list_job_trials(job: JobFromPath, page: Paging) -> Page[Trial]:
    """List a job's trials.

    By number, also while the job runs. A job without `tune` has none.
    """
    with begin_read_transaction() as connection:
        records = [trial for trial in list_trials(connection, job.id) if trial.params]
    return _paginate_trials(
        [trial if job.is_active else _mark_interrupted(trial, job.status) for trial in records], page
    )


@router.get("/models/{ref}/trials", dependencies=[require_scope("train")])
def list_model_trials(ref: Ref, page: Paging) -> Page[Trial]:
    """List a model's trials.

    The trials of the search that chose its parameters, by number. A model that was not tuned has none.
    """
    with begin_read_transaction() as connection:
        content = models.read_artifact(connection, models.get_version(connection, ref), TRIALS_ARTIFACT)
    return _paginate_trials([trials.TrialRecord(**fields) for fields in orjson.loads(content or b"[]")], page)


def _mark_interrupted(trial: trials.TrialRecord, job_status: str) -> trials.TrialRecord:
    if trial.status != "running":
        return trial
    return replace(trial, status="pruned", seconds=0.0, error=f"The job ended first, as {job_status}.")


def _paginate_trials(records: Sequence[trials.TrialRecord], page: PageRequest) -> Page[Trial]:
    indices, cursor = page.get_index_range(len(records))
    return Page(items=[Trial.from_record(records[index]) for index in indices], next=cursor)
