from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine.errors import InvalidDataError
from engine.inference import parts
from engine.inference.predictor import Predictor
from engine.model.derived import DatePart
from engine.model.ensemble import Ensemble, Estimator
from tests.engine import random_models, reference


def make_predictor(body, n_scores):
    return Predictor(Ensemble("", (Estimator(body),), np.zeros(n_scores)), 6)


def test_one_tree_is_scored_on_rows_of_any_type_and_order():
    random = np.random.default_rng(0)
    tree = random_models.make_tree(random, 6, 2, 50, first_output=1)
    values = random_models.make_rows(random, 50, extreme=False).astype(np.float32)
    indices = random.integers(50, size=5000)
    leaves = np.array([reference.find_leaf(tree, row) for row in values.astype(float)])[indices]
    predictor, rows = make_predictor((tree,), 3), np.asfortranarray(values[indices])
    assert_array_equal(predictor.predict_leaves(rows)[:, 0], leaves)
    assert_array_equal(predictor.predict_scores(rows), np.pad(tree.leaf_values[leaves], ((0, 0), (1, 0))))


def test_a_path_runs_from_the_root_to_the_rows_leaf():
    random = np.random.default_rng(1)
    tree = random_models.make_tree(random, 6, 1, 50)
    for row in random_models.make_rows(random, 30):
        path = parts.trace_path(tree, row)
        assert (path[0], ~path[-1]) == (0, reference.find_leaf(tree, row))
        splits = tree.splits[path[:-1]]
        assert ((splits["left"] == path[1:]) | (splits["right"] == path[1:])).all()


def test_date_parts_follow_the_calendar_on_each_side_of_every_month_end():
    starts = np.arange("1599-01", "2402-01", dtype="datetime64[M]").astype("datetime64[s]").astype(float)
    seconds = np.concatenate([starts, starts - 0.5])[:, None]
    derived = [DatePart(0, part) for part in ("weekday", "month", "hour")]
    expected = [[reference.compute_derived(part, row, 0)[0] for part in derived] for row in seconds]
    assert_array_equal(parts.append_derived(derived, seconds)[:, 1:], expected)
    assert np.isnan(parts.append_derived(derived, np.array([[np.nan], [np.inf], [1e300]]))[:, 1:]).all()


@pytest.mark.parametrize("by_distance", [False, True])
def test_neighbors_match_an_exact_search_with_ties_and_near_ties(by_distance):
    random = np.random.default_rng(2)
    model = replace(
        random_models.make_neighbors(random, 4, n_points=1000), n_neighbors=7, by_distance=by_distance
    )
    rows = random_models.make_rows(random, 100)
    rows[:, 0] = rows[:, 0].round(1)
    rows[:10, 1] = 1e4
    expected = [reference.predict_neighbors(model, row) for row in rows]
    assert_allclose(make_predictor(model, 4).predict_scores(rows), expected, atol=1e-12)
    assert np.isfinite(make_predictor(model, 4).predict_scores(np.full((1, 6), 1e300))).all()


def test_predict_accepts_zero_rows_and_rejects_the_wrong_width():
    predictor = Predictor(random_models.make_forest(np.random.default_rng(3), [5], link="sigmoid"), 6)
    assert predictor.predict(np.empty((0, 6))).shape == (0, 2)
    assert predictor.predict_votes(np.empty((0, 6))).tally.shape == (0, 2)
    with pytest.raises(InvalidDataError, match="rows of 6 values"):
        predictor.predict(np.zeros((2, 1)))
