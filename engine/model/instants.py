"""Parses ISO 8601 text into the encoded value of a datetime or time column."""

import re
from datetime import UTC, datetime, timedelta

from engine.model.schema import Column
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE, get_offset_table

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
ISO_FORMATS = {
    "datetime": re.compile(r"\d{4}-\d\d-\d\d(?![^Tt ])"),
    "time": re.compile(r"([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,9})?)?\Z"),
}


def parse_iso_seconds(column: Column, text: str) -> float:
    """Return `text` as seconds. Raise ValueError if it is not ISO 8601 or `column.timezone` rejects it."""
    if not ISO_FORMATS[column.kind].match(text):
        raise ValueError(f"{text!r} is not an ISO 8601 {column.kind}")
    if column.kind == "time":
        return (datetime.fromisoformat(f"1970-01-01T{text}Z") - EPOCH) // MICROSECOND / 1e6
    timestamp = datetime.fromisoformat(text)
    offset = timestamp.utcoffset()
    if (offset and column.timezone == NO_TIMEZONE) or (offset is None and column.timezone == MIXED_OFFSETS):
        raise ValueError(f"{text!r} is not valid for the time zone {column.timezone!r}")
    if offset is not None:
        return (timestamp - EPOCH) // MICROSECOND / 1e6
    microseconds = (timestamp.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
    if column.timezone not in ("UTC", NO_TIMEZONE):
        microseconds -= 10**6 * int(
            get_offset_table(column.timezone).get_local_offsets(microseconds // 10**6)
        )
    return microseconds / 1e6
