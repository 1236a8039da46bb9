"""Time zones as tables of UTC offsets, so that a stored model needs no time zone database to score."""

import re
from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from engine.arrays import Array, Ints

# A column's `timezone` where no training value had an offset, and where they had different ones.
NO_TIMEZONE, MIXED_OFFSETS = "none", "mixed"
FIXED_OFFSET = re.compile(r"([-+])([01]\d|2[0-3]):([0-5]\d)", re.ASCII)
# Before and after these years, the nearest offset applies.
FIRST_YEAR, LAST_YEAR = 1900, 2100
SECONDS_PER_DAY = 86_400


class OffsetTable(NamedTuple):
    transitions: Ints  # seconds since 1970 in UTC, ascending
    offsets: Ints  # seconds east of UTC: before the first transition, and then from each on
    # Each transition in local time. A repeated or skipped local time takes the offset before it.
    local_transitions: Ints

    def get_local_offsets(self, local_seconds: Array | float) -> Array:
        """Return the UTC offset of each of `local_seconds`, which are seconds since 1970 in local time."""
        return np.asarray(self.offsets[self.local_transitions.searchsorted(local_seconds, "right")])


def is_timezone(name: str) -> bool:
    """Return whether `name` is an IANA name or an offset such as +09:00."""
    try:
        return bool(FIXED_OFFSET.fullmatch(name) or ZoneInfo(name))
    except KeyError, ValueError, OSError:
        return False


def is_utc(timezone: str) -> bool:
    """Return whether a column with this `timezone` has its hours and weekdays computed in UTC."""
    return not get_offset_table(timezone).offsets.any()


@lru_cache(maxsize=64)
def get_offset_table(timezone: str) -> OffsetTable:
    transitions: list[int] = []
    if timezone in ("UTC", NO_TIMEZONE, MIXED_OFFSETS):
        offsets = [0]
    elif match := FIXED_OFFSET.fullmatch(timezone):
        offsets = [int(f"{match[1]}1") * (3600 * int(match[2]) + 60 * int(match[3]))]
    else:
        transitions, offsets = _find_transitions(ZoneInfo(timezone))
    instants, seconds = np.array(transitions, np.int64), np.array(offsets, np.int64)
    return OffsetTable(instants, seconds, instants + np.maximum(seconds[:-1], seconds[1:]))


def _find_transitions(zone: ZoneInfo) -> tuple[list[int], list[int]]:
    """Return the transitions and offsets, which `zoneinfo` does not expose: probe each day, then bisect."""

    def get_offset(instant: int) -> int:
        offset = datetime.fromtimestamp(instant, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    start, stop = (int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) for year in (FIRST_YEAR, LAST_YEAR + 1))
    transitions, offsets = [], [get_offset(start)]
    for instant in range(start, stop, SECONDS_PER_DAY):
        if (offset := get_offset(instant)) != offsets[-1]:
            day = range(instant - SECONDS_PER_DAY, instant + 1)
            transitions.append(
                day[bisect_left(day, True, key=lambda second: get_offset(second) != offsets[-1])]
            )
            offsets.append(offset)
    return transitions, offsets
