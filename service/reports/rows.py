"""Selection of the rows that a report is measured on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.data.training_set import TrainingSet
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.out_of_bag import has_unbiased_bag
from engine.inspection.summary import RowSource
from engine.model.schema import Schema
from engine.training import artifacts
from engine.training.artifacts import TrainingSample
from service.core.errors import ConflictError, InvalidInputError
from service.datasets import repository as datasets
from service.datasets.repository import DatasetReader
from service.encoding.compatibility import check_compatibility
from service.encoding.encoder import FeatureEncoder
from service.encoding.roles import ColumnRoles
from service.encoding.training import LabeledData, encode_with_schema, plan_with_schema
from service.reports.context import ReportContext
from service.reports.overlap import find_overlap
from service.reports.schemas import DatasetOptions
from service.tables.names import require_columns

# In the cost units of `ReportContext.check_cost`.
COST_PER_CELL = 100
COST_PER_BAG_SAMPLE = 15


class SelectedRows(NamedTuple):
    evaluation_set: EvaluationSet
    rows: RowSource
    warnings: list[str]


def validate_dataset(report_context: ReportContext, options: DatasetOptions) -> list[str]:
    """Raise what `load_labeled_rows` would, without reading any feature, and return its warnings."""
    return plan_with_schema(*_open_dataset(report_context, options)).warnings


def load_labeled_rows(report_context: ReportContext, options: DatasetOptions) -> LabeledData:
    """Return all rows of `options.dataset` that have a target."""
    table, schema, roles = _open_dataset(report_context, options)
    report_context.check_cost(COST_PER_CELL * table.dataset.n_rows * len(schema.columns))
    labeled = encode_with_schema(table, schema, roles)
    if table.dataset.id == report_context.version.dataset_id:
        labeled.warnings.append("The model was trained on this dataset, so its metrics here are too good.")
    return labeled


def _open_dataset(
    report_context: ReportContext, options: DatasetOptions
) -> tuple[DatasetReader, Schema, ColumnRoles]:
    assert options.dataset is not None
    table, trained = DatasetReader.from_reference(options.dataset), report_context.request
    for role, name in (("weight", options.weight), ("group", options.group)):
        require_columns([name] if name else [], role, [column.name for column in table.columns])
    roles = ColumnRoles(
        options.target or trained.target,
        weight=options.weight or trained.weight,
        group=options.group or trained.group,
    )
    if report_context.version.task == "ranking" and roles.group is None:
        raise InvalidInputError("A ranking is scored within each query. Name their column with `group`.")
    return table, replace(report_context.header.schema, target=roles.target), roles


def select_labeled_rows(report_context: ReportContext, options: DatasetOptions) -> SelectedRows:
    """Return rows that the estimators were not trained on, or else the training sample with a warning."""
    if options.dataset is not None:
        labeled = load_labeled_rows(report_context, options)
        sampled, warnings = TrainingSample.from_data(labeled.data).data, labeled.warnings
        if options.dataset != report_context.version.dataset_id and (
            overlap := find_overlap(report_context, sampled, reads_dataset=False)
        ):
            warnings += overlap.warnings
        return SelectedRows(EvaluationSet(report_context.predictor, sampled), "dataset", warnings)
    sample, ensemble = _read_stored_sample(report_context), report_context.model.ensemble
    predictor = report_context.predictor
    if (
        ensemble.bagging
        and has_unbiased_bag(ensemble)
        and ensemble.bagging.by_group == (sample.data.groups is not None)
    ):
        report_context.check_cost(COST_PER_BAG_SAMPLE * ensemble.bagging.n_rows * len(ensemble.estimators))
        evaluation_set = EvaluationSet.from_out_of_bag(predictor, sample.data, sample.rows)
        if len(evaluation_set.data):
            return SelectedRows(evaluation_set, "out_of_bag", [])
    warning = (
        "No rows were held out from this model, and its training rows overstate whatever it memorized. "
        "Name other rows with `dataset`, or train with validation."
    )
    return SelectedRows(EvaluationSet(predictor, sample.data), "training", [warning])


def select_unlabeled_rows(report_context: ReportContext, options: DatasetOptions) -> SelectedRows:
    """Return rows for a report that needs only predictions, so a dataset needs no target."""
    if options.dataset is None:
        sample = _read_stored_sample(report_context)
        return SelectedRows(EvaluationSet(report_context.predictor, sample.data), "training", [])
    schema, dataset = report_context.model.schema, datasets.fetch_dataset(options.dataset)
    report_context.check_cost(COST_PER_CELL * dataset.n_rows * len(schema.columns))
    names = [column.name for column in schema.columns] + ([schema.exposure] if schema.exposure else [])
    warnings = check_compatibility(dataset.columns, schema.columns)
    encoded = FeatureEncoder(schema).encode_table(DatasetReader(dataset).read_table(names))
    ones = np.ones(dataset.n_rows)
    data = TrainingSet(schema, encoded.values, ones, ones, offset=encoded.offset)
    sampled = TrainingSample.from_data(data).data
    return SelectedRows(EvaluationSet(report_context.predictor, sampled), "dataset", warnings)


def _read_stored_sample(report_context: ReportContext) -> TrainingSample:
    content = report_context.read_artifact(artifacts.SAMPLE)
    if content is None:
        raise ConflictError(
            f"{report_context.name} was imported, so it came with no rows. Name some with `dataset`."
        )
    return artifacts.read_sample(content, report_context.model.schema)
