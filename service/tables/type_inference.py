"""Inference of a column's type from all of its values."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.errors import InvalidDataError
from engine.model.categories import CASELESS
from engine.model.missing import get_sentinels
from engine.model.schema import Column
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE
from service.tables import ambiguities
from service.tables.cells.arrow_types import normalize_type, to_encoded_numbers
from service.tables.cells.dates import ParsedDates, is_date, parse_dates
from service.tables.cells.numbers import (
    PERCENT,
    cast_numbers,
    find_exponent_code,
    find_merged_variant,
    is_code_column,
    match_numbers,
    parse_numbers,
)
from service.tables.cells.text import (
    MISSING_CODES,
    PROBE_ROWS,
    find_unparsed,
    is_all_true,
    is_any_true,
    is_in,
    is_missing_token,
    is_number,
    is_text,
    normalize_text,
    set_null,
    to_mask,
    to_text,
)
from service.tables.cells.times import DURATION, TIME_OF_DAY, parse_times
from service.tables.cells.timezones import (
    find_local_dates,
    get_declared_timezone,
    infer_timezone,
    localize_dates,
)
from service.tables.cells.tokens import infer_null_tokens, merge_case_variants, parse_booleans
from service.tables.formats.raw import RawTable
from service.tables.formatting import format_count, format_names, format_value
from service.tables.profile import get_kind
from service.tables.schemas import ReadOptions
from service.tables.sentinels import normalize_token

# A number or date column may have up to this fraction of unparsed cells.
MAX_UNPARSED_FRACTION = 0.1
MAX_EXAMPLE_LENGTH = 80
# Matches an id such as the invoice C536379, which suggests that the column's numbers are ids too.
CODE = r"^[A-Z][-A-Z]*\d[-/\w]*$"


@dataclass
class ColumnTypeInferrer:
    """Infers one column's type, and collects its warnings and profile metadata.

    Each `_try_*` method returns the parsed column, or None if the cells are not of its type.
    """

    index: int
    table: RawTable
    options: ReadOptions
    metadata: dict[str, Any] = field(default_factory=dict)  # for the column's profile
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.table.names[self.index]

    def convert_column(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Return `values` converted to the inferred type."""
        converted = normalize_type(values, self.name)
        if pa.types.is_timestamp(converted.type):
            converted = self._localize_declared(converted, get_declared_timezone(values.type))
        values = self._infer_and_parse(converted)
        if not pa.types.is_timestamp(values.type):
            self.metadata.pop("timezone", None)
        if self.options.missing and not pa.types.is_boolean(values.type):
            values = self._remove_sentinels(values)
        is_explicit = self.name in (*self.options.categorical, *self.options.numeric)
        if (is_text(values.type) or pa.types.is_integer(values.type)) and not is_explicit:
            self._add_warning(*ambiguities.warn_of_unparsed_dates(values))
        if is_number(values.type) and not is_explicit:
            self._add_warning(*ambiguities.warn_of_serial_dates(values, self.name))
        return values

    def _remove_sentinels(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Set `options.missing` values to null, by value: -999 matches -999.0, and a date any format."""
        timezone = self.metadata.get("timezone", "UTC")
        template = Column("", get_kind(values.type), format=self.metadata.get("format"), timezone=timezone)
        normalized = {token: normalize_token(token, template) for token in self.options.missing}
        self.metadata["declared_missing"] = sorted({*normalized, *normalized.values()})
        for token, variant in normalized.items():
            for sentinel in get_sentinels(replace(template, missing=(variant,))):
                is_sentinel = pc.equal(to_encoded_numbers(values), sentinel)
                if is_any_true(is_sentinel):
                    values = set_null(values, is_sentinel)
                    self.metadata["missing_as"] = sorted({token, *self.metadata.get("missing_as", ())})
        return values

    def _localize_declared(self, values: pa.ChunkedArray, declared_timezone: str) -> pa.ChunkedArray:
        timezone = self.metadata["timezone"] = self.options.timezone or declared_timezone
        is_category = self.name in (*self.options.categorical, *self.options.caseless)
        return values if values.type.tz or is_category else localize_dates(ParsedDates(values), timezone)

    def _localize_parsed(self, cells: pa.ChunkedArray, dates: ParsedDates) -> pa.ChunkedArray:
        timezone = self.metadata["timezone"] = self.options.timezone or infer_timezone(dates)
        if not self.options.timezone and timezone not in ("UTC", NO_TIMEZONE):
            for row in np.flatnonzero(find_local_dates(dates))[:1]:
                example = ambiguities.describe_cell(cells, int(row), self.table.locate_row)
                if timezone == MIXED_OFFSETS:
                    raise InvalidDataError(
                        f"Column {format_value(self.name)} has times with different offsets, and {example} with none. "
                        "Give its `timezone`, such as Europe/Berlin."
                    )
                self._add_warning(
                    f"has {example}, read with the others' offset {timezone}. If not, give `timezone`."
                )
        return localize_dates(dates, timezone)

    def _infer_and_parse(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        options = self.options
        is_category = self.name in options.categorical or self.name in options.caseless
        if (
            not is_category
            and self.index in self.table.declared_categories
            and self.name not in options.numeric
        ):
            is_category, self.metadata["numeric_labels"] = True, is_number(values.type) or None
        if not is_text(values.type):
            if not is_category:
                return self._try_integer_dates(values)
            values = to_text(values)
        if (
            not is_category
            and not options.missing
            and (numbers := self._try_plain_numbers(values)) is not None
        ):
            return numbers
        text = normalize_text(values)
        tokens = set_null(text, is_in(text, {*MISSING_CODES, *options.missing}))
        result = None
        if not is_category:
            result = self._try_non_category(set_null(tokens, is_missing_token(tokens)), tokens)
        if result is None:
            result = self._parse_categories(tokens)
        variants = pc.unique(text.filter(pc.is_null(result))).drop_null()
        if len(variants):
            self.metadata["missing_as"] = sorted(
                token[:MAX_EXAMPLE_LENGTH] for token in variants[:20].to_pylist()
            )
        return result

    def _add_warning(self, *messages: str) -> None:
        self.warnings.extend(f"Column {format_value(self.name)} {message}" for message in messages)

    def _try_non_category(self, cells: pa.ChunkedArray, tokens: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Try each non-category type. `cells` is `tokens` with all possible missing-value tokens as null."""
        is_numeric = self.name in self.options.numeric
        if cells.null_count == len(cells):
            is_empty = (tokens.null_count == len(tokens) and not self._is_declared_string) or is_numeric
            return cells.cast(pa.float64()) if is_empty else None
        if (numbers := self._try_plain_numbers(cells)) is not None:
            return numbers
        present = cells.drop_null()
        probe = present.take(np.linspace(0, len(present) - 1, min(len(present), PROBE_ROWS)).astype(np.int64))
        if is_numeric:
            return self._try_numbers(cells)
        sample = probe.to_pylist()
        if not self._is_declared_string:
            if parse_booleans(probe).null_count == 0:
                return self._try_booleans(cells)
            if 2 * sum(bool(TIME_OF_DAY.match(token)) for token in sample) > len(probe):
                return self._try_times(cells)
        if 2 * sum(is_date(token, self.options.date_format) for token in sample) > len(probe):
            if self._is_declared_string and not self.options.date_format:
                self._add_warning(
                    f"holds dates stored as text, such as {format_value(sample[0])}, and was kept as "
                    "categories. To read dates, give `date_format`."
                )
                return None
            dates = self._try_dates(cells)
            if dates is not None:
                return dates
        if 2 * to_mask(match_numbers(probe)).sum() >= len(probe):
            return self._try_numbers(cells)
        self._add_warning(*ambiguities.warn_of_units(sample))
        return None

    @property
    def _is_declared_string(self) -> bool:
        """Whether Parquet or Arrow declares text, although it has number, boolean and date types."""
        return self.table.reading.format in ("parquet", "arrow") and self.index in self.table.declared_text

    def _try_plain_numbers(self, text: pa.ChunkedArray) -> pa.ChunkedArray | None:
        """Cast a column of unformatted, unambiguous numbers, which is the common case."""
        reading = self.table.reading
        if self.index in self.table.declared_text or self._matches_date_format(text):
            return None
        numbers = cast_numbers(text)
        if numbers is None:
            return None
        if self.name not in self.options.numeric and (
            is_code_column(text, numbers) or self._find_exponent_code(text, numbers)
        ):
            return None
        sep = self.options.decimal or reading.decimal or ("." if reading.delimiter in (",", None) else None)
        if sep != "." and pa.types.is_floating(numbers.type):
            return None
        self.metadata["respelled"] = find_merged_variant(text, numbers)
        return numbers

    def _find_exponent_code(self, text: pa.ChunkedArray, numbers: pa.ChunkedArray) -> str | None:
        """Return a code such as 12E3, unless the values are JSON numbers."""
        is_raw = self.index in self.table.declared_text or self.table.reading.format in ("csv", "excel")
        return find_exponent_code(text, numbers) if is_raw else None

    def _matches_date_format(self, text: pa.ChunkedArray) -> bool:
        pattern = self.options.date_format
        return bool(pattern) and all(is_date(token, pattern) for token in text.drop_null()[:20].to_pylist())

    def _try_integer_dates(self, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Parse integers such as 20240131 as dates if they match `date_format`. Otherwise return `values`."""
        if (
            self.options.date_format
            and pa.types.is_integer(values.type)
            and self._matches_date_format(to_text(values))
        ):
            dates = self._try_dates(to_text(values))
            return values if dates is None else dates
        return values

    def _try_booleans(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        values = parse_booleans(cells)
        if values.null_count > cells.null_count:
            return None
        by_lowercase = {token.lower(): token for token in reversed(pc.unique(cells).drop_null().to_pylist())}
        labels = by_lowercase.get("false", "false"), by_lowercase.get("true", "true")
        if labels != ("false", "true") or self.index in self.table.declared_text:
            self.metadata["labels"] = labels
        return values

    def _try_dates(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        pattern = self.options.date_format
        dates = parse_dates(cells, pattern)
        if not self._can_drop_unparsed(
            cells, dates.values, "date", "If they are written another way, give `date_format`."
        ):
            return None
        if dates.unresolved:
            self._add_warning(
                f"has dates such as {ambiguities.describe_first(cells, dates.unresolved, self.table.locate_row)}, "
                "whose order is ambiguous. They were read with the month first: give `date_format=%d/%m/%Y` "
                "if the day comes first, or `date_format=%m/%d/%Y` to confirm it."
            )
        elif pattern and dates.format not in (None, pattern):
            self._add_warning(f"does not fit `date_format`, and was read as {dates.format}.")
        if not pattern:
            self._add_warning(*ambiguities.warn_of_short_years(cells, dates, self.table.locate_row))
        self.metadata |= {"format": dates.format, "ambiguous": None if pattern else dates.ambiguous}
        return self._record_respelled(cells, self._localize_parsed(cells, dates))

    def _try_times(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        times = parse_times(cells)
        if is_any_true(pc.match_substring_regex(cells.take(find_unparsed(cells, times)), DURATION)):
            return None
        if not self._can_drop_unparsed(
            cells, times, "time of day", "To read it as times, give other words as `missing`."
        ):
            return None
        return self._record_respelled(cells, times)

    def _record_respelled(self, cells: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
        """Record a cell whose text differs from its value's canonical text, and return `values`.

        A column's dates and times share one format, so the first rows are enough.
        """
        rows = np.flatnonzero(to_mask(pc.is_valid(values)))[:PROBE_ROWS]
        is_respelled = to_mask(pc.not_equal(cells.take(rows), to_text(values.take(rows))))
        rows = np.append(rows[is_respelled], find_unparsed(cells, values))
        self.metadata["respelled"] = cells[int(rows[0])].as_py()[:MAX_EXAMPLE_LENGTH] if len(rows) else None
        return values

    def _try_numbers(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
        reading, explicit = self.table.reading, self.options.decimal
        is_numeric = self.name in self.options.numeric
        default = explicit or reading.decimal
        if default is None and reading.delimiter == ";" and to_mask(pc.match_substring(cells, ",")).any():
            default = ","
        numbers = parse_numbers(cells, default or ".", strict=explicit is not None)
        if not is_numeric and self._should_keep_as_codes(cells, numbers.values):
            return None
        if not self._can_drop_unparsed(
            cells, numbers.values, "number", "To read it as numbers, list it in `numeric`."
        ):
            return None
        # Trust the separator of the other columns, unless that makes a point a thousands separator.
        example, decimal = numbers.unresolved or "", numbers.decimal
        is_unknown = not reading.decimal and ("," in example or reading.delimiter == ";")
        if example and (is_unknown or (decimal == "," and "." in example)):
            other = "," if decimal == "." else "."
            self._add_warning(
                f"has numbers such as {format_value(example)}, which could be read two ways. The decimal mark was "
                f"taken to be {decimal!r}: if it is {other!r}, give `decimal={other}`."
            )
        if len(numbers.signs) > 1:
            self._add_warning(
                f"mixes {format_names(numbers.signs)}. The signs were dropped, and no amount was converted."
            )
        elif numbers.signs == (PERCENT,):
            self._add_warning(
                *ambiguities.warn_of_mixed_percents(cells, numbers.values, self.table.locate_row)
            )
        is_plain = pc.match_substring_regex(
            cells, r"^[-+]?\d+$" if decimal == "," else r"^[-+]?\d+(\.\d*)?([eE][-+]\d+)?$"
        )
        row = pc.index(is_plain, False).as_py()
        is_guess = not reading.decimal and (
            "," in example or (reading.format == "csv" and reading.delimiter != ",")
        )
        self.metadata |= {
            "ambiguous": numbers.unresolved if is_guess else None,
            "respelled": cells[row].as_py()[:MAX_EXAMPLE_LENGTH]
            if row >= 0
            else find_merged_variant(cells, numbers.values),
            "format": "," if numbers.decimal == "," else None,
            "signs": list(numbers.signs) or None,
        }
        return numbers.values

    def _should_keep_as_codes(self, cells: pa.ChunkedArray, numbers: pa.ChunkedArray) -> bool:
        digits = set_null(cells, pc.is_null(numbers))
        if is_code_column(digits, numbers):
            return True
        if code := self._find_exponent_code(digits, numbers):
            reason = f"has values such as {ambiguities.describe_first(cells, code, self.table.locate_row)}"
        elif self._is_declared_string or (
            self.index in self.table.declared_text and is_all_true(pc.ascii_is_decimal(cells))
        ):
            reason = "holds digits stored as text"
        else:
            return False
        self._add_warning(f"{reason}, and was kept as codes. If they are amounts, list it in `numeric`.")
        return True

    def _can_drop_unparsed(
        self, cells: pa.ChunkedArray, values: pa.ChunkedArray, noun: str, advice: str
    ) -> bool:
        """Return whether the unparsed cells are few enough to treat as missing, and warn about them."""
        unparsed = find_unparsed(cells, values)
        if not len(unparsed):
            return True
        example = ambiguities.describe_cell(cells, int(unparsed[0]), self.table.locate_row)
        summary = f"has {format_count(len(unparsed), 'cell')} with no {noun}, such as {example}"
        if self.name in self.options.numeric:
            self._add_warning(f"{summary}, read as missing.")
            return True
        n_cells = len(cells) - cells.null_count
        is_typo = len(unparsed) == 1 and n_cells > 3
        is_few = (
            len(unparsed) <= MAX_UNPARSED_FRACTION * n_cells
            and pc.count_distinct(values).as_py() > ambiguities.MAX_LEVELS
        )
        has_codes = 2 * to_mask(pc.match_substring_regex(cells.take(unparsed), CODE)).sum() > len(unparsed)
        if (is_typo or is_few) and not has_codes:
            self._add_warning(
                f"{summary}, read as missing. Give such words as `missing` if that is right, "
                "or list the column in `categorical`."
            )
            return True
        self._add_warning(
            f"{summary}, and was read as categories. {advice} If categories are right, list it in `categorical`."
        )
        return False

    def _parse_categories(self, tokens: pa.ChunkedArray) -> pa.ChunkedArray:
        is_caseless = self.name in self.options.caseless
        if self.name in self.options.categorical and not is_caseless:
            return tokens
        counts = pc.value_counts(tokens.drop_null())
        variants = counts.field("values").take(pc.array_sort_indices(counts.field("counts"), "descending"))
        if not tokens.null_count and (nulls := infer_null_tokens(variants, self.name)):
            tokens = set_null(tokens, is_in(tokens, nulls))
            variants = variants.filter(pc.invert(is_in(variants, nulls)))
        locate = self.table.locate_row
        # Footer detection already checked the last row, unless `skip_footer` was set.
        self._add_warning(
            *ambiguities.warn_of_totals(tokens if self.options.skip_footer else tokens[:-1], variants, locate)
        )
        if is_caseless:
            self.metadata["format"] = CASELESS
            merged = pa.array(merge_case_variants(variants.to_pylist()), pa.string())
            return merged.take(pc.index_in(tokens, value_set=variants))
        self._add_warning(
            *ambiguities.warn_of_case_variants(tokens, variants, locate),
            *ambiguities.warn_of_missing_tokens(tokens, variants, locate),
        )
        return tokens
