"""Arrow helpers for text columns: normalization, masks and conversion from other types."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Array, Bools

# Missing values in number, date and boolean columns. They may be valid categories: NA is North America.
MISSING_TOKENS = frozenset(
    {"na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing"}
    | {"?", ".", "-", "--", "–", "—"}
    | {"#n/a", "#na", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "<na>", "(null)", "\\n"}
)
# Only software writes these, so they are missing values in category columns too.
MISSING_CODES = frozenset({"#N/A", "<NA>", "\\N"})

PROBE_ROWS = 200


def is_text(dtype: pa.DataType) -> bool:
    return bool(
        pa.types.is_string(dtype) or pa.types.is_large_string(dtype) or pa.types.is_string_view(dtype)
    )


def is_number(dtype: pa.DataType) -> bool:
    return bool(pa.types.is_integer(dtype) or pa.types.is_floating(dtype))


def normalize_text(text: pa.Array) -> pa.Array:
    """Trim whitespace, replace no-break spaces, apply Unicode NFC, and set empty strings to null."""
    text = pc.utf8_trim_whitespace(text)
    if not is_all_true(pc.string_is_ascii(text)):
        text = pc.replace_substring(pc.utf8_normalize(text, "NFC"), "\xa0", " ")
    return set_null(text, pc.equal(pc.binary_length(text), 0))


def set_null(values: pa.Array, condition: pa.Array) -> pa.Array:
    """Return `values` with null where `condition` is true."""
    return pc.if_else(condition, pa.scalar(None, values.type), values) if is_any_true(condition) else values


def is_in(text: pa.Array, tokens: Collection[str]) -> pa.Array:
    return pc.is_in(text, value_set=pa.array(list(tokens), pa.string()))


def is_missing_token(text: pa.Array) -> pa.Array:
    return is_in(pc.ascii_lower(text), MISSING_TOKENS)


def is_any_true(flags: pa.Array) -> bool:
    return bool(pc.any(flags).as_py())


def is_all_true(flags: pa.Array) -> bool:
    return bool(pc.all(flags, min_count=0).as_py())


def to_mask(flags: pa.Array) -> Bools:
    """Convert Arrow booleans to a NumPy mask, with null as False."""
    return np.asarray(pc.fill_null(flags, False), dtype=bool)


def find_unparsed(text: pa.Array, values: pa.Array) -> Array:
    """Return the indices of the rows where `text` is not null but the parsed `values` is."""
    if text.null_count == values.null_count:
        return np.empty(0, np.int64)
    return np.flatnonzero(to_mask(pc.and_(pc.is_valid(text), pc.is_null(values))))


def cast_or_none(values: pa.Array, dtype: pa.DataType) -> pa.Array | None:
    try:
        # Arrow continues slowly to the end after a failure, so try the first rows first.
        values[:PROBE_ROWS].cast(dtype)
        return values.cast(dtype)
    except pa.ArrowInvalid:
        return None


def to_text(values: pa.Array) -> pa.Array:
    """Convert `values` to canonical strings that do not depend on the type: 7 and 7.0 both become "7"."""
    if pa.types.is_floating(values.type):
        values = set_null(values, pc.is_nan(values))
        is_integer = pc.and_(pc.equal(pc.floor(values), values), pc.less(pc.abs(values), 2.0**63))
        integers = pc.if_else(is_integer, values, 0.0).cast(pa.int64())
        return pc.if_else(is_integer, integers.cast(pa.string()), values.cast(pa.string()))
    if pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp(values.type.unit))
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        return pc.replace_substring_regex(values.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return values.cast(pa.string())
