"""Conversion of an encoded cell back to its value."""

import math
from contextlib import suppress
from datetime import timedelta

from engine.model.instants import EPOCH
from engine.model.schema import Column


def decode_cell(column: Column, cell: float) -> bool | float | str | None:
    """Return a strict JSON value: infinity becomes text, and an out-of-range timestamp stays a number."""
    if math.isnan(cell):
        return None
    if column.kind == "category":
        return column.categories[int(cell)]
    if column.kind == "boolean":
        return bool(cell)
    if column.kind in ("datetime", "time"):
        with suppress(OverflowError):
            timestamp = EPOCH + timedelta(seconds=cell)
            return (timestamp.time() if column.kind == "time" else timestamp).isoformat()
    return str(cell) if math.isinf(cell) else cell
