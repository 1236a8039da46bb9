"""Column names, categories and missing-value tokens match in the same way on every route."""

import json
import unicodedata

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from engine.errors import InvalidDataError
from engine.formats.onnx.export import write_onnx
from engine.model.baselines import Linear
from engine.model.ensemble import Ensemble, Estimator, Model
from engine.model.schema import Column, Schema
from service.encoding.encoder import FeatureEncoder
from tests.service.harness import assert_status
from tests.service.tables.files import WRITERS, Table, encode_content

MISSING_OUTPUT = -12345.0


def encode_on_every_route(columns, names, rows):
    """Yield the encoded matrix for each body layout, V2 columns, an Arrow table and each file format."""
    encoder = FeatureEncoder(Schema(tuple(columns), "y", "regression"))
    by_column = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    yield encoder.encode_json(
        json.dumps({"rows": [dict(zip(names, row, strict=True)) for row in rows]}).encode()
    ).values
    yield encoder.encode_json(json.dumps({"columns": names, "data": rows}).encode()).values
    yield encoder.encode_columns(by_column).values
    yield encoder.encode_table(pa.table(by_column)).values
    for write in WRITERS.values():
        yield encode_content(encoder, write(names, rows))


def encode_with_onnx(column, cells):
    """Return the ONNX graph's encoding of `cells`, using a linear model that outputs its one input."""
    codes = np.arange(len(column.categories), dtype=float)[:, None]
    missing, starts = np.full((1, 1), MISSING_OUTPUT), np.array([0, len(codes)], np.int32)
    linear = Linear(np.zeros(1, np.int32), np.zeros(1), np.ones((1, 1)), missing, starts, codes)
    model = Model(Schema((column,), "y", "regression"), Ensemble("", (Estimator(linear),), np.zeros(1)))
    session = onnxruntime.InferenceSession(write_onnx(model))
    values = np.array([str(cell) for cell in cells], object) if column.categories else np.array(cells, float)
    [outputs] = session.run(None, {session.get_inputs()[0].name: values[:, None]})
    return np.where(outputs == MISSING_OUTPUT, np.nan, outputs)


@pytest.mark.parametrize(
    ("model_name", "request_name"),
    [
        ("BMI", " BMI "),
        (" BMI", "BMI "),
        ("Monthly_Charges", "Monthly Charges"),
        ("Monthly Charges", "Monthly\xa0Charges"),
        ("âge", unicodedata.normalize("NFD", "âge")),
        ("age", "\ufeffage"),
    ],
)
def test_encoder_matches_normalized_column_name(model_name, request_name):
    for values in encode_on_every_route(
        [Column("a"), Column(model_name)], [request_name, "a"], [[1, 2], [3, 4]]
    ):
        assert_array_equal(values, [[2, 1], [4, 3]])


def test_encoder_prefers_exact_name_and_never_reads_one_column_twice():
    columns = [Column("a b"), Column("a_b")]
    for values in encode_on_every_route(columns, ["a_b", "a b"], [[1, 2], [3, 4]]):
        assert_array_equal(values, [[2, 1], [4, 3]])
    encoder = FeatureEncoder(Schema(tuple(columns), "y", "regression"))
    with pytest.raises(InvalidDataError, match="'a_b' is absent"):
        encoder.encode_json(b'{"rows": [{"a b": 1}]}')
    with pytest.raises(InvalidDataError, match="'a_b' is absent"):
        encode_content(encoder, "a b,c / 1,2")


def test_encoder_rejects_name_that_matches_two_columns():
    with pytest.raises(InvalidDataError, match="matches several columns"):
        FeatureEncoder(Schema((Column("a"),), "y", "regression")).encode_json(
            b'{"rows": [{" a": 1, "a ": 2}]}'
        )


def test_upload_options_match_normalized_column_names():
    table = Table("id, zip code ,y  / 1,7,2 / 2,8,3", categorical=[" zip code "], ignore=["id "])
    assert table.cells == {"zip code": ["7", "8"], "y": [2, 3]}


@pytest.mark.parametrize(
    ("column", "cells", "expected"),
    [
        (Column("x", "category", ("false", "true")), ["False", "TRUE"], [0, 1]),
        (Column("x", "category", ("False", "True")), [False, True], [0, 1]),
        (Column("x", "category", ("007", "1.50")), [7.0, 1.5], [0, 1]),
        (Column("x", "category", ("Red", "blue"), format="any case"), ["RED", "Blue"], [0, 1]),
        (Column("x", "category", ("0", "1"), missing=("0",)), [0, 1], [np.nan, 1]),
        (Column("x", "category", ("0", "1"), missing=("0",)), ["0.0", "1.0"], [np.nan, 1]),
        (Column("x", missing=("-999",)), [-999, 5], [np.nan, 5]),
        (Column("x", missing=("0", "-1")), [0.0, -0.0, -1.0, 0.5], [np.nan, np.nan, np.nan, 0.5]),
        (Column("x", missing=("-99.9",)), [-99.9, float(np.float32(-99.9)), -99.8], [np.nan, np.nan, -99.8]),
        (Column("x", missing=("inf",)), ["inf", "2"], [np.nan, 2]),
    ],
)
def test_every_route_and_onnx_encode_cell_alike(column, cells, expected):
    for values in encode_on_every_route([column], ["x", "other"], [[cell, 1] for cell in cells]):
        assert_array_equal(values[:, 0], expected)
    assert_array_equal(encode_with_onnx(column, cells), expected)


def test_lightgbm_import_scores_pandas_csv_like_lightgbm(client):
    random = np.random.default_rng(0)
    is_senior, charges = random.random(200) < 0.5, random.uniform(20, 100, 200)
    frame = pd.DataFrame({"senior": pd.Categorical(is_senior), "Monthly Charges": charges})
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1}, lightgbm.Dataset(frame, charges + 100 * is_senior), 10
    )
    imported = client.post("/v1/models/import?name=pandas-csv", content=booster.model_to_string())
    model = assert_status(imported, 201)["model"]
    from_csv = assert_status(client.score(model, frame.to_csv(index=False)))
    for response in (from_csv, client.predict(model, frame.to_dict("records"))):
        assert response["warnings"] == []
        np.testing.assert_allclose(
            [row["prediction"] for row in response["predictions"]], booster.predict(frame)
        )
