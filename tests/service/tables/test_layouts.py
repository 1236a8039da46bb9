"""Detection of the table within a file, and the warnings about dropped rows."""

import io
import lzma
import zipfile
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

from engine.errors import InvalidDataError
from tests.service.tables.files import Table, to_bytes, write_parquet, write_workbook

CLEAN = {"name": ["a", "b", "c"], "x": [1, 2, 3], "y": [1.5, 2.5, 4.0]}
BODY = "a,1,1.5 / b,2,2.5 / c,3,4"


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        (f"Report,, / ,, / name,x,y / {BODY}", ["above the header", "line 3", "header_line"]),
        (f"Printed,2024-01-31 / name,x,y / {BODY}", ["above the header", "line 2"]),
        (f"name,x,y / ,kg,m / {BODY}", ["Line 2", "units", "skip_after_header=0"]),
        (f"name,x,y / {BODY} / Total,6,8", ["Line 5", "totals", "skip_footer=0"]),
        (f"name,x,y / {BODY} /  / Source: us", ["notes below", "line 6", "skip_footer=0"]),
        ("name,x,y / a,1,1.5 / name,x,y / b,2,2.5 / c,3,4", ["header comes again on line 3"]),
    ],
)
def test_non_data_rows_are_dropped_with_a_warning(text, phrases):
    table = Table(text)
    assert table.cells == CLEAN
    assert table.has_warning(*phrases)


def test_options_override_layout_detection():
    assert Table(f"name,x,y / {BODY} / Total,6,8", skip_footer=0).cells["x"] == [1, 2, 3, 6]
    table = Table(
        f"p,q,r / name,x,y / 0,0,0 / {BODY} / d,9,9", header_line=2, skip_after_header=1, skip_footer=1
    )
    assert (table.cells, table.warnings) == (CLEAN, [])
    assert (table.reading.header_line, table.reading.first_line, table.reading.last_line) == (2, 4, 6)
    assert Table("a,b / c,d", header_line=0).cells == {"column_1": ["a", "c"], "column_2": ["b", "d"]}
    assert Table("x y / 1 2").has_warning("delimiter")
    assert Table("x  y / 1  2", delimiter=" ").cells == {"x": [1], "y": [2]}


def test_unusual_data_rows_are_retained():
    table = Table(f"name,x,y / {BODY} / Total,20,3")
    assert table.cells["name"][-1] == "Total"
    assert table.has_warning("Line 5", "skip_footer=1")
    assert Table(f"name,x,y / {BODY} / d,,").cells["name"] == list("abcd")
    assert Table(f"name,x,y / d,NA,NA / {BODY}").cells["name"] == list("dabc")
    assert Table("tag,x / #a,1 / #b,2").cells["tag"] == ["#a", "#b"]
    assert Table("note / a;b / c / d").cells == {"note": ["a;b", "c", "d"]}


def test_header_variants_produce_expected_names():
    table = Table(BODY)
    assert table.cells["column_2"] == [1, 2, 3]
    assert table.has_warning("header_line=1")
    assert list(Table("land,2019,2020 / a,1,2 / b,3,4").cells) == ["land", "2019", "2020"]
    assert list(Table("0,1,2 / 0.5,1.5,1 / 0.2,3,4").cells) == ["0", "1", "2"]
    assert list(Table(",x / 0,5 / 1,6").cells) == ["column_1", "x"]
    assert list(Table(",kind,size / a,b,c / d,e,f").cells) == ["column_1", "kind", "size"]
    assert list(Table("left,,right, / x,y,x,y / 1,2,3,4").cells) == ["left x", "left y", "right x", "right y"]
    assert list(Table("kind,,size / a,b,c / d,e,f").cells) == ["kind", "column_2", "size"]
    assert list(Table("a,a,a_2 / 1,2,3").cells) == ["a", "a_3", "a_2"]
    assert Table('"two\nlines",y / 1,2').cells == {"two\nlines": [1], "y": [2]}
    assert Table("# x,y / 1,2").cells == {"# x": [1], "y": [2]}


def test_ragged_rows_are_padded_skipped_or_rejected():
    short, long = "a,b,c / 1,2,3 / 4,5 / 6,7,8", 'a,b / "x\ny",2 / 3,4,5 / z,7'
    assert Table(short).cells["c"] == [3, None, 8]
    assert Table(short).has_warning("line 3", "ragged=pad")
    assert Table(short, ragged="pad").warnings == []
    with pytest.raises(InvalidDataError, match=r"Line 4 has 3 cells.*ragged=skip"):
        Table(long)
    assert Table(long, ragged="skip").cells["b"] == [2, 7]
    assert Table(long, ragged="skip").has_warning("line 4")
    assert Table("a,b / 1,2, / 3,4,").cells == Table("a,b, / 1,2 / 3,4").cells == {"a": [1, 3], "b": [2, 4]}


def test_quotes_and_escapes_are_parsed():
    assert Table('a, b / 1, "x, y" / 2, 5" disk').cells["b"] == ["x, y", '5" disk']
    assert Table(r'a,b / 1,"say \"hi\", then go" / 2,x').cells["b"] == ['say "hi", then go', "x"]
    assert Table(r"a,b / x\, y,1 / z,2").cells["a"] == ["x, y", "z"]
    assert Table(r'a,b / "C:\",1 / D:\,2').cells["a"] == ["C:\\", "D:\\"]
    with pytest.raises(InvalidDataError, match="line 3 is never closed"):
        Table('a,b / 1,x / 2,"y / 3,z')


def test_encoding_is_detected_or_taken_from_option():
    content = "町,y\n東京,1\n".encode("shift_jis")
    assert Table(content, encoding="shift_jis").cells == {"町": ["東京"], "y": [1]}
    assert Table("a,y\ncafé,1\n".encode("cp1252")).has_warning("Windows-1252", "encoding")
    assert Table("a,y / some plain words,1").reading.encoding == "utf-8"
    with pytest.raises(InvalidDataError, match=r"not utf-8.*`encoding`"):
        Table(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b" \n,,\n", "empty"),
        (b"a,b\n", "no rows"),
        (b"[]", "no rows"),
        (b"<!DOCTYPE html><p>Sign in</p>", "HTML"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not CSV"),
        (b'[{"a": 1},\n{"a": }]', "line 2"),
        (b'[{"a": 1}', "closing"),
        (b"[1, 2]", "not an object"),
        (b"[[1, 2], [3]]", "Row 1 .* not a list of 2"),
        (b"[[]]", "no rows"),
        (b'[{"a": [1]}]', "'a' holds lists"),
        (b'[{"a": "\\ud800"}]', "surrogate"),
        (b'[{"\\ud800": 1}]', "surrogate"),
        (b'// note\n{"a": 1}', "below a comment"),
        (lzma.compress(b"a,b\n1,2\n")[:-9], "xz file is damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "workbook cannot be read"),
        (b"\x1f\x8b\x08\0\0\0", "cut short"),
        (write_parquet(pa.table({"a": [1]}))[:-9], "Parquet file is damaged"),
        (write_parquet(pa.table({"a": [[1]]})), "'a' holds lists"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_is_rejected_with_the_reason(content, reason):
    with pytest.raises(InvalidDataError, match=reason):
        Table(content)


def test_a_nested_column_can_be_ignored():
    for content in (b'[{"a": {"b": 1}, "x": 2}]', write_parquet(pa.table({"a": [[1]], "x": [2]}))):
        assert Table(content, ignore=["a"]).cells == {"x": [2]}


@pytest.mark.parametrize("orient", ["records", "split", "columns", "index"])
def test_every_pandas_json_orient_is_parsed(orient):
    assert Table(pd.DataFrame(CLEAN).to_json(orient=orient)).cells == CLEAN


def test_absent_json_keys_become_missing_values():
    table = Table('{"rows": [{"a": 1}, {"b": "x", "a": NaN}, {"b": "y"}]}')
    assert table.cells == {"a": [1, None, None], "b": [None, "x", "y"]}
    assert table.has_warning("lack the keys 'a', 'b'")


def test_sheet_is_detected_or_selected_by_name_or_number():
    rows = [[], [None, "x", "y"], [None, 1, 1.234567890123e-12], [None, 2, "oops"]]
    content = write_workbook(cover=[["Read me"], ["first"]], data=rows, other=[["z"], [5]])
    table = Table(content, numeric=["y"])
    assert table.cells == {"x": [1, 2], "y": [1.234567890123e-12, None]}
    assert table.has_warning("sheet 'data'", "`sheet`")
    assert table.has_warning("'oops' (line 4)")
    assert Table(content, sheet="other").cells == Table(content, sheet="3").cells == {"z": [5]}
    with pytest.raises(InvalidDataError, match="'cover', 'data', 'other'"):
        Table(content, sheet="nope")


def test_zip_with_one_file_is_parsed():
    sink = io.BytesIO()
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("t.csv", "name,x,y\n" + BODY.replace(" / ", "\n"))
    assert Table(sink.getvalue()).cells == CLEAN


def test_arrow_types_are_normalized():
    columns = {
        "decimal": pa.array([Decimal("0.07")]),
        "day": pa.array([date(2024, 1, 31)]),
        "zoned": pa.array([3600 * 10**9 + 1], pa.timestamp("ns", "Asia/Tokyo")),
        "level": pa.array(["1.5"]).dictionary_encode(),
        "view": pa.array(["v"], pa.string_view()),
        "span": pa.array([1500], pa.duration("ms")),
        "nothing": pa.nulls(1),
        "__index_level_0__": pa.array([9]),
    }
    expected = [0.07, datetime(2024, 1, 31), datetime(1970, 1, 1, 1), "1.5", "v", 1.5, None]
    assert list(Table(write_parquet(pa.table(columns))).cells.values()) == [[cell] for cell in expected]


def test_xls_workbook_is_parsed():
    table = Table(Path(__file__).with_name("sales.xls").read_bytes())
    assert table.cells == {
        "code": ["007", "é", "012"],
        "amount": [1.234567890123e-12, 2, None],
        "day": [datetime(2024, 1, 2), datetime(2024, 3, 4), None],
        "paid": [True, False, None],
    }
    assert table.reading.header_line == 3


def test_xz_file_is_decompressed():
    table = Table(lzma.compress(to_bytes(f"name,x,y / {BODY}")))
    assert (table.cells, table.reading.compression) == (CLEAN, "xz")


@pytest.mark.parametrize("end", ["\x1a", "\r\n\x1a", "\n\x1a\x1a\x1a"], ids=repr)
def test_dos_end_of_file_marker_is_ignored(end):
    table = Table(f"name,x,y / {BODY}{end}")
    assert (table.cells, table.warnings) == (CLEAN, [])


def test_json_array_of_arrays_is_parsed_with_or_without_header():
    rows = '["a", 1, 1.5], ["b", 2, 2.5], ["c", 3, 4]'
    with_header, headerless = Table(f'[["name", "x", "y"], {rows}]'), Table(f"[{rows}]")
    assert (with_header.cells, with_header.warnings) == (CLEAN, [])
    assert headerless.cells["column_2"] == [1, 2, 3]
    assert headerless.has_warning("header_line=0")
    assert Table('[["a"], ["b"]]', header_line=0).cells == {"column_1": ["a", "b"]}
    assert Table('[["land", 2020], ["a", 1]]', header_line=1).cells == {"land": ["a"], "2020": [1]}


@pytest.mark.parametrize(
    ("second", "line", "size"),
    [("town,p,q / u,1,2 / v,3,4", 6, 3), ("By town /  / town,p / u,1 / v,3", 8, 4)],
)
def test_second_table_below_is_rejected_with_skip_footer_hint(second, line, size):
    text = f"name,x,y / {BODY} /  / {second}"
    for content in (text, write_workbook(data=[row.split(",") for row in text.split(" / ")])):
        with pytest.raises(
            InvalidDataError, match=rf"second table .* line {line}: 'town'.*`skip_footer={size}`"
        ):
            Table(content)
        table = Table(content, skip_footer=size)
        assert (table.cells, table.warnings) == (CLEAN, [])
        assert len(Table(content, skip_footer=0).cells["x"]) == 3 + size


@pytest.mark.parametrize(
    "middle", [" / d,4,5", " / Women,,", " / d,NA,NA", " / d,gone,gone", '"d\ne",4,5 / f,lost,gone']
)
def test_blank_line_without_header_is_not_a_second_table(middle):
    assert Table(f"name,x,y / {BODY} / {middle} / {BODY}").cells["name"][-3:] == ["a", "b", "c"]


def test_adjacent_table_produces_a_warning():
    assert Table("a,b,,p,q / 1,2,,5,6 / 3,4,,,").has_warning("Column 3", "'p', 'q'", "`ignore`")
    assert Table("a,b,,p,q / 1,2,,5,6 / 3,4,,7,").warnings == []
