"""A column's type is inferred from all of its values, and ambiguities produce warnings."""

import math
from datetime import datetime

import pyarrow as pa
import pytest

from engine.errors import InvalidDataError
from service.tables.cells.dates import DAY_FIRST, parse_both_orders, parse_dates
from tests.service.tables.files import Table, to_csv


def parse_column(*cells, delimiter=",", **options):
    table = Table(to_csv(["n", "x"], enumerate(cells), delimiter=delimiter), **options)
    table.x = table.cells["x"]
    return table


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1"] * 3000 + ["1.5"], [1] * 3000 + [1.5]),
        (["1,234.5", "12,34,567", "-7"], [1234.5, 1234567, -7]),
        (["1.234,5", "1 234", "0,5"], [1234.5, 1234, 0.5]),
        (["$1.50", "-$2", "($3.25)", "$-4", "5-", "−6"], [1.5, -2, -3.25, -4, -5, -6]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1e3", "+.5", "-Inf", "NaN", "#DIV/0!", "１２"], [1000, 0.5, -math.inf, None, None, 12]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["007", "12"], ["007", "12"]),
        (["12345678901234567890123", "1"], ["12345678901234567890123", "1"]),
        (["0x1F", "0x20"], ["0x1F", "0x20"]),
        (["yes", "no"], ["yes", "no"]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["e\u0301", "é "], ["é", "é"]),
    ],
)
def test_cell_text_is_parsed_to_expected_values(cells, values):
    table = parse_column(*cells)
    assert (table.x, table.warnings) == (values, [])


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31T14:05:00",
        "2024-01-31 19:35:00+05:30",
        "2024-01-31T09:05:00.000000000-0500",
        "2024/1/31 14:05",
        "31.01.2024 14:05",
        "1/31/24 2:05 PM",
        "31-Jan-24 14:05",
        "January 31st, 2024 14:05",
        "Wed, 31 Jan 2024 14:05:00 GMT",
    ],
)
def test_date_formats_are_parsed(text):
    table = parse_column(text, "")
    assert (table.x, table.warnings) == ([datetime(2024, 1, 31, 14, 5), None], [])


def test_day_month_order_is_inferred_or_reported_as_ambiguous():
    assert parse_column("01/02/2024", "13/02/2024").x[0] == datetime(2024, 2, 1)
    assert parse_column("01/02/2024", "02/13/2024").x[0] == datetime(2024, 1, 2)
    assert parse_column("01/02/2024", "03/04/2024").has_warning("'x'", "01/02/2024", "line 2", "date_format")
    explicit = parse_column("01/02/2024", "03/04/2024", date_format="%d/%m/%Y")
    assert (explicit.x[0], explicit.warnings) == (datetime(2024, 2, 1), [])
    assert parse_column("20240131", date_format="%Y%m%d").cells == {"n": [0], "x": [datetime(2024, 1, 31)]}
    assert parse_column("a", date_format="%Y%m%d").has_warning("No column fits")


def test_monthly_series_over_several_years_is_read_day_first():
    table = parse_column(*(f"01/{month:02}/{year}" for year in (2023, 2024) for month in range(1, 13)))
    assert (table.x[13], table.warnings) == (datetime(2024, 2, 1), [])


@pytest.mark.parametrize(
    ("cell", "delimiter", "guess", "separator", "explicit"),
    [("1,234", ",", 1234, ",", 1.234), ("1,234", ";", 1.234, ".", 1234), ("1.234", ";", 1.234, ",", 1234)],
)
def test_ambiguous_decimal_separator_warns_until_specified(cell, delimiter, guess, separator, explicit):
    table = parse_column(cell, delimiter=delimiter)
    assert table.x == [guess]
    assert table.has_warning("'x'", cell, f"decimal={separator}")
    table = parse_column(cell, delimiter=delimiter, decimal=separator)
    assert (table.x, table.warnings) == ([explicit], [])


def test_decimal_separator_is_inferred_from_other_columns():
    assert Table("a;b / 1,5;1.234").cells["b"] == [1234]
    table = Table("a;b / 1.5;1,234")
    assert (table.cells["b"], table.warnings) == ([1234], [])


def test_text_among_numbers_becomes_missing_or_makes_categories():
    cells = [*map(str, range(30)), "about 5", "unknown"]
    assert parse_column(*cells).x[-3:] == [29, None, None]
    assert parse_column(*cells).has_warning("'x'", "'about 5' (line 32)", "`missing`", "`categorical`")
    assert parse_column(*cells, missing=["about 5", "unknown"]).warnings == []
    assert parse_column(*cells, categorical=["x"]).x == cells
    levels = ["0", "1", "2"] * 10 + ["3+"] * 2
    assert parse_column(*levels).x == levels
    assert parse_column(*levels).has_warning("'3+'", "`numeric`")
    assert parse_column(*levels, numeric=["x"]).x[-3:] == [2, None, None]
    assert parse_column(*cells[:30], "C536").x[-2:] == ["29", "C536"]
    assert parse_column("5 kg", "7 kg").has_warning("unit")
    assert parse_column("$5", "€7").has_warning("mixes")
    assert parse_column("-999", "-999.0", "7", missing=["-999"]).x == [None, None, 7]


def test_case_variants_warn_unless_caseless_or_categorical():
    assert parse_column("Red", "Red", "red").has_warning("'Red'", "'red' (line 4)", "`caseless`")
    assert parse_column("red", "Red", "Red", caseless=["x"]).x == ["Red"] * 3
    assert parse_column("a b", "a\xa0b", "A b.").has_warning("'a b' and 'A b.'")
    assert parse_column("O'Brien", "O’Brien").has_warning("`caseless`")
    assert parse_column("Red", "red", categorical=["x"]).warnings == []


def test_digits_declared_as_text_stay_categories():
    table = Table('[{"zip": "10001", "price": "1.5"}, {"zip": "20002", "price": "2"}]')
    assert table.cells == {"zip": ["10001", "20002"], "price": [1.5, 2]}
    assert table.has_warning("'zip'", "`numeric`")


def test_option_with_unknown_column_is_rejected():
    with pytest.raises(InvalidDataError, match="Did you mean 'colour'"):
        Table("colour,y / a,1", categorical=["color"])


def test_profile_has_expected_statistics():
    number = parse_column(1, 1, 3, 9, "inf", "NA", "").profiles["x"]
    assert (number.missing, number.distinct, number.infinite, number.missing_as) == (2, 4, 1, ["NA"])
    assert (number.min, number.max, number.mean) == (1, 9, 3.5)
    assert (number.histogram.edges, number.histogram.counts) == ([1, 3, 5, 7, 9], [2, 1, 0, 1])
    assert [(top.value, top.count) for top in parse_column("b", "a", "c", "c").profiles["x"].top] == [
        ("c", 2),
        ("a", 1),
        ("b", 1),
    ]
    assert parse_column("2024-01-31", "2023-05-01").profiles["x"].min == "2023-05-01T00:00:00"
    extreme = parse_column(-1.7e308, 1.7e308, 1.7e308).profiles["x"]
    assert all(map(math.isfinite, [*extreme.histogram.edges, extreme.mean]))


def test_vectorized_date_parsing_matches_scalar_parsing():
    days = ["31/01/2024", "1.2.2024", "2024-02-30", "1/2/24", "1.2.3", "2024/1/31", "31 Jan 2024"]
    times = ["", " 0:00", " 2:05 PM", "T23:59:59.5+05:30", " 25:00", " 3 PM", " 12:00 EST", "  7:08"]
    cells = [day + time for day in days for time in times]
    vectorized = parse_dates(pa.array(cells), DAY_FIRST, strict=True).values.cast("int64")
    assert vectorized.to_pylist() == [parse_both_orders(cell)[0] for cell in cells]


def test_codes_resembling_scientific_notation_stay_categories():
    for cells in (["12E3", "1204", "1E5"], ["1204", "NA", "12e3"]):
        assert parse_column(*cells).x[0] == cells[0]
        assert parse_column(*cells).has_warning("codes", "`numeric`")
    explicit = parse_column("12E3", "1204", numeric=["x"])
    assert (explicit.x, explicit.warnings) == ([12_000, 1204], [])
    for number in ("1E+05", "1.0E5", "1e5"):
        assert (parse_column(number, "7").x, parse_column(number, "7").warnings) == ([100_000, 7], [])
    assert Table('[{"n": 1E5, "code": "1E5"}]').cells == {"n": [100_000], "code": ["1E5"]}


def test_excel_serial_dates_produce_a_warning():
    text = "order_date,update,ShipDate,due date / 45322,45322,45322.5,3 / 45323,45323,45324,4"
    assert [warning.split("'")[1] for warning in Table(text).warnings] == ["order_date", "ShipDate"]
    assert Table(text).has_warning("45322 would be 2024-01-31", "`numeric`")
    assert Table(text, numeric=["order_date", "ShipDate"]).warnings == []
    unnamed = Table(
        to_csv(["sent", "zip", "pay"], [[45322 + n, 45322 + n, 45322 + 900 * n] for n in range(9)])
    )
    assert [warning.split("'")[1] for warning in unnamed.warnings] == ["sent"]


@pytest.mark.parametrize("token", ["NA", "N/A", "NULL", "nan"])
def test_exported_null_token_is_missing_in_category_column(token):
    table = parse_column("male", token, "female")
    assert (table.x, table.profiles["x"].missing_as, table.warnings) == (
        ["male", None, "female"],
        [token],
        [],
    )
    assert parse_column("male", token, categorical=["x"]).x == ["male", token]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", ["NA", "DE", "US"]),
        ("Sales region", ["NA", "Europe"]),
        ("x", ["N/A", "paved", None]),
        ("x", ["None", "mild"]),
    ],
)
def test_ambiguous_missing_token_stays_a_category_with_a_warning(name, cells):
    table = Table(to_csv(["n", name], enumerate(cells)))
    assert table.cells[name] == cells
    assert table.has_warning(f"`missing={cells[0]}`")
