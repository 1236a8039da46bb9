"""Renders a text template for each row of a matrix, without creating a Python object per number.

The numbers arrive already formatted, as the JSON text of the matrix. The kernel only locates and copies them.
"""

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels.jit import inline_kernel, kernel

# A template is a list of steps. Each copies the fixed text START:STOP, and then fills a placeholder from COUNT
# consecutive cells of the row, starting at CELL. Its options are the texts of the steps from FIRST_OPTION on.
START, STOP, OPCODE, CELL, COUNT, FIRST_OPTION = range(6)

END = 0  # ends the row; the steps after this one only define options
NUMBERS = 1  # the cells, separated by commas
INTEGERS = 2  # the same without ".0"
CHOICE = 3  # the option whose index is in the cell
ARGMAX = 4  # the option at the index of the largest cell; a tie goes to the first
TEXT = 5  # the slice of `texts` between the offsets in two cells

COMMA, POINT, CLOSE = b",.]"


@inline_kernel
def _copy_bytes(source: bytes, start: int, stop: int, out: Array, offset: int) -> int:
    for i in range(stop - start):
        out[np.uint64(offset + i)] = source[np.uint64(start + i)]
    return offset + stop - start


@inline_kernel
def _find_numbers(numbers: bytes, offset: int, starts: Array) -> int:
    """Write the offset of each number of one row to `starts`, and return the offset of the next row."""
    starts[0] = offset
    cell = 1
    while numbers[np.uint64(offset)] != CLOSE:
        starts[np.uint64(cell)] = offset + 1
        cell += numbers[np.uint64(offset)] == COMMA
        offset += 1
    starts[cell] = offset + 1
    return offset + len("],[")


@kernel
def render_rows(
    steps: Array, literals: bytes, cells: Floats, numbers: bytes, texts: bytes, starts: Array, out: Array
) -> int:
    """Render into `out`, which must be large enough, and return the length. `starts` is int64 [cells + 1]."""
    end, next_row = 0, 2
    for row in cells:
        next_row = _find_numbers(numbers, next_row, starts)
        for step in steps:
            end = _copy_bytes(literals, step[START], step[STOP], out, end)
            opcode, cell, stop = step[OPCODE], step[CELL], step[CELL] + step[COUNT]
            if opcode == END:
                break
            if opcode == NUMBERS:
                end = _copy_bytes(numbers, starts[cell], starts[stop] - 1, out, end)
            elif opcode == INTEGERS:
                for index in range(cell, stop):
                    end = _copy_bytes(numbers, starts[index], starts[index + 1] - len(".0,"), out, end)
                    out[end] = COMMA
                    end += index + 1 < stop
            elif opcode == TEXT:
                end = _copy_bytes(texts, int(row[cell]), int(row[cell + 1]), out, end)
            else:
                best = cell
                for index in range(cell + 1, stop):
                    best = index if row[index] > row[best] else best
                option = steps[step[FIRST_OPTION] + (int(row[cell]) if opcode == CHOICE else best - cell)]
                end = _copy_bytes(literals, option[START], option[STOP], out, end)
    return end
