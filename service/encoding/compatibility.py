"""Checks that a stored dataset's values equal what a model would have parsed from the original file.

An upload infers each column's type without a model, and does not store the text. If that lost something
that the model needs, the error names the upload option that preserves it.
"""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

import pyarrow as pa

from engine.errors import InvalidDataError
from engine.model.categories import parse_value
from engine.model.schema import Column
from engine.model.timezones import MIXED_OFFSETS, NO_TIMEZONE, is_utc
from service.encoding.columns import CellSource, check_fractions, check_percent_signs, encode_values
from service.tables.cells.dates import DAY_FIRST, MONTH_FIRST
from service.tables.cells.numbers import PERCENT
from service.tables.formatting import format_names, format_value
from service.tables.names import match_columns
from service.tables.schemas import Profile


def check_compatibility(profiles: Sequence[Profile], columns: Sequence[Column]) -> list[str]:
    """Return warnings, or raise InvalidDataError if one of `columns` is absent or was parsed differently."""
    indices = match_columns([column.name for column in columns], [profile.name for profile in profiles])
    warnings = []
    for column, index in zip(columns, indices, strict=True):
        profile = profiles[index]
        if column.kind == "category":
            _check_categories(profile, column)
        elif column.kind == profile.type:
            _check_ambiguous_cells(profile, column)
        if column.kind == profile.type == "datetime":
            _check_timezone(profile, column)
        has_percents = PERCENT in (profile.signs or ())
        if column.kind == profile.type == "number" and has_percents != (PERCENT in (column.format or "")):
            if has_percents:
                check_percent_signs(column)
            elif isinstance(profile.min, float) and isinstance(profile.max, float):
                check_fractions(column, profile.min, profile.max)
            location = "this dataset" if has_percents else "training"
            warnings.append(
                f"Column {format_value(column.name)} has percent signs only in {location}. "
                "12% is read as 12, so the other must not have 0.12 for it."
            )
    return warnings


def _check_categories(profile: Profile, column: Column) -> None:
    if profile.type != "category":
        profile.check_text_preserved()
    undeclared = set(profile.missing_as or ()).difference(profile.declared_missing or ())
    if lost := sorted(undeclared.intersection(column.categories)):
        problem = f"has missing values for {format_names(lost)}, which the model knows as a category"
    elif profile.type == "number" and (merged := _find_equal_numbers(column.categories)):
        problem = (
            f"was read as numbers, which cannot tell apart the model's categories {format_names(merged)}"
        )
    else:
        return
    raise _build_error(profile, problem, f"categorical={profile.name}")


def _find_equal_numbers(categories: Sequence[str]) -> list[str]:
    """Return categories such as 1.1 and 1.10. An upload never parses those with a leading zero as numbers."""
    values = {
        name: parse_value(name) for name in categories if not (name.isdigit() and name[:-1].startswith("0"))
    }
    counts = Counter(values.values())
    return [name for name, value in values.items() if isinstance(value, Decimal) and counts[value] > 1]


def _check_ambiguous_cells(profile: Profile, column: Column) -> None:
    if column.kind == "number":
        option = "decimal=," if "," in (column.format or "") else "decimal=."
    else:
        option = f"date_format={column.format}" if column.format else "date_format"
    if profile.ambiguous is None:
        # A dataset without `timezone` was stored before profiles recorded which formats were guessed.
        if profile.timezone is None and {column.format, profile.format} == {DAY_FIRST, MONTH_FIRST}:
            raise _build_error(
                profile, f"was read as {profile.format}, but in training as {column.format}", option
            )
        return
    try:
        parsed = {
            encode_values(
                Column(column.name, column.kind, format=cell_format),
                pa.array([profile.ambiguous]),
                CellSource(decimal=None),
                lambda warning: None,
            )[0]
            for cell_format in (profile.format, column.format)
        }
    except InvalidDataError:
        parsed = set()
    if len(parsed) != 1:
        problem = f"has values such as {format_value(profile.ambiguous)}, which the model parses differently"
        raise _build_error(profile, problem, option)


def _check_timezone(profile: Profile, column: Column) -> None:
    has_offsets = profile.timezone not in (None, NO_TIMEZONE)
    if profile.timezone is None and not is_utc(column.timezone):
        raise _build_error(
            profile, "does not record whether its times had offsets", f"timezone={column.timezone}"
        )
    if column.timezone == MIXED_OFFSETS and profile.timezone == NO_TIMEZONE:
        raise _build_error(
            profile, "has times without an offset, and training had different offsets", "timezone"
        )
    if column.timezone == NO_TIMEZONE and has_offsets and profile.timezone != "UTC":
        raise InvalidDataError(
            f"Column {format_value(profile.name)} of the dataset has times with offsets, but the training times had no "
            "time zone. Upload it with local times and no `timezone`, or upload the training data with "
            "`timezone` and train again."
        )


def _build_error(profile: Profile, problem: str, option: str) -> InvalidDataError:
    return InvalidDataError(
        f"Column {format_value(profile.name)} of the dataset {problem}. Upload the file again with `{option}`."
    )
