"""Type inference on upload, and conflicts with the types that a model or a job needs."""

import json
import uuid
from datetime import datetime, time

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from engine.errors import InvalidDataError
from engine.model.schema import Column, Schema
from service.encoding.encoder import FeatureEncoder
from service.encoding.files import encode_file
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset, encode_with_schema, plan_encoding
from service.tables.schemas import ReadOptions
from tests.service.tables.files import (
    Table,
    encode_content,
    to_csv,
    write_arrow,
    write_parquet,
    write_workbook,
)


def make_table(*cells, delimiter=",", **options):
    rows = [[cell, "ab"[n % 2]] for n, cell in enumerate(cells)]
    return Table(to_csv(["x", "y"], rows, delimiter=delimiter), **options)


def train_schema(table, **roles):
    return encode_dataset(table, ColumnRoles("y", **roles)).data.schema


def encode_json(schema, cells):
    return (
        FeatureEncoder(schema)
        .encode_json(json.dumps({"rows": [{"x": cell} for cell in cells]}).encode())
        .values[:, 0]
    )


def test_parquet_int96_keeps_dates_outside_the_nanosecond_range():
    dates = [datetime(9999, 12, 31), datetime(1, 1, 1), datetime(2024, 1, 31, 1, 2, 3, 4)]
    content = write_parquet(pa.table({"x": dates}), use_deprecated_int96_timestamps=True, store_schema=False)
    assert Table(content).cells["x"] == dates
    schema = Schema((Column("x", "datetime"),), "y", "regression")
    assert_array_equal(
        encode_content(FeatureEncoder(schema), content)[:, 0], encode_json(schema, map(str, dates))
    )


def test_parquet_page_with_wrong_checksum_is_rejected():
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    content = write_parquet(pa.table({"x": [1234.5]}), write_page_checksum=True, **options)
    assert Table(content).cells["x"] == [1234.5]
    with pytest.raises(InvalidDataError, match=r"damaged.*checksum"):
        Table(content.replace(np.float64(1234.5).tobytes(), np.float64(1.5).tobytes()))


@pytest.mark.parametrize("write", [write_parquet, write_arrow])
@pytest.mark.parametrize(
    ("values", "column_type", "expected"),
    [
        (pa.array(["1.10", "1.1"]), "category", ["1.10", "1.1"]),
        (pa.array(["true", "false"]), "category", ["true", "false"]),
        (pa.array(["2024-01-31"]), "category", ["2024-01-31"]),
        (pa.array([None], pa.string()), "category", [None]),
        (pa.array([36, 12]).dictionary_encode(), "category", ["36", "12"]),
        (pa.array([time(9, 5)], pa.time32("ms")), "time", [time(9, 5)]),
        (pa.array([1, 0], pa.int8()).cast(pa.bool8()), "boolean", [True, False]),
        (pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()), "category", [str(uuid.UUID(int=7)), None]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_upload_honors_declared_type(write, values, column_type, expected):
    table = Table(write(pa.table({"x": values})))
    assert (table.types, table.cells["x"]) == ([column_type], expected)


def test_declared_text_is_converted_by_the_option_that_its_warning_names():
    content = write_parquet(pa.table({"n": ["1.5", "2"], "d": ["2024-01-31", "2024-02-01"]}))
    assert Table(content).has_warning("'n'", "`numeric`")
    assert Table(content).has_warning("'d'", "`date_format`")
    assert Table(content, numeric=["n"], date_format="%Y-%m-%d").types == ["number", "datetime"]


def test_pandas_categorical_of_integers_is_a_category_and_keeps_integer_labels():
    frame = pd.DataFrame({"x": pd.Categorical([12, 36, 12]), "y": pd.Categorical([10, 2, 10])})
    data = encode_dataset(Table(frame.to_parquet()), ColumnRoles("y")).data
    assert (data.schema.columns[0].categories, data.schema.classes) == (("12", "36"), (2, 10))
    assert data.target.tolist() == [1, 0, 1]


def test_time_of_day_is_ordered_on_every_route():
    cells = ["09:05:00", "9:05", "2:05 PM", "12:00:01 am", "23:59:59.25", None]
    seconds = [32_700, 32_700, 50_700, 1, 86_399.25, np.nan]
    table = make_table(*cells)
    assert (table.types[0], table.profiles["x"].min, table.warnings) == ("time", "00:00:01", [])
    data = encode_dataset(table, ColumnRoles("y")).data
    assert_array_equal(data.values[:, 0], seconds)
    assert_array_equal(encode_json(data.schema, cells), seconds)
    assert_array_equal([encode_json(data.schema, [cell])[0] for cell in cells], seconds)
    workbook = write_workbook(data=[["x", "y"], [time(9, 5), "a"], [time(0, 0), "b"]])
    assert Table(workbook).cells["x"] == [time(9, 5), time(0, 0)]
    assert encode_content(FeatureEncoder(data.schema), workbook)[:, 0].tolist() == [32_700, 0]
    with pytest.raises(InvalidDataError, match="'24:30' in row 0"):
        encode_json(data.schema, ["24:30"])


def test_durations_beyond_a_day_stay_categories():
    assert make_table(*(f"{hour}:10:00" for hour in range(25))).types[0] == "category"


def test_format_1_category_of_parquet_times_still_matches():
    schema = Schema((Column("x", "category", ("09:05:00.000", "10:00:00.500")),), "y", "regression")
    content = write_parquet(pa.table({"x": pa.array([time(10, 0, 0, 500_000), time(9, 5)], pa.time32("ms"))}))
    assert encode_content(FeatureEncoder(schema), content)[:, 0].tolist() == [1, 0]


@pytest.mark.parametrize(
    "cells",
    [
        ["1.1", "1.10"],
        ["1,000", "2,500"],
        ["$5", "$7"],
        ["1", "2", "2", "3+"],
        ["31/01/2024", "01/02/2024"],
        ["9:05", "9:10"],
    ],
    ids=str,
)
def test_job_rejects_categorical_column_whose_text_the_upload_lost(cells):
    with pytest.raises(InvalidDataError, match="`categorical=x`"):
        plan_encoding(make_table(*cells), ColumnRoles("y", categorical=["x"]))
    assert train_schema(make_table(*cells, categorical=["x"])).columns[0].categories == tuple(
        sorted({*cells})
    )


@pytest.mark.parametrize(
    "cells", [["1", "20"], ["1.50", "2.25"], ["2024-01-31", "2024-02-01"], ["FALSE", "TRUE"]]
)
def test_job_accepts_categorical_column_whose_text_still_matches(cells):
    table = make_table(*cells)
    schema = train_schema(table, categorical=["x"])
    assert (
        encode_json(schema, cells).tolist()
        == encode_with_schema(table, schema).data.values[:, 0].tolist()
        == [0, 1]
    )


@pytest.mark.parametrize(
    ("training", "cells", "option", "value"),
    [
        (["1.1", "1.10", "beta", "rc"], ["1.10", "1.10"], "categorical", ["x"]),
        (["1,000", "none", "many"], ["1,000", "1,000"], "categorical", ["x"]),
        (["1", "3+"], ["1", "1", "1", "3+"], "categorical", ["x"]),
        (["NA", "EU", "US"], ["NA", "Other", "Rest"], "categorical", ["x"]),
        (["13/01/2024", "02/03/2024"], ["01/02/2024", "02/03/2024"], "date_format", "%d/%m/%Y"),
        (["1,5", "2,25"], ["1,234", "2,500"], "decimal", ","),
    ],
    ids=str,
)
def test_evaluation_rejects_type_mismatch_and_names_the_option(training, cells, option, value):
    schema = train_schema(make_table(*training, delimiter="\t"))
    with pytest.raises(InvalidDataError, match=f"again with `{option}="):
        encode_with_schema(make_table(*cells, delimiter="\t"), schema)
    fixed = make_table(*cells, delimiter="\t", **{option: value})
    assert_array_equal(encode_with_schema(fixed, schema).data.values[:, 0], encode_json(schema, cells))


def test_evaluation_rejects_guessed_date_order_that_training_cannot_confirm():
    with pytest.raises(InvalidDataError, match="`date_format`"):
        encode_with_schema(make_table("01/02/2024"), train_schema(make_table("2024-01-01", "2024-03-01")))
    schema = train_schema(make_table("24-01-15", "24-02-20", date_format="%y-%m-%d"))
    with pytest.raises(InvalidDataError, match="`date_format=%y-%m-%d`"):
        encode_with_schema(make_table("24-01-16"), schema)


def test_evaluation_accepts_date_order_that_the_dataset_proves():
    schema = train_schema(make_table("13/01/2024", "02/03/2024"))
    values = encode_with_schema(make_table("01/13/2024", "02/03/2024"), schema).data.values[:, 0]
    assert_array_equal(values, encode_json(schema, ["2024-01-13", "2024-02-03"]))


def test_evaluation_rejects_dataset_that_lost_a_class():
    schema = train_schema(Table("x,y / 1,NA / 2,Low", categorical=["y"]))
    with pytest.raises(InvalidDataError, match="`categorical=y`"):
        encode_with_schema(Table("x,y / 1,NA / 2,Low"), schema)


def test_workbook_fractions_are_rejected_where_training_had_percent_signs():
    schema = train_schema(make_table("12%", "50%"))
    content = write_workbook(data=[["x", "y"], [0.12, "a"], [0.5, "b"]])
    with pytest.raises(InvalidDataError, match="read 12% as 12"):
        encode_content(FeatureEncoder(schema), content)
    with pytest.raises(InvalidDataError, match="read 12% as 12"):
        encode_with_schema(Table(content), schema)
    assert encode_content(
        FeatureEncoder(schema), write_workbook(data=[["x", "y"], [12, "a"], [0.5, "b"]])
    ).tolist() == [
        [12],
        [0.5],
    ]


def test_percent_signs_are_rejected_where_training_had_fractions():
    schema = train_schema(make_table("0.12", "0.5"))
    with pytest.raises(InvalidDataError, match=r"0\.12 for 12%"):
        encode_json(schema, ["12%"])
    with pytest.raises(InvalidDataError, match=r"0\.12 for 12%"):
        encode_with_schema(make_table("12%", "7%"), schema)


@pytest.mark.parametrize(
    ("training", "content"),
    [(["1.5", "2"], "x;z / 1,234;a"), (["1,5", "2"], write_workbook(data=[["x", "z"], [1.234, "a"]]))],
    ids=["semicolons", "workbook"],
)
def test_scoring_and_upload_infer_the_same_decimal_separator(training, content):
    encoder = FeatureEncoder(train_schema(make_table(*training)))
    assert encode_content(encoder, content)[:, 0].tolist() == Table(content).cells["x"] == [1.234]


@pytest.mark.parametrize(
    ("training", "token", "variants"),
    [
        (["1", "2"], "-999", [-999, "-999.0"]),
        (["1,5", "2,5"], "-99,9", [-99.9, "-99,9"]),
        (["31/01/2024", "31/12/9999"], "31/12/9999", ["9999-12-31", "9999-12-31T00:00:00", "31/12/9999"]),
        (["09:00", "10:00"], "0:00", ["00:00:00", "12:00 AM"]),
    ],
    ids=str,
)
def test_declared_missing_token_matches_by_value_even_if_training_lacked_it(training, token, variants):
    schema = train_schema(make_table(*training, missing=[token]))
    for variant in variants:
        assert np.isnan(encode_json(schema, [variant])).all()
    assert np.isnan(encode_with_schema(make_table(variants[0]), schema).data.values).all()


def test_upload_removes_declared_missing_date_from_parquet():
    content = write_parquet(pa.table({"x": [datetime(9999, 12, 31), datetime(2024, 1, 1)]}))
    assert Table(content, missing=["9999-12-31"]).cells["x"] == [None, datetime(2024, 1, 1)]


def test_evaluation_drops_rows_whose_target_is_the_training_sentinel():
    content = "x,y / 1,0.5 / 2,-999 / 3,1.5 / 4,2.5"
    schema = train_schema(Table(content, missing=["-999"]))
    assert encode_with_schema(Table(content), schema).data.target.tolist() == [0.5, 1.5, 2.5]


def test_upload_suggests_missing_for_minimum_shared_by_columns():
    random = np.random.default_rng(0)
    values = random.normal([2, 1100, 250], [0.5, 200, 60], (500, 3)).round(1)
    assert Table(to_csv("abc", np.maximum(values - 300, -200))).warnings == []
    values[random.random(500) < 0.18] = -200
    [warning] = Table(to_csv("abc", values)).warnings
    assert "3 columns" in warning
    assert "`missing=-200`" in warning
    assert Table(to_csv("abc", values), missing=["-200"]).warnings == []


def test_upload_suggests_missing_for_nines_but_not_for_an_ordinary_extreme():
    assert make_table(*range(30), *[999] * 5).has_warning("`missing=999`")
    assert make_table(*range(30), *[-1] * 5).warnings == make_table(*range(30), -999).warnings == []


def test_ids_with_a_suffix_are_not_numbers_with_a_unit():
    for template in ("0{}-C", "{}-C", "0{}C"):
        assert make_table(*map(template.format, range(341, 361))).warnings == []
    assert make_table(*map("{} kg".format, range(341, 361))).has_warning("with a unit")


@pytest.mark.parametrize(
    "content",
    [
        "x,z,c / kg,m, / 1,2,a / 3,4,b",
        "x,z,c / ---,---,--- / 1,2,a / 3,4,b",
        "x,z,c / 1,2,a / x,z,c / 3,4,b",
        write_workbook(data=[["x", "z"], ["kg", "m"], [1, 2], [3, 4]]),
    ],
    ids=["units", "rule", "repeated header", "workbook"],
)
def test_scoring_and_upload_drop_the_same_non_data_rows(content):
    encoder = FeatureEncoder(Schema((Column("x"),), "y", "regression"))
    content = content.replace(" / ", "\n").encode() if isinstance(content, str) else content
    [batch] = encode_file(encoder, content, ReadOptions())
    assert batch.values[:, 0].tolist() == Table(content).cells["x"] == [1, 3]
    assert [warning["message"] for warning in batch.warnings] == Table(content).warnings


def test_closing_code_fence_of_file_to_score_gets_no_prediction():
    encoder = FeatureEncoder(Schema((Column("x"),), "y", "regression"))
    assert encode_content(encoder, "```csv / c,x / a,1 / b,3 / ```")[:, 0].tolist() == [1, 3]


def test_first_row_that_the_model_can_score_is_never_taken_for_units():
    content = "x,z / unknown,unknown / 1,2 / 3,4"
    encoder = FeatureEncoder(Schema((Column("x", missing=("unknown",)),), "y", "regression"))
    assert_array_equal(encode_content(encoder, content)[:, 0], [np.nan, 1, 3])
    assert Table(content, missing=["unknown"]).cells["x"] == [None, 1, 3]
    with pytest.raises(InvalidDataError, match="'kg' in line 2"):
        encode_content(encoder, "x,z / kg,m / 1,2 / 3,4", skip_after_header=0)


def make_sorted_frame():
    return pd.DataFrame({"noise": np.random.default_rng(0).random(50), "y": ["a"] * 25 + ["b"] * 25})


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (lambda frame: frame.to_csv(), "column_1"),
        (lambda frame: frame.sample(30, random_state=0).to_csv(), "column_1"),
        (lambda frame: pd.concat([frame, frame]).to_csv(), "column_1"),
        (lambda frame: frame[5:].to_csv(index_label="Unnamed: 0"), "Unnamed: 0"),
        (lambda frame: frame.reset_index(names="Unnamed: 0").to_parquet(), "Unnamed: 0"),
        (lambda frame: frame.reset_index().to_json(orient="records"), "index"),
        (lambda frame: frame.set_axis(range(1, 51)).to_csv(index_label="PassengerId"), "PassengerId"),
    ],
)
def test_job_excludes_row_number_column_with_a_warning(write, name):
    table = Table(write(make_sorted_frame()))
    plan = plan_encoding(table, ColumnRoles("y"))
    assert [column.name for column in plan.schema.columns] == ["noise"]
    assert any(f"row numbers, which say nothing about new rows: {name!r}" in text for text in plan.warnings)
    assert plan_encoding(table, ColumnRoles("y", features=[name])).schema.columns[0].name == name


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", range(50)),
        ("grid", range(50)),
        ("index", range(100, 150)),
        ("store_id", [1, 2] * 25),
        ("", np.arange(50) / 7),
    ],
)
def test_job_keeps_column_that_may_be_a_feature(name, values):
    table = Table(make_sorted_frame().set_axis(values).to_csv(index_label=name))
    assert len(plan_encoding(table, ColumnRoles("y")).schema.columns) == 2
