"""Single-pass conversion of numeric cells to a matrix."""

import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from engine.arrays import Array, Floats
from engine.errors import InvalidDataError
from service.tables.cells.text import cast_or_none, is_number

# Arrow converts any mix of these types to one tensor with float64 precision.
TENSOR_TYPE_IDS = {kind.id for kind in (pa.float64(), pa.float32(), pa.int64(), pa.int32())}
PACKING_THRESHOLD = 256


class ArrowSchemaInfo(NamedTuple):
    """A cacheable summary of an Arrow schema. Computing it takes longer than copying a thousand rows."""

    schema: pa.Schema
    names: list[str]
    is_numeric: bool
    has_tensor_types: bool

    @classmethod
    def from_schema(cls, schema: pa.Schema) -> Self:
        types = {arrow_type.id: arrow_type for arrow_type in schema.types}
        return cls(schema, schema.names, all(map(is_number, types.values())), types.keys() <= TENSOR_TYPE_IDS)


def convert_table(table: pa.Table | pa.RecordBatch) -> Floats | None:
    """Convert a table whose types are in TENSOR_TYPE_IDS. Return None unless it is one nonempty batch."""
    batches = table.to_batches() if isinstance(table, pa.Table) else [table]
    if len(batches) != 1 or not table.num_rows:
        return None
    values: Floats = batches[0].to_tensor(null_to_nan=True).to_numpy()
    return values if values.dtype == np.float64 and values.flags.writeable else values.astype(np.float64)


def convert_cells(cells: list[Any], width: int) -> Floats:
    """Convert row-major numbers and nulls to a [rows, width] matrix."""
    if len(cells) > PACKING_THRESHOLD and (numbers := pack_numbers([cells])) is not None:
        return numbers.reshape(-1, width)
    try:
        return np.fromiter(cells, np.float64, len(cells)).reshape(-1, width)
    except OverflowError as error:
        raise InvalidDataError('A number is too large. For infinity, send "inf" as text.') from error


def pack_numbers(rows: Sequence[Sequence[Any]]) -> Floats | None:
    """Convert `rows` over twice as fast as NumPy does. Return None if empty or if a cell is not a number."""
    if not rows or not rows[0]:
        return None
    try:
        packed = bytearray().join(starmap(_get_packer(len(rows[0])), rows))
    except struct.error, OverflowError:
        return None
    return np.ndarray((len(rows), len(rows[0])), np.float64, packed)


@lru_cache(maxsize=64)
def _get_packer(n_numbers: int) -> Callable[..., bytes]:
    return struct.Struct(f"{n_numbers}d").pack


def cast_text_columns(columns: Sequence[pa.Array]) -> Floats | None:
    """Return a [columns, rows] matrix, or None unless every cell is null or an unformatted number."""
    if not columns or any(column.type != pa.string() for column in columns):
        return None
    numbers = cast_or_none(pa.chunked_array(columns), pa.float64())
    return None if numbers is None else np.asarray(numbers).reshape(len(columns), -1)


class DowncastMatrixBuilder:
    """Builds a matrix column by column, in float32 as long as that represents every value exactly.

    The buffer is allocated for float64. Its untouched half uses no physical memory.
    """

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self._wide = np.empty((n_columns, n_rows))
        self._columns: Array = (
            self._wide.ravel().view(np.float32)[: self._wide.size].reshape(self._wide.shape)
        )
        self._n_filled = 0

    @property
    def values(self) -> Array:
        """The matrix, with shape [rows, columns]."""
        return self._columns.T

    def append(self, chunks: Iterable[Floats]) -> None:
        """Append one column, given as consecutive `chunks`."""
        start = 0
        for chunk in chunks:
            cells = self._n_filled, slice(start, start := start + len(chunk))
            with np.errstate(over="ignore"):
                self._columns[cells] = chunk
            if self._columns is not self._wide and not _is_lossless(self._columns[cells], chunk):
                self._widen_to_float64()
                self._columns[cells] = chunk
        self._n_filled += 1

    def _widen_to_float64(self) -> None:
        # In reverse order, so that no column overwrites one that has not moved yet.
        for n in range(self._n_filled, -1, -1):
            with np.errstate(invalid="ignore"):  # the end of the newest column is not filled yet
                self._wide[n] = self._columns[n].copy()
        self._columns = self._wide


def _is_lossless(narrow: Array, wide: Floats) -> bool:
    differs = narrow != wide
    return not differs.any() or not (differs & ~np.isnan(wide)).any()
