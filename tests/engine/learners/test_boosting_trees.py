"""Boosting's trees, compared with those of XGBoost, scikit-learn and a slow reference grower."""

import numpy as np
import pytest
import xgboost
from scipy.special import softmax
from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

from engine.inference.predictor import Predictor
from tests.engine.learners.training import (
    GROWTHS,
    ONE_EXACT_ROUND,
    dump_contents,
    fit_boosting,
    list_trees,
    make_mixed_data,
    make_training_set,
    predict_outputs,
    predict_targets,
)


def make_small_data(n_classes, seed=0, n_rows=200, missing=0.0, weighted=True):
    random = np.random.default_rng(seed)
    values = random.permuted(np.tile(np.arange(n_rows), (3, 1)), axis=1).T / 256
    signal = np.sin(9 * values[:, 0]) + 2 * values[:, 1] + random.normal(0, 0.5, n_rows)
    values[random.random(values.shape) < missing] = np.nan
    target = np.digitize(signal, np.linspace(-0.5, 2.5, n_classes + 1)[1:-1]) if n_classes else signal
    weights = random.uniform(0.5, 1.5, n_rows) if weighted else np.ones(n_rows)
    return make_training_set(
        values, target, "classification" if n_classes else "regression", weights / weights.mean()
    )


def compute_softmax_derivatives(margins, matrix):
    """The hessian 2p(1 - p) of XGBoost up to 3.4, which the preset follows. Version 3.5 uses |p - y|."""
    probabilities, weights = softmax(margins, axis=1), matrix.get_weight()[:, None]
    gradient = probabilities - (matrix.get_label()[:, None] == np.arange(3))
    return weights * gradient, weights * 2 * probabilities * (1 - probabilities)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize(
    ("params", "xgboost_params"),
    [
        ({}, {}),
        ({"reg_lambda": 7, "reg_alpha": 0.8}, {"lambda": 7, "alpha": 0.8}),
        ({"min_child_weight": 6}, {"min_child_weight": 6}),
        ({"gamma": 2.5}, {"gamma": 2.5}),
        (
            {"growth": "leafwise", "max_leaves": 6, "max_depth": None},
            {"grow_policy": "lossguide", "max_leaves": 6, "max_depth": 0},
        ),
    ],
)
def test_leaf_values_equal_xgboosts(n_classes, params, xgboost_params):
    data = make_small_data(n_classes, missing=0.1)
    ensemble = fit_boosting(data, preset="xgboost", n_estimators=5, **{"max_depth": 3} | params)
    start = np.tile(ensemble.base, (len(data), 1))
    matrix = xgboost.DMatrix(data.values, data.target, weight=data.weights, base_margin=start)
    objective = {0: "reg:squarederror", 2: "binary:logistic", 3: "multi:softprob"}[n_classes]
    options = {"objective": objective, "num_class": 3 * (n_classes == 3), "max_depth": 3, "nthread": 1}
    booster = xgboost.train(
        options | xgboost_params, matrix, 5, obj=compute_softmax_derivatives if n_classes == 3 else None
    )
    expected = booster.predict(matrix, output_margin=True)
    scores = Predictor(ensemble, 3).predict_scores(data.values)
    np.testing.assert_allclose(scores, expected.reshape(scores.shape), atol=2e-6)


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("squared_error", 0), ("log_loss", 2), ("log_loss", 3), ("exponential", 2)]
)
def test_friedmans_method_equals_scikit_learns(loss, n_classes):
    data, limits = make_small_data(n_classes), {"loss": loss, "n_estimators": 8, "min_samples_leaf": 8}
    sklearn_model = (GradientBoostingClassifier if n_classes else GradientBoostingRegressor)(**limits)
    sklearn_model.fit(data.values, data.target, data.weights)
    expected = (
        sklearn_model.predict_proba(data.values) if n_classes else sklearn_model.predict(data.values)[:, None]
    )
    np.testing.assert_allclose(
        predict_outputs(fit_boosting(data, preset="friedman", **limits), data.values), expected, atol=1e-9
    )


def grow_reference_oblivious_tree(values, residual, weights, depth, l2):
    leaf = np.zeros(len(values), int)
    candidates = [
        np.where(np.isnan(column), side, column > threshold)
        for column in values.T
        for threshold in np.unique(column[~np.isnan(column)])
        for side in (0, 1)
    ]

    def compute_score(leaves):
        return (np.bincount(leaves, weights * residual) ** 2 / (np.bincount(leaves, weights) + l2)).sum()

    for _ in range(depth):
        leaf = max((2 * leaf + candidate for candidate in candidates), key=compute_score)
    return leaf


@pytest.mark.parametrize("seed", range(3))
def test_oblivious_level_takes_the_split_with_the_largest_total_gain(seed):
    data = make_small_data(0, seed, n_rows=120, missing=0.1)
    ensemble = fit_boosting(data, growth="oblivious", max_depth=4, **ONE_EXACT_ROUND | {"reg_lambda": 2})
    residual = data.target - ensemble.base
    leaf = grow_reference_oblivious_tree(data.values, residual, data.weights, 4, 2)
    expected = (np.bincount(leaf, data.weights * residual) / (np.bincount(leaf, data.weights) + 2))[leaf]
    np.testing.assert_allclose(predict_targets(ensemble, data.values), ensemble.base + expected, 1e-9)
    (tree,) = list_trees(ensemble)
    for depth in range(4):
        assert (
            len(
                set(
                    tree.splits[["feature", "threshold", "missing_left"]][
                        2**depth - 1 : 2 ** (depth + 1) - 1
                    ].tolist()
                )
            )
            == 1
        )


@pytest.mark.parametrize("growth", ["leafwise", "depthwise"])
def test_min_samples_leaf_is_exact_when_hessians_differ(growth):
    data = make_mixed_data("binary", 600)
    params = {
        "n_estimators": 30,
        "learning_rate": 0.5,
        "min_samples_leaf": 15,
        "target_statistics_above": 300,
    }
    ensemble = fit_boosting(data, preset="lightgbm", growth=growth, **params)
    leaves = Predictor(ensemble, 6).predict_leaves(data.values)
    assert min(np.bincount(column).min() for column in leaves.T) == 15


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("params", [{"subsample": 0.3}, {"sampling": "goss"}, {"max_bins": 700}])
def test_model_predictions_reproduce_the_training_loss(growth, params):
    """This includes the rows that a round did not sample, which have weight 0."""
    data = make_mixed_data("regression", 900)
    options = {"n_estimators": 10, "early_stopping_rounds": None, "target_statistics_above": 300}
    ensemble = fit_boosting(data, growth=growth, learning_rate=0.3, **options | params)
    error = np.average((predict_targets(ensemble, data.values) - data.target) ** 2, weights=data.weights)
    assert ensemble.notes["learning_curve"][-1]["loss"] == pytest.approx(error / 2, 1e-12)


@pytest.mark.parametrize("growth", GROWTHS)
def test_threads_that_share_rows_grow_the_same_trees(growth, monkeypatch):
    monkeypatch.setattr("engine.learners.boosting.executor.CELLS_PER_THREAD", 1)
    monkeypatch.setattr("engine.kernels.adaptive_parallelism.BACKOFF_PER_SECOND_LOST", 0)
    data = make_mixed_data("binary", 12_000)
    params = {"growth": growth, "n_estimators": 6, "min_samples_leaf": 1 if growth == "oblivious" else 40}
    assert dump_contents(fit_boosting(data, {"threads": 3}, **params)) == dump_contents(
        fit_boosting(data, **params)
    )


def test_exhausted_histogram_pool_does_not_change_predictions(monkeypatch):
    data, params = (
        make_mixed_data("regression", 900),
        {"preset": "lightgbm", "n_estimators": 3, "min_samples_leaf": 3},
    )
    expected = predict_targets(fit_boosting(data, **params), data.values)
    monkeypatch.setattr("engine.growing.histogram.workspace.POOL_BYTES", 1)
    assert np.array_equal(predict_targets(fit_boosting(data, **params), data.values), expected)


def test_bins_beyond_a_byte_keep_every_threshold():
    x = np.arange(1000)
    ensemble = fit_boosting(make_training_set(x, (x > 333) & (x < 336)), max_bins=1000, **ONE_EXACT_ROUND)
    np.testing.assert_allclose(predict_targets(ensemble, [333, 334, 335, 336]), [0, 1, 1, 0], atol=1e-12)


@pytest.mark.parametrize("growth", GROWTHS)
def test_feature_bundling_does_not_change_predictions(growth):
    random = np.random.default_rng(0)
    codes = random.integers(0, 40, (2000, 3))
    values = np.hstack([np.eye(40)[column] * random.integers(1, 4, (2000, 1)) for column in codes.T])
    values[(values > 2) & (random.random(values.shape) < 0.5)] = np.nan
    data = make_training_set(values, random.normal(size=40)[codes].sum(axis=1) + random.normal(size=2000))
    params = {"preset": "lightgbm", "growth": growth, "n_estimators": 10}
    bundled, unbundled = (
        predict_targets(fit_boosting(data, bundle_features=flag, **params), values) for flag in (True, False)
    )
    np.testing.assert_allclose(bundled, unbundled, 1e-9)
