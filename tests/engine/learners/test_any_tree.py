"""Edge cases of tree growing. Each test runs for CART and for one unregularized round of every growth policy."""

import numpy as np
import pytest

from tests.engine.learners.training import (
    GROWTHS,
    ONE_EXACT_ROUND,
    fit_boosting,
    fit_ensemble,
    list_trees,
    make_training_set,
    predict_targets,
)

NAN, INF = np.nan, np.inf


@pytest.fixture(params=["cart", *GROWTHS])
def grow(request):
    def grow_tree(*args, limits=None, **kwargs):
        data = make_training_set(*args, **kwargs)
        if request.param == "cart":
            return fit_ensemble(data, "decision_tree", limits)
        size = {"max_depth": 10, "max_leaves": None, "target_statistics_above": 1000}
        return fit_boosting(data, growth=request.param, **ONE_EXACT_ROUND | size | (limits or {}))

    return grow_tree


def assert_predictions(ensemble, rows, expected):
    np.testing.assert_allclose(predict_targets(ensemble, rows), expected, 1e-9)


def test_zero_is_not_missing(grow):
    tree = grow([0, 0, 1, 1, NAN, NAN], [10, 10, 20, 20, 30, 30])
    assert_predictions(tree, [0, -0.0, 1, NAN], [10, 10, 20, 30])


def test_infinities_are_values_and_not_missing(grow):
    x, y = [-INF, 2, 7, INF, NAN, NAN], [10, 10, 10, 10, 20, 20]
    assert_predictions(grow(x, y), x, y)
    assert_predictions(grow(x, [1, 2, 3, 4, 5, 5]), x, [1, 2, 3, 4, 5, 5])


def test_adjacent_floats_are_separated(grow):
    x = [1e15, 1e15 + 0.125, 1.0, np.nextafter(1.0, 2), 5e-324, 0.0, 1.7e308, 1.79e308]
    assert_predictions(grow(x, np.arange(8) + 1), x, np.arange(8) + 1)


def test_the_threshold_is_midway(grow):
    assert_predictions(grow([1, 2, 8, 9], [10, 10, 20, 20]), [4, 5, 5.01, 6], [10, 10, 20, 20])


@pytest.mark.parametrize("categories", [None, {0: 3}])
@pytest.mark.parametrize("heavy", [0, 1])
def test_unseen_values_go_to_the_child_with_more_weight(grow, categories, heavy):
    weights = [9, 1, 1] if heavy == 0 else [1, 1, 1]
    tree = grow([0, 1, 1], [10, 20, 20], weights=weights, categories=categories)
    assert_predictions(tree, [NAN, 2] if categories else [NAN], 20 if heavy else 10)


def test_unseen_category_follows_missing_values(grow):
    tree = grow([0, 1, 1, 1, NAN], [10, 20, 20, 20, 30], categories={0: 3})
    assert_predictions(tree, [0, 1, 2, NAN], [10, 20, 30, 30])


def test_split_handles_more_than_256_categories(grow):
    codes = np.arange(600)
    assert_predictions(grow(codes, 1 + (codes % 7 == 0), categories={0: 600}), codes, 1 + (codes % 7 == 0))


@pytest.mark.parametrize("outlier", [1e9, 1e12])
def test_huge_target_does_not_prevent_other_splits(grow, outlier):
    x = np.arange(200)
    y = np.where(x == 199, outlier, 1 + (x >= 50) + (x >= 120))
    np.testing.assert_allclose(predict_targets(grow(x, y), x), y, atol=outlier * 1e-16)


def test_small_steps_on_a_large_offset_are_split(grow):
    x = np.arange(200)
    y = 1e10 * (x >= 100) + (x % 100 >= 37)
    np.testing.assert_allclose(predict_targets(grow(x, y), x), y, atol=1e-4)


def test_huge_weight_does_not_prevent_other_splits(grow):
    x = np.arange(200)
    y = 1.0 + (x >= 50) + (x >= 120)
    assert_predictions(grow(x, y, weights=np.where(x % 199 == 0, 1e13, 1)), x, y)


def test_a_pure_node_is_not_split(grow):
    random = np.random.default_rng(0)
    values = np.column_stack([np.arange(100) % 2, random.random(100)])
    (tree,) = list_trees(grow(values, 0.1 + values[:, 0] / 3, weights=random.uniform(0.5, 2, 100)))
    assert len(tree.leaves) == 2


@pytest.mark.parametrize("grow", ["cart", "leafwise", "depthwise"], indirect=True)
def test_min_samples_leaf_counts_rows_and_not_weight(grow):
    x, y = np.arange(6), [10, 10, 20, 20, 20, 90]
    tree = grow(x, y, weights=[1e-3, 1e-3, 1, 1, 1, 99], limits={"min_samples_leaf": 2})
    assert_predictions(tree, x, [10, 10, 20, 20, 89.3, 89.3])
