"""Which rows of a dataset a stored version was trained on."""

from typing import NamedTuple

from engine.arrays import Bools
from engine.data.training_set import TrainingSet
from engine.evaluation.overlap import find_training_rows, warn_about_overlap
from engine.training import artifacts
from service.core.errors import NotFoundError
from service.datasets.repository import DatasetReader
from service.encoding.training import encode_with_schema
from service.reports.context import ReportContext


class Overlap(NamedTuple):
    is_training_row: Bools
    warnings: list[str]


def find_overlap(report_context: ReportContext, data: TrainingSet, *, reads_dataset: bool) -> Overlap | None:
    """Return None for an imported model. Without its dataset, only a version's stored sample is compared."""
    content, dataset_id = report_context.read_artifact(artifacts.SAMPLE), report_context.version.dataset_id
    if content is None or dataset_id is None:
        return None
    training = _read_training_set(report_context, dataset_id) if reads_dataset else None
    is_lower_bound = False
    if training is None:
        sample = artifacts.read_sample(content, data.schema)
        training, is_lower_bound = sample.data, bool(sample.rows[-1] >= len(sample.rows))
    is_training_row = find_training_rows(data, training)
    return Overlap(is_training_row, warn_about_overlap(is_training_row, is_lower_bound=is_lower_bound))


def _read_training_set(report_context: ReportContext, dataset_id: str) -> TrainingSet | None:
    try:
        source, roles = DatasetReader.from_reference(dataset_id), report_context.request.to_column_roles()
        return encode_with_schema(source, report_context.header.schema, roles).data
    except NotFoundError:
        return None
