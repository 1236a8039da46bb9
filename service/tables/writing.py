"""Serialization of typed columns as strict JSON values, and as CSV that is safe from formula injection."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from engine.arrays import Array
from service.tables.cells.arrow_types import normalize_type
from service.tables.cells.text import is_text, to_text

FORMULA = r"^(\s*[-+=@]|[\t\r])"
# A signed number, or signs with no operand, such as the labels "+", "--" and "+/-".
NO_FORMULA = r"^([-+]((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf)|[-+/]+|[=@])$"


def to_json_values(values: pa.Array) -> list[Any]:
    """Convert to Python values: dates as ISO 8601 (with Z if zoned), and infinities as "inf" and "-inf"."""
    values = normalize_type(values, "")
    if pa.types.is_timestamp(values.type):
        suffix = "Z" if values.type.tz else ""
        return [None if text == "NaT" else text + suffix for text in format_iso_dates(np.asarray(values))]
    if pa.types.is_time(values.type):
        values = to_text(values)
    cells: list[Any] = values.to_pylist()
    if pa.types.is_floating(values.type) and pc.any(pc.is_inf(values)).as_py():
        return [str(cell) if cell in (np.inf, -np.inf) else cell for cell in cells]
    return cells


def format_iso_dates(timestamps: Array) -> list[str]:
    return [text.removesuffix(".000000") for text in np.datetime_as_string(timestamps, "us").tolist()]


def to_csv_bytes(table: pa.Table, *, header: bool = True, escape_formulas: bool = True) -> bytes:
    """Serialize `table`. `escape_formulas` prefixes formula-like cells and names with an apostrophe."""
    names = table.column_names
    columns = [normalize_type(column, name) for name, column in zip(names, table.columns, strict=True)]
    if escape_formulas:
        names = _escape_formulas(pa.array(names, pa.string())).to_pylist()
        columns = [_escape_formulas(column) if is_text(column.type) else column for column in columns]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names), sink, pyarrow.csv.WriteOptions(include_header=header))
    return bytes(sink.getvalue())


def _escape_formulas(text: pa.Array) -> pa.Array:
    is_formula = pc.and_not(
        pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, NO_FORMULA)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", text, ""), text)
