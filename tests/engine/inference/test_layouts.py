"""A row's prediction is identical in every layout and for every batch size."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.inference import runner
from engine.inference.predictor import Predictor
from engine.model.ensemble import Ensemble, Estimator
from engine.model.tree import LEAF, SPLIT, Tree
from tests.engine import random_models, reference

FORESTS = {
    "stumps and single leaves": lambda random: random_models.make_forest(random, [0, 1] * 9),
    "only single leaves": lambda random: random_models.make_forest(random, [0, 0]),
    "maximum sweep size": lambda random: random_models.make_forest(random, [255] * 19),
    "many classes": lambda random: random_models.make_forest(random, [30] * 11, width=11, link="softmax"),
    "oblivious": lambda random: random_models.make_forest(
        random, [1, 3, 63, 255, 63, 15] * 3, oblivious=True
    ),
    "incomplete oblivious": lambda random: random_models.make_forest(random, [2, 6, 40], oblivious=True),
}


@pytest.fixture
def sweeps(monkeypatch):
    """The layouts that were swept."""
    seen, sweep = [], runner.sweep_forest
    monkeypatch.setattr(
        runner, "sweep_forest", lambda layout, *rest: (seen.append(layout), sweep(layout, *rest))
    )
    return seen


def make_boundary_rows(random, ensemble, n_rows):
    """Return rows that include the model's thresholds and the adjacent float64 values."""
    rows = random_models.make_rows(random, n_rows)
    splits = np.concatenate([estimator.body[0].splits for estimator in ensemble.estimators])
    if len(thresholds := splits["threshold"][splits["feature"] == 0]):
        near = np.concatenate(
            [thresholds, np.nextafter(thresholds, np.inf), np.nextafter(thresholds, -np.inf)]
        )
        rows[::2, 0] = random.choice(near, len(rows[::2]))
    return rows


def predict_each_row(predictor, rows):
    return np.concatenate([predictor.predict(row[None]) for row in rows])


@pytest.mark.parametrize("name", FORESTS)
def test_sweep_is_bit_identical_to_walk(name, sweeps):
    random = np.random.default_rng(1)
    ensemble = FORESTS[name](random)
    rows = make_boundary_rows(random, ensemble, 600)
    predictor = Predictor(ensemble, rows.shape[1])
    predictor.prepare()
    walked = predict_each_row(predictor, rows)
    assert not sweeps
    assert_array_equal(predictor.predict(rows), walked)
    assert sweeps
    assert_allclose(walked[:40], reference.predict(ensemble, rows[:40]), atol=1e-12)


def test_sweep_supports_more_than_255_thresholds_per_feature(sweeps):
    splits = np.zeros((1000, 1), SPLIT)
    splits["threshold"], splits["left"], splits["right"] = np.arange(1000)[:, None], ~0, ~1
    leaves = np.array([(1, 0), (1, 1)], LEAF)
    stumps = tuple(Estimator((Tree(split, leaves, np.array([[0.0], [1.0]])),)) for split in splits)
    x = np.append(np.arange(-1, 1000, 0.5), np.nan)
    scores = Predictor(Ensemble("", stumps, np.zeros(1)), 1).predict_scores(x[:, None])
    assert_array_equal(scores[:, 0], np.nan_to_num(np.ceil(x).clip(0), nan=1000))
    assert len(sweeps[0].pages) == 4


def test_sweep_uses_one_test_per_level_of_an_oblivious_tree(sweeps):
    random = np.random.default_rng(2)
    ensemble = random_models.make_forest(random, [63] * 20, oblivious=True)
    Predictor(ensemble, len(random_models.COLUMNS)).predict(random_models.make_rows(random, 2000))
    assert len(sweeps[0].tests) == 20 * 6


def test_deep_trees_are_walked_in_batches_of_any_size(sweeps):
    random = np.random.default_rng(3)
    ensemble = random_models.make_forest(random, [700, 300, 0, 20], width=5)
    rows = make_boundary_rows(random, ensemble, 9000)
    predictor = Predictor(ensemble, rows.shape[1])
    outputs = predictor.predict(rows, threads=2)
    assert not sweeps
    assert_array_equal(outputs[::30], predict_each_row(predictor, rows[::30]))
    assert_allclose(outputs[::45], reference.predict(ensemble, rows[::45]), atol=1e-12)
    votes = predictor.predict_votes(rows)
    assert_allclose(votes.base + votes.weights @ votes.values, outputs, atol=1e-12)


def test_walk_matches_the_reference_with_more_trees_than_one_batch():
    random = np.random.default_rng(4)
    few, rows = random_models.make_forest(random, [3] * 10), random_models.make_rows(random, 3)
    many = replace(few, estimators=few.estimators * 500)
    expected = few.base + 500 * (reference.predict(few, rows) - few.base)
    assert_allclose(predict_each_row(Predictor(many, rows.shape[1]), rows), expected)


@pytest.mark.parametrize("seed", range(100, 125))
def test_nested_model_predicts_a_row_identically_in_any_batch(seed):
    random = np.random.default_rng(seed)
    ensemble, rows = random_models.make_ensemble(random), random_models.make_rows(random, 270)
    predictor = Predictor(ensemble, rows.shape[1])
    predictor.prepare()
    assert_array_equal(predictor.predict(rows), predict_each_row(predictor, rows))


@pytest.mark.parametrize("code", [-1, -5, 0.5, 900, 2**31, 1e300, np.inf, -np.inf])
def test_invalid_category_code_is_in_no_set(code):
    random = np.random.default_rng(5)
    ensemble, rows = random_models.make_forest(random, [40] * 8), random_models.make_rows(random, 64)
    rows[:, list(random_models.CATEGORIES)] = code
    predictor = Predictor(ensemble, rows.shape[1])
    predictor.prepare()
    expected = reference.predict(ensemble, rows[:10])
    assert_allclose(predictor.predict(rows)[:10], expected, atol=1e-12)
    assert_allclose(predict_each_row(predictor, rows[:10]), expected, atol=1e-12)


AFTER_WARM_UP = """
import numpy as np
from numba.core.dispatcher import Dispatcher
from engine.formats import native
from engine.inference import links, parts
from engine.warm_up import warm_up_formats, warm_up_inference
from engine.inference.predictor import Predictor
from tests.engine import random_models

warm_up_formats()
warm_up_inference()
Dispatcher.compile = None
for seed in range(8):
    random = np.random.default_rng(seed)
    model = native.read_file(native.write_file(random_models.make_model(random_models.make_ensemble(random))))
    rows = random_models.make_rows(random, 300, extreme=False)
    predictor = Predictor(model.ensemble, rows.shape[1])
    predictor.prepare()
    read_only = np.frombuffer(rows.tobytes()).reshape(rows.shape)
    for values in (rows, rows[:1], rows[::2], read_only, np.asfortranarray(rows, np.float32)):
        predictor.predict(values), predictor.predict_votes(values), predictor.predict_leaves(values)
        links.apply_link("softmax", values)
        parts.append_derived(model.ensemble.derived, values)
"""


def test_nothing_compiles_after_the_warm_up():
    subprocess.run([sys.executable, "-c", AFTER_WARM_UP], check=True)
