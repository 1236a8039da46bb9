"""A file that exceeds a limit is rejected with the name of the setting."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pytest

from engine.errors import InvalidDataError
from service.core.errors import ContentTooLargeError
from tests.service.tables.files import WRITERS, Table, write_arrow, write_parquet


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
@pytest.mark.parametrize(
    ("limit", "size"), [("max_columns", 3), ("max_rows", 4), ("max_cells", 12), ("max_cell_bytes", 50)]
)
def test_limits_hold_in_every_format(write, limit, size, set_limits):
    content = write(["a", "b", "c"], [[n, n, "x" * 50] for n in range(4)])
    set_limits(**{limit: size + (write is WRITERS["xlsx"]) * {"max_rows": 1, "max_cells": 3}.get(limit, 0)})
    assert Table(content).cells["a"] == [0, 1, 2, 3]
    set_limits(**{limit: size - 1})
    with pytest.raises(ContentTooLargeError, match=f"TREEVOTE_{limit.upper()} "):
        Table(content)


ZEROS = pa.table({"a": np.zeros(100_000)})
REPEATED = pa.table({"a": pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int8), ["x" * 100_000])})


@pytest.mark.parametrize(
    ("content", "settings", "limit"),
    [
        (gzip.compress(b"a\n" + b"1\n" * 10**6), {"max_upload_bytes": 10**5}, "UPLOAD_BYTES"),
        (gzip.compress(b"a\n" + b"1\n" * 10**6), {"max_document_bytes": 10**5}, "COMPRESSION_RATIO"),
        (write_arrow(ZEROS, compression="zstd"), {"max_upload_bytes": 10**5}, "UPLOAD_BYTES"),
        (
            write_parquet(ZEROS, use_dictionary=False, compression="zstd"),
            {"max_upload_bytes": 10**5},
            "UPLOAD_BYTES",
        ),
        (write_arrow(REPEATED), {}, "COLUMN_BYTES"),
        (write_parquet(REPEATED, store_schema=False), {}, "COLUMN_BYTES"),
        (b"a\n" + b"x" * 10**6, {"max_line_bytes": 1000}, "LINE_BYTES"),
        (b'{"a": "' + b"x" * 10**5 + b'"}', {"max_document_bytes": 1000}, "DOCUMENT_BYTES"),
        (WRITERS["xlsx"](["a"], [[1]]), {"max_workbook_bytes": 9000}, "WORKBOOK_BYTES"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_decompressed_size_is_limited(content, settings, limit, set_limits):
    set_limits(**settings)
    with pytest.raises(ContentTooLargeError, match=f"TREEVOTE_MAX_{limit}"):
        Table(content)


def test_oversized_sheet_is_rejected_before_loading():
    workbook, sink = openpyxl.Workbook(), io.BytesIO()
    workbook.active["A1"], workbook.active["ZZ60000"] = "x", 1
    workbook.save(sink)
    with pytest.raises(ContentTooLargeError, match="60,000 rows by 702 columns"):
        Table(sink.getvalue())


@pytest.mark.parametrize("depth", [40, 100_000])
def test_deeply_nested_json_is_rejected(depth):
    with pytest.raises(InvalidDataError, match="TREEVOTE_MAX_JSON_DEPTH"):
        Table('[{"x": 1, "a": ' + "[" * depth + "]" * depth + "}]", ignore=["a"])


def test_short_rows_cannot_be_padded_into_a_large_table():
    with pytest.raises(InvalidDataError, match="far fewer"):
        Table(",".join(f"c{n}" for n in range(2000)) + "\n" + "1\n" * 5000, header_line=1)


def test_xls_with_huge_declared_size_is_rejected_without_crash():
    content = Path(__file__).with_name("sales.xls").read_bytes()
    # The DIMENSIONS record: its type and length, then the first row and the one after the last.
    offset = content.index(struct.pack("<HHII", 0x200, 14, 0, 6)) + 8
    with pytest.raises(InvalidDataError, match="damaged, or spans too many cells"):
        Table(content[:offset] + struct.pack("<I", 2**32 - 1) + content[offset + 4 :])


def test_xlsx_with_huge_string_count_is_rejected_without_crash():
    sink = io.BytesIO(WRITERS["xlsx"](["a"], [[1]]))
    with zipfile.ZipFile(sink, "a") as archive:
        archive.writestr("xl/sharedStrings.xml", '<sst uniqueCount="99999999999"><si><t>a</t></si></sst>')
    with pytest.raises(ContentTooLargeError, match="99,999,999,999 different texts"):
        Table(sink.getvalue())
