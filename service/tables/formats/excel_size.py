"""Checks of a workbook's size in memory, made before it is loaded."""

import re
import subprocess
import sys
import zipfile
from typing import IO

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from service.tables.limits import format_limit, get_limits

CELL_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]{1,8})\d""")
CELL_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]{0,8}(\d{1,12})""")
STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["'][+0]*(\d{1,20})""")
# The start of a cell or row with no address, or the end of any row.
BARE_TAG = re.compile(rb"<(?:(?:\w{1,20}:)?(c|row)(?=[\s/>])(?![^<>]*\sr\s*=)|/(?:\w{1,20}:)?row>)")
XLS_MAGIC = b"\xd0\xcf\x11\xe0"
PROBE_SCRIPT = """
import resource, sys
import fastexcel
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[1]),) * 2)
fastexcel.read_excel(sys.stdin.buffer.read())
"""
PROBE_BASE_BYTES = 2**30
PROBE_BYTES_PER_CELL = 64
PROBE_TIMEOUT_SECONDS = 120


def check_xls_size(content: bytes) -> None:
    """Load an .xls file in a subprocess with a memory limit first.

    fastexcel trusts the sizes that the file declares, and aborts the process if an allocation fails.
    """
    memory_limit = PROBE_BASE_BYTES + PROBE_BYTES_PER_CELL * get_limits().max_sheet_cells
    command = [sys.executable, "-c", PROBE_SCRIPT, str(memory_limit)]
    try:
        process = subprocess.run(command, input=content, capture_output=True, timeout=PROBE_TIMEOUT_SECONDS)
        is_safe = process.returncode >= 0
    except subprocess.TimeoutExpired:
        is_safe = False
    if not is_safe:
        raise InvalidDataError(
            f"The workbook is damaged, or spans too many cells; {format_limit('max_sheet_cells')}. "
            "Save it again as .xlsx or CSV."
        )


def check_xlsx_size(archive: zipfile.ZipFile) -> None:
    """Check each sheet's bounding rectangle, which fastexcel allocates however few cells are filled."""
    if sum(member.file_size for member in archive.infolist()) > get_limits().max_workbook_bytes:
        raise build_workbook_size_error()
    for member in archive.infolist():
        with archive.open(member) as stream:
            height, width = _measure_sheet(stream)
        if width * height > get_limits().max_sheet_cells:
            raise ContentTooLargeError(
                f"A sheet spans {height:,} rows by {width:,} columns; {format_limit('max_sheet_cells')}. "
                "Delete stray cells far from the table, or save it as CSV."
            )


def _measure_sheet(stream: IO[bytes]) -> tuple[int, int]:
    """Return upper bounds on a sheet's height and width. A row or cell without an address follows the last."""
    letters: set[bytes] = set()
    last_row = n_bare_rows = max_bare_cells = n_bare_cells = 0
    pending = b""
    while chunk := stream.read(2**20):
        # Carry an incomplete last tag over to the next chunk.
        text, bracket, pending = (pending + chunk).rpartition(b">")
        text, pending = text + bracket, pending[-(2**20) :]
        _check_string_count(text)
        letters.update(CELL_COLUMN.findall(text))
        last_row = max([last_row, *map(int, set(CELL_ROW.findall(text)))])
        for tag in BARE_TAG.findall(text):
            n_bare_rows += tag == b"row"
            n_bare_cells = n_bare_cells + 1 if tag == b"c" else 0
            max_bare_cells = max(max_bare_cells, n_bare_cells)
    return last_row + n_bare_rows, max(map(_parse_column_letters, letters), default=0) + max_bare_cells


def _check_string_count(text: bytes) -> None:
    """Check the declared number of shared strings, for which fastexcel preallocates memory."""
    if (count := max(map(int, STRING_COUNT.findall(text)), default=0)) > get_limits().max_sheet_cells:
        raise ContentTooLargeError(
            f"The workbook claims {count:,} different texts; {format_limit('max_sheet_cells')}. Save it again."
        )


def _parse_column_letters(letters: bytes) -> int:
    return sum(26**power * (letter - ord("A") + 1) for power, letter in enumerate(reversed(letters.upper())))


def build_workbook_size_error() -> ContentTooLargeError:
    return ContentTooLargeError(
        f"The workbook has too many bytes once unpacked; {format_limit('max_workbook_bytes')}. Save it as CSV."
    )
