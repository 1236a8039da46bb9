"""Voting, stacking and blending, and the linear and nearest neighbors learners."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor

from engine.errors import InvalidDataError
from tests.engine.learners.training import (
    fit_ensemble,
    make_mixed_data,
    make_training_set,
    measure_log_loss,
    measure_rmse,
    predict_outputs,
    predict_targets,
)

TREE, LINEAR = {"algorithm": "decision_tree"}, {"algorithm": "linear"}


def standardize_values(data):
    centered = data.values - np.average(data.values, 0, data.weights)
    return centered / np.sqrt(np.average(centered**2, 0, data.weights))


def make_linear_data(n_classes=0):
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 3)) * [1, 1e6, 1e-6] + [0, 1e9, 0]
    signal = values @ [1, 1e-6, 1e6] - 1000 + random.normal(size=300)
    weights = random.uniform(0.5, 2, 300)
    target = np.digitize(signal, np.linspace(-2, 2, n_classes + 1)[1:-1]) if n_classes else signal
    return make_training_set(
        values, target, "classification" if n_classes else "regression", weights / weights.mean()
    )


def test_ridge_equals_scikit_learns():
    data = make_linear_data()
    sklearn_model = Ridge(alpha=30).fit(standardize_values(data), data.target, data.weights)
    model = fit_ensemble(data, "linear", {"reg_lambda": 30})
    np.testing.assert_allclose(
        predict_targets(model, data.values), sklearn_model.predict(standardize_values(data)), atol=1e-9
    )


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_regression_equals_scikit_learns(n_classes):
    data = make_linear_data(n_classes)
    sklearn_model = LogisticRegression(alpha=3, tol=1e-10).fit(
        standardize_values(data), data.target, data.weights
    )
    model = fit_ensemble(data, "linear", {"reg_lambda": 3})
    np.testing.assert_allclose(
        predict_outputs(model, data.values), sklearn_model.predict_proba(standardize_values(data)), atol=1e-3
    )


@pytest.mark.parametrize("n_categories", [5, 900])
def test_a_linear_model_has_a_term_for_each_category_and_for_missing_values(n_categories):
    random = np.random.default_rng(0)
    codes, x = (
        np.arange(3600) % n_categories,
        np.where(random.random(3600) < 0.1, np.nan, random.random(3600)),
    )
    y = random.normal(size=n_categories)[codes] + np.nan_to_num(3 * x, nan=-7)
    data = make_training_set(np.column_stack([codes, x]), y, categories={0: n_categories})
    assert measure_rmse(fit_ensemble(data, "linear", {"reg_lambda": 0}), data) < 1e-3


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_neighbors_equal_scikit_learns(weights):
    data = make_training_set(make_linear_data().values, make_linear_data().target)
    sklearn_model = KNeighborsRegressor(7, weights=weights).fit(standardize_values(data), data.target)
    model = fit_ensemble(data, "nearest_neighbors", {"n_neighbors": 7, "weights": weights})
    between = (
        (data.values[1:] + data.values[:-1] * 2) / 3,
        (standardize_values(data)[1:] + standardize_values(data)[:-1] * 2) / 3,
    )
    np.testing.assert_allclose(
        predict_targets(model, between[0]), sklearn_model.predict(between[1]), atol=1e-4
    )


def test_a_vote_is_the_weighted_mean_of_its_members():
    data = make_linear_data(3)
    members = [LINEAR, {"algorithm": "nearest_neighbors"}]
    first, second = (
        predict_outputs(fit_ensemble(data, member["algorithm"]), data.values) for member in members
    )
    soft, hard = (
        fit_ensemble(data, "voting", {"estimators": members, "weights": [3, 1], "voting": mode})
        for mode in ("soft", "hard")
    )
    np.testing.assert_allclose(predict_outputs(soft, data.values), 0.75 * first + 0.25 * second)
    expected = 0.75 * np.eye(3)[first.argmax(axis=1)] + 0.25 * np.eye(3)[second.argmax(axis=1)]
    np.testing.assert_allclose(predict_outputs(hard, data.values), expected)


@pytest.mark.parametrize("algorithm", ["stacking", "blending"])
def test_meta_model_ignores_a_member_that_overfits(algorithm):
    random = np.random.default_rng(0)
    data, test_data = (
        make_training_set(random.random((1000, 5)), random.integers(0, 2, 1000), "classification")
        for _ in range(2)
    )
    ensemble = fit_ensemble(data, algorithm, {"estimators": [TREE]})
    assert measure_log_loss(ensemble, test_data) < 0.73
    assert np.abs(predict_outputs(ensemble, test_data.values) - 0.5).max() < 0.15


def test_a_groups_rows_stay_in_one_fold():
    random = np.random.default_rng(0)
    groups = np.arange(1000) // 10
    data = make_training_set(random.random(100)[groups], random.normal(size=100)[groups], groups=groups)
    assert abs(fit_ensemble(data, "stacking", {"estimators": [TREE]}).estimators[0].body.mixing.item()) < 0.3


def test_meta_model_gives_the_better_member_the_larger_weight():
    mixings = [
        item.body.mixing.item()
        for item in fit_ensemble(make_linear_data(), "stacking", {"estimators": [TREE, LINEAR]}).estimators
    ]
    assert mixings == pytest.approx([0, 1], abs=0.15)


@pytest.mark.parametrize("algorithm", ["voting", "stacking", "blending"])
def test_default_members_beat_a_single_tree(algorithm):
    data, test_data = make_mixed_data("regression"), make_mixed_data("regression", seed=1)
    assert measure_rmse(fit_ensemble(data, algorithm), test_data) < 0.8 * measure_rmse(
        fit_ensemble(data, "decision_tree"), test_data
    )


@pytest.mark.parametrize(
    ("n_rows", "n_rare", "phrase"),
    [(100, 1, "lacks some of the classes"), (20, 10, "fewer than 10"), (100, 50, "")],
)
def test_blending_warns_about_a_small_or_incomplete_holdout(n_rows, n_rare, phrase):
    warnings, data = [], make_training_set(np.arange(n_rows), np.arange(n_rows) < n_rare, "classification")
    fit_ensemble(data, "blending", {"estimators": [{"algorithm": "linear"}]}, warnings=warnings)
    assert [phrase in warning for warning in warnings] == ([True] if phrase else [])


@pytest.mark.parametrize("algorithm", ["voting", "stacking", "blending", "bagging", "adaboost"])
def test_progress_moves_within_a_long_member(algorithm):
    member = {"algorithm": "gradient_boosting", "params": {"n_estimators": 20, "early_stopping_rounds": None}}
    is_repeated = algorithm in ("bagging", "adaboost")
    params = {"estimator": member, "n_estimators": 2} if is_repeated else {"estimators": [member]}
    fractions = []
    fit_ensemble(
        make_mixed_data("regression"),
        algorithm,
        params,
        report=lambda fraction, point: fractions.append(fraction),
    )
    assert fractions[0] > 0
    assert (np.diff(fractions[:20]) > 0).all()
    assert max(fractions) <= 1


@pytest.mark.parametrize("algorithm", ["linear", "nearest_neighbors"])
def test_column_whose_range_overflows_is_rejected_by_name(algorithm):
    with pytest.raises(InvalidDataError, match="'x1' span too wide a range"):
        fit_ensemble(make_training_set([[0, -1.7e308], [1, 1.7e308]], [1, 2]), algorithm)
