import numpy as np
import pytest

from engine.model.bag import Bagging
from tests.engine.learners.training import (
    fit_ensemble,
    list_trees,
    make_mixed_data,
    make_training_set,
    predict_outputs,
    predict_targets,
)


@pytest.mark.parametrize(("n_rows", "fraction"), [(8, 0.3436), (700, 0.3676)])
def test_bootstrap_leaves_out_the_expected_fraction(n_rows, fraction):
    bagging = Bagging(n_rows, n_rows, bootstrap=True, seed=0)
    left_out = np.mean([bagging.compute_counts(index) == 0 for index in range(40_000 // n_rows + 200)])
    assert left_out == pytest.approx(fraction, abs=0.005)


def test_tree_is_trained_on_exactly_the_rows_of_its_bag():
    x = np.arange(50.0)
    full_tree = {"algorithm": "decision_tree", "params": {"min_samples_leaf": 1}}
    params = {"n_estimators": 5, "bootstrap": False, "max_samples": 20, "estimator": full_tree}
    ensemble = fit_ensemble(make_training_set(x, x), "bagging", params)
    for index, tree in enumerate(list_trees(ensemble)):
        counts = ensemble.bagging.compute_counts(index)
        assert (counts.max(), counts.sum()) == (1, 20)
        assert sorted(tree.leaf_values[:, 0]) == x[counts > 0].tolist()


def test_bagging_samples_features_per_estimator_and_a_forest_per_split():
    values = np.random.default_rng(0).random((200, 6))
    data, params = make_training_set(values, values.sum(axis=1)), {"n_estimators": 10, "max_features": 2}
    subspaces = [
        frozenset(tree.splits["feature"]) for tree in list_trees(fit_ensemble(data, "bagging", params))
    ]
    assert {len(item) for item in subspaces} == {2}
    assert len(set(subspaces)) > 3
    assert {
        len(set(tree.splits["feature"])) for tree in list_trees(fit_ensemble(data, "random_forest", params))
    } == {6}


@pytest.mark.parametrize(
    ("algorithm", "params"),
    [("random_forest", {"max_depth": 2}), ("bagging", {"estimator": {"algorithm": "linear"}})],
)
def test_hard_voting_counts_and_soft_voting_averages(algorithm, params):
    data = make_mixed_data("multiclass")
    hard, soft = (
        7
        * predict_outputs(
            fit_ensemble(data, algorithm, params | {"n_estimators": 7, "voting": mode}), data.values
        )
        for mode in ("hard", "soft")
    )
    assert np.allclose(hard, hard.round())
    assert not np.allclose(soft, soft.round())


def test_extra_trees_sample_thresholds_uniformly_over_the_node_range():
    x = np.append(np.linspace(0, 1, 100) ** 3, np.nan)
    ensemble = fit_ensemble(
        make_training_set(x, np.arange(101)), "extra_trees", {"n_estimators": 400, "max_depth": 1}
    )
    thresholds = [tree.splits["threshold"][0] for tree in list_trees(ensemble)]
    np.testing.assert_allclose(np.quantile(thresholds, [0.25, 0.5, 0.75]), [0.25, 0.5, 0.75], atol=0.06)


def test_forest_skips_constant_features_when_sampling():
    values = np.column_stack([np.zeros((40, 15)), np.arange(40) % 2])
    ensemble = fit_ensemble(
        make_training_set(values, values[:, -1], "classification"), "random_forest", {"max_features": 1}
    )
    assert predict_outputs(ensemble, values[:2]) == pytest.approx(np.eye(2))


def test_unanimous_forest_predicts_a_probability_of_exactly_one():
    x = np.arange(40) % 2
    assert predict_outputs(
        fit_ensemble(make_training_set(x, x, "classification"), "random_forest"), [0]
    ).tolist() == [[1, 0]]


def test_class_weights_act_as_row_weights():
    data = make_training_set(np.zeros(10), np.arange(10) >= 8, "classification")
    ensemble = fit_ensemble(data, "decision_tree", class_weights=(1.0, 12.0))
    assert predict_outputs(ensemble, [0])[0] == pytest.approx([0.25, 0.75])
    assert predict_targets(fit_ensemble(data, "decision_tree"), [0]) == 0
