"""Validation and handlers of the evaluation, report and leaderboard jobs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel
from sqlalchemy import Connection

from engine.data.folds import count_split_units
from engine.evaluation.validation import Validation
from engine.inspection.diagnostics.bias_variance import estimate_bias_variance
from engine.learners.context import Context
from engine.metrics.curves import compute_curves
from engine.metrics.predictions import LabeledPredictions
from engine.training.pipeline import score_on_folds
from service.core.errors import InvalidInputError
from service.core.schemas import load_stored
from service.core.settings import get_settings
from service.database.tables import get_utc_now
from service.jobs.context import CommitCallback, JobContext, JobResult
from service.jobs.schemas import JobSpec
from service.models import repository
from service.models.repository import replace_artifact
from service.reports import inspection
from service.reports.board import BOARD_SCORE, BoardScore, ModelComparison
from service.reports.context import ReportContext, resolve_dataset_options
from service.reports.overlap import find_overlap
from service.reports.refitting import open_training_dataset, plan_refit, prepare_refit
from service.reports.rows import load_labeled_rows, validate_dataset
from service.reports.schemas import (
    REPORT_REQUESTS,
    AnyReportRequest,
    BiasVarianceRequest,
    DependenceRequest,
    Evaluation,
    EvaluationRequest,
    ImportanceRequest,
    LeaderboardRequest,
    ReportRequest,
)
from service.training.preparation import resolve_config

ROWS_PER_BATCH = 1 << 15


def validate_evaluation_request(reference: str, request: EvaluationRequest) -> JobSpec:
    report_context, options = ReportContext.from_reference(reference), resolve_dataset_options(request)
    plan = {"model": report_context.name, "options": options.model_dump()}
    return JobSpec(
        "evaluation", request.model_dump(exclude_unset=True), plan, validate_dataset(report_context, options)
    )


def run_evaluation(job_context: JobContext) -> CommitCallback:
    report_context = ReportContext.from_reference(job_context.plan["model"])
    request = load_stored(EvaluationRequest, job_context.plan["options"])
    job_context.begin_stage("reading")
    labeled, model = load_labeled_rows(report_context, request), report_context.model
    job_context.begin_stage("scoring")
    data, predictor, outputs = labeled.data, report_context.predictor, []
    for start in range(0, len(data), ROWS_PER_BATCH):
        job_context.report(start / len(data), None)
        rows = slice(start, start + ROWS_PER_BATCH)
        offset = None if data.offset is None else data.offset[rows]
        outputs.append(predictor.predict(data.values[rows], offset, get_settings().threads))
    predictions = LabeledPredictions.from_data(data, np.concatenate(outputs))
    evaluation = Evaluation(
        model=report_context.name,
        dataset=request.dataset,
        metrics={"method": "dataset", **report_context.metric_set.build_report(predictions)},
        curves=compute_curves(predictions, report_context.metric_set, model.schema.classes),
    )
    if overlap := find_overlap(report_context, data, reads_dataset=True):
        evaluation.metrics["n_training_rows"] = count = int(overlap.is_training_row.sum())
        if 0 < count < len(data):
            evaluation.metrics_on_new_rows = report_context.metric_set.build_report(
                predictions.take(np.flatnonzero(~overlap.is_training_row))
            )
        if request.dataset != report_context.version.dataset_id:
            labeled.warnings.extend(overlap.warnings)
    return lambda _: JobResult(result=evaluation.model_dump(mode="json"), warnings=labeled.warnings)


def validate_report_request(reference: str, body: ReportRequest) -> JobSpec:
    report_context, request = ReportContext.from_reference(reference), body.root
    if isinstance(request, BiasVarianceRequest):
        table = open_training_dataset(report_context, request.dataset)
        resolve_config(*plan_refit(report_context, table), Validation(method="holdout"))
        request = request.model_copy(update={"dataset": table.dataset.id})
    else:
        request = resolve_dataset_options(request)
        if isinstance(request, DependenceRequest):
            inspection.get_feature_index(report_context, request.feature)
        elif request.dataset and (
            not isinstance(request, ImportanceRequest) or request.method == "permutation"
        ):
            validate_dataset(report_context, request)
    plan = {"model": report_context.name, "options": request.model_dump()}
    return JobSpec("report", body.model_dump(exclude_unset=True), plan)


def run_report(job_context: JobContext) -> CommitCallback:
    report_context = ReportContext.from_reference(job_context.plan["model"])
    options = job_context.plan["options"]
    request: AnyReportRequest = load_stored(REPORT_REQUESTS[options["report"]], options)
    job_context.begin_stage(request.report)
    if isinstance(request, BiasVarianceRequest):
        return _run_bias_variance(report_context, request, job_context)
    report: BaseModel
    if isinstance(request, ImportanceRequest):
        report = inspection.get_importance_report(report_context, request)
    elif isinstance(request, DependenceRequest):
        report = inspection.get_dependence_report(report_context, request)
    else:
        report = inspection.get_diagnostics_report(report_context, request)
    result: Mapping[str, Any] = report.model_dump(mode="json")
    return lambda _: JobResult(result=result, warnings=result["warnings"])


def _run_bias_variance(
    report_context: ReportContext, request: BiasVarianceRequest, job_context: JobContext
) -> CommitCallback:
    config, data, context = prepare_refit(report_context, job_context.report, request.dataset)
    report = estimate_bias_variance(config, data, request.refits, context)

    def commit(connection: Connection) -> JobResult:
        replace_artifact(
            connection, report_context.version, inspection.BIAS_VARIANCE, report.model_dump_json().encode()
        )
        return JobResult(result=report.model_dump(mode="json"))

    return commit


def validate_leaderboard_request(reference: str, request: LeaderboardRequest) -> JobSpec:
    if request.validation and request.validation.method in ("none", "out_of_bag", "dataset"):
        raise InvalidInputError(
            "validation.method must be auto, cross_validation, holdout or time for a leaderboard; got "
            f"{request.validation.method}. To score a model on another dataset, request an evaluation."
        )
    if request.validation and request.validation.method == "auto" and request.validation.assume_independent:
        raise InvalidInputError(
            "For a leaderboard, validation.assume_independent needs a method other than auto."
        )
    board = ModelComparison.from_dataset(reference, request.target, request.validation)
    if not board.comparable:
        raise InvalidInputError("No model has been trained on this dataset and target yet. Train some first.")
    if board.splits.validation.method == "none":
        raise InvalidInputError(
            "This dataset has too few rows or groups to split into folds. Compare on a larger one."
        )
    validation = None
    if request.validation:
        newest = board.comparable[-1]
        _, refit_plan = plan_refit(newest, open_training_dataset(newest), board.splits)
        labels = refit_plan.labels
        board.splits.validation.check_size(count_split_units(labels), labels.groups is not None)
        board.splits.validation.build_splits(labels)  # rejects a column that does not divide the rows
        validation = board.splits.validation.model_dump()
    plan = {"dataset": board.dataset, "target": board.target, "validation": validation}
    return JobSpec("leaderboard", request.model_dump(exclude_unset=True), plan)


def run_leaderboard_refit(job_context: JobContext) -> CommitCallback:
    plan = job_context.plan
    requested = plan.get("validation") and load_stored(Validation, plan["validation"])
    board = ModelComparison.from_dataset(plan["dataset"], plan["target"], requested)
    pending = board.models_to_refit
    progress, refitted, warnings = Context(report=job_context.report), {}, []
    for index, report_context in enumerate(pending):
        job_context.begin_stage(f"refitting {report_context.name}")
        report = progress.scale_progress(index / len(pending), (index + 1) / len(pending)).report
        config, data, context = prepare_refit(report_context, report, splits=board.splits)
        if metrics := score_on_folds(
            config, data, board.splits.validation, report_context.metric_set, context
        ):
            refitted[report_context.name] = metrics
        warnings += [f"{report_context.name}: {warning}" for warning in context.warnings]

    def commit(connection: Connection) -> JobResult:
        scores, requested_at = board.metrics_on_same_folds | refitted, get_utc_now() if requested else None
        for report_context in board.comparable:
            if report_context.name in (scores if requested else refitted):
                score = BoardScore(
                    splits=board.splits, metrics=scores[report_context.name], requested_at=requested_at
                )
                repository.replace_artifact(
                    connection, report_context.version, BOARD_SCORE, score.model_dump_json().encode()
                )
        return JobResult(result={"refitted": list(refitted)}, warnings=warnings)

    return commit
