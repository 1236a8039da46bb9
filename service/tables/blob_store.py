"""Temporary storage for a table's data during parsing and ingestion."""

import threading
from tempfile import SpooledTemporaryFile
from typing import NamedTuple, Self

import pyarrow as pa

MAX_BYTES_IN_MEMORY = 4 * 2**20


class ByteRange(NamedTuple):
    start: int
    size: int


class TemporaryBlobStore:
    """Blobs in an anonymous temporary file, deleted on close or process exit. Thread-safe."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(MAX_BYTES_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put_blob(self, blob: pa.Buffer) -> ByteRange:
        with self._lock:
            return ByteRange(self._file.seek(0, 2), self._file.write(blob))

    def get_blob(self, byte_range: ByteRange) -> pa.Buffer:
        # Arrow's memory pool reuses pages, whereas Python would map new ones for each blob.
        blob = pa.allocate_buffer(byte_range.size)
        with self._lock:
            self._file.seek(byte_range.start)
            self._file.readinto(blob)
        return blob
