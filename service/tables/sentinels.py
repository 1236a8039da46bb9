"""Sentinels, which are numbers such as -999 that mean a missing value: declared and suspected ones."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from engine.arrays import Array
from engine.model.missing import NUMBER
from engine.model.schema import Column
from service.tables.cells.dates import parse_dates
from service.tables.cells.numbers import parse_numbers
from service.tables.cells.times import parse_times
from service.tables.cells.timezones import localize_dates
from service.tables.formatting import format_count, format_names
from service.tables.schemas import Profile
from service.tables.writing import to_json_values

MIN_SENTINEL_COUNT = 3
MIN_SENTINEL_FRACTION = 0.005
# The gap to the nearest other value, in mean spacings of the other values and as a fraction of their range.
MIN_GAP_SPACINGS = 10
MIN_GAP_FRACTION = 0.05
# A smaller magnitude, such as that of -1, is reported only if several columns have it.
MIN_SINGLE_COLUMN_MAGNITUDE = 99


@lru_cache(maxsize=256)
def normalize_token(token: str, template: Column) -> str:
    """Convert a missing-value token to a plain number or ISO 8601, as the engine parses it, if possible."""
    text = pa.array([token])
    if template.kind == "datetime":
        values = localize_dates(parse_dates(text, template.format, strict=True), template.timezone)
    elif template.kind == "time":
        values = parse_times(text)
    elif template.kind == "number" and not NUMBER.fullmatch(token):
        values = parse_numbers(text, template.format or ".", strict=True).values
    else:
        return token
    return token if values.null_count else str(to_json_values(values)[0])


def find_suspected_sentinel(ordered: Array, distinct_count: int) -> float | None:
    """Return a frequent, isolated negative minimum or all-nines maximum of the sorted array `ordered`."""
    minimum, maximum = float(ordered[0]), float(ordered[-1])
    if distinct_count < 4:
        return None
    if minimum < 0 and minimum.is_integer():
        others = ordered[ordered.searchsorted(ordered[0], "right") :]
        if _is_isolated(minimum, len(ordered), others, distinct_count):
            return minimum
    if maximum.is_integer() and re.fullmatch(r"9{2,}", f"{maximum:.0f}"):
        others = ordered[: ordered.searchsorted(ordered[-1])]
        if _is_isolated(maximum, len(ordered), others, distinct_count):
            return maximum
    return None


def _is_isolated(value: float, row_count: int, others: Array, distinct_count: int) -> bool:
    if not len(others) or row_count - len(others) < max(
        MIN_SENTINEL_COUNT, MIN_SENTINEL_FRACTION * row_count
    ):
        return False
    low, high = float(others[0]), float(others[-1])
    gap = min(abs(low - value), abs(high - value))
    return gap >= (high - low) * max(MIN_GAP_SPACINGS / (distinct_count - 2), MIN_GAP_FRACTION)


def warn_of_sentinels(profiles: Sequence[Profile]) -> Iterator[str]:
    names_by_value = defaultdict(list)
    for profile in profiles:
        if profile.suspected_sentinel is not None:
            names_by_value[profile.suspected_sentinel].append(profile.name)
    for value, names in names_by_value.items():
        if len(names) > 1 or np.abs(value) >= MIN_SINGLE_COLUMN_MAGNITUDE:
            yield (
                f"The value {value:.0f} recurs far from all other values in {format_count(len(names), 'column')}: "
                f"{format_names(names)}. If it means no value, give `missing={value:.0f}`."
            )
