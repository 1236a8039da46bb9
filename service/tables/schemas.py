"""Read options for a table file, and the metadata and column profiles of the result."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Literal, Protocol

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, field_validator

from engine.errors import InvalidDataError
from engine.model.schema import Kind
from engine.model.timezones import is_timezone, is_utc
from service.tables.formatting import format_value

MAX_SKIPPED_ROWS = 1000


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    delimiter: str | None = Field(default=None, description="One character, or `tab`.")
    encoding: str | None = Field(default=None, description="Such as `utf-8`, `cp1252` or `shift_jis`.")
    sheet: str | None = Field(default=None, description="A workbook's sheet, by name or by number from 1.")
    header_line: int | None = Field(
        default=None,
        ge=0,
        le=MAX_SKIPPED_ROWS,
        description="The line that holds the column names, from 1; 0 if none does.",
    )
    skip_after_header: int | None = Field(
        default=None,
        ge=0,
        le=MAX_SKIPPED_ROWS,
        description="Rows to skip below the header, such as units; 0 keeps all.",
    )
    skip_footer: int | None = Field(
        default=None,
        ge=0,
        le=MAX_SKIPPED_ROWS,
        description="Rows to skip at the end, such as totals; 0 keeps all.",
    )
    ragged: Literal["pad", "skip"] | None = Field(
        default=None,
        description="`pad` fills short rows with missing values; `skip` leaves out short and long rows.",
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal separator.")
    date_format: str | None = Field(default=None, description="A strptime pattern, such as `%d/%m/%Y`.")
    timezone: str | None = Field(
        default=None,
        description="An IANA name, such as `Asia/Tokyo`, for times without an offset and for hours and weekdays.",
    )
    missing: list[str] = Field(
        default=[], description="Additional tokens or numbers that mean a missing value, in every column."
    )
    categorical: list[str] = Field(
        default=[], description="Columns to read as categories, with their text unchanged."
    )
    numeric: list[str] = Field(
        default=[], description="Columns to read as numbers; their other cells become missing."
    )
    caseless: list[str] = Field(default=[], description="Columns in which yes, Yes and YES are one category.")
    ignore: list[str] = Field(default=[], description="Columns to exclude.")

    @field_validator("delimiter")
    @classmethod
    def _validate_delimiter(cls, delimiter: str | None) -> str | None:
        delimiter = "\t" if delimiter in ("tab", "\\t") else delimiter
        if delimiter is not None and not re.fullmatch(r'[^\0\n\r"\\\x80-\U0010ffff]', delimiter):
            raise ValueError("give one ASCII character, such as ; (written %3B in a URL), or the word tab")
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8").read()
        except LookupError, ValueError:
            raise ValueError("give a text encoding, such as utf-8, utf-16 or cp1252") from None
        return encoding

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, timezone: str | None) -> str | None:
        if timezone is not None and (timezone == "localtime" or not is_timezone(timezone)):
            raise ValueError(
                "give an IANA name such as Europe/Berlin, or an offset such as +09:00 (+ is %2B)"
            )
        return "UTC" if timezone and is_utc(timezone) else timezone

    @field_validator("date_format")
    @classmethod
    def _validate_date_format(cls, pattern: str | None) -> str | None:
        if pattern is None:
            return None
        example = datetime(2024, 1, 31, tzinfo=UTC)
        try:
            is_usable = datetime.strptime(example.strftime(pattern), pattern).year == example.year
        except ValueError, re.error:
            is_usable = False
        if not is_usable:
            raise ValueError("give a strptime pattern with a year, such as %d/%m/%Y (% is %25 in a URL)")
        return pattern


class Reading(BaseModel):
    """How the file was parsed. Fields that do not apply to its format are omitted."""

    format: Literal["csv", "excel", "parquet", "arrow", "json", "jsonl"]
    compression: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    escape: str | None = Field(None, description="Set if a backslash escapes delimiters and quotes.")
    decimal: str | None = Field(None, description="The decimal separator, if the file's first rows show it.")
    sheet: str | None = None
    sheets: list[str] | None = None
    header_line: int | None = Field(None, description="From 1; 0 if the file has no header.")
    first_line: int | None = Field(None, description="The line on which the first row starts.")
    last_line: int | None = Field(None, description="The line on which the last row starts.")


class Count(BaseModel):
    value: bool | str
    count: int


class Histogram(BaseModel):
    edges: list[float] | list[str] = Field(description="The bin edges: one more than `counts`.")
    counts: list[int]


class Profile(BaseModel):
    """One column of a dataset. Fields that do not apply to its type are omitted."""

    name: str
    type: Kind
    missing: int
    distinct: int
    min: float | str | None = Field(None, description="The smallest finite value.")
    max: float | str | None = None
    mean: float | None = None
    infinite: int | None = None
    histogram: Histogram | None = None
    top: list[Count] | None = Field(None, description="The most frequent values.")
    format: str | None = Field(None, description='The order of day and month, or "," for a decimal comma.')
    signs: list[str] | None = Field(None, description="Currency and percent signs removed from the numbers.")
    missing_as: list[str] | None = Field(None, description="The tokens that were read as missing.")
    labels: tuple[str, str] | None = Field(None, description="The file's text for false and true.")
    timezone: str | None = Field(
        None,
        description="An IANA name or an offset; `none` if no time had an offset, `mixed` if they differed.",
    )
    declared_missing: list[str] | None = Field(
        None, description="The upload's `missing` tokens, and their normalized forms for this type."
    )
    ambiguous: str | None = Field(None, description="A cell whose value depends on an inferred `format`.")
    respelled: str | None = Field(None, description="A cell whose text its stored value does not preserve.")
    numeric_labels: bool | None = Field(None, description="Whether the file declared categories of numbers.")
    suspected_sentinel: float | None = Field(None, description="A frequent extreme that may mean missing.")

    def check_text_preserved(self) -> None:
        """Raise InvalidDataError if parsing lost the text that is needed to use this column as categories."""
        if self.respelled or self.signs or self.format:
            example = (
                f", so text such as {format_value(self.respelled)} was not kept" if self.respelled else ""
            )
            raise InvalidDataError(
                f"Column {format_value(self.name)} is needed as categories, but the upload read it as the type "
                f"{self.type}{example}. Upload the file again with `categorical={self.name}`."
            )


class TableSource(Protocol):
    """A typed table that is read by column, such as a stored dataset."""

    @property
    def columns(self) -> Sequence[Profile]: ...

    def read_column(self, name: str) -> pa.ChunkedArray:
        """Read one column: int64 or float64, bool, string, time, or a naive or UTC timestamp in microseconds."""

    def iter_columns(self, names: Sequence[str]) -> Iterator[pa.ChunkedArray]:
        """Yield the columns `names` in order, without holding them all in memory."""

    def locate_row(self, row: int) -> str:
        """Describe the location of `row` for a message."""
