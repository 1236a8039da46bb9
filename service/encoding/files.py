"""Encoding of a file sent for scoring. It is parsed like an upload, but typed by the model's schema."""

import io
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO

import pyarrow as pa

from engine.errors import InvalidDataError
from service.encoding.columns import CellSource, encode_values
from service.encoding.encoded import CellWarning, EncodedRows
from service.encoding.encoder import FeatureEncoder
from service.tables.blob_store import TemporaryBlobStore
from service.tables.formats.columnar import read_uncompressed_stream
from service.tables.formats.detection import read_raw_table
from service.tables.formats.raw import ReadRequest
from service.tables.formats.spool import ColumnSpool
from service.tables.names import get_name_key, match_columns
from service.tables.schemas import ReadOptions


def encode_file(
    encoder: FeatureEncoder,
    content: bytes | Path | IO[bytes],
    options: ReadOptions,
    keep: Sequence[str] = (),
    batch_rows: int = 65_536,
) -> Iterator[EncodedRows]:
    """Yield at least one batch, with one row per data row of the file. An open file is closed at the end."""
    if isinstance(content, bytes) and (result := encode_number_stream(encoder, content, keep, batch_rows)):
        yield result
        return
    name_keys = {*encoder.columns_by_key, *map(get_name_key, keep)}
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    with file.open("rb") if isinstance(file, Path) else file as opened, TemporaryBlobStore() as blob_store:
        request = ReadRequest(
            options,
            ColumnSpool(blob_store),
            required_keys=name_keys,
            is_invalid_cell=partial(_is_invalid_cell, encoder, options),
        )
        table = read_raw_table(opened, request)
        spool_indices, header = list(table.names), list(table.names.values())
        indices = dict.fromkeys([*match_columns(encoder.names, header), *match_columns(keep, header)])
        selected, names = [spool_indices[index] for index in indices], [header[index] for index in indices]
        decimal = table.reading.decimal or ("." if table.reading.delimiter == "," else None)
        batches = (
            request.spool.read_batches(selected)
            if table.n_rows
            else [[pa.array([], pa.string())] * len(names)]
        )
        n_encoded = 0
        for arrays in batches:
            batch = pa.record_batch(arrays, names)[: table.n_rows - n_encoded]
            for start in range(0, batch.num_rows if table.n_rows else 1, batch_rows):
                source = CellSource(table.locate_row, options, decimal, n_encoded, table.reading)
                encoded = encoder.encode_table(batch[start : start + batch_rows], keep, source=source)
                for warning in request.warnings if n_encoded == 0 else ():
                    encoded.add_warning(CellWarning(None, warning))
                n_encoded += len(encoded.values)
                yield encoded


def _is_invalid_cell(encoder: FeatureEncoder, options: ReadOptions, name: str, cell: str) -> bool:
    column = encoder.columns_by_key.get(get_name_key(name))
    if column is None or column.kind == "category":
        return False
    try:
        encode_values(
            column, pa.array([cell]), CellSource(options=options, decimal=None), lambda warning: None
        )
    except InvalidDataError:
        return True
    return False


def encode_number_stream(
    encoder: FeatureEncoder, content: bytes, keep: Sequence[str], max_rows: int
) -> EncodedRows | None:
    """Encode an uncompressed, all-numeric Arrow stream (the fast path). Return None for any other file."""
    names = [*encoder.names, *keep]

    def is_supported(schema: pa.Schema) -> bool:
        _, present, is_numeric, _ = encoder.get_schema_info(schema)
        has_unique_names = present == names or (len({*present}) == len(present) and {*present} >= {*names})
        return is_numeric and has_unique_names

    table = read_uncompressed_stream(content, is_supported)
    return None if table is None or table.num_rows > max_rows else encoder.encode_table(table, keep)
