"""Instructions that compute derived features, on one row of the value buffer."""

import math
from typing import Any

from engine.arrays import Array, Floats
from engine.inference.program import DATE_PART, TABLE, ProgramBuilder
from engine.kernels.jit import internal_kernel
from engine.kernels.primitives import slice_from
from engine.model.derived import CYCLE_DAYS, CategoryTable, DatePart

PARTS = ("weekday", "month", "hour")
WEEKDAY, MONTH, HOUR = range(3)
DAYS_FROM_MARCH_OF_YEAR_0 = 719_468


def emit_date_part(builder: ProgramBuilder, part: DatePart, slots: Array) -> int:
    ints = [PARTS.index(part.part), part.transitions, part.offsets]
    return builder.emit(DATE_PART, 1, source=slots[part.source], count=len(part.transitions), ints=ints)


def emit_table(builder: ProgramBuilder, table: CategoryTable, slots: Array) -> int:
    constants = [len(table.keys), slots[list(table.sources)], table.radices, table.keys]
    return builder.emit(TABLE, table.width, count=len(table.sources), ints=constants, floats=[table.values])


@internal_kernel
def compute_date_part(op: Any, ints: Array, row: Floats) -> None:
    seconds = row[op.source]
    if not abs(seconds) < 2.0**62:
        row[op.target] = math.nan
        return
    instant, transitions = math.floor(seconds), slice_from(ints, 1)
    low, high = 0, op.count
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if transitions[middle] <= instant else (low, middle)
    hours = (instant + transitions[op.count + low]) // 3600
    days = hours // 24
    if ints[0] == HOUR:
        row[op.target] = hours % 24
    elif ints[0] == WEEKDAY:
        row[op.target] = (days + 3) % 7
    else:
        # In years that begin in March, the leap day comes last.
        day = (days + DAYS_FROM_MARCH_OF_YEAR_0) % CYCLE_DAYS
        year = (day - day // 1460 + day // 36_524 - day // (CYCLE_DAYS - 1)) // 365
        day -= 365 * year + year // 4 - year // 100
        row[op.target] = ((5 * day + 2) // 153 + 2) % 12 + 1


@internal_kernel
def mask_zero(op: Any, row: Floats) -> None:
    row[op.target] = math.nan if abs(row[op.source]) <= op.scalar else row[op.source]


@internal_kernel
def find_key(key: Any, keys: Array, count: int) -> int:
    """Return the index of `key` in the first `count` ascending `keys`, or `count` if it is absent."""
    low, size = 0, count
    while size > 1:
        half = size >> 1
        low += half * (keys[low + half] <= key)
        size -= half
    return low if count and keys[low] == key else count


@internal_kernel
def look_up_table(op: Any, ints: Array, values: Floats, row: Floats) -> None:
    n_keys, sources, radices = ints[0], slice_from(ints, 1), slice_from(ints, 1 + op.count)
    key, is_known = 0, True
    for j in range(op.count):
        code = row[sources[j]]
        key *= radices[j]
        if 0 <= code < radices[j] - 1:
            key += int(code) + 1
        elif not math.isnan(code):
            is_known = False
    index = find_key(key, slice_from(radices, op.count), n_keys) if is_known else n_keys
    for k in range(op.width):
        row[op.target + k] = values[index * op.width + k]
