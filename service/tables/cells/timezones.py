"""Conversion of dates with and without UTC offsets to timestamps in a column's time zone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE, get_offset_table, is_timezone, is_utc
from service.tables.cells.arrow_types import TIMESTAMP, UTC_TIMESTAMP
from service.tables.cells.dates import ParsedDates
from service.tables.cells.text import to_mask


def get_declared_timezone(arrow_type: pa.DataType) -> str:
    """Return the `timezone` of a column with this Arrow timestamp or date type."""
    name: str | None = getattr(getattr(arrow_type, "value_type", arrow_type), "tz", None)
    if name is None:
        return NO_TIMEZONE
    if not is_timezone(name):
        return MIXED_OFFSETS
    return "UTC" if is_utc(name) else name


def infer_timezone(dates: ParsedDates) -> str:
    """Return the offset that all `dates` share, or else NO_TIMEZONE or MIXED_OFFSETS."""
    offsets = [] if dates.offsets is None else pc.unique(dates.offsets).drop_null().to_pylist()
    if len(offsets) != 1:
        return MIXED_OFFSETS if offsets else NO_TIMEZONE
    hours, minutes = divmod(abs(offsets[0]) // 60, 60)
    name = f"{'-' if offsets[0] < 0 else '+'}{hours:02}:{minutes:02}"
    return "UTC" if not offsets[0] else name if is_timezone(name) else MIXED_OFFSETS


def find_local_dates(dates: ParsedDates) -> Bools:
    """Return a mask of the rows that have a date without an offset."""
    is_date = to_mask(pc.is_valid(dates.values))
    return is_date if dates.offsets is None else is_date & to_mask(pc.is_null(dates.offsets))


def localize_dates(dates: ParsedDates, timezone: str) -> pa.Array:
    """Return UTC timestamps, reading dates without an offset in `timezone`. NO_TIMEZONE leaves them naive."""
    if timezone == NO_TIMEZONE:
        return dates.values
    if is_utc(timezone):
        return dates.values.cast(UTC_TIMESTAMP)
    microseconds = dates.values.cast(TIMESTAMP).cast(pa.int64())
    offsets = get_offset_table(timezone).get_local_offsets(np.asarray(microseconds.fill_null(0)) // 10**6)
    return pc.subtract(microseconds, pa.array(offsets * find_local_dates(dates) * 10**6)).cast(UTC_TIMESTAMP)
