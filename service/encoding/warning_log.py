"""Aggregation of cell warnings over a table's batches, with one summary per column."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from service.encoding.encoded import CellWarning, EncodedRows
from service.tables.formatting import format_count, format_value

MAX_WARNINGS = 100


class WarningLog:
    def __init__(self) -> None:
        self._row_warnings: list[dict[str, Any]] = []
        self._totals: dict[tuple[str | None, str], CellWarning] = {}

    def record_batches(self, batches: Iterable[EncodedRows]) -> Iterator[EncodedRows]:
        """Yield `batches` unchanged, after adding each one's warnings."""
        return map(self.add_batch, batches)

    def add_batch(self, batch: EncodedRows) -> EncodedRows:
        if len(self._row_warnings) <= MAX_WARNINGS:
            self._row_warnings += batch.warnings
        for warning in batch.cell_warnings:
            key = warning.column, warning.message
            total = self._totals.get(key)
            self._totals[key] = replace(total, count=total.count + warning.count) if total else warning
        return batch

    def list_warnings(self) -> list[dict[str, Any]]:
        """Return the per-row warnings, or the column summaries if there are more than MAX_WARNINGS."""
        if len(self._row_warnings) <= MAX_WARNINGS:
            return self._row_warnings
        summaries = self.list_summaries()
        if len(summaries) > MAX_WARNINGS:
            summaries[MAX_WARNINGS - 1 :] = [describe_omitted(len(summaries) - MAX_WARNINGS + 1)]
        return summaries

    def list_summaries(self) -> list[dict[str, Any]]:
        """Return one summary per column by descending `count`, then the warnings about the whole file."""
        by_column: dict[str | None, list[CellWarning]] = defaultdict(list)
        for warning in self._totals.values():
            by_column[warning.column].append(warning)
        file_warnings = [
            {"row": None, "column": None, "message": item.message} for item in by_column.pop(None, [])
        ]
        summaries = sorted(map(_summarize_column, by_column.values()), key=lambda summary: -summary["count"])
        return [*summaries, *file_warnings]

    def format_sentences(self, describe_row: Callable[[int], str]) -> list[str]:
        """Return the summaries as sentences, for a job's warnings."""
        return [
            f"Column {format_value(summary['column'])}{' has' if summary['count'] else ':'} {summary['message']}"
            + ("" if summary["row"] is None else f" See {describe_row(summary['row'])}.")
            for summary in self.list_summaries()[:MAX_WARNINGS]
        ]


def describe_omitted(omitted_count: int) -> dict[str, Any]:
    return {"row": None, "column": None, "message": f"And {format_count(omitted_count, 'more warning')}."}


def _summarize_column(warnings: list[CellWarning]) -> dict[str, Any]:
    return {
        "row": min((warning.row for warning in warnings if warning.row is not None), default=None),
        "column": warnings[0].column,
        "count": sum(warning.count for warning in warnings),
        "message": " ".join(
            warning.format_message() for warning in sorted(warnings, key=lambda item: -item.count)
        ),
    }
