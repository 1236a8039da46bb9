"""JSON rendering of many rows with the same structure, from arrays, with no Python object per number.

A shape is a JSON value that contains placeholders. A `TemplateLayout` allocates them in ranges of cells,
and records how to read each range's values from a source.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from engine.arrays import Array
from engine.kernels import templates

MAX_NUMBER_LENGTH = len("-2.2250738585072014e-308,")
# JSON escapes this byte in strings, so it can only mark a placeholder.
PLACEHOLDER_BYTE = b"\0"


class Placeholder(NamedTuple):
    kind: int
    cell: int = 0
    n_cells: int = 1
    options: tuple[bytes, ...] = ()


class ValueRange(NamedTuple):
    """Consecutive cells of a row. A placeholder for several numbers must be inside a JSON list."""

    start: int

    def to_numbers(self, offset: int = 0, count: int = 1) -> Placeholder:
        return Placeholder(templates.NUMBERS, self.start + offset, count)

    def to_integers(self, offset: int = 0, count: int = 1) -> Placeholder:
        return Placeholder(templates.INTEGERS, self.start + offset, count)

    def to_choice(self, offset: int, options: tuple[bytes, ...]) -> Placeholder:
        return Placeholder(templates.CHOICE, self.start + offset, 1, options)

    def to_argmax(self, offset: int, options: tuple[bytes, ...]) -> Placeholder:
        return Placeholder(templates.ARGMAX, self.start + offset, len(options), options)


class TemplateLayout[Source]:
    def __init__(self) -> None:
        self.width = 0
        self.readers: list[Callable[[Source], Array]] = []
        self.text_readers: list[tuple[int, Callable[[Source], Sequence[bytes]]]] = []

    def add_range(self, width: int, read: Callable[[Source], Array]) -> ValueRange:
        """Allocate `width` cells per row. `read` returns their values as [rows, width]."""
        self.readers.append(read)
        self.width += width
        return ValueRange(self.width - width)

    def add_text(
        self, read: Callable[[Source], Sequence[bytes]], n_rows: Callable[[Source], int]
    ) -> Placeholder:
        """Allocate a placeholder for text. `read` returns serialized JSON for each row."""
        cell = self.add_range(2, lambda source: np.zeros((n_rows(source), 2))).start
        self.text_readers.append((cell, read))
        return Placeholder(templates.TEXT, cell, 2)


class JsonRowTemplate[Source]:
    def __init__(self, shape: Any, layout: TemplateLayout[Source], separator: bytes = b",") -> None:
        placeholders: list[Placeholder] = []

        def record_placeholder(placeholder: Placeholder) -> orjson.Fragment:
            placeholders.append(placeholder)
            return orjson.Fragment(PLACEHOLDER_BYTE)

        pieces = (orjson.dumps(shape, default=record_placeholder) + separator).split(PLACEHOLDER_BYTE)
        placeholders.append(Placeholder(templates.END))
        self._max_row_bytes = sum(map(len, pieces))
        first_option: dict[tuple[bytes, ...], int] = {}
        operands = []
        for kind, cell, n_cells, options in placeholders:
            if options not in first_option:
                first_option[options] = len(pieces)
                pieces.extend(options)
            operands.append((kind, cell, n_cells, first_option[options]))
            self._max_row_bytes += max(map(len, options), default=n_cells * MAX_NUMBER_LENGTH)

        bounds = np.cumsum([0, *map(len, pieces)])
        self._instructions = np.zeros((len(pieces), templates.FIRST_OPTION + 1), np.int64)
        self._instructions[:, templates.START] = bounds[:-1]
        self._instructions[:, templates.STOP] = bounds[1:]
        self._instructions[: len(placeholders), templates.OPCODE :] = operands
        self._pieces = b"".join(pieces)
        self._layout = layout
        self._separator_length = len(separator)

    @property
    def nbytes(self) -> int:
        return self._instructions.nbytes + len(self._pieces)

    def render_rows(self, source: Source) -> memoryview:
        """Render the rows of `source`, which has at least one, joined by the separator."""
        layout = self._layout
        if len(layout.readers) == 1 and not layout.text_readers:
            cells = np.ascontiguousarray(layout.readers[0](source), np.float64)
        else:
            blocks = [read(source) for read in layout.readers]
            cells = np.concatenate(blocks, axis=1, out=np.empty((len(blocks[0]), layout.width)))

        texts = b""
        for cell, read_texts in layout.text_readers:
            rows = read_texts(source)
            bounds = np.cumsum([len(texts), *map(len, rows)])
            cells[:, cell], cells[:, cell + 1] = bounds[:-1], bounds[1:]
            texts += b"".join(rows)

        formatted = orjson.dumps(cells, option=orjson.OPT_SERIALIZE_NUMPY)
        starts = np.empty(layout.width + 1, np.int64)
        out = np.empty(len(cells) * self._max_row_bytes + len(texts), np.uint8)
        length = templates.render_rows(self._instructions, self._pieces, cells, formatted, texts, starts, out)
        return out.data[: length - self._separator_length]
