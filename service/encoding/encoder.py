"""Encoding of JSON rows, columns and Arrow tables as the feature matrix of a model's schema."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from engine.arrays import Floats
from engine.errors import InvalidDataError
from engine.model.instants import parse_iso_seconds
from engine.model.missing import build_sentinel_matrix
from engine.model.schema import Column, Schema
from engine.model.timezones import get_offset_table
from service.encoding.bodies import Rows, TypedRowDecoder, decode_body, decode_numbers, flatten_rows
from service.encoding.categories import UNSEEN, CategoryEncoder
from service.encoding.columns import CellSource, build_cell_error, encode_categories, encode_values
from service.encoding.encoded import CellWarning, EncodedRows
from service.encoding.matrices import (
    ArrowSchemaInfo,
    cast_text_columns,
    convert_cells,
    convert_table,
    pack_numbers,
)
from service.encoding.outliers import OutlierDetector
from service.tables.cells.arrow_types import normalize_type
from service.tables.cells.dates import YEAR_DAY_MONTH
from service.tables.formatting import format_count, format_value
from service.tables.names import get_name_key, match_columns

__all__ = ["EncodedRows", "FeatureEncoder", "compute_log_exposure"]

MAX_WARNINGS_PER_COLUMN = 10
MAX_EXAMPLE_LENGTH = 24
UNSEEN_MESSAGE = "not seen in training, treated as missing"
MISSING_MESSAGE = "missing, where training had none"
JSON_SOURCE = CellSource(decimal=None)
NUMBER_TYPES = {float, int, bool, type(None)}
CODE_TYPES = {str, int, type(None)}
BOOLEANS = {False: 0.0, True: 1.0, None: math.nan}


class FeatureEncoder:
    """Encodes the input of one model. Built once per model, and thread-safe."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.columns = schema.columns + ((Column(schema.exposure),) if schema.exposure else ())
        self.names = [column.name for column in self.columns]
        self.columns_by_key = {get_name_key(column.name): column for column in self.columns}
        self._categories = {
            n: CategoryEncoder(column) for n, column in enumerate(self.columns) if column.kind == "category"
        }
        self._lookups = [
            (n, self._build_lookup(n)) for n, column in enumerate(self.columns) if column.kind != "number"
        ]
        self._number_indices = [n for n, column in enumerate(self.columns) if column.kind == "number"]
        self.is_all_numeric = not self._lookups
        self._sentinels = list(build_sentinel_matrix(self.columns))
        self._outliers = OutlierDetector(schema.columns)
        self._row_decoder = TypedRowDecoder(self.columns)
        self._schema_info = ArrowSchemaInfo.from_schema(pa.schema([]))

    def _build_lookup(self, index: int) -> Callable[[Any], float]:
        """Return a function that encodes a canonical cell of column `index`, and raises for any other."""
        column = self.columns[index]
        if column.kind == "category":
            return self._categories[index].exact_codes.__getitem__
        if column.kind == "boolean":
            return BOOLEANS.__getitem__
        get_offset_table(column.timezone)  # built now, and not during the first request
        if column.format and YEAR_DAY_MONTH.search(column.format):
            return {None: math.nan}.__getitem__
        return lambda text: math.nan if text is None else parse_iso_seconds(column, text)

    def encode_json(self, content: bytes, keep: Sequence[str] = ()) -> EncodedRows:
        """Encode a JSON body of `rows`, or of `columns` and `data`. `keep` names the passthrough columns."""
        if not keep and (rows := self._row_decoder.decode_rows(content)) is not None:
            return self._encode_rows(rows, are_typed=True)
        numbers = decode_numbers(content) if self.is_all_numeric and not keep else None
        body = decode_body(content) if numbers is None else numbers
        encoded = self._encode_rows(body.select_columns(self.names), are_typed=numbers is not None)
        encoded.passthrough = {name: flatten_rows(body.select_columns([name])) for name in keep} or None
        return encoded

    def encode_columns(self, columns: Mapping[str, Sequence[Any]]) -> EncodedRows:
        """Encode a mapping from column names to lists of JSON values."""
        provided = list(columns.values())
        ordered = [provided[index] for index in match_columns(self.names, list(columns))]
        if len(set(map(len, ordered))) > 1:
            raise InvalidDataError("The columns differ in length. Give each one value for every row.")
        if self.is_all_numeric and (numbers := pack_numbers(ordered)) is not None:
            return self.encode_matrix(np.ascontiguousarray(numbers.T))
        return self._encode_rows(list(zip(*ordered, strict=True)), are_typed=False)

    def encode_matrix(self, values: Floats) -> EncodedRows:
        """Wrap `values` that are already numeric, with columns in the order of `names`."""
        return self._finalize_rows(EncodedRows(values), JSON_SOURCE)

    def encode_table(
        self,
        table: pa.Table | pa.RecordBatch,
        keep: Sequence[str] = (),
        first_row: int = 0,
        source: CellSource | None = None,
    ) -> EncodedRows:
        """Encode an Arrow table. `keep` names the passthrough columns; warnings count rows from `first_row`."""
        source = source or (CellSource(decimal=None, first_row=first_row) if first_row else JSON_SOURCE)
        _, present, _, is_plain = self.get_schema_info(table.schema)
        inputs = table if present == self.names else table.select(match_columns(self.names, present))
        is_plain = self.is_all_numeric and (
            is_plain or ArrowSchemaInfo.from_schema(inputs.schema).has_tensor_types
        )
        if is_plain and (values := convert_table(inputs)) is not None:
            encoded = EncodedRows(values)
        else:
            encoded = EncodedRows(np.empty((table.num_rows, len(self.names))))
            arrays = dict(enumerate(inputs.columns))
            # Cast them in one call, since each call costs more than casting a thousand cells.
            if source.has_plain_numbers and isinstance(inputs, pa.RecordBatch):
                numbers = cast_text_columns([arrays[n] for n in self._number_indices])
                if numbers is not None:
                    encoded.values[:, self._number_indices] = numbers.T
                    arrays = {n: arrays[n] for n, _ in self._lookups}
            for n, array in arrays.items():
                encoded.values[:, n] = self._encode_array(n, array, source, encoded)
        if keep:
            encoded.passthrough = dict(
                zip(keep, map(table.column, match_columns(keep, present)), strict=True)
            )
        return self._finalize_rows(encoded, source)

    def get_schema_info(self, schema: pa.Schema) -> ArrowSchemaInfo:
        """Return the summary of `schema`. The last is cached, since a client repeats the same schema."""
        info = self._schema_info
        if not info.schema.equals(schema):
            info = self._schema_info = ArrowSchemaInfo.from_schema(schema)
        return info

    def _encode_rows(self, rows: Rows, *, are_typed: bool) -> EncodedRows:
        """Encode canonical values by lookup. A column with any other value is parsed as in a file."""
        if self.is_all_numeric and are_typed and (numbers := pack_numbers(rows)) is not None:
            return self._finalize_rows(EncodedRows(numbers), JSON_SOURCE)
        cells, width = flatten_rows(rows), len(self.columns)
        irregular: dict[int, list[Any]] = {}
        for n, lookup in self._lookups:
            column = cells[n::width]
            try:
                # True and 1.0 equal 1 as dict keys, so the lookup is valid only for CODE_TYPES.
                if are_typed or n not in self._categories or set(map(type, column)) <= CODE_TYPES:
                    cells[n::width] = map(lookup, column)
                    continue
            except KeyError, TypeError, ValueError:
                pass
            irregular[n], cells[n::width] = column, [0.0] * len(column)
        if not are_typed and not set(map(type, cells)) <= NUMBER_TYPES:
            for n in range(width):
                if not set(map(type, column := cells[n::width])) <= NUMBER_TYPES:
                    irregular[n], cells[n::width] = column, [0.0] * len(column)
        encoded = EncodedRows(convert_cells(cells, width))
        for n, column in irregular.items():
            encoded.values[:, n] = self._encode_irregular(n, column, encoded)
        return self._finalize_rows(encoded, JSON_SOURCE)

    def _encode_irregular(self, n: int, cells: list[Any], encoded: EncodedRows) -> Floats:
        """Encode the JSON `cells` of column `n`, some of which the lookup could not handle."""
        column = self.columns[n]
        for row, cell in enumerate(cells):
            if isinstance(cell, list | dict):
                raise build_cell_error(
                    column, "a list" if isinstance(cell, list) else "an object", f"row {row}"
                )
        text = [None if cell is None else _format_json_value(cell) for cell in cells]
        if n in self._categories:
            code = self._categories[n].encode_value
            codes = np.array([math.nan if cell is None else code(cell) for cell in text])
            return self._replace_unseen(column, codes, cells.__getitem__, JSON_SOURCE, encoded)
        # A JSON number is unambiguous, whatever the format of the text cells in its column.
        is_number = np.array([column.kind == "number" and type(cell) is float for cell in cells], bool)
        values = self._encode_array(
            n, pa.array(text, pa.string(), mask=is_number), JSON_SOURCE, encoded
        ).copy()
        values[is_number] = [cells[row] for row in np.flatnonzero(is_number)]
        return values

    def _encode_array(self, n: int, array: pa.Array, source: CellSource, encoded: EncodedRows) -> Floats:
        column = self.columns[n]
        if n not in self._categories:
            return encode_values(
                column, array, source, lambda message: encoded.add_warning(CellWarning(column.name, message))
            )
        array = normalize_type(array, column.name)
        codes = encode_categories(self._categories[n], array, column.name)
        return self._replace_unseen(column, codes, lambda row: array[row].as_py(), source, encoded)

    def _replace_unseen(
        self,
        column: Column,
        codes: Floats,
        get_cell: Callable[[int], object],
        source: CellSource,
        encoded: EncodedRows,
    ) -> Floats:
        """Replace UNSEEN in `codes` with NaN, and add the counts and warnings to `encoded`."""
        rows = np.flatnonzero(codes == UNSEEN)
        if len(rows):
            codes[rows] = math.nan
            encoded.unseen = encoded.unseen or {}
            encoded.unseen[column.name] = len(rows)
            first_row = source.first_row + int(rows[0])
            example = format_value(get_cell(int(rows[0])), MAX_EXAMPLE_LENGTH)
            encoded.cell_warnings.append(
                CellWarning(column.name, UNSEEN_MESSAGE, len(rows), first_row, example)
            )
            for nth, row in enumerate(rows[:MAX_WARNINGS_PER_COLUMN].tolist(), 1):
                message = (
                    f"{format_value(get_cell(row))} was not seen in training, and is treated as missing."
                )
                if nth == MAX_WARNINGS_PER_COLUMN < len(rows):
                    message += f" The column has {format_count(len(rows) - nth, 'more unseen value')}."
                encoded.add_row_warning(source.first_row + row, column.name, message)
        return codes

    def _finalize_rows(self, encoded: EncodedRows, source: CellSource) -> EncodedRows:
        """Replace sentinels with NaN, split off the exposure, and warn about missing values and outliers."""
        for sentinels in self._sentinels:
            encoded.values = np.where(encoded.values == sentinels, math.nan, encoded.values)
        if self.schema.exposure:
            encoded.offset = compute_log_exposure(encoded.values[:, -1], self.schema.exposure, source)
            encoded.values = np.ascontiguousarray(encoded.values[:, :-1])
        if not self._outliers.is_within_bounds(encoded.values):
            self._count_missing(encoded, source)
            for warning in self._outliers.find_outliers(encoded.values, source.first_row):
                encoded.add_warning(warning)
        return encoded

    def _count_missing(self, encoded: EncodedRows, source: CellSource) -> None:
        is_missing = np.isnan(encoded.values)
        counts = is_missing.sum(axis=0)
        for n in np.flatnonzero(counts).tolist():
            column = self.columns[n]
            unseen = (encoded.unseen or {}).get(column.name, 0)
            if not (count := int(counts[n]) - unseen):
                continue
            encoded.missing = encoded.missing or {}
            encoded.missing[column.name] = count
            if not column.had_missing:
                row = None if unseen else source.first_row + int(is_missing[:, n].argmax())
                encoded.cell_warnings.append(CellWarning(column.name, MISSING_MESSAGE, count, row))
                encoded.add_row_warning(
                    row,
                    column.name,
                    f"This column is null in {format_count(count, 'row')}, and had no missing values in training. "
                    "At each split such a row goes the way that most training rows went.",
                )


def compute_log_exposure(exposure: Floats, name: str, source: CellSource) -> Floats:
    for row in np.flatnonzero(~((exposure > 0) & np.isfinite(exposure)))[:1]:
        value = "missing" if np.isnan(exposure[row]) else f"{exposure[row]:g}"
        raise InvalidDataError(
            f"The exposure {format_value(name)} is {value} in {source.locate_row(source.first_row + int(row))}. "
            "It must be a finite number above 0."
        )
    return np.log(exposure)


def _format_json_value(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(cell).removesuffix(".0" if isinstance(cell, float) else "")
