"""Reading a file into typed and profiled columns."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import IO

import pyarrow as pa

from engine.errors import InvalidDataError
from service.core.resources import count_usable_cpus
from service.tables.blob_store import TemporaryBlobStore
from service.tables.formats.detection import read_raw_table
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formats.spool import ColumnSpool
from service.tables.formatting import format_count, format_names
from service.tables.names import require_columns
from service.tables.profile import build_profile
from service.tables.schemas import Profile, Reading, ReadOptions
from service.tables.sentinels import warn_of_sentinels
from service.tables.type_inference import ColumnTypeInferrer

# Columns are processed in parallel while their combined text stays under this size.
MAX_PARALLEL_BYTES = 400 * 2**20
# On smaller columns, threads would only contend for the GIL.
MIN_BYTES_PER_THREAD = 2**18
MAX_THREADS = 4
MAX_WARNINGS = 50


@dataclass(frozen=True)
class ParsedTable[Stored]:
    n_rows: int
    profiles: list[Profile]
    columns: list[Stored]
    reading: Reading | None
    warnings: list[str]


def read_table[Stored](
    file: IO[bytes], options: ReadOptions, store: Callable[[pa.ChunkedArray, Profile], Stored]
) -> ParsedTable[Stored]:
    """Parse `file`, then infer each column's type, profile it and pass it to `store`.

    `store` is called once per column, from any thread, so the full table need not be in memory. `file` is
    closed as soon as it is parsed, which frees a temporary file's pages.
    """
    with TemporaryBlobStore() as blob_store:
        request = ReadRequest(options, ColumnSpool(blob_store))
        with file:
            table = read_raw_table(file, request)
        _validate_table(table, options)
        options = _resolve_names(options, list(table.names.values()))
        ignored = set(options.ignore)
        indices = [n for n, name in table.names.items() if name not in ignored]
        if not indices:
            raise InvalidDataError("The file has no columns to keep.")

        def read_column(index: int) -> tuple[Profile, Stored, list[str]]:
            inferrer = ColumnTypeInferrer(index, table, options)
            values = inferrer.convert_column(request.spool.read_column(index)[: table.n_rows])
            summary = build_profile(inferrer.name, values, **inferrer.metadata)
            return summary, store(values, summary), inferrer.warnings

        largest = max(request.spool.column_bytes.values(), default=0) + 8 * table.n_rows
        n_threads = min(
            MAX_THREADS, count_usable_cpus(), MAX_PARALLEL_BYTES // largest, largest // MIN_BYTES_PER_THREAD
        )
        with ThreadPoolExecutor(max(n_threads, 1)) as pool:
            profiles, columns, by_column = zip(*pool.map(read_column, indices), strict=True)
    warnings = [*request.warnings, *warn_of_sentinels(profiles), *chain.from_iterable(by_column)]
    if options.date_format and all(summary.type != "datetime" for summary in profiles):
        warnings.append("No column fits `date_format`.")
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"And {format_count(len(warnings) - MAX_WARNINGS, 'more warning')}."]
    return ParsedTable(table.n_rows, list(profiles), list(columns), table.reading, warnings)


def _validate_table(table: RawTable, options: ReadOptions) -> None:
    names = list(table.names.values())
    if not table.n_rows:
        header = f", only the header {format_names(names)}" if names else ""
        raise InvalidDataError(f"The file has no rows{header}. Send a table with at least one.")
    if options.sheet is not None and table.reading.format != "excel":
        raise InvalidDataError(
            f"`sheet` is for workbooks, and this file is {table.reading.format}. Leave it out."
        )


def _resolve_names(options: ReadOptions, names: list[str]) -> ReadOptions:
    """Return `options` with its column names spelled as in `names`."""
    lists = ("categorical", "numeric", "caseless", "ignore")
    options = options.model_copy(
        update={option: require_columns(getattr(options, option), option, names) for option in lists}
    )
    if conflicts := [name for name in options.numeric if name in options.categorical + options.caseless]:
        raise InvalidDataError(f"{format_names(conflicts)} cannot be both `numeric` and a category.")
    return options
