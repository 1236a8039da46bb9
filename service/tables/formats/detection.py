"""The entry point for reading any file. The format is detected from magic bytes, not the file name."""

import bz2
import gzip
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.tables.formats.columnar import read_arrow, read_parquet
from service.tables.formats.delimited import read_delimited
from service.tables.formats.excel import read_workbook
from service.tables.formats.excel_size import XLS_MAGIC, check_xlsx_size
from service.tables.formats.raw import RawTable, ReadRequest
from service.tables.formats.records import read_records
from service.tables.formats.text import open_text
from service.tables.formatting import format_names
from service.tables.limits import build_size_error, format_limit, get_limits

READERS = {
    rb"PAR1[^,;\t|\w]|PAR1PAR1": read_parquet,
    rb"ARROW1\0|\xff\xff\xff\xff": read_arrow,
    XLS_MAGIC: read_workbook,
}
COMPRESSIONS: dict[bytes, tuple[str, Callable[[IO[bytes]], Any]]] = {
    rb"\x1f\x8b": ("gzip", gzip.open),
    rb"BZh\d1AY": ("bzip2", bz2.open),
    rb"\xfd7zXZ": ("xz", lzma.open),
}
JSON_START = re.compile(r'[\s\ufeff]*(\{\s*["}]|\[\s*([\[{"\]]|[-\d.]+\s*,|$))')
NON_TABLE_FORMATS = {
    r'((//|#|```).*\n\s*)+(\[\s*)?\{\s*"': "JSON below a comment or a code fence",
    r"(?i)[\s\ufeff]*<(!doctype|html|\?xml|table)": "an HTML or XML page",
    r"%PDF-": "a PDF document",
    r"version https://git-lfs": "a Git LFS pointer",
}


def read_raw_table(file: IO[bytes], request: ReadRequest, *, is_nested: bool = False) -> RawTable:
    """Read `file` into `request.spool`. `is_nested` is true if it came out of a compressed file."""
    size = file.seek(0, 2)
    if size > get_limits().max_upload_bytes:
        raise build_size_error()
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    if start.startswith(b"PK\x03\x04"):
        return _read_zip(file, size, request, is_nested=is_nested)
    for magic, (name, decompress) in COMPRESSIONS.items():
        if re.match(magic, start):
            with decompress(file) as stream:
                return _read_compressed(stream, name, size, request, is_nested=is_nested)
    for magic, read in READERS.items():
        if re.match(magic, start):
            return read(file, request)
    return _read_text(file, request)


def _read_text(file: IO[bytes], request: ReadRequest) -> RawTable:
    with open_text(file, request.options.encoding) as text:
        start = text.read(4096)
        text.seek(0)
        for magic, description in NON_TABLE_FORMATS.items():
            if re.match(magic, start):
                raise InvalidDataError(
                    f"The file is {description}, not a table. Send CSV, JSON, Excel, Parquet or Arrow."
                )
        is_json = request.options.delimiter is None and JSON_START.match(start)
        table = (read_records if is_json else read_delimited)(text, request)
        table.reading.encoding = text.encoding
    if table.reading.encoding == "windows-1252" and request.options.encoding is None:
        request.warnings.append(
            "The file was read as Windows-1252. If letters look wrong, name its `encoding`."
        )
    return table


def _read_zip(file: IO[bytes], size: int, request: ReadRequest, *, is_nested: bool) -> RawTable:
    with _translate_errors("zip"):
        archive = zipfile.ZipFile(file)
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "xl/workbook.xml" in names:
            check_xlsx_size(archive)
        elif len(names) == 1:
            member = archive.open(names[0])
        else:
            raise InvalidDataError(
                f"The file is a zip archive of {format_names(names)}, not one table or an .xlsx workbook. "
                "Send one file, saved as CSV or .xlsx."
            )
    if "xl/workbook.xml" in names:
        file.seek(0)
        return read_workbook(file, request)
    with member:
        return _read_compressed(member, "zip", size, request, is_nested=is_nested)


def _read_compressed(
    stream: IO[bytes], name: str, size: int, request: ReadRequest, *, is_nested: bool
) -> RawTable:
    if is_nested:
        raise InvalidDataError("The file is compressed twice. Unpack it once, and send that.")
    max_size = max(get_limits().max_document_bytes, size * get_limits().max_compression_ratio)
    with tempfile.TemporaryFile() as output:
        while True:
            with _translate_errors(name):
                chunk = stream.read(2**20)
            if not output.write(chunk):
                break
            if output.tell() > get_limits().max_upload_bytes:
                raise build_size_error()
            if output.tell() > max_size:
                raise ContentTooLargeError(
                    f"The file unpacks to too many times its size; {format_limit('max_compression_ratio')}."
                )
        table = read_raw_table(output, request, is_nested=True)
    table.reading.compression = name
    return table


@contextmanager
def _translate_errors(name: str) -> Iterator[None]:
    """Convert the errors that a corrupt archive in format `name` causes to InvalidDataError."""
    try:
        yield
    except (
        OSError,
        EOFError,
        ValueError,
        RuntimeError,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
    ) as error:
        raise InvalidDataError(
            f"The {name} file is damaged, locked or cut short: {error}. Send it again."
        ) from error
