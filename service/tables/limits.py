"""Size limits for tables, and the errors for exceeding them."""

from collections.abc import Callable
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import PositiveInt

from service.core.errors import ContentTooLargeError
from service.core.settings import EnvironmentSettings


class TableLimits(EnvironmentSettings):
    max_upload_bytes: PositiveInt = 8 * 2**30  # as sent, and again once decompressed
    max_document_bytes: PositiveInt = 256 * 2**20  # for input that cannot be streamed, such as one JSON value
    max_compression_ratio: PositiveInt = 200  # applies above `max_document_bytes`
    max_column_bytes: PositiveInt = 2**30
    max_line_bytes: PositiveInt = 16 * 2**20
    max_rows: PositiveInt = 100_000_000
    max_columns: PositiveInt = 20_000
    max_cells: PositiveInt = 1_000_000_000
    max_workbook_bytes: PositiveInt = 2**30  # decompressed
    max_sheet_cells: PositiveInt = 40_000_000  # in the rectangle that a sheet's cells span
    max_cell_bytes: PositiveInt = 2**20
    max_json_depth: PositiveInt = 32
    max_classes: PositiveInt = 1000


@cache
def get_limits() -> TableLimits:
    return TableLimits()


def format_limit(limit: str) -> str:
    """Return the clause of an error message that gives the value of `limit` and its environment variable."""
    return f"the limit is {getattr(get_limits(), limit):,}, and TREEVOTE_{limit.upper()} sets it"


def check_shape(n_rows: int, n_columns: int) -> None:
    for count, noun in ((n_columns, "columns"), (n_rows, "rows"), (n_rows * n_columns, "cells")):
        if count > getattr(get_limits(), f"max_{noun}"):
            raise ContentTooLargeError(
                f"The table has {count:,} {noun} or more; {format_limit(f'max_{noun}')}."
            )


def check_cell_sizes(text: pa.Array, locate: Callable[[int], str]) -> None:
    if text.get_total_buffer_size() > get_limits().max_cell_bytes:
        check_lengths(pc.binary_length(text), locate)


def check_lengths(lengths: pa.Array, locate: Callable[[int], str]) -> None:
    if (pc.max(lengths).as_py() or 0) > get_limits().max_cell_bytes:
        raise build_cell_size_error(
            locate(pc.index(pc.greater(lengths, get_limits().max_cell_bytes), True).as_py())
        )


def build_cell_size_error(location: str) -> ContentTooLargeError:
    return ContentTooLargeError(
        f"A cell in {location} has too many bytes, or a quote is not closed; {format_limit('max_cell_bytes')}."
    )


def build_size_error() -> ContentTooLargeError:
    return ContentTooLargeError(
        f"The file has too many bytes, as sent or once unpacked; {format_limit('max_upload_bytes')}."
    )
