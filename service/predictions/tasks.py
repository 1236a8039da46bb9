"""The job that scores a stored dataset into a new one."""

import weakref
from collections.abc import Iterable, Iterator
from typing import Literal

import pyarrow as pa
from pydantic import Field
from sqlalchemy import Connection

from service.core.errors import ContentTooLargeError
from service.core.resources import get_usable_memory
from service.core.schemas import MAX_NAME_LENGTH, Name, RequestBody, load_stored
from service.database.connection import begin_read_transaction
from service.datasets.ingestion import ChunkWriter
from service.datasets.repository import DatasetReader, authorize_dataset_name
from service.encoding.columns import CellSource
from service.encoding.compatibility import check_compatibility
from service.encoding.encoder import EncodedRows
from service.encoding.warning_log import WarningLog
from service.jobs.context import CommitCallback, JobContext, JobResult
from service.jobs.schemas import JobSpec
from service.predictions import repository
from service.predictions.columns import build_prediction_table
from service.predictions.loaded_model import LoadedModel
from service.predictions.options import MAX_KEEP_COLUMNS, Coverage, PredictionOptions
from service.predictions.plan import PredictionPlan
from service.tables.names import match_columns

SUFFIX = "-scored"
# Storing a table makes several copies of it.
MAX_MEMORY_FRACTION = 0.25


class ScoringRequest(RequestBody):
    dataset: str = Field(description="An id or a name.")
    name: Name | None = Field(
        None, description=f"The new dataset's name. Defaults to the source's plus `{SUFFIX}`."
    )
    keep: list[str] = Field(
        [], max_length=MAX_KEEP_COLUMNS, description="Columns to copy to the new dataset."
    )
    votes: bool | Literal["summary"] = False
    contributions: bool = False
    interval: Coverage | None = None

    def to_options(self) -> PredictionOptions:
        return PredictionOptions.model_validate(self.model_dump(include=set(PredictionOptions.model_fields)))


def validate_scoring(loaded_model: LoadedModel, request: ScoringRequest) -> JobSpec:
    """Validate `request` by scoring the dataset's first row, and return the job's specification."""
    plan = PredictionPlan(loaded_model, request.to_options())
    source = DatasetReader.from_reference(request.dataset)
    check_compatibility(source.columns, loaded_model.encoder.columns)
    first_row = source.read_table(_list_required_columns(plan, source), range(1))
    build_prediction_table(plan, plan.predict_chunk(next(_encode_tables(plan, source, [first_row]))))
    new_name = request.name or source.dataset.name[: MAX_NAME_LENGTH - len(SUFFIX)] + SUFFIX
    with begin_read_transaction() as connection:
        authorize_dataset_name(connection, new_name)
    resolved = {
        "model": loaded_model.reference,
        "dataset": source.dataset.id,
        "new_name": new_name,
        "wishes": plan.options.model_dump(),
    }
    return JobSpec(
        "scoring", {"model": loaded_model.reference, **request.model_dump(exclude_unset=True)}, resolved
    )


def run_scoring(context: JobContext) -> CommitCallback:
    resolved = context.plan
    loaded_model = repository.load_for_serving(repository.resolve_model_key(resolved["model"]))
    plan = PredictionPlan(loaded_model, load_stored(PredictionOptions, resolved["wishes"]))
    context.begin_stage("scoring")
    source = DatasetReader.from_reference(resolved["dataset"])
    warnings = check_compatibility(source.columns, plan.loaded_model.encoder.columns)
    scores, cell_warnings = _score_dataset(plan, source, context)
    warnings += cell_warnings
    context.begin_stage("storing")

    def commit(connection: Connection) -> JobResult:
        dataset = writer.insert_table(connection, resolved["new_name"], packed)
        result = {
            "model": resolved["model"],
            "dataset": dataset.id,
            "name": dataset.name,
            "n_rows": len(scores),
        }
        return JobResult(result=result, warnings=warnings)

    # `commit` may be retried after a database error, so the writer stays open for as long as it exists.
    writer = ChunkWriter()
    weakref.finalize(commit, writer.__exit__)
    keep_indices = match_columns(plan.keep, [profile.name for profile in source.columns])
    packed = writer.write_table(scores, warnings, [source.columns[index] for index in keep_indices])
    return commit


def _score_dataset(
    plan: PredictionPlan, source: DatasetReader, context: JobContext
) -> tuple[pa.Table, list[str]]:
    batches = _encode_tables(plan, source, source.iter_batches(_list_required_columns(plan, source)))
    log = WarningLog()
    tables, n_rows, n_bytes, max_bytes = [], 0, 0, MAX_MEMORY_FRACTION * get_usable_memory()
    for batch in plan.predict_batches(log.record_batches(batches), limited=False):
        tables.append(build_prediction_table(plan, batch))
        n_rows, n_bytes = n_rows + len(batch), n_bytes + tables[-1].nbytes
        progress = n_rows / source.dataset.n_rows
        if n_bytes / progress > max_bytes:
            raise ContentTooLargeError(
                f"The predictions would take about {n_bytes / progress:,.0f} bytes, but this worker's limit is "
                f"{max_bytes:,.0f}. Ask for `votes` as a summary, leave `contributions` out, or score fewer rows."
            )
        context.report(progress, None)
    return pa.concat_tables(tables), log.format_sentences(source.locate_row)


def _list_required_columns(plan: PredictionPlan, source: DatasetReader) -> list[str]:
    stored = [profile.name for profile in source.columns]
    indices = [*match_columns(plan.loaded_model.encoder.names, stored), *match_columns(plan.keep, stored)]
    return [stored[index] for index in indices]


def _encode_tables(
    plan: PredictionPlan, source: DatasetReader, tables: Iterable[pa.Table]
) -> Iterator[EncodedRows]:
    first_row = 0
    for table in tables:
        for start in range(0, len(table), plan.batch_rows):
            cell_source = CellSource(source.locate_row, decimal=None, first_row=first_row + start)
            yield plan.loaded_model.encoder.encode_table(
                table.slice(start, plan.batch_rows), plan.keep, source=cell_source
            )
        first_row += len(table)
