"""Decoding of the two JSON layouts of a prediction request into rows of cells."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import iadd, itemgetter
from typing import Any

import msgspec
from msgspec.structs import astuple

from engine.errors import InvalidDataError
from engine.model.schema import Column
from service.core.errors import suggest_similar_name
from service.tables.formatting import format_count
from service.tables.names import match_columns

CELL_TYPES = {
    "number": float | None,
    "category": str | int | None,
    "boolean": bool | None,
    "datetime": str | None,
    "time": str | None,
}
USAGE = 'Send {"rows": [{"column": value}]} or {"columns": [...], "data": [[...]]}.'
Rows = Sequence[Sequence[Any]]


class PredictionBody(msgspec.Struct, forbid_unknown_fields=True):
    rows: list[dict[str, Any]] | None = None
    columns: list[str] | None = None
    data: list[tuple[Any, ...]] | None = None

    def __len__(self) -> int:
        return len(self.rows or self.data or ())

    def select_columns(self, names: Sequence[str]) -> Rows:
        """Return each row's cells for the columns `names`, in that order."""
        if not names or not len(self):
            return []
        rows: Sequence[Any] = self.rows or self.data or ()
        keys: Sequence[Any] = names
        if self.columns is not None:
            keys = match_columns(names, self.columns)
            if keys == list(range(len(self.columns))):
                return rows
        cells = map(itemgetter(*keys), rows)
        try:
            return list(zip(cells) if len(keys) == 1 else cells)
        except KeyError:
            return list(_match_row_keys(rows, names))


def _match_row_keys(rows: Sequence[dict[str, Any]], names: Sequence[str]) -> Iterator[list[Any]]:
    """Yield each row's cells in the order of `names`, for rows whose keys do not all match exactly."""
    previous_keys, matched_keys = None, []
    for row_index, row in enumerate(rows):
        if row.keys() != previous_keys:
            previous_keys, keys = row.keys(), list(row)
            matched_keys = [keys[index] for index in match_columns(names, keys, f" from row {row_index}")]
        yield [row[key] for key in matched_keys]


class NumericPredictionBody(PredictionBody):
    rows: None = None
    data: list[tuple[float | None, ...]] | None = None


BODY_DECODER = msgspec.json.Decoder(PredictionBody)
NUMERIC_BODY_DECODER = msgspec.json.Decoder(NumericPredictionBody)


class TypedRowDecoder:
    """Decodes and type-checks well-formed `rows` without building a dict for each row."""

    def __init__(self, columns: Sequence[Column]) -> None:
        fields = [(f"f{n}", CELL_TYPES[column.kind]) for n, column in enumerate(columns)]
        names = {f"f{n}": column.name for n, column in enumerate(columns)}
        self._decode = None
        try:
            row = msgspec.defstruct("Row", fields, rename=names, gc=False)
        except ValueError:  # msgspec rejects quotes, backslashes and control characters in names
            return
        rows: Any = list[row]  # type: ignore[valid-type]
        body: Any = msgspec.defstruct("Rows", [("rows", rows)], forbid_unknown_fields=True, gc=False)
        self._decode = msgspec.json.Decoder(body).decode

    def decode_rows(self, body: bytes) -> Rows | None:
        """Return the rows as tuples, or None if `body` is not well-formed `rows`."""
        if self._decode is None:
            return None
        try:
            rows = self._decode(body).rows
        except ValueError, RecursionError:
            return None
        return list(map(astuple, rows))


def decode_body(content: bytes) -> PredictionBody:
    advice = "For a file, set Content-Type to its format, such as text/csv."
    return _validate_body(decode_json(BODY_DECODER, content, _format_schema_error, advice))


def decode_json[Decoded](
    decoder: msgspec.json.Decoder[Decoded],
    content: bytes | memoryview,
    format_error: Callable[[str], str],
    advice: str,
) -> Decoded:
    """Decode `content`, or raise InvalidDataError.

    `format_error` builds the message for a schema mismatch. `advice` ends the message for invalid JSON.
    """
    try:
        return decoder.decode(content)
    except msgspec.ValidationError as error:
        raise InvalidDataError(format_error(str(error))) from error
    except (ValueError, RecursionError) as error:
        raise InvalidDataError(
            f"The body is not strict JSON: {error}. A missing value is null, never NaN. {advice}"
        ) from error


def decode_numbers(content: bytes) -> PredictionBody | None:
    """Return the body if it is `columns` and `data` with only numbers and nulls. Otherwise return None."""
    try:
        body = NUMERIC_BODY_DECODER.decode(content)
    except ValueError:
        return None
    return _validate_body(body)


def flatten_rows(rows: Iterable[Sequence[Any]]) -> list[Any]:
    # `list.extend` copies a row at a time, whereas `chain` yields each cell.
    return reduce(iadd, rows, [])


def _validate_body(body: PredictionBody) -> PredictionBody:
    if (body.columns is None) != (body.data is None) or (body.rows is None) == (body.data is None):
        raise InvalidDataError(USAGE)
    if body.data and body.columns is not None and set(map(len, body.data)) != {len(body.columns)}:
        row = next(n for n, cells in enumerate(body.data) if len(cells) != len(body.columns))
        raise InvalidDataError(
            f"There are {format_count(len(body.columns), 'column')}, but row {row} has "
            f"{format_count(len(body.data[row]), 'value')}. Give one for each, with null where it is missing."
        )
    return body


def _format_schema_error(error: str) -> str:
    if "unknown field `" in error:
        return (
            f"{error}. {suggest_similar_name(error.split('`')[1], PredictionBody.__struct_fields__)} {USAGE}"
        )
    return f'{error}. For infinity, send "inf" as text.' if "out of range" in error else f"{error}. {USAGE}"
