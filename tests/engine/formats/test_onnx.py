from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.data.training_set import TrainingSet
from engine.errors import InvalidModelError
from engine.formats import native
from engine.formats.importers.detection import import_model
from engine.formats.onnx.export import write_onnx
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.model.decision import DecisionRule
from engine.model.ensemble import Ensemble, Estimator, Model
from engine.model.schema import Schema
from tests.engine import random_models
from tests.engine.formats import reference_libraries as libraries

onnxruntime.disable_telemetry_events()


def run_onnx(model, rows, **extra_inputs):
    exported = write_onnx(model)
    onnx.checker.check_model(onnx.load_from_string(exported), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(exported, options)
    inputs = {"features": rows}
    if any(column.categories for column in model.schema.columns):
        inputs = {
            column.name: to_input_tensor(column, rows[:, [j]])
            for j, column in enumerate(model.schema.columns)
        }
    return dict(
        zip(
            (output.name for output in session.get_outputs()),
            session.run(None, inputs | extra_inputs),
            strict=True,
        )
    )


def to_input_tensor(column, codes):
    if column.kind != "category":
        return codes
    return np.array([*column.categories, "never seen"], object)[np.nan_to_num(codes, nan=-1).astype(int)]


def get_outputs(results):
    return results.get("probabilities", results.get("quantiles", results["prediction"][:, None]))


def assert_matches(model, rows):
    expected = Predictor(model.ensemble, rows.shape[1]).predict(rows)
    assert_allclose(get_outputs(run_onnx(model, rows)), expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("seed", range(40))
def test_any_model_matches_in_onnx_runtime(seed, monkeypatch):
    monkeypatch.setattr(random_models, "make_neighbors", random_models.make_linear)
    random = np.random.default_rng(seed)
    assert_matches(
        random_models.make_model(random_models.make_ensemble(random)), random_models.make_rows(random, 200)
    )


@pytest.mark.parametrize("oblivious", [False, True])
def test_large_trees_with_many_sets_match(oblivious):
    random = np.random.default_rng(0)
    forest = random_models.make_forest(
        random, [255, 255, 63, 0, 1] * 4, width=3, link="softmax", oblivious=oblivious
    )
    assert_matches(random_models.make_model(forest), random_models.make_rows(random, 2000))


def test_a_model_of_numbers_takes_one_matrix():
    frame, signal = libraries.make_table()
    rows = libraries.encode_frame(frame)
    assert_matches(
        import_model(
            libraries.save_model(libraries.train_lightgbm(rows, signal, zero_as_missing=True))
        ).model,
        rows,
    )


@pytest.mark.parametrize("threshold", [None, 0.9])
@pytest.mark.parametrize("classes", [("no", "sí"), (False, True), (-5, 4_000_000_001), (0.5, 1.5)])
def test_labels_keep_their_type_and_follow_the_threshold(classes, threshold):
    random = np.random.default_rng(0)
    model, rows = (
        random_models.make_model(random_models.make_forest(random, [9] * 9, link="sigmoid")),
        random_models.make_rows(random, 99),
    )
    results = run_onnx(
        replace(model, schema=replace(model.schema, classes=classes), threshold=threshold), rows
    )
    assert_array_equal(
        results["prediction"],
        np.array(classes)[DecisionRule(threshold).predict_classes(results["probabilities"])],
    )
    assert {type(label) for label in results["prediction"].tolist()} == {type(classes[0])}


def test_an_exposure_is_an_input_and_a_column_may_be_called_prediction():
    random = np.random.default_rng(0)
    model, rows = (
        random_models.make_model(random_models.make_forest(random, [9], link="exp")),
        random_models.make_rows(random, 9),
    )
    model, years = replace(model, schema=replace(model.schema, exposure="prediction")), random.random((9, 1))
    expected = Predictor(model.ensemble, rows.shape[1]).predict(rows) * years
    assert_allclose(run_onnx(model, rows, prediction=years)["prediction_"], expected[:, 0])


def test_neighbors_export_is_rejected_by_name():
    ensemble = Ensemble(
        "", (Estimator(random_models.make_neighbors(np.random.default_rng(0), 1)),), np.zeros(1)
    )
    with pytest.raises(InvalidModelError, match="nearest_neighbors"):
        write_onnx(random_models.make_model(ensemble))


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [
        ("random_forest", {"n_estimators": 5}),
        ("adaboost", {"n_estimators": 5}),
        ("gradient_boosting", {"n_estimators": 5, "preset": "catboost"}),
        ("bagging", {"n_estimators": 2, "estimator": {"algorithm": "linear"}}),
    ],
)
@pytest.mark.parametrize("classes", [(), (0, 1, 2)])
def test_trained_models_match(algorithm, params, classes):
    random = np.random.default_rng(0)
    rows = random_models.make_rows(random, 600, extreme=False)
    signal = np.nan_to_num(rows[:, 0]) + np.nan_to_num(rows[:, 3] % 2)
    schema = Schema(random_models.COLUMNS, "y", "classification" if classes else "regression", classes)
    data = TrainingSet(
        schema, rows, np.digitize(signal, [0, 1]) * 1.0 if classes else signal, np.ones(len(rows))
    )
    model = Model(schema, fit(resolve(algorithm, params, schema, len(rows)), data, Context()))
    assert_matches(native.read_file(native.write_file(model)), random_models.make_rows(random, 300))
