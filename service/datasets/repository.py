"""Database access for datasets: lookup, reading, insertion and deletion."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import batched
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, delete, func, insert, select

from service.core.callers import Caller, get_restricted_caller
from service.core.concurrency import map_with_prefetch
from service.core.errors import ConflictError, ForbiddenError, NotFoundError, suggest_similar_name
from service.core.pagination import Page, PageRequest
from service.core.settings import get_settings
from service.database.connection import BINARY_RESULTS, begin_read_transaction
from service.database.large_values import ValueSplitter, join_bytes, join_json
from service.database.sqlite_file import begin_delete_transaction
from service.database.tables import dataset_chunks, datasets
from service.datasets.chunks import MAX_CHUNK_ROWS, POSITIONS_PER_COLUMN, deserialize_chunk
from service.datasets.schemas import Dataset, DatasetSummary
from service.tables.formatting import format_value
from service.tables.names import match_columns
from service.tables.schemas import Profile

DATASET_ID = re.compile(r"ds_[0-9a-f]{20}")
MAX_SUGGESTION_NAMES = 1000
CELLS_PER_QUERY = 2**20
COLUMNS_PER_QUERY = 500
# Each thread holds a connection, and a column in memory.
MAX_THREADS = 2


def get_by_reference(connection: Connection, reference: str) -> Dataset:
    """Return the dataset with this id, or else the newest with this name. Raise NotFoundError if none exists."""
    # An id never matches a name, or an upload named after a deleted dataset's id would replace it.
    key = datasets.c.id if DATASET_ID.fullmatch(reference) else datasets.c.name
    # PostgreSQL's text cannot hold a NUL, so no name does.
    if "\0" not in reference:
        query = select(datasets).where(key == reference).order_by(datasets.c.serial.desc()).limit(1)
        if row := connection.execute(query).mappings().first():
            return Dataset.model_validate({**row, **join_json(connection, row["description"])})
    names = connection.scalars(
        select(datasets.c.name).order_by(datasets.c.serial.desc()).limit(MAX_SUGGESTION_NAMES)
    )
    raise NotFoundError(
        f"No dataset has the id or name {format_value(reference)}. {suggest_similar_name(reference, names)}"
    )


def fetch_dataset(reference: str) -> Dataset:
    """Call `get_by_reference` in a new read transaction."""
    with begin_read_transaction() as connection:
        return get_by_reference(connection, reference)


def list_datasets(page: PageRequest, name: str | None) -> Page[DatasetSummary]:
    query = select(datasets.c.serial, *(datasets.c[field] for field in DatasetSummary.model_fields))
    if name is not None:
        query = query.where(datasets.c.name == name)
    with begin_read_transaction() as connection:
        return page.fetch_newest_first(connection, query, datasets.c.serial, DatasetSummary.model_validate)


def delete_dataset(reference: str) -> None:
    """Raise ConflictError if `reference` is a name that has several uploads."""
    with begin_delete_transaction() as connection:
        dataset_id = get_by_reference(connection, reference).id
        other_uploads = select(datasets.c.id).where(datasets.c.name == reference, datasets.c.id != dataset_id)
        if reference != dataset_id and connection.scalar(other_uploads.limit(1)):
            raise ConflictError(
                f"The name {reference!r} has several uploads, so it would mean another if a proxy or client "
                f"retried this request. Delete by id. For the newest: DELETE /v1/datasets/{dataset_id}."
            )
        connection.execute(delete(datasets).filter_by(id=dataset_id))


class ChunkInfo(NamedTuple):
    position: int
    rows: range


class DatasetReader:
    """A TableSource that fetches a stored dataset's values on demand."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._names = [column.name for column in dataset.columns]

    @classmethod
    def from_reference(cls, reference: str) -> Self:
        return cls(fetch_dataset(reference))

    @property
    def columns(self) -> Sequence[Profile]:
        return self.dataset.columns

    def read_column(self, name: str) -> pa.ChunkedArray:
        return next(self.iter_columns([name]))

    def iter_columns(self, names: Sequence[str], rows: range | None = None) -> Iterator[pa.ChunkedArray]:
        """Yield the columns `names`, several short ones per query. Raise InvalidDataError for an absent one."""
        rows = range(self.dataset.n_rows) if rows is None else rows
        selected = [self._select_chunks(column, rows) for column in match_columns(names, self._names)]
        group_size = min(max(CELLS_PER_QUERY // self.dataset.n_rows, 1), COLUMNS_PER_QUERY)
        groups = list(batched(selected, group_size, strict=False))
        for columns in map_with_prefetch(
            partial(self._fetch_columns, rows), groups, min(get_settings().threads, MAX_THREADS)
        ):
            yield from columns

    def read_table(self, names: Sequence[str] | None = None, rows: range | None = None) -> pa.Table:
        names = self._names if names is None else list(dict.fromkeys(names))
        return pa.table(list(self.iter_columns(names, rows)), names)

    def iter_batches(self, names: Sequence[str] | None = None) -> Iterator[pa.Table]:
        rows = range(self.dataset.n_rows)
        for start in rows[::MAX_CHUNK_ROWS]:
            yield self.read_table(names, rows[start : start + MAX_CHUNK_ROWS])

    def locate_row(self, row: int) -> str:
        info = self.dataset.reading
        if info and info.first_line and info.last_line == info.first_line + self.dataset.n_rows - 1:
            return f"row {row} (line {info.first_line + row} of the file)"
        return f"row {row} (counting from 0)"

    @cached_property
    def _chunks(self) -> dict[int, list[ChunkInfo]]:
        """The chunks of each column index, in row order."""
        query = select(dataset_chunks.c.position, dataset_chunks.c.n_rows).filter_by(
            dataset_id=self.dataset.id
        )
        with begin_read_transaction() as connection:
            sizes = connection.execute(query.order_by(dataset_chunks.c.position)).all()
        if not sizes:
            raise self._build_deleted_error()
        by_column: dict[int, list[ChunkInfo]] = {}
        for position, n_rows in sizes:
            chunks = by_column.setdefault(position // POSITIONS_PER_COLUMN, [])
            start = chunks[-1].rows.stop if chunks else 0
            chunks.append(ChunkInfo(position, range(start, start + n_rows)))
        return by_column

    def _select_chunks(self, column: int, rows: range) -> list[ChunkInfo]:
        """Return the chunks that overlap `rows`: at least one, so that an empty range still has a type."""
        chunks = self._chunks[column]
        matches = [chunk for chunk in chunks if chunk.rows.start < rows.stop and rows.start < chunk.rows.stop]
        return matches or chunks[-1:]

    def _fetch_columns(self, rows: range, columns: Sequence[list[ChunkInfo]]) -> list[pa.ChunkedArray]:
        query = select(dataset_chunks.c.position, dataset_chunks.c.content).where(
            dataset_chunks.c.dataset_id == self.dataset.id,
            dataset_chunks.c.position.in_([chunk.position for chunks in columns for chunk in chunks]),
        )
        with begin_read_transaction() as connection:
            stored = connection.execute(query, execution_options=BINARY_RESULTS).all()
            contents = {position: join_bytes(connection, content) for position, content in stored}
        if not contents:
            raise self._build_deleted_error()
        fetched = []
        for chunks in columns:
            combined = pa.chunked_array(
                [array for chunk in chunks for array in deserialize_chunk(contents.pop(chunk.position))]
            )
            cells = combined.slice(rows.start - chunks[0].rows.start, len(rows))
            # A view of a few rows would keep all their chunk in memory.
            fetched.append(cells.take(np.arange(len(cells))) if 2 * len(cells) < len(combined) else cells)
        return fetched

    def _build_deleted_error(self) -> NotFoundError:
        return NotFoundError(f"Dataset {self.dataset.id} has been deleted. Upload it again.")


def insert_dataset(
    connection: Connection,
    summary: Mapping[str, Any],
    description: Mapping[str, Any],
    chunk_batches: Iterable[Sequence[Mapping[str, Any]]],
) -> None:
    """Insert a dataset, with one INSERT per chunk batch. `summary` has the fields of `DatasetSummary`."""
    if not get_settings().uses_sqlite:
        # Held until the commit, so that a concurrent upload of this name is checked against this one.
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(summary["name"]))))
    authorize_dataset_name(connection, summary["name"])
    splitter = ValueSplitter()
    row = {**summary, "description": splitter.split_json(description)}
    connection.execute(insert(datasets), row)
    splitter.insert_parts(connection, dataset_id=summary["id"])
    for batch in chunk_batches:
        splitter = ValueSplitter()
        chunks = [{**chunk, "content": splitter.split_bytes(chunk["content"])} for chunk in batch]
        connection.execute(insert(dataset_chunks).values(dataset_id=summary["id"]), chunks)
        splitter.insert_parts(connection, dataset_id=summary["id"])


def authorize_dataset_name(connection: Connection, name: str) -> None:
    """Raise ForbiddenError unless the caller is an admin or owns the newest dataset called `name`, if any.

    A name resolves to its newest upload. The owner is the key's name and scope rather than its id, so that
    a key can be rotated.
    """
    if (caller := get_restricted_caller()) is None:
        return
    newest = select(datasets.c.uploader).filter_by(name=name).order_by(datasets.c.serial.desc()).limit(1)
    if (stored := connection.scalar(newest)) is None:
        return
    owner = Caller.model_validate(stored)
    if (owner.name, owner.scope) != (caller.name, caller.scope):
        raise ForbiddenError(
            f"The dataset name {name!r} was last used by {owner}, and a new dataset would change what the name "
            "means. Use another `name`, or a key of scope 'admin'."
        )
