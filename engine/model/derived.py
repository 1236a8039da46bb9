"""Features that a model computes from other features."""

from dataclasses import dataclass
from typing import Literal

from engine.arrays import Array, Floats

# The calendar repeats, weekdays included, every 400 years.
CYCLE_DAYS = 146_097

Part = Literal["weekday", "month", "hour"]


@dataclass(frozen=True, eq=False)
class DatePart:
    """Monday is 0, January is 1, and midnight is 0, in local time. A missing date has missing parts.

    Local time is UTC plus `offsets[k]`, where k is the number of `transitions` at or before the instant.
    """

    source: int
    part: Part
    transitions: tuple[int, ...] = ()  # seconds since 1970 in UTC, ascending
    offsets: tuple[int, ...] = (0,)  # seconds

    @property
    def width(self) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class NonZero:
    """The source, or a missing value where its magnitude is at most `tolerance`."""

    source: int
    tolerance: float

    @property
    def width(self) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class CategoryTable:
    """Numbers looked up by one category or a combination, such as target statistics.

    A row's key is the mixed-radix number, first source first, whose digits are code + 1, or 0 for a missing
    value. A key that is not among `keys` takes the last row of `values`.
    """

    sources: tuple[int, ...]
    radices: tuple[int, ...]
    keys: Array  # int64, ascending
    values: Floats  # [keys + 1, width]
    # The name of each column of `values`, such as "mean" or "count".
    names: tuple[str, ...]

    @property
    def width(self) -> int:
        return len(self.names)
