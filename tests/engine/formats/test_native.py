import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from engine.data.training_set import TrainingSet
from engine.errors import InvalidModelError
from engine.formats import native
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.model.ensemble import Estimator, Model
from engine.model.schema import Column, Schema
from engine.model.tree import LEAF, SPLIT, Tree
from tests.engine import random_models


def assert_same(expected, actual):
    assert type(expected) is type(actual) or np.isscalar(expected)
    if dataclasses.is_dataclass(expected):
        for field in dataclasses.fields(expected):
            assert_same(getattr(expected, field.name), getattr(actual, field.name))
    elif isinstance(expected, tuple):
        for expected_item, actual_item in zip(expected, actual, strict=True):
            assert_same(expected_item, actual_item)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(expected, actual, strict=True)
    else:
        assert expected == actual


@pytest.mark.parametrize("seed", range(20))
def test_random_model_round_trips_through_blobs_and_a_file(seed):
    model = random_models.make_model(random_models.make_ensemble(np.random.default_rng(seed)))
    assert_same(model, native.load_model(*native.dump_model(model)))
    assert_same(model, native.read_file(native.write_file(model)))


@pytest.fixture(scope="module")
def model():
    return random_models.make_model(random_models.make_forest(np.random.default_rng(0), [5, 0, 300]))


def test_future_format_is_rejected_with_both_versions_in_the_message(model):
    header, estimators = native.dump_model(model)
    future = native.PREAMBLE.pack(native.MAGIC, native.FORMAT_VERSION + 1) + header[native.PREAMBLE.size :]
    with pytest.raises(
        InvalidModelError,
        match=f"version {native.FORMAT_VERSION + 1},.*versions 1 to {native.FORMAT_VERSION}",
    ):
        native.load_model(future, estimators)


def test_missing_truncated_or_modified_blobs_are_rejected(model):
    header, (first, *rest) = native.dump_model(model)
    changed = first[:-20] + bytes([first[-20] ^ 1]) + first[-19:]
    for estimators in (rest, [first[:-9], *rest], [b"", *rest], [changed, *rest], [header, *rest]):
        with pytest.raises(InvalidModelError, match="damaged"):
            native.load_model(header, estimators)


@pytest.mark.parametrize("number", [127, 128, -128, 2**15, 2**31 - 1, 2**31, -(2**31), 0.5, 1e300])
def test_number_at_an_integer_type_limit_round_trips(number):
    tree = Tree(np.zeros(0, SPLIT), np.zeros(1, LEAF), np.array([[1.0, number]]))
    assert_same(tree, native.load_estimator(native.dump_estimator(Estimator((tree,)))).body[0])


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_forest_file_is_under_a_third_of_the_size_of_scikit_learns_pickle(task):
    random = np.random.default_rng(0)
    x = random.normal(size=(3000, 8))
    y = x[:, 0] * x[:, 1] + random.normal(size=len(x))
    classes, y = ((0, 1), (y > 0) * 1.0) if task == "classification" else ((), y)
    schema = Schema(tuple(Column(f"x{j}") for j in range(8)), "y", task, classes)
    config = resolve("random_forest", {"n_estimators": 5, "max_features": 3}, schema, len(x))
    model = Model(schema, fit(config, TrainingSet(schema, x, y, np.ones(len(x))), Context()))
    sklearn_model = (RandomForestClassifier if classes else RandomForestRegressor)(
        5, max_features=3, random_state=0
    )
    assert len(native.write_file(model)) < len(pickle.dumps(sklearn_model.fit(x, y))) / 3


def test_format_version_1_file_gives_the_recorded_predictions():
    model = native.read_file(Path(__file__).with_name("version_1.treevote").read_bytes())
    rows = np.array([[0.5, 0, -1, 2, 6, 1e9], [-1, 0.7, 1, np.nan, 0, 0], [np.nan] * 6])
    scores = Predictor(model.ensemble, 6).predict_scores(rows)
    assert_allclose(scores[:, 0], [2.725225587466, -3.55533015039, -1.077763938202], atol=1e-11)
    assert (model.schema.classes, model.threshold) == (("no", "yes"), 0.4)
