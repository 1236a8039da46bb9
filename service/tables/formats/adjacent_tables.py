"""Detection of a second table below or beside the first in a grid of text."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.errors import InvalidDataError
from service.tables.formats.block import TextBlock
from service.tables.formats.layout import TextRow, classify_rows
from service.tables.formatting import format_names
from service.tables.schemas import MAX_SKIPPED_ROWS

# A file may have a blank line after every row, so only the first few gaps are inspected.
MAX_INSPECTED_CELLS = 1000
MAX_SEPARATOR_COLUMNS = 20
MAX_TITLE_ROWS = 2


@dataclass
class SecondTableDetector:
    """Detects blank lines followed by an optional title, a header and two rows of numbers or dates."""

    width: int
    _n_cells: int = 0
    _match: tuple[int, TextRow] | None = None  # the row count above the gap, and the header

    def scan_block(self, block: TextBlock, n_above: int) -> None:
        """Search `block`, which follows `n_above` rows of the table."""
        for row in (np.flatnonzero(np.diff(block.lines) > 1) + 1).tolist():
            if self._match or self._n_cells > MAX_INSPECTED_CELLS:
                return
            self._n_cells += max(self.width, 20)
            above, *below = block.get_rows(slice(row - 1, row + MAX_TITLE_ROWS + 3))
            is_gap = below[0].line > above.line + 1 + "".join(above.cells).count("\n")
            if is_gap and (header := _find_header(below)):
                self._match = n_above + row, header

    def raise_if_detected(self, n_rows: int) -> None:
        if self._match:
            n_above, header = self._match
            size = n_rows - n_above
            skip = f"`skip_footer={size}` to leave it out, or " if size <= MAX_SKIPPED_ROWS else ""
            raise InvalidDataError(
                f"A second table has its names on line {header.line}: {format_names(header.filled, 3)}. Send each "
                f"table by itself, or give {skip}`skip_footer=0` to read it as more rows of the first."
            )


def _find_header(rows: Sequence[TextRow]) -> TextRow | None:
    tagged = classify_rows(rows)
    for n, (row, values, texts) in enumerate(tagged[:-2]):
        if values or len(texts) > 1:
            is_header = not values and len(set(row.filled)) == len(row.filled)
            return row if is_header and texts & tagged[n + 1].values & tagged[n + 2].values else None
    return None


def warn_of_adjacent_table(header: Sequence[str], empty: Collection[int], last: TextRow) -> Iterator[str]:
    """Warn if an empty column splits `header`, and the `last` row has values on only one side of it."""
    for n in sorted(empty)[:MAX_SEPARATOR_COLUMNS]:
        sides = slice(n), slice(n + 1, None)
        has_names = all(sum(map(bool, header[side])) > 1 for side in sides)
        if has_names and not all(any(last.cells[side]) for side in sides):
            right = [name for name in header[n:] if name]
            yield (
                f"Column {n + 1} is empty, and the rows on one side of it end early. If {format_names(right)} "
                "are a second table, list them in `ignore`."
            )
            return
