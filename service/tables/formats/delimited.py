"""The reader for CSV and similar formats. It infers the dialect and the header from the first lines."""

import io
import re
from typing import TextIO

from service.tables.cells.numbers import detect_decimal
from service.tables.formats.dialect import CsvDialect, detect_dialect
from service.tables.formats.grid import spool_blocks
from service.tables.formats.layout import HEAD_CELLS, TextRow, detect_layout
from service.tables.formats.lines import LineReader
from service.tables.formats.parser import CsvParser
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formatting import format_names
from service.tables.limits import check_shape
from service.tables.schemas import Reading

SAMPLE_CHARS = 2**18
MAX_SAMPLE_CHARS = 2**22
HEAD_ROWS = 20


def read_delimited(text: TextIO, request: ReadRequest) -> RawTable:
    lines = LineReader(text)
    sample = lines.read_block(SAMPLE_CHARS).removeprefix("\ufeff")
    # Extend the sample until it has HEAD_ROWS lines, even for a wide table.
    while (
        sample.count("\n") < HEAD_ROWS
        and len(sample) < MAX_SAMPLE_CHARS
        and (more := lines.read_block(SAMPLE_CHARS))
    ):
        sample += more
    delimiter = request.options.delimiter
    if hint := re.match(r'(?i)"?sep=([\t -!#-\[\]-~])"?[,;]*\n', sample):
        delimiter, sample = delimiter or hint[1], "\n" + sample[hint.end() :]
    check_shape(0, max(map(sample.count, delimiter or ",;\t|")) // max(sample.count("\n"), 1) // 4)
    dialect = detect_dialect(sample, delimiter)
    head = _parse_head(sample, dialect, request)
    layout = detect_layout(_pad_r_header(head) if re.match(r'".*\n"1"', sample) else head, request)
    reading = Reading(format="csv", delimiter=dialect.delimiter, escape=dialect.escape)
    cells = (cell for row in head if row.line > layout.skip_lines for cell in row.cells)
    reading.decimal = request.options.decimal or detect_decimal(cells)
    parser = CsvParser(lines, dialect, layout, request)
    table = spool_blocks(parser.parse_blocks(sample), layout, reading, request)
    request.warnings.extend(parser.list_warnings(reading.last_line or 0))
    if len(table.names) == 1 and not delimiter and request.required_keys is None:
        request.warnings.extend(_warn_of_delimiter(head))
    return table


def _parse_head(sample: str, dialect: CsvDialect, request: ReadRequest) -> list[TextRow]:
    min_rows = (request.options.header_line or 0) + (request.options.skip_after_header or 0) + HEAD_ROWS
    rows: list[TextRow] = []
    line, n_cells = 1, 0
    for n_read, cells in dialect.parse_records(io.StringIO(sample)):
        row = TextRow(line, [cell.strip() for cell in cells])
        line = n_read + 1
        if row.filled:
            check_shape(0, len(cells))
            rows.append(row)
            n_cells += len(cells)
        if n_cells > HEAD_CELLS and len(rows) > min_rows:
            break
    return rows


def _pad_r_header(head: list[TextRow]) -> list[TextRow]:
    """Prepend an empty header cell for R's quoted row numbers, for which `write.table` writes none."""
    is_numbered = len(head) > 2 and all(
        row.cells[0] == str(number) and len(row.cells) == len(head[0].cells) + 1 and row.cells[-1]
        for number, row in enumerate(head[1:HEAD_ROWS], 1)
    )
    if is_numbered:
        return [TextRow(head[0].line, ["", *head[0].cells]), *head[1:]]
    return head


def _warn_of_delimiter(head: list[TextRow]) -> list[str]:
    """Return a warning if the single column looks like several with an unusual delimiter."""
    lines = [row.filled[0] for row in head]
    for char in (" ", ":", "^", "~"):
        widths = {len([cell for cell in line.split(char) if cell]) for line in lines}
        if len(lines) > 1 and len(widths) == 1 and widths != {1}:
            return [
                f"The file was read as one column. If {format_names([char])} splits it, give `delimiter`."
            ]
    return []
