import itertools

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from tests.engine.learners.training import (
    fit_ensemble,
    list_trees,
    make_training_set,
    predict_outputs,
    predict_targets,
)

NAN = np.nan


def make_untied_data(seed, n_classes, n_rows=400):
    """Return values that float32 holds exactly, as scikit-learn needs, and weights that break every tie."""
    random = np.random.default_rng(seed)
    values = random.permuted(np.tile(np.arange(n_rows), (4, 1)), axis=1).T / 512
    signal = np.sin(9 * values[:, 0]) + values[:, 1] + random.normal(0, 0.5, n_rows)
    target = np.digitize(signal, np.linspace(-0.5, 1.5, n_classes + 1)[1:-1]) if n_classes else signal
    task = "classification" if n_classes else "regression"
    return make_training_set(values, target, task, random.uniform(0.5, 2, n_rows))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [("squared_error", 0), ("gini", 2), ("gini", 5), ("entropy", 2), ("entropy", 5)],
)
@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 3, "min_samples_leaf": 5},
        {"min_samples_leaf": 12},
        {"min_samples_split": 60, "min_samples_leaf": 5},
        {"max_leaves": 9, "min_samples_leaf": 5},
        {"ccp_alpha": 0.01, "min_samples_leaf": 5},
    ],
)
def test_trees_equal_scikit_learns(seed, criterion, n_classes, limits):
    data = make_untied_data(seed, n_classes)
    model = fit_ensemble(data, "decision_tree", {"criterion": criterion, **limits})
    sklearn_limits = {name.replace("max_leaves", "max_leaf_nodes"): value for name, value in limits.items()}
    sklearn_model = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(
        criterion=criterion, **sklearn_limits
    )
    sklearn_model.fit(data.values, data.target, data.weights)

    test_data = np.random.default_rng(9).random((500, 4)).astype(np.float32)
    expected = (
        sklearn_model.predict_proba(test_data) if n_classes else sklearn_model.predict(test_data)[:, None]
    )
    np.testing.assert_allclose(predict_outputs(model, test_data), expected, atol=1e-12)
    (tree,) = list_trees(model)
    # Under weights, rounding makes scikit-learn split some nodes that are pure.
    is_split = (sklearn_model.tree_.feature >= 0) & (sklearn_model.tree_.impurity > 1e-12)
    assert sorted(tree.splits["threshold"]) == sorted(sklearn_model.tree_.threshold[is_split])
    gains = np.bincount(tree.splits["feature"], tree.splits["gain"], 4)
    np.testing.assert_allclose(
        gains / len(data), sklearn_model.tree_.compute_feature_importances(False), atol=1e-12
    )


def compute_squared_error(data, rows):
    target, weights = data.target[rows], data.weights[rows]
    return weights @ (target - np.average(target, weights=weights)) ** 2


def compute_gain(data, rows, is_left):
    return (
        compute_squared_error(data, rows)
        - compute_squared_error(data, rows[is_left])
        - compute_squared_error(data, rows[~is_left])
    )


def iterate_splits(tree, data, index=0, rows=None):
    rows, split = np.arange(len(data)) if rows is None else rows, tree.splits[index]
    is_left = data.values[rows, split["feature"]] <= split["threshold"]
    yield split, rows, is_left
    for child, child_rows in ((split["left"], rows[is_left]), (split["right"], rows[~is_left])):
        if child >= 0:
            yield from iterate_splits(tree, data, child, child_rows)


def test_every_split_of_an_unpruned_tree_has_the_maximum_gain():
    """The column cardinalities and node sizes together exercise every split search strategy."""
    random = np.random.default_rng(0)
    values = random.integers(0, [2, 9, 70, 10**6, 40], (330, 5))
    values[random.random(330) < 0.85, 4] = 20
    data = make_training_set(
        values, random.normal(size=330) + values[:, 0], weights=random.uniform(0.5, 2, 330)
    )
    (tree,) = list_trees(fit_ensemble(data, "decision_tree"))
    for split, rows, is_left in iterate_splits(tree, data):
        candidates = (column <= value for column in values[rows].T for value in np.unique(column)[:-1])
        best = max(compute_gain(data, rows, candidate) for candidate in candidates)
        assert compute_gain(data, rows, is_left) == pytest.approx(best, rel=1e-9)
        assert split["gain"] * data.weights.mean() == pytest.approx(best, rel=1e-9)
        column = values[rows, split["feature"]]
        assert split["threshold"] == (column[is_left].max() + column[~is_left].min()) / 2
        assert split["missing_left"] == (data.weights[rows] @ (2 * is_left - 1) > 0)


def test_random_split_records_its_gain_and_respects_min_samples_leaf():
    data = make_untied_data(0, 0)
    (tree,) = list_trees(fit_ensemble(data, "extra_trees", {"n_estimators": 1, "min_samples_leaf": 3}))
    assert len(tree.splits) > 50
    for split, rows, is_left in iterate_splits(tree, data):
        assert split["gain"] * data.weights.mean() == pytest.approx(
            compute_gain(data, rows, is_left), rel=1e-9
        )
        assert min(is_left.sum(), (~is_left).sum()) >= 3


def test_missing_values_go_where_scikit_learn_sends_them():
    data = make_untied_data(0, 0)
    data.values[np.random.default_rng(0).random(data.values.shape) < 0.2] = NAN
    model = fit_ensemble(data, "decision_tree", {"min_samples_leaf": 10})
    sklearn_model = DecisionTreeRegressor(min_samples_leaf=10).fit(data.values, data.target, data.weights)
    np.testing.assert_allclose(
        predict_targets(model, data.values), sklearn_model.predict(data.values), atol=1e-12
    )


@pytest.mark.parametrize("n_rows", [300, 70_000])
def test_every_distinct_value_is_a_threshold(n_rows):
    x = np.random.default_rng(0).permutation(n_rows)
    (tree,) = list_trees(fit_ensemble(make_training_set(x, (x > 17) & (x < 20)), "decision_tree"))
    assert sorted(tree.splits["threshold"]) == [17.5, 19.5]


def test_a_threshold_lies_midway_between_the_nodes_own_values():
    ensemble = fit_ensemble(
        make_training_set([[0, 1], [0, 9], [1, 2], [1, 3]], [0, 1, 50, 50]), "decision_tree"
    )
    assert predict_targets(ensemble, [[0, 5], [0, 5.01]]).tolist() == [0, 1]


def test_zero_gain_split_is_made_so_that_xor_is_learned():
    values = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert predict_targets(
        fit_ensemble(make_training_set(values, [0, 1, 1, 0], "classification"), "decision_tree"), values
    ).tolist() == [0, 1, 1, 0]


@pytest.mark.parametrize("n_classes", [0, 2])
@pytest.mark.parametrize("seed", range(5))
def test_a_category_splits_by_the_best_of_all_subsets(n_classes, seed):
    random = np.random.default_rng(seed)
    codes, weights = random.integers(0, 7, 200), random.uniform(0.5, 2, 200)
    target = random.random(200) + random.random(7)[codes]
    target = (target > 1) * 1.0 if n_classes else target
    task = "classification" if n_classes else "regression"
    data = make_training_set(np.where(codes == 6, NAN, codes), target, task, weights, categories={0: 6})

    rows, subsets = np.arange(200), (s for size in (1, 2, 3) for s in itertools.combinations(range(7), size))
    predictions = predict_outputs(fit_ensemble(data, "decision_tree", {"max_depth": 1}), data.values)[:, -1]
    best = max(compute_gain(data, rows, np.isin(codes, subset)) for subset in subsets)
    assert compute_gain(data, rows, predictions == predictions[0]) == pytest.approx(best)


@pytest.mark.parametrize("algorithm", ["decision_tree", "random_forest", "extra_trees"])
def test_thousands_of_categories_keep_their_signal(algorithm):
    codes = np.arange(20_000) % 2000
    labels = np.random.default_rng(0).integers(0, 3, 2000)
    data = make_training_set(codes, labels[codes], "classification", categories={0: 2000})
    ensemble = fit_ensemble(data, algorithm, {} if algorithm == "decision_tree" else {"n_estimators": 5})
    assert np.array_equal(predict_targets(ensemble, np.arange(2000)), labels)
