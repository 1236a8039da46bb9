"""Reading text in blocks of complete lines, each at most `max_line_bytes` long."""

import io
from typing import TextIO

from service.core.errors import ContentTooLargeError
from service.tables.limits import format_limit, get_limits

# DOS and some database exports end a file with it.
CONTROL_Z = "\x1a"


class LineReader:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._pushed_back = io.StringIO()

    def read_block(self, size: int) -> str:
        """Return about `size` characters ending in a newline, or "" at the end of the text."""
        return _read_complete_lines(self._pushed_back, size) or _read_complete_lines(self._text, size)

    def push_back(self, block: str) -> None:
        self._pushed_back = io.StringIO(block + self._pushed_back.read())


def _read_complete_lines(text: TextIO, size: int) -> str:
    block = text.read(size)
    if not block or block.endswith("\n"):
        return block
    max_length = get_limits().max_line_bytes
    rest = text.readline(max_length)
    if len(rest) == max_length:
        raise ContentTooLargeError(f"A line of the file is too long; {format_limit('max_line_bytes')}.")
    if rest.endswith("\n"):
        return block + rest
    block = (block + rest).rstrip(CONTROL_Z)
    return block if not block or block.endswith("\n") else block + "\n"
