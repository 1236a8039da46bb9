"""Universal Binary JSON, as XGBoost writes it. A typed list of numbers becomes an array."""

from typing import Any

import numpy as np

NUMBERS = {
    marker.encode(): np.dtype(code)
    for marker, code in zip("iUIlLdD", (">i1", ">u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True)
}
CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def is_ubjson(data: bytes) -> bool:
    """Detect UBJSON, where an object's first key starts with a length type marker, and not with a quote."""
    return data[:1] == b"{" and data[1:2] in NUMBERS


def read_ubjson(data: bytes) -> Any:
    """Decode `data`, or raise ValueError. Every value takes at least a byte, so the file size bounds memory."""
    return _UbjsonReader(data).read_value()


class _UbjsonReader:
    def __init__(self, data: bytes) -> None:
        self._data, self._offset = data, 0

    def read_value(self) -> Any:
        marker = self._read_bytes(1)
        if marker in NUMBERS:
            return np.frombuffer(self._read_bytes(NUMBERS[marker].itemsize), NUMBERS[marker]).item()
        if marker in CONSTANTS:
            return CONSTANTS[marker]
        if marker == b"S":
            return self._read_text()
        if marker == b"[":
            return self._read_list()
        if marker == b"{":
            fields = {}
            while not self._skip_marker(b"}"):
                key = self._read_text()
                fields[key] = self.read_value()
            return fields
        raise ValueError(f"byte {self._offset - 1} is not a known UBJSON marker")

    def _read_list(self) -> Any:
        if self._skip_marker(b"$"):
            dtype = NUMBERS.get(self._read_bytes(1))
            if dtype is None or not self._skip_marker(b"#"):
                raise ValueError("a typed list needs a numeric type and a count")
            return np.frombuffer(self._read_bytes(self._read_length() * dtype.itemsize), dtype)
        if self._skip_marker(b"#"):
            return [self.read_value() for _ in range(self._read_length())]
        items = []
        while not self._skip_marker(b"]"):
            items.append(self.read_value())
        return items

    def _read_text(self) -> str:
        return self._read_bytes(self._read_length()).decode()

    def _read_length(self) -> int:
        length = self.read_value()
        if not isinstance(length, int) or length < 0:
            raise ValueError("a length is not a non-negative integer")
        return length

    def _skip_marker(self, marker: bytes) -> bool:
        is_present = self._data.startswith(marker, self._offset)
        self._offset += is_present
        return is_present

    def _read_bytes(self, size: int) -> bytes:
        self._offset += size
        if self._offset > len(self._data):
            raise ValueError("it is truncated")
        return self._data[self._offset - size : self._offset]
