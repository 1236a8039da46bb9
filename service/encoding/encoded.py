"""A batch of encoded rows, with the warnings about its cells."""

from dataclasses import dataclass, field
from typing import Any

from engine.arrays import Floats
from service.tables.formatting import format_count


@dataclass(frozen=True, slots=True)
class CellWarning:
    """One type of warning about one column. Counts with the same `message` are summed over batches."""

    column: str | None  # None if it is about the whole file
    message: str  # follows "3 values" if `count` is positive, and is otherwise complete
    count: int = 0
    row: int | None = None  # of the first such cell
    example: str | None = None

    def format_message(self) -> str:
        example = f", such as {self.example}" if self.example else ""
        return f"{format_count(self.count, 'value')} {self.message}{example}." if self.count else self.message


@dataclass(slots=True)
class EncodedRows:
    values: Floats  # [rows, columns], C-contiguous
    offset: Floats | None = None
    warnings: list[dict[str, Any]] = field(default_factory=list)  # row, column and message
    # Cell counts by column name; None if there are none.
    missing: dict[str, int] | None = None
    unseen: dict[str, int] | None = None
    # The columns named in `keep`: lists from JSON, Arrow arrays from tables.
    passthrough: dict[str, Any] | None = None
    # The content of `warnings`, in a form that can be aggregated over batches.
    cell_warnings: list[CellWarning] = field(default_factory=list)

    def add_row_warning(self, row: int | None, column: str | None, message: str) -> None:
        self.warnings.append({"row": row, "column": column, "message": message})

    def add_warning(self, warning: CellWarning) -> None:
        self.cell_warnings.append(warning)
        self.add_row_warning(warning.row, warning.column, warning.format_message())
