"""Routes for reports, evaluations, thresholds and leaderboards."""

from typing import Annotated

from fastapi import Path, Query, Request

from service.api.dependencies import Paging, Ref, Submission
from service.api.routing import authorize, create_router, require_scope
from service.jobs.schemas import Job
from service.models.schemas import ModelDetail
from service.predictions.resolver import model_resolver
from service.reports import inspection
from service.reports.context import ReportContext
from service.reports.leaderboard import build_leaderboard
from service.reports.limits import acquire_report_permit
from service.reports.schemas import (
    CurvesReport,
    DatasetOptions,
    Dependence,
    DependenceOptions,
    DiagnosticsReport,
    EvaluationRequest,
    Importance,
    ImportanceOptions,
    Leaderboard,
    LeaderboardRequest,
    ReportRequest,
    ThresholdRequest,
)
from service.reports.tasks import (
    validate_evaluation_request,
    validate_leaderboard_request,
    validate_report_request,
)
from service.reports.threshold import publish_with_threshold

router = create_router("/v1", "Reports")

DatasetRef = Annotated[str, Path(description="An id, or a name for its newest upload.")]


@router.get("/models/{ref}/importance", dependencies=[require_scope("train")])
def get_importance(ref: Ref, options: Annotated[ImportanceOptions, Query()]) -> Importance:
    """Rank the columns by importance.

    How much each column matters, largest first.

    Permutation is measured out of bag where there is a bag, and else on the validation folds.

    404: There is no such `dataset`.
    409: It would take too long for a request, or an imported model needs a `dataset`.
    429: Too many reports are running.
    """
    return inspection.get_importance_report(ReportContext.from_reference(ref, in_request=True), options)


@router.get("/models/{ref}/diagnostics", dependencies=[require_scope("train")])
def get_diagnostics(ref: Ref, options: Annotated[DatasetOptions, Query()]) -> DiagnosticsReport:
    """Diagnose an ensemble.

    Why the ensemble works, with a sentence of advice in each section.

    404: There is no such `dataset`.
    409: It would take too long for a request, or an imported model needs a `dataset`.
    429: Too many reports are running.
    """
    return inspection.get_diagnostics_report(ReportContext.from_reference(ref, in_request=True), options)


@router.get("/models/{ref}/partial-dependence", dependencies=[require_scope("train")])
def get_partial_dependence(ref: Ref, options: Annotated[DependenceOptions, Query()]) -> Dependence:
    """Read a column's partial dependence.

    The mean output as one column moves and the others stay as they are.

    404: There is no such `dataset`.
    409: It would take too long for a request, or an imported model needs a `dataset`.
    429: Too many reports are running.
    """
    return inspection.get_dependence_report(ReportContext.from_reference(ref, in_request=True), options)


@router.get("/models/{ref}/curves", dependencies=[require_scope("train")])
def get_curves(ref: Ref) -> CurvesReport:
    """Read a model's curves.

    Tables and curves of the out-of-sample predictions, and the learning curve.

    429: Too many reports are running.
    """
    return inspection.get_curves_report(ReportContext.from_reference(ref, in_request=True))


@router.post("/models/{ref}/reports", status_code=202, dependencies=[require_scope("train")])
async def start_report(ref: Ref, body: ReportRequest, submission: Submission) -> Job:
    """Start a report.

    Queues a report that is too long for a request, or bias and variance. It becomes the job's `result`.

    404: There is no such `dataset`.
    409: `bias_variance` needs a model that was trained here, and its dataset.
    """
    return await submission.submit(lambda: validate_report_request(ref, body))


@router.post("/models/{ref}/evaluations", status_code=202, dependencies=[require_scope("train")])
async def start_evaluation(ref: Ref, body: EvaluationRequest, submission: Submission) -> Job:
    """Evaluate a model on a dataset.

    Queues a job that scores the model on a dataset. Its `result` has `metrics` and `curves`.

    404: There is no such `dataset`.
    """
    return await submission.submit(lambda: validate_evaluation_request(ref, body))


@router.post("/models/{ref}/threshold", status_code=201, dependencies=[require_scope("train")])
def set_threshold(ref: Ref, body: ThresholdRequest, request: Request) -> ModelDetail:
    """Set a decision threshold.

    Adds a version of a two-class model with another `threshold` or `positive_class`, and its metrics under them.

    403: `promote` needs the scope `admin`.
    409: `promote` would break the callers of `live`.
    422: The model does not have two classes, or `positive_class` is not one of them.
    429: Too many reports are running.
    """
    if body.promote:
        authorize(request, "admin")
    with acquire_report_permit():
        version = publish_with_threshold(ReportContext.from_reference(ref), body)
    model_resolver.refresh_model(version.name)
    return version


@router.get("/datasets/{dataset}/leaderboard", dependencies=[require_scope("train")])
def get_leaderboard(
    dataset: DatasetRef,
    page: Paging,
    target: Annotated[str | None, Query(description="Needed where the models have several.")] = None,
    metric: Annotated[str | None, Query(description="By default the task's main one.")] = None,
) -> Leaderboard:
    """Compare a dataset's models.

    The models of one target, best first, with training time, size and latency.
    """
    return build_leaderboard(dataset, target, metric, page)


@router.post("/datasets/{dataset}/leaderboard", status_code=202, dependencies=[require_scope("train")])
async def refit_leaderboard(dataset: DatasetRef, body: LeaderboardRequest, submission: Submission) -> Job:
    """Score a leaderboard on common folds.

    Queues a job that scores, on the board's own folds, the models that were validated in another way.
    """
    return await submission.submit(lambda: validate_leaderboard_request(dataset, body))
