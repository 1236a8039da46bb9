"""Readers for Parquet and Arrow IPC, whose columns have declared types."""

import base64
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.tables.cells.arrow_types import build_nested_error
from service.tables.cells.text import is_number, is_text
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.limits import build_size_error, check_lengths, check_shape, format_limit, get_limits
from service.tables.names import deduplicate_names
from service.tables.schemas import Reading

BATCH_CELLS = 2**21
STREAM_MAGIC = b"\xff" * 4
# The magic numbers of an LZ4 and a Zstandard frame.
FRAME_MAGICS = (0x184D2204, 0xFD2FB528)


def read_parquet(file: IO[bytes], request: ReadRequest) -> RawTable:
    with _translate_errors("Parquet"):
        parquet = pq.ParquetFile(file)
        metadata, schema = parquet.metadata, parquet.schema_arrow
        check_shape(metadata.num_rows, len(schema))
        groups = [metadata.row_group(n) for n in range(metadata.num_row_groups)]
        if sum(group.total_byte_size for group in groups) > get_limits().max_upload_bytes:
            raise build_size_error()
        # Keep text dictionary-encoded until its size is checked: one long value may repeat in every row.
        text = [
            n for n in range(metadata.num_columns) if parquet.schema.column(n).physical_type == "BYTE_ARRAY"
        ]
        text = [n for n in text if all(_has_dictionary(group.column(n)) for group in groups)]
        parquet = pq.ParquetFile(
            file,
            metadata=metadata,
            read_dictionary=text,
            buffer_size=2**16,
            pre_buffer=False,
            # In nanoseconds, Spark's INT96 timestamps wrap around outside the years 1677 to 2262.
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
        size = max(BATCH_CELLS // max(len(schema), 1), 1024)
        batches = (
            batch for n in range(len(groups)) for batch in parquet.iter_batches(size, [n], use_threads=False)
        )
        return _spool_batches(
            _restore_dictionaries(schema, metadata), batches, Reading(format="parquet"), request
        )


def _restore_dictionaries(schema: pa.Schema, metadata: pq.FileMetaData) -> pa.Schema:
    """Return `schema` with the dictionary types that the writer declared. Arrow restores only text ones."""
    if (encoded := (metadata.metadata or {}).get(b"ARROW:schema")) is None:
        return schema
    declared = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    if declared.names != schema.names:
        return schema
    return pa.schema(
        written if pa.types.is_dictionary(written.type) else read
        for written, read in zip(declared, schema, strict=True)
    )


def read_arrow(file: IO[bytes], request: ReadRequest) -> RawTable:
    _check_decompressed_size(file)
    is_stream = file.read(6) != b"ARROW1"
    file.seek(0)
    with _translate_errors("Arrow"):
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        batches = reader if is_stream else map(reader.get_batch, range(reader.num_record_batches))
        return _spool_batches(reader.schema, batches, Reading(format="arrow"), request)


def read_uncompressed_stream(content: bytes, is_safe: Callable[[pa.Schema], bool]) -> pa.Table | None:
    """Return a zero-copy view of an uncompressed Arrow stream whose schema passes `is_safe`, or None.

    Such a stream cannot expand in memory, so it needs no size checks.
    """
    if not content.startswith(STREAM_MAGIC):
        return None
    words = np.frombuffer(content, "<u4", len(content) // 4)
    if any((words == magic).any() for magic in FRAME_MAGICS):
        return None
    with _translate_errors("Arrow"):
        reader = pa.ipc.open_stream(content)
        if not is_safe(reader.schema):
            return None
        table = reader.read_all()
        table.validate()
    return table


def _spool_batches(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], reading: Reading, request: ReadRequest
) -> RawTable:
    names = dict(enumerate(deduplicate_names(schema.names, request.warnings)))
    # pandas saves the index under this name after rows were dropped.
    names = {
        n: name for n, name in names.items() if name != "__index_level_0__" or not _is_integer(schema, n)
    }
    types = schema.types
    selected = [n for n, name in names.items() if request.is_selected(name)]
    for n in selected:
        dtype = types[n]
        dtype = dtype.value_type if pa.types.is_dictionary(dtype) else getattr(dtype, "storage_type", dtype)
        if pa.types.is_nested(dtype):
            raise build_nested_error(names[n])
    for batch in batches:
        check_shape(request.spool.n_rows + batch.num_rows, len(names))
        request.spool.append(
            batch.num_rows, {n: _expand_values(batch.column(n), n, request) for n in selected}
        )
    value_types = {n: types[n].value_type for n in selected if pa.types.is_dictionary(types[n])}
    categories = {n for n, value_type in value_types.items() if is_text(value_type) or is_number(value_type)}
    text = {n for n in selected if not pa.types.is_null(types[n])}
    return RawTable(names, request.spool.n_rows, reading, declared_text=text, declared_categories=categories)


def _expand_values(values: pa.Array, index: int, request: ReadRequest) -> pa.Array:
    """Expand dictionaries and string views, after checking that the result is within the size limits."""
    # Arrow trusts the offsets in a file, and would read outside its buffers.
    values.validate(full=True)
    is_dictionary = pa.types.is_dictionary(values.type)
    lengths = _get_byte_lengths(values.dictionary if is_dictionary else values)
    if lengths is not None:
        lengths = lengths.take(values.indices) if is_dictionary else lengths
        check_lengths(lengths, request.spool.locate_next_row)
        request.spool.check_capacity(index, pc.sum(lengths).as_py() or 0)
    if is_dictionary:
        return _expand_views(values.dictionary).take(values.indices)
    return _expand_views(values)


def _get_byte_lengths(values: pa.Array) -> pa.Array | None:
    if _is_view(values.type):
        # Each view is 16 bytes, and starts with its length.
        views = np.frombuffer(values.buffers()[1] or b"", np.int32, 4 * (values.offset + len(values)))
        return pa.array(views[4 * values.offset :: 4], mask=np.asarray(values.is_null()))
    has_bytes = is_text(values.type) or values.type in (pa.binary(), pa.large_binary())
    return pc.binary_length(values) if has_bytes else None


def _expand_views(values: pa.Array) -> pa.Array:
    return values.cast(pa.large_binary()) if _is_view(values.type) else values


def _is_view(dtype: pa.DataType) -> bool:
    return dtype in (pa.string_view(), pa.binary_view())


def _is_integer(schema: pa.Schema, index: int) -> bool:
    return bool(pa.types.is_integer(schema.field(index).type))


def _has_dictionary(column: pq.ColumnChunkMetaData) -> bool:
    return not any(encoding.startswith("DELTA") for encoding in column.encodings)


def _check_decompressed_size(file: IO[bytes]) -> None:
    """Enforce the size limits before decompression, since Arrow has none.

    A compressed Arrow buffer is its decompressed size in 8 bytes, followed by a frame.
    """
    total, previous = 0, b""
    while chunk := file.read(2**22):
        words = np.frombuffer(previous + chunk, "<i8", (len(previous) + len(chunk)) // 8)
        sizes = words[:-1][np.isin(words[1:] & 0xFFFFFFFF, FRAME_MAGICS)]
        sizes = sizes[(sizes > 0) & (sizes < 2**44)]  # other matches are data, not frame headers
        if (sizes > get_limits().max_column_bytes).any():
            raise ContentTooLargeError(
                f"A column holds too many bytes once unpacked; {format_limit('max_column_bytes')}."
            )
        total, previous = total + int(sizes.sum()), chunk[-8:]
    if total > get_limits().max_upload_bytes:
        raise build_size_error()
    file.seek(0)


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert the errors that a corrupt file in format `name` causes to InvalidDataError."""
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError, MemoryError) as error:
        if isinstance(error, OSError) and error.errno is not None:  # an I/O error, not a corrupt file
            raise
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InvalidDataError(
            f"The {name} file is damaged or cut short: {reason}. Write it again."
        ) from error
