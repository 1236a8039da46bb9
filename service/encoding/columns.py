"""Encoding of one Arrow column of any type as the kind that the model's schema specifies."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools, Floats, Ints
from engine.errors import InvalidDataError
from engine.model.schema import Column
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE
from service.encoding.categories import CategoryEncoder
from service.tables.cells.arrow_types import normalize_type, to_encoded_numbers
from service.tables.cells.dates import ParsedDates, parse_dates
from service.tables.cells.numbers import PERCENT, cast_numbers, parse_numbers
from service.tables.cells.text import (
    find_unparsed,
    is_any_true,
    is_in,
    is_missing_token,
    is_number,
    is_text,
    normalize_text,
    set_null,
    to_mask,
    to_text,
)
from service.tables.cells.times import parse_times
from service.tables.cells.timezones import find_local_dates, get_declared_timezone, localize_dates
from service.tables.cells.tokens import parse_booleans
from service.tables.formatting import format_value
from service.tables.schemas import Reading, ReadOptions

EXPECTED_VALUES = {
    "number": "a number",
    "boolean": "true or false",
    "datetime": "a date such as 2024-01-31",
    "time": "a time such as 14:05:30",
}


@dataclass(frozen=True)
class CellSource:
    """The origin of cells: how to locate a row in a message, and how the text is formatted."""

    locate_row: Callable[[int], str] = "row {}".format
    options: ReadOptions = field(default_factory=ReadOptions)
    decimal: str | None = "."  # None if the file does not determine it
    first_row: int = 0
    reading: Reading | None = None  # set only for a file

    @property
    def has_plain_numbers(self) -> bool:
        """Whether unformatted numeric text can be cast directly, in every column."""
        return (self.options.decimal or self.decimal) == "." and not self.options.missing


def to_floats(values: pa.Array) -> Floats:
    """Convert typed values to the engine's float64. A float64 array without nulls is not copied."""
    return np.asarray(to_encoded_numbers(values))


def encode_categories(categories: CategoryEncoder, values: pa.Array, name: str) -> Floats:
    values = normalize_type(values, name)
    dictionary = (
        values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    ).dictionary_encode("encode")
    codes = [
        np.nan if text is None else categories.encode_value(text)
        for text in to_text(dictionary.dictionary).to_pylist()
    ]
    indices: Ints = np.asarray(dictionary.indices)
    return np.array(codes, np.float64).take(indices)


def encode_values(
    column: Column, values: pa.Array, source: CellSource, warn: Callable[[str], None]
) -> Floats:
    """Encode a number, boolean, datetime or time column. Raise InvalidDataError for an unparsable cell."""
    if column.kind == "number" and is_number(values.type):
        return to_floats(values)
    declared_type, values = values.type, normalize_type(values, column.name)
    if column.kind == "datetime" and pa.types.is_timestamp(values.type):
        return to_floats(_localize_timestamps(column, values, get_declared_timezone(declared_type), source))
    is_expected_type = pa.types.is_time if column.kind == "time" else pa.types.is_boolean
    if (is_expected_type(values.type) and column.kind != "datetime") or (
        column.kind == "number" and is_number(values.type)
    ):
        return to_floats(values)
    text = values if is_text(values.type) else to_text(values)
    decimal = source.options.decimal or source.decimal or _get_training_decimal(column)
    if column.kind == "number" and decimal != "," and not source.options.missing:
        numbers = cast_numbers(text)
        if numbers is not None:
            _check_workbook_percentages(column, numbers, source)
            return to_floats(numbers)
    text = normalize_text(text)
    text = set_null(
        text, pc.or_(is_missing_token(text), is_in(text, [*source.options.missing, *column.missing]))
    )
    parse = {
        "number": _parse_numbers,
        "boolean": _parse_booleans,
        "datetime": _parse_dates,
        "time": _parse_times,
    }[column.kind]
    parsed = parse(column, text, source, warn)
    for row in find_unparsed(text, parsed)[:1]:
        raise build_cell_error(column, text[row].as_py(), source.locate_row(source.first_row + int(row)))
    return to_floats(parsed)


def build_cell_error(column: Column, value: object, location: str) -> InvalidDataError:
    expected = EXPECTED_VALUES.get(column.kind, "a word or a code")
    if column.kind == "datetime" and column.format:
        expected += f" or one in the order {column.format} (or the file's `date_format`)"
    return InvalidDataError(
        f"Column {format_value(column.name)} has {format_value(value)} in {location}, where {expected} is needed. "
        "Correct it, or leave it empty (null) if it is missing."
    )


def _parse_booleans(
    column: Column, text: pa.Array, source: CellSource, warn: Callable[[str], None]
) -> pa.Array:
    return parse_booleans(text, lenient=True)


def _get_training_decimal(column: Column) -> str | None:
    return (column.format or "").removesuffix(PERCENT) or None


def _choose_decimal(text: pa.Array, trained: str | None, reading: Reading | None) -> str:
    """Return the fallback decimal separator: that of training, unless the file's format implies one."""
    has_comma = is_any_true(pc.match_substring(text, ","))
    if reading and reading.delimiter == ";" and has_comma:
        return ","
    # A workbook's numeric cells always arrive with a point.
    return "." if reading and reading.format == "excel" and not has_comma else trained or "."


def check_percent_signs(column: Column) -> None:
    """Raise InvalidDataError if `column`, which was trained without percent signs, held only fractions."""
    if column.range and max(map(abs, column.range)) <= 1:
        raise InvalidDataError(
            f"Column {format_value(column.name)} has percent signs, but training had plain numbers from "
            f"{column.range[0]:g} to {column.range[1]:g}. Write them as in training, such as 0.12 for 12%."
        )


def check_fractions(column: Column, minimum: float, maximum: float) -> None:
    """Raise InvalidDataError if this range holds only fractions, but `column` was trained on percentages."""
    had_percentages = PERCENT in (column.format or "") and column.range and max(map(abs, column.range)) > 1
    if had_percentages and 0 < max(-minimum, maximum) <= 1:
        raise InvalidDataError(
            f"Column {format_value(column.name)} has plain numbers from {minimum:g} to {maximum:g}, but training had "
            "percent signs, and read 12% as 12. Write the cells as text with their signs, as a CSV export does."
        )


def _check_workbook_percentages(column: Column, numbers: pa.Array, source: CellSource) -> None:
    """Apply `check_fractions` to a workbook, which stores a cell displayed as 12% as 0.12."""
    if source.reading and source.reading.format == "excel" and numbers.null_count < len(numbers):
        check_fractions(column, *pc.min_max(numbers).as_py().values())


def _parse_times(column: Column, text: pa.Array, source: CellSource, warn: Callable[[str], None]) -> pa.Array:
    return parse_times(text)


def _parse_numbers(
    column: Column, text: pa.Array, source: CellSource, warn: Callable[[str], None]
) -> pa.Array:
    explicit, trained = source.options.decimal, _get_training_decimal(column)
    default = explicit or source.decimal or _choose_decimal(text, trained, source.reading)
    numbers = parse_numbers(text, default, strict=bool(explicit))
    if numbers.unresolved and "," in (numbers.decimal, trained):
        is_as_in_training = trained == numbers.decimal and "," in numbers.unresolved
        if not is_as_in_training:
            warn(
                f"{format_value(numbers.unresolved)} could be read two ways; {format_value(numbers.decimal)} was "
                "taken for its decimal mark. Send JSON numbers, or give a file's `decimal`."
            )
    if PERCENT in numbers.signs and PERCENT not in (column.format or ""):
        check_percent_signs(column)
        warn("Training had no percent signs here, and 12% is read as 12. If it had 0.12 for that, send 0.12.")
    if PERCENT not in numbers.signs:
        _check_workbook_percentages(column, numbers.values, source)
    # One-hot encoders produce true and false where the model expects 1 and 0.
    flags = parse_booleans(text)
    return pc.coalesce(numbers.values, flags.cast(numbers.values.type))


def _parse_dates(column: Column, text: pa.Array, source: CellSource, warn: Callable[[str], None]) -> pa.Array:
    pattern = source.options.date_format or column.format
    dates = parse_dates(text, pattern, strict=pattern is not None)
    if dates.unresolved:
        row = source.first_row + pc.index(text, dates.unresolved).as_py()
        raise InvalidDataError(
            f"Column {format_value(column.name)} has {format_value(dates.unresolved)} in {source.locate_row(row)}, "
            "which could have the day or the month first. Write it as 2024-01-31, or give a file's `date_format`."
        )
    if column.timezone == NO_TIMEZONE and dates.offsets is not None:
        _reject_offsets(column, text, to_mask(pc.not_equal(dates.offsets, 0)), source)
    elif column.timezone == MIXED_OFFSETS:
        _reject_offsets(column, text, find_local_dates(dates), source)
    return localize_dates(dates, column.timezone)


def _localize_timestamps(
    column: Column, values: pa.Array, declared_timezone: str, source: CellSource
) -> pa.Array:
    is_local = declared_timezone == NO_TIMEZONE
    if column.timezone == (MIXED_OFFSETS if is_local else NO_TIMEZONE) and declared_timezone != "UTC":
        _reject_offsets(column, to_text(values), to_mask(pc.is_valid(values)), source)
    return localize_dates(ParsedDates(values), column.timezone) if is_local else values


def _reject_offsets(column: Column, text: pa.Array, is_rejected: Bools, source: CellSource) -> None:
    """Raise InvalidDataError for the first cell whose offset, or lack of one, conflicts with `column`."""
    for row in np.flatnonzero(is_rejected)[:1].tolist():
        location = source.locate_row(source.first_row + row)
        if column.timezone == NO_TIMEZONE:
            cell, training, remedy = "a time with an offset", "no time zone", "Send local time without one"
        else:
            cell = f"{format_value(text[row].as_py())} with no offset"
            training, remedy = "different offsets", "Add its offset, such as +02:00"
        raise InvalidDataError(
            f"Column {format_value(column.name)} has {cell} in {location}, but the training times had {training}. "
            f"{remedy}, or upload the training data with `timezone` and train again."
        )
