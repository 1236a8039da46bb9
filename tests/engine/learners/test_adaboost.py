import math

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier

from engine.errors import TrainingFailedError
from engine.learners.adaboost import compute_estimator_weight
from tests.engine.learners.training import (
    fit_ensemble,
    list_trees,
    make_training_set,
    predict_outputs,
    predict_targets,
)

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]]


def train_adaboost(values, labels, **params):
    return fit_ensemble(make_training_set(values, labels, "classification"), "adaboost", params)


def get_alphas(ensemble):
    return [estimator.weight for estimator in ensemble.estimators]


def test_adaboost_separates_two_clusters():
    ensemble = train_adaboost([[1, 2], [1.5, 1], [2, 2.5], [6, 7], [7, 8], [8, 6.5]], [0, 0, 0, 1, 1, 1])
    assert predict_targets(ensemble, [[1.2, 1.8], [7.5, 7]]).tolist() == [0, 1]


def test_rounds_match_the_worked_example_on_eight_points():
    x, y = np.arange(1, 9), [1, 1, 1, 0, 0, 0, 1, 1]
    ensemble = train_adaboost(x, y, n_estimators=3)
    assert [tree.splits["threshold"][0] for tree in list_trees(ensemble)[:2]] == [3.5, 6.5]
    assert [estimator.facts["error"] for estimator in ensemble.estimators] == pytest.approx(
        [0.25, 0.25, 1 / 6]
    )
    assert get_alphas(ensemble) == pytest.approx([0.5493, 0.5493, 0.8047], abs=5e-5)
    assert predict_targets(ensemble, x).tolist() == y
    weights = {
        item["row"]: item["weight"] for item in train_adaboost(x, y, n_estimators=2).notes["heaviest_rows"]
    }
    assert [weights[row] for row in range(8)] == pytest.approx([1 / 6] * 3 + [1 / 18] * 3 + [1 / 6] * 2)


def test_estimator_weight_for_an_error_of_a_tenth_is_log_three():
    assert compute_estimator_weight(0.1, 2) == pytest.approx(1.0986, abs=5e-5)


def test_a_perfect_stump_ends_training():
    ensemble = train_adaboost([1, 2, 3, 4], [0, 0, 1, 1])
    assert get_alphas(ensemble) == pytest.approx([math.log(1e10) / 2])
    assert "no error" in ensemble.notes["stop_reason"]
    assert predict_targets(ensemble, [1, 2, 3, 4]).tolist() == [0, 0, 1, 1]


def test_training_fails_on_xor_where_no_stump_beats_chance():
    with pytest.raises(TrainingFailedError, match=r"no better than chance.*deeper trees"):
        train_adaboost(XOR, [0, 1, 1, 0])


def test_resampling_retries_a_failed_round_a_limited_number_of_times():
    with pytest.raises(TrainingFailedError, match="no better than chance"):
        train_adaboost(np.zeros(40), np.arange(40) % 2, sampling="resample")
    random = np.random.default_rng(0)
    ensemble = train_adaboost(
        random.random((30, 1)), random.integers(0, 2, 30), sampling="resample", n_estimators=100
    )
    assert ensemble.notes["weights_were_reset"]
    assert len(ensemble.estimators) == 100


def test_with_five_classes_an_error_above_half_is_kept():
    ensemble = train_adaboost(np.arange(5), np.arange(5), n_estimators=1)
    assert get_alphas(ensemble) == pytest.approx([math.log(8 / 3) / 2])


def test_high_learning_rate_does_not_overflow():
    x = np.arange(100)
    ensemble = train_adaboost(x, (x >= 50) ^ (x % 10 == 3), n_estimators=200, learning_rate=5)
    assert get_alphas(ensemble)[0] == pytest.approx(5 * math.log(9) / 2)
    assert np.isfinite([*get_alphas(ensemble), *predict_outputs(ensemble, x).ravel()]).all()
    assert all(np.isfinite(tree.splits["gain"]).all() for tree in list_trees(ensemble))
    assert len(ensemble.estimators) == 200 or "Round" in ensemble.notes["stop_reason"]


def test_probabilities_of_one_stump_equal_the_class_frequencies():
    ensemble = train_adaboost([0] * 10 + [1] * 10, [0] * 9 + [1] * 10 + [0], n_estimators=1)
    assert get_alphas(ensemble) == pytest.approx([math.log(9) / 2])
    assert predict_outputs(ensemble, [1])[0] == pytest.approx([0.1, 0.9])


def test_probabilities_of_many_classes_follow_the_votes():
    x = np.arange(200)
    ensemble = train_adaboost(x, x // 20, n_estimators=200)
    scores = sum(
        estimator.weight * tree.leaf_values[(x > tree.splits["threshold"][0]).astype(int)]
        for estimator, tree in zip(ensemble.estimators, list_trees(ensemble), strict=True)
    )
    odds = np.exp(2 * (scores - scores.max(axis=1, keepdims=True)))
    np.testing.assert_allclose(predict_outputs(ensemble, x), odds / odds.sum(axis=1, keepdims=True), 1e-9)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_samme_equals_scikit_learns(n_classes):
    random = np.random.default_rng(0)
    values, weights = random.random((300, 3)).astype(np.float32), random.uniform(0.5, 2, 300)
    labels = np.digitize(
        values.sum(axis=1) + random.normal(0, 0.2, 300), np.linspace(1, 2, n_classes + 1)[1:-1]
    )
    model = fit_ensemble(
        make_training_set(values, labels, "classification", weights), "adaboost", {"learning_rate": 0.7}
    )
    sklearn_model = AdaBoostClassifier(learning_rate=0.7).fit(values, labels, weights)
    np.testing.assert_allclose(2 * np.array(get_alphas(model)), sklearn_model.estimator_weights_, 1e-9)
    assert np.array_equal(predict_targets(model, values), sklearn_model.predict(values))


def test_r2_matches_a_worked_example():
    """The stump predicts 2 and 10, so the losses are 1/2, 1/2, 1, 0, 0."""
    ensemble = fit_ensemble(
        make_training_set([0, 0, 0, 1, 1], [1, 1, 4, 10, 10]), "adaboost", {"n_estimators": 1}
    )
    assert ensemble.estimators[0].facts["error"] == pytest.approx(0.4)
    assert get_alphas(ensemble) == pytest.approx([math.log(1.5)])
    weights = {item["row"]: item["weight"] for item in ensemble.notes["heaviest_rows"]}
    assert [weights[row] / weights[4] for row in range(4)] == pytest.approx([1.5**0.5, 1.5**0.5, 1.5, 1])
    assert (ensemble.rule, predict_targets(ensemble, [0, 1]).tolist()) == ("weighted_median", [2, 10])


def test_a_first_regressor_with_even_errors_is_kept_with_a_warning():
    warnings = []
    ensemble = fit_ensemble(make_training_set([0, 0, 1, 1], [1, 3, 11, 13]), "adaboost", warnings=warnings)
    assert predict_targets(ensemble, [0, 1]).tolist() == [2, 12]
    assert [estimator.facts["error"] for estimator in ensemble.estimators] == [1]
    assert "deeper trees" in warnings[0]
