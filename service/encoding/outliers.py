"""Numbers and dates far outside the range that their column had in training."""

from collections.abc import Iterator, Sequence

import numpy as np

from engine.arrays import Floats
from engine.model.ranges import compute_bounds
from engine.model.schema import Column
from service.encoding.decoding import decode_cell
from service.encoding.encoded import CellWarning


class OutlierDetector:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        ranges = np.array([column.range or (np.nan, np.nan) for column in columns]).reshape(-1, 2)
        lower, upper = compute_bounds(*ranges.T)
        # [1, columns], so that comparing one row needs no broadcast.
        self._lower = np.where(np.isnan(lower), -np.inf, lower)[None]
        self._upper = np.where(np.isnan(upper), np.inf, upper)[None]

    def is_within_bounds(self, values: Floats) -> bool:
        """Return whether no cell of `values` is an outlier or missing. Most requests need no other check."""
        return bool(np.count_nonzero((self._lower <= values) & (values <= self._upper)) == values.size)

    def find_outliers(self, values: Floats, first_row: int) -> Iterator[CellWarning]:
        is_outlier = (values < self._lower) | (values > self._upper)
        if not is_outlier.any():
            return
        for index in np.flatnonzero(is_outlier.any(axis=0)).tolist():
            column, rows = self._columns[index], np.flatnonzero(is_outlier[:, index])
            minimum, maximum = (_format_cell(column, value) for value in column.range or ())
            message = f"far outside the training range of {minimum} to {maximum}"
            example = _format_cell(column, float(values[rows[0], index]))
            yield CellWarning(column.name, message, len(rows), first_row + int(rows[0]), example)


def _format_cell(column: Column, value: float) -> str:
    return f"{value:.7g}" if column.kind == "number" else str(decode_cell(column, value))
