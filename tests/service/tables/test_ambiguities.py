"""Ambiguous files, which could be silently misparsed."""

from datetime import datetime

import pytest

from service.encoding.encoder import FeatureEncoder
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset, encode_with_schema
from service.tables.formats import delimited, parser
from tests.service.tables.files import Table, to_csv, write_workbook

BODY = "name,x,y / a,1,1.5 / b,2,2.5 / c,6,5"


def parse_column(*cells, **options):
    return Table(to_csv(["id", "x"], [(f"r{n}", cell) for n, cell in enumerate(cells)]), **options)


@pytest.mark.parametrize("footer", ["Total,9,9 / Average,3,3", "Mean,3,3", "Min,1,1.5 / Max,6,5 / Sum,9,9"])
def test_statistics_rows_are_dropped(footer):
    table = Table(f"{BODY} / {footer}")
    assert table.cells["x"] == [1, 2, 6]
    assert table.has_warning("statistics", "line 5", "skip_footer=0")


def test_category_named_average_is_not_dropped():
    assert Table(f"{BODY} / Average,4,3").cells["x"] == [1, 2, 6, 4]
    assert Table("grade,x / Average,2 / Good,4 / Average,3").cells["x"] == [2, 4, 3]


@pytest.mark.parametrize("block_chars", [1, 9, 14, 23, 40, 100])
def test_footer_is_detected_at_any_block_size(monkeypatch, block_chars):
    monkeypatch.setattr(delimited, "SAMPLE_CHARS", 1)
    monkeypatch.setattr(parser, "MAX_BLOCK_CHARS", block_chars)
    rows = " / ".join(f"r{n},{n},2" for n in range(41))
    table = Table(f"name,x,y / {rows} / Total,820,82 /  / Source: us,, / Printed by us,, / Page one,,")
    assert table.cells["x"] == list(range(41))
    assert table.has_warning("Line 43", "totals")
    assert table.has_warning("3 lines of notes", "line 45")


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("g,x / Total,3 / a,1 / b,2", ["'Total' (line 2)", "kept"]),
        ("g,x / East,1 / East,2 / East Total,3 / West,4", ["'East Total' (line 4)"]),
        ("red,big / blue,small / red,small / blue,big", ["Line 1", "header_line=0"]),
        ('g,x / Ulm,1 / ",2 / ",3 / Bonn,4', ["quote on line 3"]),
    ],
)
def test_ambiguous_row_warning_names_the_line(text, phrases):
    assert Table(text).has_warning(*phrases)


def test_markdown_and_r_tables_are_parsed():
    assert Table("| a | b | / |---|:---:| / | 1 | x | / | 3 | y |").cells == {"a": [1, 3], "b": ["x", "y"]}
    from_r = Table('"a","b" / "1",5,6 / "2",7,8')
    assert from_r.cells == {"column_1": [1, 2], "a": [5, 7], "b": [6, 8]}


@pytest.mark.parametrize(
    "cell", ["15JAN2024:15:00:00", "Mon Jan 15 15:00:00 2024", "20240115T160000+0100", "1/15/2024 3 PM"]
)
def test_sas_ctime_and_compact_dates_are_parsed(cell):
    table = parse_column(cell, cell)
    assert (table.cells["x"], table.warnings) == ([datetime(2024, 1, 15, 15)] * 2, [])


@pytest.mark.parametrize(
    ("cells", "pattern", "first"),
    [
        (["24-01-15", "24-02-16"], "%y-%m-%d", datetime(2024, 1, 15)),
        (["20240115", "20240216"], "%Y%m%d", datetime(2024, 1, 15)),
        (["2024-01", "2024-02"], "%Y-%m", datetime(2024, 1, 1)),
        (["May 2024", "June 2024"], "%B %Y", datetime(2024, 5, 1)),
    ],
)
def test_date_warning_suggests_a_working_format(cells, pattern, first):
    assert parse_column(*cells).has_warning(f"`date_format={pattern}`")
    explicit = parse_column(*cells, date_format=pattern)
    assert (explicit.cells["x"][0], explicit.warnings) == (first, [])


def test_ambiguous_cell_warning_names_the_value():
    assert parse_column("16-Feb-70", "15-Jan-68").has_warning("line 3", "2068")
    assert parse_column("2024-01-15 10:00 EST", "2024-01-16 10:00 EST").has_warning(
        "categories", "date_format"
    )
    assert parse_column("12%", "0.5", "7%").has_warning("'0.5' (line 3)", "0.12")
    assert parse_column("12%", "0", "7%").warnings == []
    assert parse_column("15/01/24", "16/02/24").warnings == []


def test_accounting_formats_are_parsed():
    assert parse_column(" $ -   ", " $   5.50 ", " $ (3.00)").cells["x"] == [0, 5.5, -3]
    assert parse_column("A$5", "A$6").cells["x"] == [5, 6]


def test_percent_signs_warn_if_training_had_none():
    plain, percents = Table("x;y / 12,5;p / 0,5;q"), Table("x;y / 12,5%;p / 50%;q")
    for trained, other, n_warnings in [(plain, percents, 1), (percents, plain, 0)]:
        schema = encode_dataset(trained, ColumnRoles("y")).data.schema
        encoded = FeatureEncoder(schema).encode_json(b'{"rows": [{"x": "7,5%"}]}')
        assert (encoded.values.tolist(), len(encoded.warnings)) == ([[7.5]], n_warnings)
        assert "percent signs" in encode_with_schema(other, schema).warnings[0]
        assert encode_with_schema(trained, schema).warnings == []


def test_point_in_workbook_with_decimal_commas_warns():
    content = write_workbook(data=[["price", "units"], ["1.234,5", "12"], ["7,25", "2.470"]])
    assert Table(content).has_warning("'2.470' (line 3)", "`decimal=,`")
    explicit = Table(content, decimal=",")
    assert (explicit.cells, explicit.warnings) == ({"price": [1234.5, 7.25], "units": [12, 2470]}, [])
    assert Table(write_workbook(data=[["price", "units"], ["7,25", 2.5], ["1,5", 2.471]])).warnings == []
