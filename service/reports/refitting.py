"""Retraining with a stored version's configuration."""

from engine.data.training_set import TrainingSet
from engine.learners.context import Context, ProgressCallback
from engine.learners.registry import LearnerConfig, resolve
from service.core.errors import ConflictError, NotFoundError
from service.datasets.repository import DatasetReader
from service.encoding.training import EncodingPlan
from service.models.column_order import apply_column_order
from service.reports.board import Splits
from service.reports.context import ReportContext
from service.training.preparation import plan_training, prepare_training
from service.training.schemas import TrainingRequest


def open_training_dataset(report_context: ReportContext, dataset: str | None = None) -> DatasetReader:
    if report_context.version.dataset_id is None:
        raise ConflictError(
            f"{report_context.name} was imported, so it cannot be trained again. Train a model here instead."
        )
    if dataset is not None:
        return DatasetReader.from_reference(dataset)
    try:
        return DatasetReader.from_reference(report_context.version.dataset_id)
    except NotFoundError:
        raise ConflictError(
            f"The dataset of {report_context.name} has been deleted. Name another with `dataset`."
        ) from None


def plan_refit(
    report_context: ReportContext, table: DatasetReader, splits: Splits | None = None
) -> tuple[TrainingRequest, EncodingPlan]:
    """Plan the version's features and resolved parameters, under its own validation or a leaderboard's `splits`."""
    validation = splits.validation if splits else report_context.request.validation
    features = [column.name for column in report_context.header.schema.columns]
    request = report_context.request.model_copy(
        update={"features": features, "ignore": [], "params": report_context.params, "validation": validation}
    )
    group_column = splits.group_column if splits else report_context.summary.group_column
    return request, apply_column_order(plan_training(table, request, group_column), [report_context.version])


def prepare_refit(
    report_context: ReportContext,
    report: ProgressCallback,
    dataset: str | None = None,
    splits: Splits | None = None,
) -> tuple[LearnerConfig, TrainingSet, Context]:
    table = open_training_dataset(report_context, dataset)
    request, plan = plan_refit(report_context, table, splits)
    labeled, context = prepare_training(table, plan, request, report)
    data = labeled.data
    return resolve(request.algorithm, request.params, data.schema, len(data)), data, context
