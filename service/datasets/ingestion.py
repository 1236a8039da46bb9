"""Dataset ingestion. Parsing and serialization come first, so that the single transaction is short."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import IO, Any

import pyarrow as pa
from sqlalchemy import Connection

from service.core.callers import current_caller
from service.database.connection import begin_bulk_write_transaction
from service.database.tables import generate_id, get_utc_now
from service.datasets.chunks import CHUNK_BYTES, POSITIONS_PER_COLUMN, serialize_column
from service.datasets.repository import insert_dataset
from service.datasets.schemas import Dataset, DatasetSummary
from service.tables.blob_store import ByteRange, TemporaryBlobStore
from service.tables.cells.arrow_types import normalize_type
from service.tables.profile import build_profile
from service.tables.reader import ParsedTable, read_table
from service.tables.schemas import Profile, ReadOptions

# Each chunk's row count, and its location in the temporary store.
PackedColumn = list[tuple[int, ByteRange]]


class ChunkWriter(TemporaryBlobStore):
    """Holds a table's chunks until they are inserted."""

    def write_column(self, values: pa.ChunkedArray, summary: Profile) -> PackedColumn:
        return [(n_rows, self.put_blob(content)) for n_rows, content in serialize_column(values, summary)]

    def write_table(
        self, table: pa.Table, warnings: Sequence[str] = (), copied: Sequence[Profile] = ()
    ) -> ParsedTable[PackedColumn]:
        """Write a table whose columns are already typed. Its first columns reuse the profiles `copied`."""
        profiles, columns = [], []
        for name, column, original in zip_longest(table.column_names, table.columns, copied):
            values = normalize_type(column, name)
            profiles.append(
                original.model_copy(update={"name": name}) if original else build_profile(name, values)
            )
            columns.append(self.write_column(values, profiles[-1]))
        return ParsedTable(table.num_rows, profiles, columns, None, list(warnings))

    def insert_table(
        self, connection: Connection, name: str | None, table: ParsedTable[PackedColumn]
    ) -> Dataset:
        dataset_id = generate_id("ds")
        dataset = Dataset(
            id=dataset_id,
            name=name or dataset_id,
            n_rows=table.n_rows,
            created=get_utc_now(),
            uploader=current_caller.get(),
            warnings=table.warnings,
            reading=table.reading,
            columns=table.profiles,
        )
        summary = set(DatasetSummary.model_fields)
        description = {"reading": None} | dataset.model_dump(mode="json", exclude=summary, exclude_none=True)
        insert_dataset(
            connection, dataset.model_dump(include=summary), description, self._iter_batches(table.columns)
        )
        return dataset

    def _iter_batches(self, columns: Sequence[PackedColumn]) -> Iterator[list[dict[str, Any]]]:
        """Yield `dataset_chunks` rows in batches of about CHUNK_BYTES."""
        batch: list[dict[str, Any]] = []
        n_bytes = 0
        for column, chunks in enumerate(columns):
            for position, (n_rows, blob) in enumerate(chunks, column * POSITIONS_PER_COLUMN):
                if n_bytes >= CHUNK_BYTES:
                    yield batch
                    batch, n_bytes = [], 0
                batch.append(
                    {"position": position, "n_rows": n_rows, "content": memoryview(self.get_blob(blob))}
                )
                n_bytes += blob.size
        yield batch


def store_file(name: str | None, file: IO[bytes], options: ReadOptions) -> Dataset:
    """Parse `file` and store it as a new dataset."""
    with ChunkWriter() as writer:
        try:
            table = read_table(file, options, writer.write_column)
        finally:
            pa.default_memory_pool().release_unused()
        with begin_bulk_write_transaction() as connection:
            return writer.insert_table(connection, name, table)
