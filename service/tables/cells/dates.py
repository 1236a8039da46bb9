"""Parsing of common date formats to microseconds: in UTC if a date has an offset, otherwise naive."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc

from engine.model.instants import EPOCH, MICROSECOND
from service.tables.cells.arrow_types import TIMESTAMP, UTC_TIMESTAMP
from service.tables.cells.text import cast_or_none, is_all_true, set_null

DAY_FIRST = "%d/%m/%Y"
MONTH_FIRST = "%m/%d/%Y"
NO_DATE = -(2**63)
BATCH_SIZE = 2**16

MONTH_NAMES = "january february march april may june july august september october november december"
MONTHS = {name[:size]: n for n, name in enumerate(MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
DATE = re.compile(
    r"""(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},?\ )?
    (?P<first>\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?P<sep>\.\ |[-/.\ ])
    (?P<second>\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?(?:(?P=sep)|,?\ )
    (?P<third>\d{4}|\d\d?)
    (?:(?:t|,?\ {1,2})(?P<hour>\d\d?)
       (?:(?=\ ?[ap]m)|:(?P<minute>\d\d)(?::(?P<seconds>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?)
       \ ?(?P<ampm>[ap]m)?\ ?(?P<utc>z|utc|gmt)?(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?""",
    re.VERBOSE | re.ASCII,
)
ISO_OFFSET = r"(?P<offset>Z|[-+]\d\d(?::?\d\d)?)$"
# Matches a strptime pattern under which text that looks like ISO 8601 has day and month swapped.
YEAR_DAY_MONTH = re.compile("%[Yy].*%d.*%m")
DAY_AND_TIME = r"^(?P<day>\d+[-/.]\d+[-/.]\d+)[ T](?P<time>\d\d?:.*)$"
# The SAS, C ctime and compact ISO 8601 formats, each with a replacement that DATE matches.
FORMAT_REWRITES = (
    (re.compile(r"(\d\d?)([a-z]{3})(\d{4})(?:[: ](\d\d:.+))?"), r"\1 \2 \3 \4"),
    (re.compile(r"[a-z]{3} ([a-z]{3}) +(\d\d?) ([\d:]{8}(?: utc| gmt| [-+]\d{4})?) (\d{4})"), r"\2 \1 \4 \3"),
    (re.compile(r"(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)(.*)"), r"\1-\2-\3 \4:\5:\6\7"),
)


@dataclass(frozen=True)
class ParsedDates:
    values: pa.Array  # null where the text is not a date
    format: str | None = None  # None if no date depends on the order of day and month
    # An example such as 01/02/2024, if no value in the column determines the order of day and month.
    unresolved: str | None = None
    # Seconds east of UTC, and null for a date without an offset. None if no date has one.
    offsets: pa.Array | None = None
    # An example that a different `date_format` would parse as a different day.
    ambiguous: str | None = None


def parse_dates(text: pa.Array, pattern: str | None = None, *, strict: bool = False) -> ParsedDates:
    """Parse `text` with the strptime `pattern`, if any, and the built-in formats.

    Unless `strict`, the values may override the pattern's order of day and month.
    """
    if not (pattern and YEAR_DAY_MONTH.search(pattern)):
        if (values := cast_or_none(text, TIMESTAMP)) is not None:
            return ParsedDates(values)
        if (values := cast_or_none(text, UTC_TIMESTAMP)) is not None:
            return ParsedDates(values.cast(TIMESTAMP), offsets=_parse_iso_offsets(text))
    distinct = pc.unique(text).drop_null()
    is_custom = pattern not in (None, DAY_FIRST, MONTH_FIRST)
    day_first, month_first, offsets = (
        _parse_in_batches(distinct, pattern) if is_custom else _parse_days_and_times(distinct)
    )
    margin = month_first.null_count - day_first.null_count
    differs = pc.not_equal(
        day_first.cast(pa.int64()).fill_null(NO_DATE), month_first.cast(pa.int64()).fill_null(NO_DATE)
    )
    example = next(iter(distinct.filter(differs)[:1].to_pylist()), None)
    # Dates with dots are always day-first.
    suggests_day_first = bool(example and (re.match(r"\d+\.", example) or _is_monthly_series(day_first)))
    expected = _is_day_first(pattern) if pattern else suggests_day_first
    is_day_first = margin > 0 if margin and not strict else expected
    indices = pc.index_in(text, value_set=distinct)
    chosen, other = (day_first, month_first) if is_day_first else (month_first, day_first)
    values = chosen.take(indices)
    offsets = (
        None if offsets.null_count == len(offsets) else set_null(offsets.take(indices), pc.is_null(values))
    )
    if pattern and is_day_first == expected:
        return ParsedDates(values, pattern, offsets=offsets)
    if example is None:
        return ParsedDates(values, offsets=offsets)
    ambiguous = example
    if margin:
        # The order is determined, but the first number may still be a two-digit year.
        proofs = distinct.filter(pc.and_(pc.is_valid(chosen), pc.is_null(other)))[:1].to_pylist()
        ambiguous = next((proof for proof in proofs if not re.search(r"\d{4}", proof)), None)
    unresolved = None if margin or is_day_first else example
    return ParsedDates(values, DAY_FIRST if is_day_first else MONTH_FIRST, unresolved, offsets, ambiguous)


def _is_monthly_series(dates: pa.ChunkedArray) -> bool:
    """Return whether `dates` are first days of months in several years. Swapped, all would be in January."""
    dates = dates.drop_null()
    return bool(pc.unique(pc.day(dates)).to_pylist() == [1] and len(pc.unique(pc.year(dates))) > 1)


def _parse_iso_offsets(text: pa.Array) -> pa.Array:
    """Return the UTC offsets of ISO 8601 `text` in which every date has one, usually the same."""

    def parse_offsets(suffixes: list[str]) -> pa.Array:
        return pa.array([_parse_date(f"1970-01-01 0:00{suffix}")[2] for suffix in suffixes], pa.int64())

    first = re.findall(ISO_OFFSET, text.drop_null()[0].as_py())
    has_first = pc.ends_with(text, first[0])
    if is_all_true(has_first):
        return pc.multiply(has_first.cast(pa.int64()), parse_offsets(first)[0])
    suffixes = pc.struct_field(pc.extract_regex(pc.utf8_slice_codeunits(text, -6), ISO_OFFSET), "offset")
    distinct = pc.unique(suffixes).drop_null()
    return parse_offsets(distinct.to_pylist()).take(pc.index_in(suffixes, value_set=distinct))


def _parse_days_and_times(tokens: pa.Array) -> list[pa.ChunkedArray]:
    """Parse the day and the time of day separately, since each has few distinct values."""
    parts = pc.extract_regex(tokens, DAY_AND_TIME)
    days = pc.coalesce(pc.struct_field(parts, "day"), tokens).dictionary_encode()
    times = pc.binary_join_element_wise("1970-01-01", pc.struct_field(parts, "time").fill_null("0:00"), " ")
    times = times.dictionary_encode()
    clock, _, time_offsets = _parse_in_batches(times.dictionary)
    since_midnight = pc.subtract(clock, pa.scalar(0, TIMESTAMP)).take(times.indices)
    *sides, day_offsets = _parse_in_batches(days.dictionary)
    offsets = pc.coalesce(time_offsets.take(times.indices), day_offsets.take(days.indices))
    return [*(pc.add(side.take(days.indices), since_midnight) for side in sides), offsets]


def _parse_in_batches(tokens: pa.Array, pattern: str | None = None) -> list[pa.ChunkedArray]:
    """Return the three results of `_parse_date` as arrays. Batching bounds the number of Python objects."""
    types = TIMESTAMP, TIMESTAMP, pa.int64()
    results: tuple[list[pa.Array], ...] = [], [], []
    for start in range(0, len(tokens), BATCH_SIZE):
        parsed = [_parse_date(token, pattern) for token in tokens[start : start + BATCH_SIZE].to_pylist()]
        for chunks, values, arrow_type in zip(results, zip(*parsed, strict=True), types, strict=True):
            chunks.append(pa.array(values, arrow_type))
    return list(map(pa.chunked_array, results, types, strict=True))


def is_date(token: str, pattern: str | None = None) -> bool:
    return parse_both_orders(token, pattern) != (None, None)


def parse_both_orders(token: str, pattern: str | None = None) -> tuple[int | None, int | None]:
    """Return the timestamp of `token` parsed day-first and parsed month-first."""
    return _parse_date(token, pattern)[:2]


def _parse_date(token: str, pattern: str | None = None) -> tuple[int | None, int | None, int | None]:
    """Return the day-first and month-first timestamps, and the UTC offset in seconds if `token` has one."""
    if pattern and pattern not in (DAY_FIRST, MONTH_FIRST) and (parsed := parse_with_pattern(token, pattern)):
        offset = parsed.utcoffset()
        microseconds = to_microseconds(parsed)
        return (microseconds, microseconds, None if offset is None else int(offset.total_seconds()))
    parts = DATE.fullmatch(token.lower()) or _match_rewritten(token.lower())
    if parts is None:
        return None, None, None
    first, second, third = parts.group("first", "second", "third")
    if len(first) == 4 and first.isdigit():
        instant = _compute_timestamp(first, second, third, parts)
    elif not first.isdigit():
        instant = _compute_timestamp(third, first, second, parts)
    elif not second.isdigit():
        instant = _compute_timestamp(third, second, first, parts)
    elif parts["sep"] == " " or (parts["sep"] != "/" and len(first + second + third) < 6):
        instant = None  # 1.2.10 is a version, and 3-4-12 a code
    else:
        return (
            _compute_timestamp(third, second, first, parts),
            _compute_timestamp(third, first, second, parts),
            _get_offset(parts),
        )
    return instant, instant, _get_offset(parts)


def _get_offset(parts: re.Match[str]) -> int | None:
    if not parts["sign"]:
        return 0 if parts["utc"] else None
    return (-1 if parts["sign"] == "-" else 1) * (
        3600 * int(parts["hours"]) + 60 * int(parts["minutes"] or 0)
    )


def _match_rewritten(token: str) -> re.Match[str] | None:
    """Match `token` against DATE after applying the first of FORMAT_REWRITES that fits."""
    for regex, replacement in FORMAT_REWRITES:
        if match := regex.fullmatch(token):
            return DATE.fullmatch(match.expand(replacement).strip())
    return None


def parse_with_pattern(token: str, pattern: str) -> datetime | None:
    with suppress(ValueError):
        parsed = datetime.strptime(token, pattern)
        # Without separators, strptime would parse 12345 as a date in the year 1234.
        if not token.isdigit() or len(token) == len(EPOCH.strftime(pattern)):
            return parsed
    return None


def to_microseconds(parsed: datetime) -> int:
    return ((parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)) - EPOCH) // MICROSECOND


def _is_day_first(pattern: str) -> bool:
    return bool(re.search("%d.*%[mbB]", pattern))


def _compute_timestamp(year: str, month: str, day: str, parts: re.Match[str]) -> int | None:
    """Return microseconds since the epoch, or None if the date is invalid. `parts` supplies the time."""
    if len(year) < 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    hour, minute, second = (int(part or 0) for part in parts.group("hour", "minute", "seconds"))
    if parts["ampm"]:
        hour = hour % 12 + 12 * (parts["ampm"] == "pm")
    fraction = int((parts["fraction"] or "").ljust(6, "0")[:6])
    try:
        date = century + int(year), MONTHS.get(month) or int(month), int(day)
        local = to_microseconds(datetime(*date, hour, minute, second, fraction))
    except ValueError:
        return None
    return local - (_get_offset(parts) or 0) * 10**6
