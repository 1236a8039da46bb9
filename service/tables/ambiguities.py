"""Ambiguity warnings: signs that a column means something other than its inferred type.

Each `warn_of_*` function yields the end of a sentence that starts with "Column 'name'".
"""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pyarrow.compute as pc

from service.tables.cells.dates import DAY_FIRST, ParsedDates, parse_with_pattern
from service.tables.cells.text import PROBE_ROWS, is_all_true, is_any_true, is_missing_token, to_mask, to_text
from service.tables.cells.tokens import find_missing_tokens, merge_case_variants
from service.tables.formatting import format_names, format_value

Locator = Callable[[int], str]

# These could also be codes, seasons or numbers, so they are parsed as dates only with `date_format`.
DATE_SHAPES = {
    r"(19|20)\d{6}": "%Y%m%d",
    r"(19|20)\d\d-\d\d": "%Y-%m",
    r"\d\d?/(19|20)\d\d": "%m/%Y",
    r"[A-Za-z]{3} \d{4}": "%b %Y",
    r"[A-Za-z]{3,9} \d{4}": "%B %Y",
    r"[A-Za-z]{3}-\d\d": "%b-%y",
}
UNPARSED_DATETIME = r"^(\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})[ T]\d"
SHORT_DATE = r"^(?P<first>\d\d)(?P<mark>[-/.])\d\d[-/.](?P<third>\d\d)(?: |$)"
TOTAL = r"(?i)^((grand |sub-? ?)?totals?:?|.{1,40} (sub)?total)$"
# A leading zero, or a separator as in 0341-C, indicates an id.
WITH_UNIT = re.compile(r"[-+]?(?!0\d)[\d.,]+ ?(?![-–_#:])([^\d\s.,]{1,6})")
MAX_FUTURE_YEARS = 15
DATE_NAME = re.compile(r"(?i:(?<![a-z])(date|datum|fecha|dob)(?![a-z]))|(?<=[a-z])Date(?![a-z])")
CODE_NAME = re.compile(r"(?i)zip|post|code|id$")
EXCEL_EPOCH = date(1899, 12, 30)
PLAUSIBLE_DAYS = range(5000, 60_000)  # 1913 to 2064
RECENT_DAYS = range(40_179, 49_310)  # 2010 to 2034
# With at most this many distinct numbers, a repeated token is another ordinal level: 0, 1, 2, 3+.
MAX_LEVELS = 10
# With this many categories or more, near-duplicates occur by chance.
MAX_COMPARED_CATEGORIES = 10_000


def warn_of_unparsed_dates(values: pa.ChunkedArray) -> Iterator[str]:
    """Warn if an integer or category column looks like dates."""
    probe = to_text(values[:PROBE_ROWS].drop_null())
    if not (tokens := probe.to_pylist()):
        return
    for shape, pattern in DATE_SHAPES.items():
        if all(
            re.fullmatch(shape, token) and parse_with_pattern(token, pattern) is not None for token in tokens
        ):
            yield f"has values such as {format_value(tokens[0])}. If they are dates, give `date_format={pattern}`."
            return
    if is_all_true(pc.match_substring_regex(probe, UNPARSED_DATETIME)):
        yield f"has dates such as {format_value(tokens[0])}, and was read as categories. Give their `date_format`."


def warn_of_short_years(cells: pa.ChunkedArray, dates: ParsedDates, locate: Locator) -> Iterator[str]:
    """Warn about two-digit years, whose position in the date and whose century are both ambiguous."""
    probe = cells.drop_null()[:PROBE_ROWS]
    if is_any_true(pc.match_substring_regex(probe, r"\d{4}")):
        return
    if dates.format == DAY_FIRST and is_all_true(pc.match_substring_regex(probe, SHORT_DATE)):
        parts = pc.extract_regex(pc.unique(cells), SHORT_DATE).drop_null()
        # A table usually has more distinct days than years.
        n_first, n_third = (len(pc.unique(pc.struct_field(parts, name))) for name in ("first", "third"))
        if n_first <= n_third:
            pattern = parts[0]["mark"].as_py().join(["%y", "%m", "%d"])
            yield (
                f"has dates such as {format_value(probe[0].as_py())}, which were read with the year last. "
                f"If it comes first, give `date_format={pattern}`; if not, `date_format={DAY_FIRST}`."
            )
    is_far = to_mask(pc.greater(pc.year(dates.values), datetime.now(UTC).year + MAX_FUTURE_YEARS))
    if is_far.any():
        row = int(is_far.argmax())
        yield (
            f"has {describe_cell(cells, row, locate)}, which was read as the year "
            f"{dates.values[row].as_py().year}. If it is a century earlier, write the years in full."
        )


def warn_of_mixed_percents(
    cells: pa.ChunkedArray, numbers: pa.ChunkedArray, locate: Locator
) -> Iterator[str]:
    """Warn if a column of percentages also has nonzero numbers without a percent sign."""
    is_bare = to_mask(pc.and_(pc.invert(pc.match_substring(cells, "%")), pc.not_equal(numbers, 0)))
    if is_bare.any():
        row = int(is_bare.argmax())
        yield (
            f"has percentages beside plain numbers such as {describe_cell(cells, row, locate)}. "
            "12% was read as 12, not as 0.12. Write them all in one way."
        )


def warn_of_serial_dates(numbers: pa.ChunkedArray, name: str) -> Iterator[str]:
    """Warn if `numbers` look like Excel serial dates, which count days from EXCEL_EPOCH."""
    days = PLAUSIBLE_DAYS if DATE_NAME.search(name) else range(0) if CODE_NAME.search(name) else RECENT_DAYS
    first = [number for number in numbers[:16].to_pylist() if number is not None]
    # Unless `name` suggests a date, require several distinct values as evidence.
    if len(set(first)) < (1 if days is PLAUSIBLE_DAYS else 5) or not days.start <= first[0] < days.stop:
        return
    low, high = pc.min_max(numbers).as_py().values()
    if days.start <= low and high < days.stop:
        yield (
            f"may hold a spreadsheet's dates as counts of days: {low:g} would be {EXCEL_EPOCH + timedelta(low)}. "
            "To use them as dates, format the cells as dates and save again; if not, list it in `numeric`."
        )


def warn_of_units(tokens: list[str]) -> Iterator[str]:
    """Warn if all `tokens` are numbers followed by the same unit, such as "12 kg"."""
    suffixes = {match[1] if (match := WITH_UNIT.fullmatch(token)) else None for token in tokens}
    if len(suffixes) == 1 and None not in suffixes and len(set(tokens)) > min(MAX_LEVELS, len(tokens) // 2):
        yield (
            f"has numbers with a unit, such as {format_value(tokens[0])}, and was read as categories. "
            "Move the unit to the column's name, or list the column in `categorical`."
        )


def warn_of_totals(cells: pa.ChunkedArray, variants: pa.Array, locate: Locator) -> Iterator[str]:
    """Warn if a category looks like the label of a totals row."""
    labels = variants.filter(pc.match_substring_regex(variants, TOTAL))
    if len(labels) and (is_total := to_mask(pc.is_in(cells, value_set=labels))).any():
        yield (
            f"has {describe_cell(cells, int(is_total.argmax()), locate)}, and that row was kept. If it sums up "
            "other rows, remove it; if not, list the column in `categorical`."
        )


def warn_of_case_variants(cells: pa.ChunkedArray, variants: pa.Array, locate: Locator) -> Iterator[str]:
    """Warn if two categories differ only in case. `variants` is sorted by descending frequency."""
    categories = variants.to_pylist() if len(variants) < MAX_COMPARED_CATEGORIES else []
    for common, rare in zip(merge_case_variants(categories), categories, strict=True):
        if common != rare:
            yield (
                f"has both {format_value(common)} and {describe_first(cells, rare, locate)}, which were kept apart. "
                "List it in `caseless` to join them, or in `categorical` if they do differ."
            )
            return


def warn_of_missing_tokens(cells: pa.ChunkedArray, variants: pa.Array, locate: Locator) -> Iterator[str]:
    """Warn if a category may be a missing-value token."""
    suspects = variants.filter(pc.or_(is_missing_token(variants), pc.equal(variants, "+")))
    if tokens := find_missing_tokens(suspects.to_pylist()):
        yield (
            f"has {format_names(tokens)} ({locate(pc.index(cells, tokens[0]).as_py())}), kept as a category. "
            f"If that means no value, give `missing={tokens[0]}`; if not, list the column in `categorical`."
        )


def describe_cell(cells: pa.ChunkedArray, row: int, locate: Locator) -> str:
    """Return the quoted value and the location of `cells[row]`."""
    return f"{format_value(cells[row].as_py())} ({locate(row)})"


def describe_first(cells: pa.ChunkedArray, token: str, locate: Locator) -> str:
    """Return the quoted value and the location of the first cell that equals `token`."""
    return describe_cell(cells, pc.index(cells, token).as_py(), locate)
