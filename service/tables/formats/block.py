"""A block of consecutive rows of a text grid, stored by column."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Bools, Ints
from service.tables.cells.text import to_mask
from service.tables.formats.layout import TextRow


class TextBlock(NamedTuple):
    columns: Sequence[pa.Array]
    lines: Ints  # the line number on which each row starts

    def locate_row(self, row: int) -> str:
        return f"line {self.lines[row]}"

    def get_rows(self, selection: slice) -> list[TextRow]:
        columns = [column[selection].to_pylist() for column in self.columns]
        return [
            TextRow(line, [(cell or "").strip() for cell in cells])
            for line, *cells in zip(self.lines[selection].tolist(), *columns, strict=True)
        ]

    def match_rows(self, cells: Sequence[str]) -> Bools:
        """Return a mask of the rows equal to `cells`. The first column usually rules out every row."""
        matches = np.ones(len(self.lines), bool)
        for column, cell in zip(self.columns, cells, strict=True):
            matches &= to_mask(pc.equal(pc.utf8_trim_whitespace(pc.fill_null(column, "")), cell))
            if not matches.any():
                break
        return matches

    def drop_rows(self, is_dropped: Bools) -> Self:
        if not is_dropped.any():
            return self
        is_retained = pa.array(~is_dropped)
        return type(self)([column.filter(is_retained) for column in self.columns], self.lines[~is_dropped])
