"""Values are stored as float32 only when that is lossless."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import LEARNERS, fit, resolve
from service.datasets.chunks import deserialize_chunk, serialize_column
from service.encoding.matrices import DowncastMatrixBuilder
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset
from service.tables.profile import build_profile
from service.training.class_weights import compute_class_weights
from tests.service.tables.files import Table

NARROW = st.floats(width=32)
SHAPES = st.tuples(st.integers(1, 7), st.integers(1, 5))


@given(arrays(np.float64, SHAPES, elements=NARROW), st.floats(), st.integers(0, 34))
def test_matrix_builder_uses_float32_only_when_lossless(values, replacement, index):
    values.flat[index % values.size] = replacement
    matrix = DowncastMatrixBuilder(*values.shape)
    for column in values.T:
        matrix.append(np.array_split(column, 3))
    np.testing.assert_array_equal(matrix.values, values)
    with np.errstate(over="ignore"):
        is_lossless = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    assert matrix.values.dtype == (np.float32 if is_lossless else np.float64)


@pytest.mark.parametrize(("last", "value_bytes"), [(0.5, 4), (None, 4), (np.inf, 4), (0.1, 8), (1e300, 8)])
def test_stored_column_round_trips_exactly(last, value_bytes):
    values = pa.chunked_array([[*np.arange(5000.0) / 8, last]])
    [(_, content)] = serialize_column(values, build_profile("x", values))
    assert pa.chunked_array(deserialize_chunk(content.to_pybytes())).equals(values)
    assert content.size // len(values) == value_bytes


@pytest.mark.parametrize("algorithm", sorted(LEARNERS.keys() - {"auto"}))
def test_float32_and_float64_values_train_the_same_model(algorithm):
    random = np.random.default_rng(0)
    rows = [
        f"{x!r},{'abc'[n % 3]},{n if n % 7 else ''},{x + random.normal() > 0}"
        for n, x in enumerate(random.standard_normal(80, np.float32).tolist())
    ]
    narrow = encode_dataset(Table(" / ".join(["x,letter,count,y", *rows])), ColumnRoles("y")).data
    assert narrow.values.dtype == np.float32
    wide = replace(narrow, values=narrow.values.astype(np.float64))
    params = {"n_estimators": 3} if "n_estimators" in LEARNERS[algorithm].params.model_fields else {}
    config, test_rows = (
        resolve(algorithm, params, narrow.schema, len(narrow)),
        wide.values + np.array([0.01, 0, 0.5]),
    )
    first, second = (Predictor(fit(config, data, Context()), 3).predict(test_rows) for data in (narrow, wide))
    np.testing.assert_array_equal(first, second)


def test_class_weight_keys_match_prediction_labels():
    data = encode_dataset(Table("x,y / 1,0.00001 / 2,0.5"), ColumnRoles("y")).data
    assert compute_class_weights({"1e-05": 3}, data) == (3, 1)
