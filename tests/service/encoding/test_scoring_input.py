"""Encoding of requests and files with a model's schema."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from engine.errors import InvalidDataError
from engine.model.schema import Column, Schema
from service.encoding.encoder import FeatureEncoder
from service.encoding.files import encode_file
from service.tables.schemas import ReadOptions
from service.tables.writing import to_csv_bytes
from tests.service.tables.files import WRITERS, encode_content, write_arrow

NAN = np.nan
NUMBER, FLAG, DATE = Column("x"), Column("x", "boolean"), Column("x", "datetime")
CODES = Column("x", "category", ("007", "1", "NA", "True", "é"))


def make_encoder(*columns, **fields):
    return FeatureEncoder(Schema(columns, "y", "regression", **fields))


def make_bodies(cells, name="x"):
    yield json.dumps({"rows": [{"other": [], name: cell} for cell in cells]}).encode()
    yield json.dumps({"columns": ["other", name], "data": [[0, cell] for cell in cells]}).encode()


@pytest.mark.parametrize(
    ("column", "cells", "values"),
    [
        (
            NUMBER,
            [3, 2.5, None, "3e0", " $1,200.5", "NA", "", "-inf", True],
            [3, 2.5, NAN, 3, 1200.5, NAN, NAN, -np.inf, 1],
        ),
        (replace(NUMBER, format=","), [1.234, "1,234", "1.234,5"], [1.234, 1.234, 1234.5]),
        (FLAG, [True, False, None, 1, "no", "TRUE"], [1, 0, NAN, 1, 0, 1]),
        (DATE, ["1970-01-02", "1970-01-01T02:00+01:00", "13/01/1970", None], [86400, 3600, 12 * 86400, NAN]),
        (replace(DATE, format="%d/%m/%Y"), ["02/01/1970", "1970-01-02"], [86400, 86400]),
        (
            CODES,
            ["007", 7, 1, 1.0, "1.0", "NA", True, " e\u0301", None, ""],
            [0, 0, 1, 1, 1, 2, 3, 4, NAN, NAN],
        ),
        (Column("x", "category", ("Red",), format="any case"), ["RED"], [0]),
        (Column('a "b" \\'), [1, None], [1, NAN]),
    ],
)
def test_cell_is_encoded_identically_in_single_row_batch_and_file(column, cells, values):
    encoder = make_encoder(column)
    for subset, expected in [(cells, values), *(([c], [v]) for c, v in zip(cells, values, strict=True))]:
        for body in make_bodies(subset, column.name):
            assert_array_equal(encoder.encode_json(body).values[:, 0], expected)
            assert encoder.encode_json(body).warnings == []
        if column.format != ",":
            assert_array_equal(
                encode_content(encoder, WRITERS["csv"]([column.name], [[cell] for cell in subset]))[:, 0],
                expected,
            )


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        (NUMBER, "abc"),
        (NUMBER, [1]),
        (FLAG, 2),
        (DATE, 5),
        (DATE, "01/02/2024"),
        (DATE, "2024-02-30"),
        (CODES, {}),
        (replace(DATE, format="%d/%m/%Y"), "01/31/2024"),
    ],
)
def test_invalid_cell_error_names_row_and_column(column, cell):
    for body in make_bodies([None, cell]):
        with pytest.raises(InvalidDataError, match=r"'x' has .* in row 1"):
            make_encoder(column).encode_json(body)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ('{"rows": [{"x": 1}, {"X": 1}]}', "'x' is absent from row 1.*'X'"),
        ('{"columns": ["z"], "data": [[1]]}', "'x' is absent"),
        ('{"columns": ["x", "x"], "data": [[1, 2]]}', "twice"),
        ('{"columns": ["x"], "data": [[1], [1, 2]]}', "row 1 has 2 values"),
        ('{"row": []}', "Did you mean 'rows'"),
        ('{"data": [[1]]}', "Send"),
        ('[{"x": 1}]', "Send"),
        ('{"rows": [{"x": NaN}]}', "null, never NaN"),
        ('{"rows": [{"x": 1e999}]}', "inf"),
        ('{"rows": [{"x": 1' + "0" * 400 + "}]}", "inf"),
        ('{"rows": [{"x": 1, "z": ' + "[" * 10**5, "JSON"),
    ],
    ids=lambda text: text[:30],
)
def test_malformed_body_is_rejected(body, reason):
    with pytest.raises(InvalidDataError, match=reason):
        make_encoder(NUMBER).encode_json(body.encode())


def test_unseen_and_missing_values_produce_counts_and_warnings():
    encoder = make_encoder(replace(CODES, had_missing=False))
    cells = ["1", *["kiwi"] * 50, None]
    for encoded in [
        *map(encoder.encode_json, make_bodies(cells)),
        encoder.encode_table(pa.table({"x": cells})),
    ]:
        assert_array_equal(encoded.values[:, 0], [1] + [NAN] * 51)
        assert (encoded.unseen, encoded.missing) == ({"x": 50}, {"x": 1})
        assert [warning["row"] for warning in encoded.warnings] == [*range(1, 11), None]
        assert "40 more" in encoded.warnings[-2]["message"]
    (warning,) = (
        make_encoder(Column("x", had_missing=False)).encode_json(next(make_bodies([1, None]))).warnings
    )
    assert (warning["row"], warning["column"]) == (1, "x")


def test_arrow_dictionary_does_not_determine_category_codes():
    table = pa.table({"x": pa.array(["é", "1", None]).dictionary_encode()})
    assert_array_equal(encode_content(make_encoder(CODES), write_arrow(table))[:, 0], [4, 1, NAN])
    assert_array_equal(make_encoder(CODES).encode_table(table).values[:, 0], [4, 1, NAN])


@pytest.mark.parametrize(
    "arrow_type", [pa.float64(), pa.float32(), pa.int32(), pa.int64(), pa.uint8()], ids=str
)
def test_numeric_input_becomes_writable_float64_matrix(arrow_type):
    encoder = make_encoder(Column("a"), Column("b"))
    table = pa.table(
        {"b": pa.array([1, None], arrow_type), "z": [0, 0], "a": pa.array([2**24 + 1, 4], pa.int32())}
    )
    body = json.dumps({"columns": table.column_names, "data": [[1, 0, 2**24 + 1], [None, 0, 4]]}).encode()
    for values in (
        encode_content(encoder, write_arrow(table)),
        encoder.encode_table(table).values,
        encoder.encode_json(body).values,
    ):
        assert_array_equal(values, [[2**24 + 1, 1], [4, NAN]])
        assert (values.dtype, values.flags.c_contiguous, values.flags.writeable) == (np.float64, True, True)


def test_encoder_extracts_exposure_and_passthrough_columns():
    encoder = make_encoder(NUMBER, exposure="e")
    encoded = encoder.encode_json(b'{"rows": [{"e": 1, "x": 5, "id": "007"}]}', keep=["id"])
    assert (encoded.values.tolist(), encoded.offset.tolist(), encoded.passthrough) == (
        [[5]],
        [0],
        {"id": ["007"]},
    )
    with pytest.raises(InvalidDataError, match="'e' is 0 in line 3"):
        encode_content(encoder, "x,e / 1,1 / 1,0")


def test_encode_file_retains_blank_and_totals_rows():
    assert_array_equal(encode_content(make_encoder(NUMBER), "x / 1 /  / 2 / ")[:, 0], [1, NAN, 2])
    text = "Title / n,x / a,1 / , / b,2 / c,3 / Total,6 / ,"
    assert_array_equal(encode_content(make_encoder(NUMBER), text)[:, 0], [1, NAN, 2, 3, 6, NAN])
    assert encode_content(make_encoder(NUMBER), "x").shape == (0, 1)


def test_rows_are_numbered_across_batches():
    batches = list(encode_file(make_encoder(CODES), b"id,x\n01,1\n02,1\n03,kiwi\n", ReadOptions(), ["id"], 2))
    assert [batch.passthrough["id"].to_pylist() for batch in batches] == [["01", "02"], ["03"]]
    assert batches[1].warnings[0]["row"] == 2
    with pytest.raises(InvalidDataError, match="'abc' in line 4"):
        list(encode_file(make_encoder(NUMBER), b"x\n1\n2\nabc\n", ReadOptions(), batch_rows=2))


def test_csv_output_escapes_formulas():
    table = pa.table({"=name": ["=1+1", " @x", "-2+3", "\tx", "-5", 'a,"b"'], "n": [-1.5] * 6})
    header, *rows = csv.reader(io.StringIO(to_csv_bytes(table).decode()))
    assert header == ["'=name", "n"]
    assert rows == [[text, "-1.5"] for text in ["'=1+1", "' @x", "'-2+3", "'\tx", "-5", 'a,"b"']]


def test_encoder_handles_arrow_streams_with_changing_schemas():
    encoder = make_encoder(Column("a"), Column("b"))
    for columns in ({"a": [1], "b": [2]}, {"b": [2], "a": [1]}, {"a": ["1"], "b": [2]}, {"a": [1], "b": [2]}):
        assert encode_content(encoder, write_arrow(pa.table(columns))).tolist() == [[1, 2]]
    with pytest.raises(InvalidDataError, match="'b' is absent"):
        encode_content(encoder, write_arrow(pa.table({"a": [1], "c": [2]})))


@pytest.mark.parametrize(("cell", "value"), [(0.1, 0.1), (2**53 + 1, 2.0**53), (True, 1), (None, NAN)])
def test_long_body_is_encoded_like_a_short_one(cell, value):
    for body in make_bodies([0.5] * 300 + [cell]):
        values = make_encoder(NUMBER).encode_json(body).values
        assert_array_equal(values[:, 0], [0.5] * 300 + [value])
        assert values.flags.writeable
    for body in make_bodies([0.5] * 300 + [10**400]):
        with pytest.raises(InvalidDataError, match="inf"):
            make_encoder(NUMBER).encode_json(body)
