"""Text decoding with encoding detection and universal newlines."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import chardet

from engine.errors import InvalidDataError
from service.tables.formats.lines import CONTROL_Z

ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
SAMPLE_BYTES = 8 * 2**20


@contextmanager
def open_text(file: IO[bytes], encoding: str | None) -> Iterator[io.TextIOWrapper]:
    sample = file.read(SAMPLE_BYTES).rstrip(CONTROL_Z.encode())
    file.seek(0)
    encoding = (
        encoding or chardet.detect(sample, max_bytes=SAMPLE_BYTES, include_encodings=ENCODINGS)["encoding"]
    )
    if encoding is None:
        raise InvalidDataError(
            "The file is not CSV, JSON, Excel, Parquet or Arrow: it holds bytes that text does not. "
            "If it is text all the same, name its `encoding`, such as utf-8."
        )
    text = io.TextIOWrapper(file, "utf-8" if encoding == "ascii" else encoding.lower())
    try:
        yield text
    except UnicodeError as error:
        raise InvalidDataError(
            f"The file is not {text.encoding} throughout: {getattr(error, 'reason', error)}. "
            "Name its `encoding`, such as cp1252, or save it as UTF-8."
        ) from error
    finally:
        text.detach()
