"""Table storage that is written in row batches and read by column. It spills to disk when large."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from service.core.errors import ContentTooLargeError
from service.tables.blob_store import ByteRange, TemporaryBlobStore
from service.tables.limits import build_size_error, check_shape, format_limit, get_limits

MAX_BYTES_IN_MEMORY = 192 * 2**20


class ColumnSpool:
    """A table's row batches, in order. Every reader fills one, so it enforces the size limits."""

    def __init__(self, blob_store: TemporaryBlobStore) -> None:
        self._blob_store = blob_store
        self._batches: list[tuple[int, dict[int, pa.Array | tuple[pa.Schema, ByteRange]]]] = []
        self.n_rows = 0
        self.column_bytes: Counter[int] = Counter()
        self._n_bytes = 0

    def append(self, n_rows: int, columns: Mapping[int, pa.Array]) -> None:
        """Append a batch of `n_rows` rows. A column that is absent from `columns` is null in it."""
        self.n_rows += n_rows
        check_shape(self.n_rows, len(self.column_bytes.keys() | columns.keys()))
        stored: dict[int, pa.Array | tuple[pa.Schema, ByteRange]] = {}
        for index, values in columns.items():
            size = values.nbytes
            self.check_capacity(index, size)
            self.column_bytes[index] += size
            self._n_bytes += size
            if self._n_bytes <= MAX_BYTES_IN_MEMORY:
                stored[index] = values
            else:
                batch = pa.record_batch([values], ["values"])
                stored[index] = batch.schema, self._blob_store.put_blob(batch.serialize())
        self._batches.append((n_rows, stored))

    def check_capacity(self, index: int, size: int) -> None:
        if self.column_bytes[index] + size > get_limits().max_column_bytes:
            raise ContentTooLargeError(
                f"Column {index + 1} holds too many bytes; {format_limit('max_column_bytes')}."
            )
        if self._n_bytes + size > 2 * get_limits().max_upload_bytes + MAX_BYTES_IN_MEMORY:
            raise build_size_error()

    def locate_next_row(self, row: int) -> str:
        """Describe the location of `row` of the next batch, for an error message."""
        return f"row {self.n_rows + row}"

    def read_column(self, index: int) -> pa.ChunkedArray:
        chunks = [self._read_chunk(n, index) for n in range(len(self._batches))]
        return pa.chunked_array(chunks or [pa.array([], pa.string())])

    def read_batches(self, indices: Sequence[int]) -> Iterator[list[pa.Array]]:
        for n in range(len(self._batches)):
            yield [self._read_chunk(n, index) for index in indices]

    def _read_chunk(self, n: int, index: int) -> pa.Array:
        n_rows, batch = self._batches[n]
        chunk = batch.get(index)
        if isinstance(chunk, tuple):
            return pa.ipc.read_record_batch(self._blob_store.get_blob(chunk[1]), chunk[0]).column(0)
        return pa.nulls(n_rows, pa.string()) if chunk is None else chunk
