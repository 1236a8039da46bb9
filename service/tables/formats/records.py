"""The reader for JSON records, JSON Lines, and the other flat JSON layouts of data frames."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TextIO

import pyarrow as pa

from engine.errors import InvalidDataError
from service.tables.cells.arrow_types import build_nested_error
from service.tables.formats.json_values import JsonNumberText, JsonObjectPairs, JsonStreamReader, check_depth
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formatting import format_count, format_names, format_value
from service.tables.limits import check_cell_sizes, check_shape
from service.tables.names import deduplicate_names, get_default_name
from service.tables.schemas import Reading

BATCH_CELLS = 2**18
BATCH_ROWS = 1000


def read_records(text: TextIO, request: ReadRequest) -> RawTable:
    values = JsonStreamReader(text)
    rest = iter(values)
    first = list(islice(rest, 2))
    is_document = not values.is_array and len(first) == 1 and isinstance(first[0], JsonObjectPairs)
    columns = RecordAccumulator(request)
    if is_document:
        columns.add_records(_unwrap_document(first[0]))
    elif first and isinstance(first[0], list):
        columns.add_records(_unwrap_arrays(first[0], chain(first[1:], rest), request))
    else:
        columns.add_records(chain(first, rest))
    names = deduplicate_names([key for key, _ in columns.indices], request.warnings)
    if sparse := [
        names[n] for n, count in sorted(columns.key_counts.items()) if 0 < count < request.spool.n_rows
    ]:
        request.warnings.append(
            f"Some records lack the keys {format_names(sparse)}, whose values are missing there."
        )
    reading = Reading(format="json" if values.is_array or is_document else "jsonl", decimal=".")
    return RawTable(dict(enumerate(names)), request.spool.n_rows, reading, declared_text=columns.text_columns)


class RecordAccumulator:
    """Collects records, whose keys may differ in set and order, into text columns."""

    def __init__(self, request: ReadRequest) -> None:
        self._request = request
        # Column indices by (key, number of earlier occurrences of the key in the record).
        self.indices: dict[tuple[str, int], int] = {}
        self.key_counts: Counter[int] = Counter()
        self.text_columns: set[int] = set()
        self._selected: dict[int, str] = {}

    def add_records(self, records: Iterable[Any]) -> None:
        batch: dict[int, list[Any]] = {}
        n_rows, last_keys, indices = 0, (), []
        for record in records:
            if not isinstance(record, JsonObjectPairs):
                raise InvalidDataError(
                    f"Row {self._request.spool.n_rows + n_rows} of the JSON is not an object. "
                    'Send [{"column": value}, ...], one such object a line, or {"columns": [...], "data": [[...]]}.'
                )
            keys, cells = zip(*record, strict=True) if record else ((), ())
            if keys != last_keys:
                last_keys, indices = keys, self._register_keys(keys)
            for index, cell in zip(indices, cells, strict=True):
                column = batch.setdefault(index, [])
                if len(column) < n_rows:
                    self.key_counts[index] -= n_rows - len(column)
                    column += [None] * (n_rows - len(column))
                column.append(cell)
            n_rows += 1
            if n_rows >= BATCH_ROWS and n_rows * max(len(batch), 16) >= BATCH_CELLS:
                self._flush_batch(batch, n_rows)
                batch, n_rows = {}, 0
        self._flush_batch(batch, n_rows)

    def _register_keys(self, keys: Sequence[str]) -> list[int]:
        check_shape(0, len(keys))
        "".join(keys).encode()  # raises for a lone surrogate, which JSON allows but a name cannot hold
        seen: Counter[str] = Counter()
        indices, n_known = [], len(self.indices)
        for key in keys:
            indices.append(self.indices.setdefault((key, seen[key]), len(self.indices)))
            seen[key] += 1
        if len(self.indices) > n_known:
            check_shape(self._request.spool.n_rows, len(self.indices))
            new = [(n, key) for n, key in zip(indices, keys, strict=True) if n >= n_known]
            is_repeated = len(seen) < len(keys)
            names = deduplicate_names(
                [key for key, _ in self.indices] if is_repeated else [key for _, key in new], []
            )
            for (n, _), name in zip(new, names[-len(new) :], strict=True):
                if self._request.is_selected(name):
                    self._selected[n] = name
                    self.text_columns.add(n)
        return indices

    def _flush_batch(self, batch: dict[int, list[Any]], n_rows: int) -> None:
        arrays = {}
        for index, cells in batch.items():
            types = set(map(type, cells))
            if types & {JsonObjectPairs, list}:
                check_depth(cells)
            if index not in self._selected:
                continue
            self.key_counts[index] += len(cells)
            if types & {JsonObjectPairs, list}:
                raise build_nested_error(self._selected[index])
            if types & {JsonNumberText, bool}:
                self.text_columns.discard(index)
            if bool in types:
                cells = [str(cell).lower() if isinstance(cell, bool) else cell for cell in cells]
            arrays[index] = pa.array(cells + [None] * (n_rows - len(cells)), pa.string())
            check_cell_sizes(arrays[index], self._request.spool.locate_next_row)
        self._request.spool.append(n_rows, arrays)


def _unwrap_document(document: JsonObjectPairs) -> Iterable[Any]:
    """Return the records of a file that is a single JSON object."""
    check_depth(document)
    fields = dict(document)
    names, data = fields.get("columns"), fields.get("data")
    if isinstance(names, list) and isinstance(data, list) and all(isinstance(name, str) for name in names):
        return _to_records(names, data)
    lists = [value for value in fields.values() if isinstance(value, list)]
    tables = [value for value in lists if value and isinstance(value[0], JsonObjectPairs)]
    if len(tables) == 1:
        return tables[0]
    if len(lists) == len(fields) and len(set(map(len, lists))) == 1:
        return _to_records(list(fields), map(list, zip(*lists, strict=True)))
    labels = {tuple(dict(value)) if isinstance(value, JsonObjectPairs) else None for value in fields.values()}
    if len(labels) == 1 and None not in labels:
        # pandas writes {column: {row: value}} by default, and {row: {column: value}} on request.
        if all(key.isdigit() for key in fields):
            return fields.values()
        return _to_records(
            list(fields), ([cell for _, cell in row] for row in zip(*fields.values(), strict=False))
        )
    return [document]


def _unwrap_arrays(first: list[Any], rest: Iterable[Any], request: ReadRequest) -> Iterable[Any]:
    """Return the records of an array of arrays. The `first` array is the header if it is all text."""
    line = request.options.header_line
    if line not in (None, 0, 1):
        raise InvalidDataError(
            "In a JSON array of arrays, `header_line` is 1 for the first array, or 0 for none."
        )
    is_text = all(type(cell) is str for cell in first)
    if line != 0 and (is_text or (line and all(isinstance(cell, str) for cell in first))):
        return _to_records([str(name) or get_default_name(n) for n, name in enumerate(first)], rest)
    if line != 0:
        request.warnings.append(
            "The first array looks like data, so the columns are named column_1, column_2 and so on. "
            "Give `header_line=0` to confirm it, or put an array of names first."
        )
    return _to_records([get_default_name(n) for n in range(len(first))], chain([first], rest))


def _to_records(names: list[str], data: Iterable[Any]) -> Iterator[JsonObjectPairs]:
    for n, cells in enumerate(data):
        if not isinstance(cells, list) or len(cells) != len(names):
            raise InvalidDataError(
                f"Row {n} of the data is not a list of {format_count(len(names), 'value')}: {format_value(cells)}."
            )
        yield JsonObjectPairs(zip(names, cells, strict=True))
