from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from engine.evaluation.evaluation_set import EvaluationSet
from engine.inference.predictor import Predictor
from engine.inspection.importance import (
    compute_impurity_importance,
    compute_permutation_losses,
    compute_shap_importance,
)
from engine.inspection.partial_dependence import build_grid, compute_partial_dependence
from engine.inspection.shap.explainer import ShapExplainer
from engine.metrics.metric_set import MetricSet
from tests.engine import reference
from tests.engine.helpers import make_signal_data, train_with_validation
from tests.engine.learners.training import make_training_set

RMSE = MetricSet("regression")


def train_ensemble(data, algorithm, params=None):
    return train_with_validation(data, algorithm, params, method="none").ensemble


@pytest.mark.parametrize(
    "algorithm", ["random_forest", "gradient_boosting", "adaboost", "voting", "stacking"]
)
def test_every_importance_method_ranks_informative_features_first(algorithm):
    data = make_signal_data(300)
    members = [{"name": "tree", "algorithm": "decision_tree"}, {"name": "line", "algorithm": "linear"}]
    params = {"estimators": members} if algorithm in ("voting", "stacking") else {"n_estimators": 20}
    if algorithm == "adaboost":
        params["estimator"] = {"algorithm": "decision_tree", "params": {"max_depth": 4}}
    ensemble = train_ensemble(data, algorithm, params)
    test_data = EvaluationSet(Predictor(ensemble, 4), make_signal_data(300, seed=1))

    for actual in (
        compute_impurity_importance(ensemble, 4),
        compute_permutation_losses(test_data, RMSE, 3).mean(axis=1),
        compute_shap_importance(ShapExplainer(ensemble, 4), data)[1],
    ):
        assert actual[0] > actual[1] > max(actual[2:])


def test_a_forests_impurity_importances_are_near_scikit_learns():
    values, target = make_classification(1000, 20, n_informative=10, n_redundant=5, random_state=42)
    params = {"n_estimators": 300, "max_depth": 5}

    actual = compute_impurity_importance(
        train_ensemble(make_training_set(values, target, "classification"), "random_forest", params), 20
    )

    expected = RandomForestClassifier(**params, random_state=0).fit(values, target).feature_importances_
    np.testing.assert_allclose(actual, expected, atol=0.025)


def test_permutation_importance_equals_the_loss_increase_from_permuting_a_column():
    data = replace(make_signal_data(40), weights=np.arange(1.0, 41))
    ensemble = train_ensemble(data, "gradient_boosting", {"n_estimators": 5, "min_samples_leaf": 2})

    actual = compute_permutation_losses(EvaluationSet(Predictor(ensemble, 4), data), RMSE, 2)

    def compute_loss(values):
        return np.sqrt(
            np.average((reference.predict(ensemble, values)[:, 0] - data.target) ** 2, weights=data.weights)
        )

    random = np.random.default_rng(0)
    for losses, order in zip(actual.T, [random.permutation(40), random.permutation(40)], strict=True):
        permuted = [np.where(np.arange(4) == column, data.values[order], data.values) for column in range(4)]
        np.testing.assert_allclose(
            losses, [compute_loss(values) - compute_loss(data.values) for values in permuted], atol=1e-12
        )


def test_overfitted_noise_features_have_no_out_of_sample_importance():
    data = make_signal_data(400)
    forest = Predictor(train_ensemble(data, "random_forest", {"n_estimators": 50}), 4)

    in_sample = compute_permutation_losses(EvaluationSet(forest, data), RMSE, 5).mean(axis=1)
    out_of_bag = compute_permutation_losses(EvaluationSet.from_out_of_bag(forest, data), RMSE, 5).mean(axis=1)
    held_out = train_with_validation(data, "decision_tree").inspection.importances

    assert np.abs(out_of_bag[2:]).max() < 0.05 < in_sample[2:].min()
    assert np.abs(held_out[2:]).max() < 0.05 < 0.3 < held_out[1]


def test_partial_dependence_equals_the_mean_prediction_with_one_column_fixed():
    values = [[0, 0], [0, 1], [1, 0], [1, 1], [np.nan, 1], [np.nan, 0]]
    data = make_training_set(
        values, [10, 14, 20, 24, 54, 50], categories={1: 2}, weights=np.array([3, 1, 3, 1, 1, 3.0])
    )
    evaluation_set = EvaluationSet(Predictor(train_ensemble(data, "decision_tree"), 2), data)

    points = build_grid(evaluation_set, 0, 20)

    np.testing.assert_array_equal(points, [0, 1, np.nan])
    np.testing.assert_allclose(compute_partial_dependence(evaluation_set, 0, points)[:, 0], [11, 21, 51])
