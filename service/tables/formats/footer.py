"""Detection of a table's footer: trailing notes, totals and summary statistics."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from service.tables.cells.numbers import parse_numbers
from service.tables.cells.text import normalize_text
from service.tables.formats.layout import ClassifiedRow, HeaderLayout, TextRow, classify_rows
from service.tables.formats.raw import ReadRequest
from service.tables.formatting import format_count, format_names

TOTAL = re.compile(r"(?i)(grand |sub-? ?)?(totals?|totale?|totaal|sum|summe|gesamt|合计|合計)\b.{0,20}")
STATISTIC = re.compile(r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std|st\.? ?dev|sd)[.:]?")
MAX_CHECKED_COLUMNS = 4


def count_footer_rows(tail: Sequence[TextRow], layout: HeaderLayout, request: ReadRequest) -> int:
    """Return how many of the last rows in `tail` are not data, adding warnings about them to `request`."""
    if request.options.skip_footer is not None or request.required_keys is not None:
        return request.options.skip_footer or 0
    tagged = classify_rows(tail)
    n_notes = _count_notes(tagged, layout)
    if n_notes:
        first = tail[-n_notes]
        request.warnings.append(
            f"Left out {format_count(n_notes, 'line')} of notes below the table, from line {first.line}: "
            f"{format_names(first.filled, 2)}. To keep them, give `skip_footer=0`."
        )
    body, n_rows = tagged[: len(tagged) - n_notes], request.spool.n_rows - n_notes
    return n_notes + (_count_statistics(body, n_rows, request) or _is_total(body[-1], n_rows - 1, request))


def _count_notes(tagged: Sequence[ClassifiedRow], layout: HeaderLayout) -> int:
    width = len(layout.header)
    max_filled = max(1, width // 3) if layout.value_columns else 1
    start = len(tagged)
    while start and not tagged[start - 1].values and len(tagged[start - 1].row.filled) <= max_filled:
        start -= 1
    if width == 1 or not start:
        return 0
    # A mostly empty row is data, unless there is other evidence that it is a note.
    for n in range(start, len(tagged)):
        row, _, texts = tagged[n]
        seen_above = any(set(row.filled) & set(item.row.cells) for item in tagged[:start])
        is_apart = (
            row.line > tagged[n - 1].row.line + 1 and tagged[n - 1].row.line - tagged[n - 2].row.line <= 1
        )
        is_prose = len(row.filled[0].split()) > 3 and len(tagged[start - 1].row.cells[0].split()) <= 2
        if not seen_above and (texts & layout.value_columns or row.is_comment or is_apart or is_prose):
            is_scattered = any(item.texts & layout.value_columns for item in tagged[n:])
            return len(tagged) - (start if is_scattered and not is_apart else n)
    return 0


def _count_statistics(tagged: Sequence[ClassifiedRow], n_rows: int, request: ReadRequest) -> int:
    """Count trailing rows such as Total, Average and Max. One must be the sum or the mean of the data."""
    start, has_statistic = len(tagged), False
    while start and (label := tagged[start - 1].row.filled[:1]):
        # "Average" is also a common category, but then it occurs more than once.
        if STATISTIC.fullmatch(label[0]) and sum(label[0] in item.row.cells for item in tagged) == 1:
            has_statistic = True
        elif not TOTAL.fullmatch(label[0]):
            break
        start -= 1
    size = len(tagged) - start
    n_above = n_rows - size
    if not has_statistic or n_above < 2:
        return 0
    for row, item in enumerate(tagged[start:], n_above):
        indices = _select_value_columns(item, request)
        aggregate = pc.sum if TOTAL.fullmatch(item.row.filled[0]) else pc.mean
        if indices and all(_is_aggregate(aggregate, index, n_above, row, request) for index in indices):
            request.warnings.append(
                f"Left out {format_count(size, 'row')} of statistics, from line {tagged[start].row.line}: "
                f"{format_names(item.row.filled[0] for item in tagged[start:])}. To keep them, give `skip_footer=0`."
            )
            return size
    return 0


def _is_total(last: ClassifiedRow, n_above: int, request: ReadRequest) -> bool:
    """Return whether `last` holds column sums. Without a "Total" label, at least two columns must match."""
    row = last.row
    is_labeled = any(TOTAL.fullmatch(cell) for cell in row.filled[:2])
    if n_above < 2 or not (is_labeled or (not row.cells[0] and not last.texts and n_above > 3)):
        return False
    indices = _select_value_columns(last, request)
    n_sums = sum(_is_aggregate(pc.sum, index, n_above, n_above, request) for index in indices)
    if n_sums >= (1 if is_labeled else max(2, len(indices))):
        request.warnings.append(
            f"Line {row.line} was left out as a row of totals: {format_names(row.filled, 3)}. "
            "To keep it, give `skip_footer=0`."
        )
        return True
    if is_labeled and len(last.texts) == 1:
        request.warnings.append(
            f"Line {row.line} is labeled like a row of totals, but was kept, since it is not the sum of the rest: "
            f"{format_names(row.filled, 3)}. To leave it out, give `skip_footer={request.spool.n_rows - n_above}`."
        )
    return False


def _select_value_columns(item: ClassifiedRow, request: ReadRequest) -> list[int]:
    return sorted(item.values & request.spool.column_bytes.keys())[:MAX_CHECKED_COLUMNS]


def _is_aggregate(
    aggregate: Callable[[pa.Array], pa.Scalar], index: int, n_above: int, row: int, request: ReadRequest
) -> bool:
    """Return whether the cell in `row` is within 0.1% of `aggregate` of the column's first `n_above` cells."""
    values = parse_numbers(normalize_text(request.spool.read_column(index)[: row + 1])).values.cast(
        "float64", safe=False
    )
    total, last = aggregate(values[:n_above]).as_py(), values[row].as_py()
    return bool(
        total and last and np.isfinite([total, last]).all() and abs(total - last) <= 1e-3 * abs(total)
    )
