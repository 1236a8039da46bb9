"""The CSV parser. Arrow parses blocks in which each line is one full row; Python's `csv` parses the rest."""

import io
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from engine.errors import InvalidDataError
from service.tables.cells.text import set_null
from service.tables.formats.block import TextBlock
from service.tables.formats.dialect import CsvDialect
from service.tables.formats.layout import HeaderLayout
from service.tables.formats.lines import LineReader
from service.tables.formats.raw import ReadRequest
from service.tables.formatting import format_count
from service.tables.limits import build_cell_size_error, get_limits

# Each column of a block has a fixed overhead, so a wide table uses larger blocks.
BLOCK_CHARS_PER_COLUMN = 2**13
MIN_BLOCK_CHARS = 2**22
MAX_BLOCK_CHARS = 2**24
PREFETCH_BLOCKS = 2
# Padding must not turn a small file into a large table.
MAX_CELLS_PER_CHAR = 16


class CsvParser:
    def __init__(
        self, lines: LineReader, dialect: CsvDialect, layout: HeaderLayout, request: ReadRequest
    ) -> None:
        self._lines, self._dialect, self._layout, self._request = lines, dialect, layout, request
        self._width = len(layout.header)
        self._n_read = 0
        self._ragged_lines: list[int] = []
        self._stray_quote_lines: list[int] = []

    def parse_blocks(self, sample: str) -> Iterator[TextBlock]:
        """Yield the data rows in blocks. `sample` is the text that was already read from the file."""
        # A header with a line break in a name ends below the line on which it starts.
        records = self._dialect.parse_records(chain(io.StringIO(sample), self._read_remainder()))
        while self._n_read < self._layout.skip_lines:
            self._n_read = next(records)[0]
        block = "".join(sample.split("\n", self._n_read)[self._n_read :])
        size = min(max(BLOCK_CHARS_PER_COLUMN * self._width, MIN_BLOCK_CHARS), MAX_BLOCK_CHARS)
        block += self._lines.read_block(size)
        # Arrow parses the next blocks while this thread stores one and decodes another.
        with ThreadPoolExecutor(PREFETCH_BLOCKS) as pool:
            pending = deque([(block, pool.submit(self._parse_with_arrow, block))])
            while True:
                while len(pending) <= PREFETCH_BLOCKS:
                    following = self._lines.read_block(size)
                    pending.append((following, pool.submit(self._parse_with_arrow, following)))
                block, future = pending.popleft()
                if not block:
                    return
                if (batch := future.result()) is None:
                    self._lines.push_back("".join(following for following, _ in pending))
                    pending.clear()
                    yield self._parse_with_csv(block)
                else:
                    lines = np.arange(len(batch)) + self._n_read + 1
                    self._n_read += len(batch)
                    yield TextBlock(batch.columns, lines)

    def list_warnings(self, last_line: int) -> list[str]:
        return self._warn_of_ragged_rows(last_line) + [
            f"A quote on line {line} runs on over lines that look like rows, which became part of one cell. "
            "If it belongs to the text, double it and put the cell in quotes."
            for line in self._stray_quote_lines[:1]
        ]

    def _warn_of_ragged_rows(self, last_line: int) -> list[str]:
        policy = self._request.options.ragged
        lines = [line for line in self._ragged_lines if line <= last_line or policy == "skip"]
        if not lines or policy == "pad":
            return []
        rows = f"{format_count(len(lines), 'row')}, the first on line {lines[0]}"
        if policy == "skip":
            return [f"Left out for not having the header's {self._width} cells: {rows}."]
        return [
            f"Filled up with missing values, for having fewer than the header's {self._width} cells: {rows}. "
            "Give `ragged=pad` if that is right, or `ragged=skip` to leave them out."
        ]

    def _parse_with_arrow(self, block: str) -> pa.RecordBatch | None:
        """Parse `block` if each line is one full row and Arrow supports its quoting. Otherwise return None."""
        delimiter = self._dialect.delimiter
        has_quotes = '"' in block
        if not block or self._dialect.escape or delimiter == " " or block[0] == "\ufeff":
            return None
        if has_quotes and (f'{delimiter} "' in block or '  "' in block or '\n "' in block or block[0] == " "):
            return None
        names = [str(n) for n in range(self._width)]
        content = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(content),
                pyarrow.csv.ReadOptions(column_names=names, block_size=len(content) + 1, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        n_lines = int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))
        if table.num_rows != n_lines or "\n" in (table.column(self._width - 1)[-1].as_py() or ""):
            return None
        return table.combine_chunks().to_batches()[0]

    def _parse_with_csv(self, block: str) -> TextBlock:
        """Parse `block` record by record, reading past its end if the last record continues."""
        n_lines, before = block.count("\n"), self._n_read
        rows, starts = [], []
        for n_read, cells in self._dialect.parse_records(chain(io.StringIO(block), self._read_remainder())):
            line, self._n_read = self._n_read + 1, before + n_read
            if line > self._layout.skip_lines and (row := self._fit_to_header(cells, line)):
                rows.append(row)
                starts.append(line)
                if self._n_read > line and any(map(self._has_embedded_rows, row)):
                    self._stray_quote_lines.append(line)
            if len(rows) * self._width > MAX_CELLS_PER_CHAR * len(block) + 2**20:
                raise InvalidDataError(
                    f"Most rows up to line {line} have far fewer than the header's {self._width} cells. "
                    "Check `delimiter` and `header_line`."
                )
            if n_read >= n_lines:
                break
        cells_in_order = pa.array(list(chain.from_iterable(rows)), pa.string())
        first_cells = np.arange(len(rows)) * self._width
        columns = [cells_in_order.take(first_cells + n) for n in range(self._width)]
        return TextBlock(
            [set_null(column, pc.equal(column, "")) for column in columns], np.array(starts, np.int64)
        )

    def _has_embedded_rows(self, cell: str) -> bool:
        """Return whether `cell` has one row's delimiters per line break, as two stray quotes cause."""
        return cell.count(self._dialect.delimiter) == cell.count("\n") * (self._width - 1) > 0

    def _read_remainder(self) -> Iterator[str]:
        size = 0
        while line := self._lines.read_block(1):
            size += len(line)
            if size > get_limits().max_cell_bytes:
                raise build_cell_size_error(f"line {self._n_read + 1}")
            yield line
        raise InvalidDataError(
            f"A quote that opens in the row on line {self._n_read + 1} is never closed. "
            "Close it, or if it belongs to the text, double it and put the cell in quotes."
        )

    def _fit_to_header(self, cells: list[str], line: int) -> list[str] | None:
        """Return `cells` padded or trimmed to the header's width, or None to skip the row."""
        width = self._width
        if len(cells) == width:
            return cells
        if len(cells) <= 1 and not "".join(cells).strip():
            # In a file of one column, an empty line is how a missing value is written.
            return [""] if width == 1 else None
        # Blank extra cells, and cells under a header's trailing delimiter, do not make a row ragged.
        if not "".join(cells[width:] + self._layout.header[len(cells) :]).strip():
            return (cells + [""] * width)[:width]
        self._ragged_lines.append(line)
        if self._request.options.ragged == "skip" and self._request.required_keys is None:
            return None
        if len(cells) < width:
            return cells + [""] * (width - len(cells))
        hint = (
            ""
            if self._request.required_keys is not None
            else ", or give `ragged=skip` to leave such rows out"
        )
        raise InvalidDataError(
            f"Line {line} has {len(cells)} cells, but the table has {format_count(width, 'column')}, when read "
            f"with the delimiter {self._dialect.delimiter!r}. Put quotes around a cell that holds it, "
            f"check `delimiter` and `header_line`{hint}. A second table needs a file of its own."
        )
