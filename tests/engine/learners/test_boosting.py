"""Boosting's losses, sampling, constraints and early stopping, through the public parameters."""

from dataclasses import replace

import numpy as np
import pytest

from engine.errors import InvalidDataError
from engine.model.derived import CategoryTable
from tests.engine.learners.training import (
    GROWTHS,
    ONE_EXACT_ROUND,
    fit_boosting,
    fit_ensemble,
    list_trees,
    make_mixed_data,
    make_training_set,
    measure_log_loss,
    measure_rmse,
    predict_outputs,
    predict_targets,
)

GRID = np.linspace(0, 1, 501)


def make_sine_data(n_rows=200, seed=0):
    random = np.random.default_rng(seed)
    x = random.random(n_rows)
    return make_training_set(x, np.sin(6 * x) + random.normal(0, 0.5, n_rows))


def test_the_saved_model_ends_at_its_best_round():
    data, eval_set = make_training_set([0, 0, 1, 1], [0, 0, 16, 16]), make_training_set([0, 1], [2, 14])
    params = {"n_estimators": 50, "learning_rate": 0.5, "max_depth": 1, "early_stopping_rounds": 3}
    ensemble = fit_boosting(data, {"early_stopping_set": eval_set}, **ONE_EXACT_ROUND | params)
    assert predict_targets(ensemble, [0, 1]).tolist() == [2, 14]
    assert (len(ensemble.estimators), len(ensemble.notes["learning_curve"])) == (2, 5)


def test_after_stopping_on_an_inner_split_the_model_learns_from_every_row():
    ensemble = fit_boosting(make_sine_data(500), subsample=1.0)
    held_out = [point["validation_loss"] for point in ensemble.notes["learning_curve"]]
    assert len(ensemble.estimators) == np.argmin(held_out) + 1 < len(held_out) < 2000
    assert all(tree.leaves["cover"].sum() == 500 for tree in list_trees(ensemble))


def test_quantiles_never_cross():
    params = {"loss": "quantile", "quantiles": [0.6, 0.4, 0.5], "max_depth": 4, "preset": "friedman"}
    ensemble = fit_boosting(make_sine_data(), **params)
    assert ensemble.quantiles == (0.4, 0.5, 0.6)
    assert (np.diff(predict_outputs(ensemble, GRID), axis=1) >= 0).all()


def test_quantiles_cover_their_fraction_of_test_rows():
    test_data = make_sine_data(5000, seed=1)
    predictions = predict_outputs(
        fit_boosting(make_sine_data(5000), loss="quantile", preset="friedman"), test_data.values
    )
    np.testing.assert_allclose(
        (test_data.target[:, None] <= predictions).mean(axis=0), [0.1, 0.5, 0.9], atol=0.025
    )


def test_leaf_values_come_from_the_line_search_of_the_loss():
    x, y = [0] * 5 + [1] * 5, [1, 2, 3, 4, 90, 100, 200, 300, 400, 9000]
    ensemble = fit_boosting(
        make_training_set(x, y, weights=[1] * 9 + [2.5]), loss="absolute_error", **ONE_EXACT_ROUND
    )
    assert predict_targets(ensemble, [0, 1]).tolist() == [3, 400]


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_are_insensitive_to_outliers(loss):
    data, noiseless = make_sine_data(1000), make_training_set(GRID, np.sin(6 * GRID))
    data.target[::40] += 100
    assert (
        measure_rmse(fit_boosting(data, preset="friedman", loss=loss), noiseless)
        < 0.3
        < measure_rmse(fit_boosting(data, preset="friedman"), noiseless)
    )


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_exposure_scales_the_prediction(loss):
    random = np.random.default_rng(0)
    x, exposure = random.integers(0, 2, 6000), random.uniform(0.1, 5, 6000)
    mean = np.where(x, 3.0, 0.5) * exposure
    data = make_training_set(
        x, random.gamma(4, mean / 4) if loss == "gamma" else random.poisson(mean), offset=np.log(exposure)
    )
    predictions = predict_targets(
        fit_boosting(data, preset="lightgbm", loss=loss), [0, 1, 1], np.log([1, 1, 10])
    )
    np.testing.assert_allclose(predictions, [0.5, 3, 30], 0.05)


def test_one_huge_count_does_not_make_poisson_diverge():
    y = np.append(np.ones(999), 1e7)
    ensemble = fit_boosting(
        make_training_set(np.arange(1000) == 999, y), loss="poisson", **ONE_EXACT_ROUND | {"n_estimators": 30}
    )
    np.testing.assert_allclose(predict_targets(ensemble, [0, 1]), [1, 1e7], 1e-6)


@pytest.mark.parametrize(("loss", "y"), [("poisson", [1, -1]), ("poisson", [0, 0]), ("gamma", [1, 0])])
def test_target_outside_the_range_of_the_loss_is_rejected(loss, y):
    with pytest.raises(InvalidDataError, match=f"The loss '{loss}' does not suit the target 'y'"):
        fit_boosting(make_training_set([0, 1], y), loss=loss)


def test_poisson_bag_with_only_zero_counts_predicts_near_zero():
    member = {"algorithm": "gradient_boosting", "params": {"loss": "poisson", "n_estimators": 2}}
    data = make_training_set(np.zeros(20), np.arange(20) == 0)
    ensemble = fit_ensemble(data, "bagging", {"n_estimators": 10, "estimator": member})
    for index, estimator in enumerate(ensemble.estimators):
        fraction = ensemble.bagging.compute_counts(index)[0] / 20
        assert predict_targets(estimator.body.ensemble, [0]) == pytest.approx(fraction, abs=1e-3)
    assert any(ensemble.bagging.compute_counts(index)[0] == 0 for index in range(10))


def test_ranking_orders_rows_of_noncontiguous_queries():
    random = np.random.default_rng(0)
    values, queries = random.random((1500, 2)), random.integers(0, 100, 1500)
    data = make_training_set(values, np.floor(4 * values[:, 0]), "ranking", groups=queries)
    ensemble = fit_boosting(data, {"threads": 2})
    assert (np.diff(predict_targets(ensemble, [[x, 0.5] for x in (0.1, 0.4, 0.6, 0.9)])) > 0).all()
    assert min(point["validation_loss"] for point in ensemble.notes["learning_curve"]) < 0.01


@pytest.mark.parametrize("growth", GROWTHS)
@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize(
    "loss",
    ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "log_loss", "lambdarank"],
)
def test_monotone_constraints_hold_under_every_loss(loss, direction, growth):
    random = np.random.default_rng(0)
    values = random.random((400, 2))
    y = np.exp(
        np.sin(12 * values[:, 0]) * values[:, 1] + direction * values[:, 0] + random.normal(0, 0.3, 400)
    )
    task = {"log_loss": "classification", "lambdarank": "ranking"}.get(loss, "regression")
    data = make_training_set(
        values, y if task == "regression" else y > np.median(y), task, groups=np.arange(400) // 20
    )
    params = {"n_estimators": 15, "learning_rate": 0.5, "early_stopping_rounds": None, "min_child_weight": 0}
    ensemble = fit_boosting(data, loss=loss, growth=growth, monotone_constraints={"x0": direction}, **params)
    for other in (0.1, 0.5, 0.9):
        predictions = predict_outputs(ensemble, np.column_stack([GRID, np.full(501, other)]))[
            :, task == "classification" :
        ]
        assert (direction * np.diff(predictions, axis=0) >= -1e-12).all()
        assert np.ptp(predictions[:, -1]) > 0


def test_a_monotone_date_is_not_split_by_its_weekday():
    days = np.arange(300)
    data = make_training_set(days * 86_400.0, days / 100 + 5 * (days % 7 == 0), kinds={0: "datetime"})
    assert measure_rmse(fit_boosting(data, preset="xgboost"), data) < 0.05
    assert (
        np.diff(
            predict_targets(fit_boosting(data, preset="xgboost", monotone_constraints={"x0": 1}), data.values)
        )
        >= 0
    ).all()


def test_subsample_selects_its_fraction_of_the_rows():
    ensemble = fit_boosting(make_sine_data(4000), preset="xgboost", n_estimators=5, subsample=0.25)
    covers = [tree.leaves["cover"].sum() for tree in list_trees(ensemble)]
    assert len(set(covers)) > 1
    np.testing.assert_allclose(covers, 1000, 0.1)


def test_goss_upweights_sampled_rows_and_matches_the_unsampled_loss():
    data, test_data = make_mixed_data("binary", 8000), make_mixed_data("binary", 4000, seed=1)
    sampled, unsampled = (
        fit_boosting(data, preset="lightgbm", n_estimators=40, sampling=mode) for mode in ("goss", "uniform")
    )
    np.testing.assert_allclose([tree.leaves["cover"].sum() for tree in list_trees(sampled)], 8000, 0.15)
    assert measure_log_loss(sampled, test_data) == pytest.approx(measure_log_loss(unsampled, test_data), 0.05)


@pytest.mark.parametrize(
    ("name", "max_features_per_tree"), [("colsample_bytree", 1), ("colsample_bynode", 4)]
)
def test_columns_are_sampled_by_tree_or_by_node(name, max_features_per_tree):
    values = np.random.default_rng(0).random((300, 4))
    ensemble = fit_boosting(
        make_training_set(values, values @ [100, 1, 1, 1]), preset="xgboost", n_estimators=20, **{name: 0.25}
    )
    assert max(len(set(tree.splits["feature"])) for tree in list_trees(ensemble)) == max_features_per_tree
    assert len({tree.splits["feature"][0] for tree in list_trees(ensemble) if len(tree.splits)}) == 4


@pytest.mark.parametrize("n_ids", [2000, 500])
def test_target_statistics_learn_nothing_from_a_random_id(n_ids):
    random = np.random.default_rng(0)
    data = make_training_set(
        random.permutation(2000) % n_ids, random.integers(0, 2, 2000), "classification", categories={0: n_ids}
    )
    ensemble = fit_boosting(data, preset="catboost", n_estimators=200)
    assert [type(derived) for derived in ensemble.derived] == [CategoryTable]
    assert ensemble.notes["learning_curve"][-1]["loss"] > 0.66
    assert measure_log_loss(ensemble, replace(data, target=random.integers(0, 2, 2000))) < 0.71


def test_a_combination_of_categories_is_found():
    random = np.random.default_rng(0)
    codes = random.integers(0, 20, (8000, 4))
    data = make_training_set(
        codes,
        random.integers(0, 2, (20, 20))[codes[:, 1], codes[:, 3]],
        "classification",
        categories=dict.fromkeys(range(4), 20),
    )
    ensemble = fit_boosting(data.take(np.arange(6000)), preset="catboost", n_estimators=30, learning_rate=0.3)
    assert (1, 3) in [derived.sources for derived in ensemble.derived]
    assert measure_log_loss(ensemble, data.take(np.arange(6000, 8000))) < 0.05
