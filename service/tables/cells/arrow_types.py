"""Normalization of Arrow types to int64, float64, bool, string, time, and naive or UTC timestamp."""

import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InvalidDataError
from service.tables.cells.text import cast_or_none, set_null
from service.tables.formatting import format_value

TIMESTAMP = pa.timestamp("us")
UTC_TIMESTAMP = pa.timestamp("us", "UTC")
TIME = pa.time64("us")


def normalize_type(values: pa.Array, name: str) -> pa.Array:
    """Cast `values` to a normalized type. Raise InvalidDataError for column `name` if that fails."""
    try:
        return _convert_values(values, name)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InvalidDataError(
            f"Column {format_value(name)}, of type {values.type}, cannot be read: {error}. "
            "Convert it to numbers or text, or leave it out with `ignore`."
        ) from error


def _convert_values(values: pa.Array, name: str) -> pa.Array:
    dtype = values.type
    if pa.types.is_dictionary(dtype):
        return _convert_values(values.cast(dtype.value_type), name)
    if isinstance(dtype, pa.Bool8Type):
        return values.cast(dtype.storage_type).cast(pa.bool_())
    if isinstance(dtype, pa.UuidType):
        return pa.chunked_array([[value and str(value) for value in values.to_pylist()]], pa.string())
    if isinstance(dtype, pa.BaseExtensionType):
        return _convert_values(values.cast(dtype.storage_type), name)
    if pa.types.is_nested(dtype):
        raise build_nested_error(name)
    if pa.types.is_floating(dtype):
        values = values.cast(pa.float64())
        return set_null(values, pc.is_nan(values))
    if pa.types.is_integer(dtype) or pa.types.is_decimal(dtype):
        # Casting via text rounds a decimal to the nearest float, which Arrow's direct cast does not.
        integers = cast_or_none(values, pa.int64())
        return values.cast(pa.string()).cast(pa.float64()) if integers is None else integers
    if pa.types.is_timestamp(dtype) or pa.types.is_date(dtype) or pa.types.is_time(dtype):
        target = (
            TIME if pa.types.is_time(dtype) else UTC_TIMESTAMP if getattr(dtype, "tz", None) else TIMESTAMP
        )
        return values.cast(options=pc.CastOptions(target, allow_time_truncate=True))
    if pa.types.is_duration(dtype):
        per_second = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[dtype.unit]
        return pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
    return values if pa.types.is_boolean(dtype) else values.cast(pa.string())


def to_encoded_numbers(values: pa.Array) -> pa.Array:
    """Convert normalized, non-text `values` to float64. Dates and times become seconds."""
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.divide(values.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
    return values if values.type == pa.float64() else values.cast(pa.float64(), safe=False)


def build_nested_error(name: str) -> InvalidDataError:
    return InvalidDataError(
        f"Column {format_value(name)} holds lists or objects, so this is not a flat table. "
        "Spread it over plain columns, or leave it out with `ignore`."
    )
