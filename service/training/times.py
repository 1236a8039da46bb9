"""Columns that can put a dataset's rows in time order."""

import re

import numpy as np
import pyarrow.compute as pc

from engine.arrays import Floats, Ints
from engine.errors import InvalidDataError
from engine.evaluation.split_strategy import TimeCandidate
from service.encoding.columns import to_floats
from service.tables.cells.text import is_all_true
from service.tables.formatting import format_value
from service.tables.names import split_words
from service.tables.schemas import Profile, TableSource

# Each candidate costs two small fits.
MAX_CANDIDATE_COUNT = 4
TIME_WORDS = {"date", "datetime", "day", "ds", "dt", "month", "period", "time", "timestamp", "ts", "week"}
# With a time word, or alone, these name the time at which a row was observed.
EVENT_WORDS = {
    "at",
    "created",
    "event",
    "invoice",
    "obs",
    "observation",
    "order",
    "purchase",
    "record",
    "report",
}
EVENT_WORDS |= {"sale", "sales", "snapshot", "trade", "transaction", "utc", "visit", "year"}
# These name an attribute of the subject, or an outcome. New rows are not later in such a column.
ATTRIBUTE_WORDS = {"birth", "birthdate", "birthday", "born", "dob"}
OUTCOME_WORDS = {
    "cancel",
    "closed",
    "due",
    "end",
    "expiry",
    "first",
    "hire",
    "hired",
    "last",
    "since",
    "updated",
}
# Dates written as numbers: YYYYMM, YYYYMMDD, and seconds or milliseconds since 1970.
DATE_NUMBER_RANGES = ((1900_01, 2100_12), (1900_01_01, 2100_12_31), (6e8, 4e9), (6e11, 4e12))
PERIOD = r"^(19|20)\d\d-?(\d\d|Q\d|W\d\d)$"


def list_time_columns(source: TableSource) -> list[str]:
    """Return the columns that hold dates, whatever their type, with the likeliest first."""
    names = [
        profile.name
        for profile in source.columns
        if _has_dates(profile) and ATTRIBUTE_WORDS.isdisjoint(split_words(profile.name))
    ]
    return sorted(names, key=lambda name: not _classify_name(name))[:MAX_CANDIDATE_COUNT]


def read_time_candidates(source: TableSource, rows: Ints) -> list[TimeCandidate]:
    columns = ((name, _read_ordered_values(source, name)) for name in list_time_columns(source))
    return [
        TimeCandidate(name, times[rows], _classify_name(name)) for name, times in columns if times is not None
    ]


def read_times(source: TableSource, name: str) -> Floats:
    """Return a number that orders each row, or NaN where it has no time."""
    if (times := _read_ordered_values(source, name)) is None:
        raise InvalidDataError(
            f"validation.column {format_value(name)} holds text, which has no time order. Upload it with "
            "`date_format`, or with that column in `numeric`."
        )
    return times


def _read_ordered_values(source: TableSource, name: str) -> Floats | None:
    values = source.read_column(name)
    if next(profile.type for profile in source.columns if profile.name == name) != "category":
        numbers = to_floats(values)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    periods = pc.unique(values).drop_null().sort()
    is_ordered = is_all_true(pc.match_substring_regex(periods, PERIOD))
    return to_floats(pc.index_in(values, value_set=periods)) if is_ordered else None


def _has_dates(profile: Profile) -> bool:
    if profile.type == "category":
        return bool(profile.top) and all(re.match(PERIOD, str(count.value)) for count in profile.top or ())
    if (
        isinstance(profile.min, float)
        and isinstance(profile.max, float)
        and _classify_name(profile.name) is not False
    ):
        is_named = not (TIME_WORDS | {"at"}).isdisjoint(split_words(profile.name))
        return is_named and any(
            low <= profile.min and profile.max <= high for low, high in DATE_NUMBER_RANGES
        )
    return profile.type == "datetime"


def _classify_name(name: str) -> bool | None:
    """Return whether `name` denotes the time of the observation, or None if it does not say."""
    words = set(split_words(name))
    return True if words <= TIME_WORDS | EVENT_WORDS else None if words.isdisjoint(OUTCOME_WORDS) else False
