"""A model's input columns and target, fixed at training time."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["number", "category", "boolean", "datetime", "time"]
Task = Literal["classification", "regression", "ranking"]
Label = bool | int | float | str


@dataclass(frozen=True)
class Column:
    """One input column. Encoded values are floats, with NaN for a missing value.

    A category is its index in `categories`, or NaN if it is unknown. A boolean is 0 or 1.
    A datetime is seconds since 1970 in UTC, and a time is seconds since midnight.
    """

    name: str
    kind: Kind = "number"
    categories: tuple[str, ...] = ()
    had_missing: bool = True
    # The training file's format for ambiguous values: "%d/%m/%Y" for a date; for a number, "," for a decimal
    # comma, followed by "%" for percent signs.
    format: str | None = None
    # The missing-value tokens of the training file, such as "-999".
    missing: tuple[str, ...] = ()
    # The smallest and the largest finite value in training, of a number or a datetime. None if unknown.
    range: tuple[float, float] | None = None
    # Of a datetime: the IANA name or fixed offset in which a time without an offset is read. With "none"
    # only such times and UTC are accepted, and with "mixed" only times that have an offset.
    timezone: str = "UTC"


@dataclass(frozen=True)
class Schema:
    columns: tuple[Column, ...]
    target: str
    task: Task
    classes: tuple[Label, ...] = ()
    # The column whose log is each row's offset. It is not among `columns`.
    exposure: str | None = None
    # As `Column.missing`, for the target of a dataset that the model is evaluated on.
    target_missing: tuple[str, ...] = ()
