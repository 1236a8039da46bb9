"""Conversion of rows of text, from a CSV file or a worksheet, to a RawTable."""

from collections.abc import Iterable, Iterator

import numpy as np

from engine.arrays import Ints
from service.tables.cells.text import normalize_text
from service.tables.formats.adjacent_tables import SecondTableDetector, warn_of_adjacent_table
from service.tables.formats.block import TextBlock
from service.tables.formats.footer import count_footer_rows
from service.tables.formats.layout import FENCE, HeaderLayout, TextRow
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formatting import format_count
from service.tables.limits import check_cell_sizes
from service.tables.names import deduplicate_names, format_unnamed_warning
from service.tables.schemas import Reading

TAIL_CELLS = 4000
MIN_TAIL_ROWS = 12


def spool_blocks(
    blocks: Iterable[TextBlock], layout: HeaderLayout, reading: Reading, request: ReadRequest
) -> RawTable:
    """Append `blocks` to `request.spool`, exclude the footer, and record the line numbers in `reading`."""
    names = dict(enumerate(deduplicate_names(layout.header, request.warnings)))
    selected = [n for n, name in names.items() if request.is_selected(name)]
    is_upload = request.required_keys is None
    empty = {n for n in names if not layout.header[n]}
    tail, detector = TrailingRowBuffer(len(names)), SecondTableDetector(len(names))
    lines: list[Ints] = [np.empty(0, np.int64)]
    for block in _drop_filler_rows(blocks, layout, request):
        if not len(block.lines):
            continue
        if is_upload and request.options.skip_footer is None:
            detector.scan_block(block, request.spool.n_rows)
        for n in selected:
            check_cell_sizes(block.columns[n], block.locate_row)
        empty = {n for n in empty if normalize_text(block.columns[n]).null_count == len(block.lines)}
        request.spool.append(len(block.lines), {n: block.columns[n] for n in selected})
        lines.append(block.lines)
        tail.append(block)
    n_rows = request.spool.n_rows
    detector.raise_if_detected(n_rows)
    if n_rows and (is_upload or request.options.skip_footer):
        last_rows = tail.get_rows()
        n_rows = max(n_rows - count_footer_rows(last_rows, layout, request), 0)
        if is_upload and not request.options.ignore and n_rows == request.spool.n_rows:
            request.warnings.extend(warn_of_adjacent_table(layout.header, empty, last_rows[-1]))
    if is_upload:
        names = {n: name for n, name in names.items() if n not in empty}
        if layout.header_line and (
            generated := [names[n] for n in selected if n in names and not layout.header[n]]
        ):
            request.warnings.append(format_unnamed_warning(generated))
    all_rows = TextBlock((), np.concatenate(lines))
    reading.header_line = layout.header_line
    if n_rows:
        reading.first_line, reading.last_line = int(all_rows.lines[0]), int(all_rows.lines[n_rows - 1])
    return RawTable(names, n_rows, reading, all_rows.locate_row)


class TrailingRowBuffer:
    """Retains the last rows of the blocks appended so far, for footer detection."""

    def __init__(self, width: int) -> None:
        self._size = max(TAIL_CELLS // width, MIN_TAIL_ROWS)
        self._blocks: list[TextBlock] = []

    def append(self, block: TextBlock) -> None:
        self._blocks.append(block)
        while sum(len(later.lines) for later in self._blocks[1:]) >= self._size:
            del self._blocks[0]

    def get_rows(self) -> list[TextRow]:
        last = slice(-self._size, None)
        return [row for block in self._blocks for row in block.get_rows(last)][last]


def _drop_filler_rows(
    blocks: Iterable[TextBlock], layout: HeaderLayout, request: ReadRequest
) -> Iterator[TextBlock]:
    """Drop repeated headers, an upload's empty rows, and a scored file's closing code fence."""
    repeats: list[int] = []
    for block in blocks:
        is_header = block.match_rows(layout.header) if layout.header_line else np.zeros(1, bool)
        if request.required_keys is not None and is_header.any():
            is_header &= any(request.is_invalid_cell(name, name) for name in layout.header)
        repeats += block.lines[np.flatnonzero(is_header)].tolist()
        is_filler = is_header
        if request.required_keys is None or layout.is_fenced:
            first_cell = FENCE if layout.is_fenced else ""
            is_filler = is_header | block.match_rows([first_cell, *[""] * (len(layout.header) - 1)])
        yield block.drop_rows(is_filler)
    if repeats:
        request.warnings.append(
            f"The header comes again on line {repeats[0]}; left out {format_count(len(repeats), 'such line')}."
        )
