"""Dataset storage as small single-column Parquet files, so that a reader fetches only what it needs."""

from collections.abc import Iterator
from itertools import pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from service.tables.cells.text import PROBE_ROWS
from service.tables.schemas import Profile

CHUNK_BYTES = 4 * 2**20
MAX_CHUNK_ROWS = 2**17
# A long column's first rows, which every preview reads, are stored in a separate chunk.
HEAD_ROWS = 1000
# Column n's chunks are numbered from n times this.
POSITIONS_PER_COLUMN = 2**14
MAX_DICTIONARY_VALUES = 2**15


def serialize_column(values: pa.ChunkedArray, profile: Profile) -> Iterator[tuple[int, pa.Buffer]]:
    """Yield the row count and the Parquet bytes of each chunk of `values`."""
    size = min(max(CHUNK_BYTES * len(values) // max(values.nbytes, 1), 1), MAX_CHUNK_ROWS)
    size = max(size, len(values) // (POSITIONS_PER_COLUMN - 1) + 1)
    bounds = {*range(0, len(values), size), len(values)}
    if min(size, len(values)) > 16 * HEAD_ROWS:
        bounds.add(HEAD_ROWS)
    for start, stop in pairwise(sorted(bounds)):
        chunk = values[start:stop]
        is_repetitive = profile.distinct <= min(MAX_DICTIONARY_VALUES, len(chunk) // 2)
        chunk = chunk if is_repetitive else _downcast_floats(chunk)
        # With a non-nullable field and one page per chunk, writing is little more than a copy.
        schema = pa.schema([pa.field("values", chunk.type, nullable=chunk.null_count > 0)])
        table = pa.Table.from_arrays([chunk], schema=schema)
        sink = pa.BufferOutputStream()
        pq.write_table(
            table,
            sink,
            use_dictionary=is_repetitive,
            compression="snappy" if profile.type == "category" else "none",
            write_statistics=False,
            store_schema=False,
            write_batch_size=size,
            max_rows_per_page=size,
        )
        yield len(table), sink.getvalue()


def deserialize_chunk(content: bytes) -> list[pa.Array]:
    values = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False).reader.read_column(0)
    return list((values.cast(pa.float64()) if values.type == pa.float32() else values).chunks)


def _downcast_floats(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast float64 `values` to float32 if that is lossless."""
    if values.type != pa.float64():
        return values
    for cells in (values[:PROBE_ROWS], values):
        narrow = cells.cast(pa.float32())
        if not narrow.cast(pa.float64()).equals(cells):
            return values
    return narrow
