"""A streaming JSON reader that decodes one value at a time, to bound memory use."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.tables.limits import format_limit, get_limits

BLOCK_CHARS = 2**20
SPACE = re.compile(r"[\s\ufeff]*")


class JsonObjectPairs(tuple[tuple[str, Any], ...]):
    """A JSON object as key-value pairs, which preserves duplicate keys."""


class JsonNumberText(str):
    """A JSON number as its original text."""


class JsonStreamReader:
    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._buffer, self._offset, self._lines_before = "", 0, 0
        self._decoder = json.JSONDecoder(
            object_pairs_hook=JsonObjectPairs,
            parse_float=JsonNumberText,
            parse_int=JsonNumberText,
            parse_constant=JsonNumberText,
        )
        self.is_array = self._peek_character() == "["

    def __iter__(self) -> Iterator[Any]:
        """Yield the items of a top-level array, or else consecutive top-level values (JSON Lines)."""
        if not self.is_array:
            while self._peek_character():
                yield self._decode_value()
            return
        self._offset += 1
        while self._peek_character() != "]":
            yield self._decode_value()
            if self._peek_character() == ",":
                self._offset += 1
            elif self._peek_character() != "]":
                raise self._build_error("a comma or the closing ] is missing", self._offset)
        self._offset += 1
        if self._peek_character():
            raise self._build_error(
                "there is more after the closing ]; write each row as an object", self._offset
            )

    def _decode_value(self) -> Any:
        while True:
            try:
                value, self._offset = self._decoder.raw_decode(self._buffer, self._offset)
            except RecursionError:
                raise build_depth_error() from None
            except json.JSONDecodeError as error:
                # Reading more text can only fix an error at the end of the buffer.
                is_truncated = error.pos > len(self._buffer) - 16 or error.msg.startswith("Unterminated")
                reason, offset = error.msg.lower().removesuffix(" at"), error.pos - self._offset
                if not is_truncated or not self._fill_buffer():
                    raise self._build_error(reason, self._offset + offset) from None
            else:
                return value

    def _peek_character(self) -> str:
        while True:
            space = SPACE.match(self._buffer, self._offset)
            self._offset = space.end() if space else self._offset
            if self._offset < len(self._buffer) or not self._fill_buffer():
                return self._buffer[self._offset : self._offset + 1]

    def _fill_buffer(self) -> bool:
        """Discard consumed text and read more. Return False at the end of the file."""
        self._lines_before += self._buffer.count("\n", 0, self._offset)
        pending = self._buffer[self._offset :]
        capacity = get_limits().max_document_bytes - len(pending)
        if capacity <= 0:
            raise ContentTooLargeError(
                f"One JSON value is too large; {format_limit('max_document_bytes')}. Send JSON Lines."
            )
        more = self._text.read(min(max(BLOCK_CHARS, 3 * len(pending)), capacity))
        self._buffer, self._offset = pending + more, 0
        return bool(more)

    def _build_error(self, reason: str, offset: int) -> InvalidDataError:
        line = self._lines_before + self._buffer.count("\n", 0, offset) + 1
        return InvalidDataError(
            f"The JSON is malformed on line {line}: {reason}. If it is CSV, give `delimiter`."
        )


def check_depth(value: Any) -> None:
    level = [value]
    for _ in range(get_limits().max_json_depth):
        level = [
            item[1] if isinstance(parent, JsonObjectPairs) else item
            for parent in level
            if isinstance(parent, JsonObjectPairs | list)
            for item in parent
        ]
        if not level:
            return
    raise build_depth_error()


def build_depth_error() -> InvalidDataError:
    return InvalidDataError(f"The JSON is nested too deeply; {format_limit('max_json_depth')}.")
