"""Header detection in a grid of text: titles and notes above the header, and a row of units below it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

import pyarrow as pa

from engine.errors import InvalidDataError
from service.tables.cells.dates import is_date
from service.tables.cells.numbers import match_numbers
from service.tables.cells.text import MISSING_TOKENS, to_mask
from service.tables.formats.raw import ReadRequest
from service.tables.formatting import format_count, format_names
from service.tables.names import get_name_key

# The number of leading cells that are inspected to find the header.
HEAD_CELLS = 4000
MAX_PREAMBLE_LINES = 100
# The horizontal rule that Markdown and database shells print under a header.
RULE = re.compile(r":?[-=][-=+]+[-=]:?")
FENCE = "```"
PLAIN_VALUE = re.compile(r"[-+]?\d[-\d.,:/ T]*")


class TextRow(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def is_comment(self) -> bool:
        return bool(self.cells) and self.cells[0].startswith(("#", "//", FENCE)) and len(self.filled) == 1


@dataclass(frozen=True)
class HeaderLayout:
    header: list[str]
    header_line: int  # 0 if there is none
    skip_lines: int  # the data rows start after this line
    # Columns of mostly numbers or dates. Other text in one of them suggests that a row is not data.
    value_columns: frozenset[int] = field(default_factory=frozenset)
    # When scoring, whether a Markdown code fence opens above the header, so that one closes below the table.
    is_fenced: bool = False


class ClassifiedRow(NamedTuple):
    row: TextRow
    values: frozenset[int]  # columns that hold a number or a date
    texts: frozenset[int]  # columns that hold other text, except missing-value tokens


def classify_rows(rows: Sequence[TextRow]) -> list[ClassifiedRow]:
    """Classify each cell of `rows` as a value (a number or a date), other text, or missing."""
    cells = list({cell for row in rows for cell in row.filled})
    is_number = to_mask(match_numbers(pa.array(cells, pa.string())))
    values = {cell for cell, flag in zip(cells, is_number, strict=True) if flag or is_date(cell)}
    texts = {cell for cell in cells if cell not in values and cell.lower() not in MISSING_TOKENS}
    return [
        ClassifiedRow(
            row,
            frozenset(n for n, cell in enumerate(row.cells) if cell in values),
            frozenset(n for n, cell in enumerate(row.cells) if cell in texts),
        )
        for row in rows
    ]


def detect_layout(head: Sequence[TextRow], request: ReadRequest) -> HeaderLayout:
    """Locate the header and the first data row in `head`, the file's first rows with stripped cells."""
    rows = [row for row in head if row.filled]
    if not rows:
        raise InvalidDataError("The file is empty. Send a table with a header and at least one row.")
    if request.required_keys is not None:
        return _detect_scoring_layout(rows, request, request.required_keys)
    tagged = classify_rows(rows)
    value_columns = _find_value_columns(tagged)
    if request.options.header_line is None:
        index, has_header = _find_header(tagged, value_columns, request)
    else:
        index, has_header = _get_row_index(request.options.header_line, rows), request.options.header_line > 0
    if not has_header:
        return HeaderLayout([""] * len(rows[index].cells), 0, rows[index].line - 1, value_columns)
    header, top = (
        _merge_header_rows(rows, index) if request.options.header_line is None else (rows[index].cells, index)
    )
    if top < index:
        request.warnings.append(
            f"Lines {rows[top].line} to {rows[index].line} were joined to make the column names. "
            "To take them from one line, give `header_line`."
        )
    if top and request.options.header_line is None:
        request.warnings.append(
            f"Left out {format_count(top, 'line')} of titles or notes above the header, from line {rows[0].line}: "
            f"{format_names(rows[0].filled, 2)}. If the names are not on line {rows[index].line}, give `header_line`."
        )
    if request.options.header_line is None and not value_columns and _is_repeated(header, rows[index + 1 :]):
        request.warnings.append(
            f"Line {rows[index].line} was taken for the column names, though its words come again below: "
            f"{format_names(rows[index].filled)}. If it is data, give `header_line=0`."
        )
    n_skipped = request.options.skip_after_header
    if n_skipped is None:
        n_skipped = _count_unit_rows(tagged, index, value_columns, request)
    return HeaderLayout(
        header, rows[index].line, rows[min(index + n_skipped, len(rows) - 1)].line, value_columns
    )


def _count_unit_rows(
    tagged: Sequence[ClassifiedRow], index: int, value_columns: frozenset[int], request: ReadRequest
) -> int:
    """Return 1 and warn if the row below the header `classified[index]` is a rule or units; otherwise 0."""
    rows = [item.row for item in tagged[index : index + 2]]
    is_rule = _is_underlined(rows, 0)
    if not is_rule and not _is_unit_row(
        tagged[index + 1 : index + 3], value_columns, request.options.missing
    ):
        return 0
    request.warnings.append(
        f"Line {rows[1].line} was left out as {'a rule' if is_rule else 'a row of units'}: "
        f"{format_names(rows[1].filled)}. To keep it, give `skip_after_header=0`."
    )
    return 1


def _detect_scoring_layout(
    rows: Sequence[TextRow], request: ReadRequest, required: Collection[str]
) -> HeaderLayout:
    """Locate the header of a file for scoring: the row that matches the most `required` name keys."""
    if request.options.header_line == 0:
        return HeaderLayout([""] * len(rows[0].cells), 0, rows[0].line - 1)
    if request.options.header_line:
        index = _get_row_index(request.options.header_line, rows)
    else:
        matches = [
            len(set(map(get_name_key, row.filled)).intersection(required))
            for row in rows[:MAX_PREAMBLE_LINES]
        ]
        index = matches.index(max(matches))
    header = rows[index].cells
    if not set(required) <= set(map(get_name_key, header)):
        # A multi-line or absent header must produce the same column names as in training.
        options = request.options.model_copy(update={"skip_after_header": 0})
        layout = detect_layout(rows, ReadRequest(options, request.spool))
        if not layout.header_line:
            return layout
        if set(required) <= set(map(get_name_key, layout.header)):
            header, index = layout.header, _get_row_index(layout.header_line, rows)
    n_skipped = request.options.skip_after_header
    if n_skipped is None and index + 1 < len(rows) and _is_unscorable(header, rows[index + 1], request):
        tagged = classify_rows(rows)
        n_skipped = _count_unit_rows(tagged, index, _find_value_columns(tagged), request)
    above = rows[min(index + (n_skipped or 0), len(rows) - 1)].line
    return HeaderLayout(
        header, rows[index].line, above, is_fenced=any(row.cells[0].startswith(FENCE) for row in rows[:index])
    )


def _is_unscorable(header: Sequence[str], row: TextRow, request: ReadRequest) -> bool:
    """Return whether `row` has no number or date and the model rejects it. All other rows are scored."""
    if any(map(PLAIN_VALUE.fullmatch, row.cells)):
        return False
    return all(map(RULE.fullmatch, row.filled)) or any(
        map(request.is_invalid_cell, header, row.cells, strict=False)
    )


def _is_underlined(rows: Sequence[TextRow], index: int) -> bool:
    return index + 1 < len(rows) and all(map(RULE.fullmatch, rows[index + 1].filled))


def _is_repeated(header: Sequence[str], below: Sequence[TextRow]) -> bool:
    """Return whether most names in `header` also occur as values in their columns."""
    rows = [row.cells for row in below if row.cells != header]
    n_repeated = sum(
        any(cells[n : n + 1] == [name] for cells in rows) for n, name in enumerate(header) if name
    )
    return 2 * n_repeated > len(header)


def _get_row_index(line: int, rows: Sequence[TextRow]) -> int:
    lines = [row.line for row in rows]
    if line and line not in lines:
        raise InvalidDataError(
            f"`header_line` is {line}, but no row of names starts on that line. Lines count from 1."
        )
    return lines.index(line) if line else 0


def _find_value_columns(tagged: Sequence[ClassifiedRow]) -> frozenset[int]:
    widest = max(len(item.row.filled) for item in tagged)
    full = [item for item in tagged if 2 * len(item.row.filled) >= widest]
    body = full[1:] or full
    return frozenset(
        n
        for n in frozenset().union(*(item.values for item in body))
        if sum(n in item.values for item in body) > sum(n in item.texts for item in body)
    )


def _find_header(
    tagged: Sequence[ClassifiedRow], value_columns: frozenset[int], request: ReadRequest
) -> tuple[int, bool]:
    """Return the header's index and True, or the first data row's index and False if there is no header."""
    sizes = [len(item.row.filled) for item in tagged]
    typical = sorted(sizes)[len(sizes) * 3 // 4]
    is_data = [
        bool(item.values & value_columns) and not item.texts & value_columns and 2 * size > typical
        for item, size in zip(tagged, sizes, strict=True)
    ]
    start = _skip_metadata_rows(tagged, is_data, value_columns)
    first_data = next((n for n in range(start, len(tagged)) if is_data[n]), None)
    above = [
        n
        for n in range(start, min(len(tagged) if first_data is None else first_data, MAX_PREAMBLE_LINES))
        if not tagged[n].row.is_comment or (n + 1 == first_data and typical == 1)
    ]
    max_filled = max((sizes[n] for n in above), default=0)
    # A title may have several cells, but does not name most of the value columns.
    is_titles = (
        first_data is not None
        and max_filled <= max(1, typical // 3) < typical
        and not _has_value_column_names(tagged, above, value_columns)
    )
    if above and not is_titles:
        # Without value columns to distinguish them, the header may have fewer filled cells than a row.
        min_filled = max_filled if value_columns else max_filled // 2 + 1
        # The column of row labels often has no name.
        return next(n for n in above if sizes[n] + _has_blank_corner(tagged, n) >= min_filled), True
    index = first_data or 0
    row = tagged[index].row
    if first_data is None or _is_series(
        [row.cells[n] for n in sorted(tagged[index].values)], tagged[index + 1 :]
    ):
        request.warnings.append(
            f"Line {row.line} was taken for the column names: {format_names(row.filled)}. "
            "If it is data, give `header_line=0`."
        )
        return index, True
    request.warnings.append(
        f"Line {row.line} looks like data, so the columns are named column_1, column_2 and so on. "
        f"If it holds the names, give `header_line={row.line}`."
        + (f" Left out {format_count(index, 'line')} above it." if index else "")
    )
    return index, False


def _skip_metadata_rows(
    tagged: Sequence[ClassifiedRow], is_data: Sequence[bool], value_columns: frozenset[int]
) -> int:
    """Return the index of a header below metadata rows such as "Printed, 2024-01-31", or 0.

    Such rows look like data, but are followed by a wider row of names or by a blank line.
    """
    for n, (row, values, texts) in enumerate(tagged[:MAX_PREAMBLE_LINES]):
        if not values and texts >= value_columns and any(is_data[n + 1 : n + 3]):
            is_wider = all(len(item.row.filled) < len(row.filled) for item in tagged[:n])
            is_apart = row.line > tagged[n - 1].row.line + 1 and n < sum(is_data[n:])
            return n if any(is_data[:n]) and (is_wider or is_apart) else 0
    return 0


def _has_value_column_names(
    tagged: Sequence[ClassifiedRow], above: Sequence[int], value_columns: frozenset[int]
) -> bool:
    """Return whether one of the rows `above` has text over at least half of the value columns."""
    return any(2 * len((tagged[n].texts & value_columns) - {0}) >= len(value_columns) for n in above)


def _has_blank_corner(tagged: Sequence[ClassifiedRow], n: int) -> bool:
    """Return whether row `n` has a blank first cell, and is not a row of group names above the header."""
    below = tagged[n + 1 : n + 2]
    is_over_names = bool(below) and not below[0].values and any(item.values for item in tagged[n + 2 : n + 4])
    return not tagged[n].row.cells[0] and not is_over_names


def _is_series(cells: Sequence[str], below: Sequence[ClassifiedRow]) -> bool:
    """Return whether the values in `cells` could be column names: years, dates, or 0, 1, 2."""
    if not below:
        return False
    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells):
        years_below = [
            cell for item in below[:3] for cell in item.row.cells if re.fullmatch(r"(19|20)\d\d", cell)
        ]
        return len(set(cells)) == len(cells) and not years_below
    if all(is_date(cell) for cell in cells):
        return not any(is_date(cell) for item in below[:3] for cell in item.row.cells)
    return len(cells) > 1 and cells == [str(n) for n in range(len(cells))]


def _merge_header_rows(rows: Sequence[TextRow], index: int) -> tuple[list[str], int]:
    """Prefix the header `rows[index]` with the rows above it until its names are unique.

    Return the names and the index of the topmost row used.
    """
    header, top = rows[index].cells, index
    used = {
        n
        for row in islice(rows, index, index + 20)
        for n, cell in enumerate(row.cells[: len(header)])
        if cell
    }
    while top and len(rows[top - 1].filled) > 1 and len({header[n] for n in used} - {""}) < len(used):
        top -= 1
        groups = [*rows[top].cells, *[""] * len(header)][: len(header)]
        # A group's name covers the blank cells to its right, as far as the next group of any row above.
        starts = {n for row in rows[max(top - 2, 0) : top + 1] for n, cell in enumerate(row.cells) if cell}
        for before, n in pairwise(range(len(header))):
            if n not in starts and header[n]:
                groups[n] = groups[before]
        header = [" ".join(f"{group} {name}".split()) for group, name in zip(groups, header, strict=True)]
    return header, top


def _is_unit_row(
    below: Sequence[ClassifiedRow], value_columns: frozenset[int], missing: Collection[str]
) -> bool:
    if len(below) < 2 or below[0].values or not below[1].values:
        return False
    row, _, texts = below[0]
    over_values = [row.cells[n] for n in value_columns if n < len(row.cells) and row.cells[n]]
    is_only_over_values = len(over_values) == len(row.filled) and len(row.cells) > 1
    units = {n for n in texts & value_columns if row.cells[n] not in missing}
    return len(units) > 1 or (is_only_over_values and (bool(units) or set(over_values) == {"-"}))
