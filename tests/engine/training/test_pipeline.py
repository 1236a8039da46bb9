import json
from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from engine.errors import InvalidDataError, InvalidParameterError, TrainingFailedError
from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import LEARNERS, fit
from engine.model.derived import CategoryTable
from engine.training import artifacts
from engine.training.pipeline import train
from tests.engine import reference
from tests.engine.helpers import (
    FEW_ESTIMATORS,
    get_small_params,
    make_signal_data,
    resolve_for_data,
    train_with_validation,
)
from tests.engine.learners.training import make_training_set

METHODS = [
    {"method": "auto"},
    {"method": "holdout", "fraction": 0.5},
    {"method": "cross_validation", "folds": 2},
    {"method": "time", "column": "x0", "fraction": 0.5},
    {"method": "dataset", "dataset": "other"},
]


def make_noise_data(seed):
    """Return random labels with a high-cardinality category, which would expose leakage in target statistics."""
    random = np.random.default_rng(seed)
    values = np.column_stack([random.normal(size=(600, 2)), random.integers(300, size=600)])
    return make_training_set(
        values, random.integers(2, size=600), "classification", categories={2: 300}, times=values[:, 0]
    )


@pytest.mark.parametrize("validation", METHODS, ids=lambda validation: validation["method"])
@pytest.mark.parametrize("algorithm", LEARNERS)
def test_noise_scores_no_better_than_chance(algorithm, validation):
    context = Context(early_stopping_set=make_noise_data(1) if validation["method"] == "dataset" else None)

    metrics = train_with_validation(
        make_noise_data(0), algorithm, get_small_params(algorithm), context, **validation
    ).metrics

    assert metrics["roc_auc"] < 0.5 + 3 / np.sqrt(3 * metrics["n_rows"])
    assert metrics["accuracy"] < 0.5 + 3 * 0.5 / np.sqrt(metrics["n_rows"])


@pytest.mark.parametrize(
    ("algorithm", "params", "n_rows", "method", "n_scored"),
    [
        ("random_forest", {"n_estimators": 40}, 100, "out_of_bag", 100),
        ("random_forest", {"n_estimators": 2, "bootstrap": False}, 100, "cross_validation", 100),
        ("decision_tree", {"max_depth": 2}, 10_000, "cross_validation", 10_000),
        ("decision_tree", {"max_depth": 2}, 10_005, "holdout", 2_001),
    ],
)
def test_auto_validation_depends_on_the_algorithm_and_row_count(algorithm, params, n_rows, method, n_scored):
    result = train_with_validation(make_signal_data(n_rows), algorithm, params)

    assert (result.metrics["method"], result.metrics["n_rows"]) == (method, n_scored)
    assert result.metrics["rmse"] < result.metrics["baseline"]["rmse"]
    assert ("fold_spread" in result.metrics) == (method == "cross_validation")
    json.dumps([result.metrics, result.training_metrics], allow_nan=False)


def test_too_few_rows_train_with_a_warning_and_no_metrics():
    context = Context()

    result = train_with_validation(
        make_training_set([1, 2], [0, 1], "classification"), "decision_tree", context=context
    )

    assert (result.metrics, result.training_metrics["accuracy"]) == (None, 1)
    assert "too few rows" in context.warnings[0]


def test_out_of_bag_counts_only_the_rows_that_were_left_out():
    x, context = np.arange(1000) % 2, Context()

    metrics = train_with_validation(
        make_training_set(x, 100 + 10 * x), "random_forest", {"n_estimators": 2}, context
    ).metrics

    assert metrics["r2"] == pytest.approx(1, abs=1e-9)
    assert metrics["coverage"] == pytest.approx(0.6, abs=0.05)
    assert "cover only" in context.warnings[0]


@pytest.mark.parametrize(
    ("algorithm", "params"), [("random_forest", {}), ("bagging", {"estimator": {"algorithm": "linear"}})]
)
def test_out_of_bag_predictions_come_from_the_estimators_that_left_the_row_out(algorithm, params):
    data = make_signal_data(61, 3)

    result = train_with_validation(data, algorithm, {"n_estimators": 4, **params})

    left_out = np.array([result.ensemble.bagging.compute_counts(i) == 0 for i in range(4)]).T
    expected = [
        reference.predict_estimators(result.ensemble, row)[voters].mean(axis=0)
        for row, voters in zip(data.values, left_out, strict=True)
        if voters.any()
    ]
    np.testing.assert_allclose(result.out_of_sample.outputs, expected, atol=1e-12)


def replace_fit(config, fit_function):
    return replace(config, learner=replace(config.learner, fit=fit_function))


def test_a_bag_that_shares_target_statistics_is_scored_on_folds_instead():
    data, context = replace(make_noise_data(0), times=None), Context()
    forest = resolve_for_data(data, "random_forest", FEW_ESTIMATORS)
    statistics = CategoryTable((2,), (301,), np.array([1]), np.zeros((2, 1)), ("mean",))
    config = replace_fit(forest, lambda *args: replace(forest.learner.fit(*args), derived=(statistics,)))

    assert train(config, data, Validation(), context).metrics["method"] == "cross_validation"
    assert "share target statistics" in context.warnings[0]


def test_a_fold_that_cannot_be_trained_is_left_out_with_a_warning():
    data, context = make_training_set(np.arange(20), np.arange(20)), Context()
    tree = resolve_for_data(data, "decision_tree")

    def fit_given_row_zero(problem, params, context):
        if problem.target.min() > 0:
            raise TrainingFailedError("No luck.")
        return tree.learner.fit(problem, params, context)

    assert train(replace_fit(tree, fit_given_row_zero), data, Validation(), context).metrics["n_rows"] == 16
    assert "No luck." in context.warnings[0]


def test_a_group_is_never_scored_by_a_model_that_saw_it():
    random = np.random.default_rng(0)
    groups = np.arange(60).repeat(5)
    data = make_training_set(random.normal(size=(60, 3))[groups], random.normal(size=60)[groups])

    assert train_with_validation(data, "random_forest", {"n_estimators": 20}).metrics["r2"] > 0.8
    assert (
        train_with_validation(replace(data, groups=groups), "random_forest", {"n_estimators": 20}).metrics[
            "r2"
        ]
        < 0.1
    )


def test_time_validation_holds_out_the_latest_timestamps_without_splitting_one():
    times = np.random.default_rng(0).permutation(np.arange(10.0).repeat(7))
    validation = Validation(method="time", column="when", fraction=0.22)

    [(earlier, later)] = validation.build_splits(make_training_set(times, times, times=times))

    assert (set(times[later]), len(earlier)) == ({8, 9}, 56)
    with pytest.raises(InvalidDataError, match="earlier and later"):
        validation.build_splits(make_training_set(times, times, times=times * 0))


def test_every_algorithm_and_seed_uses_the_same_folds():
    data = replace(make_signal_data(100, 2), weights=np.arange(1.0, 101))

    tree = train_with_validation(data, "decision_tree")
    boosting = train_with_validation(data, "gradient_boosting", FEW_ESTIMATORS, Context(seed=5))

    np.testing.assert_array_equal(tree.out_of_sample.weights, boosting.out_of_sample.weights)
    assert tree.summary.validation == tree.summary.common_folds


def test_the_saved_model_learns_from_all_rows_on_any_number_of_threads():
    data, progress = make_signal_data(200), []
    context = Context(threads=2, report=lambda fraction, point: progress.append((fraction, point)))

    threaded, serial = (
        train_with_validation(data, "gradient_boosting", FEW_ESTIMATORS, context),
        train_with_validation(data, "gradient_boosting", FEW_ESTIMATORS),
    )

    assert (threaded.metrics, threaded.inspection) == (serial.metrics, serial.inspection)
    full_fit = fit(resolve_for_data(data, "gradient_boosting", FEW_ESTIMATORS), data, Context())
    np.testing.assert_array_equal(
        *(reference.predict(e, data.values[:9]) for e in (threaded.ensemble, full_fit))
    )
    assert progress[-1][0] == 1
    assert all(0 <= fraction <= 1 for fraction, _ in progress)
    assert any(point for _, point in progress)


def test_class_with_one_row_does_not_fail_any_fold():
    data = make_signal_data(60, 2)
    data = make_training_set(data.values, np.append(2, data.target[1:]), "classification")

    for algorithm in ("decision_tree", "gradient_boosting"):
        assert train_with_validation(data, algorithm, get_small_params(algorithm)).metrics["n_rows"] == 60


@pytest.mark.parametrize(
    ("params", "metric"),
    [
        ({"loss": "poisson"}, "deviance"),
        ({"loss": "quantile", "quantiles": [0.1, 0.5, 0.9]}, "pinball_loss"),
        ({"loss": "lambdarank"}, "ndcg"),
    ],
)
def test_each_loss_is_measured_by_its_own_metric(params, metric):
    data = make_signal_data(400, 4)
    roles = {"task": "ranking", "groups": np.arange(400) // 10} if metric == "ndcg" else {}

    metrics = train_with_validation(
        make_training_set(data.values, data.target, **roles),
        "gradient_boosting",
        {"n_estimators": 30, **params},
    ).metrics

    assert (metrics[metric] > metrics["baseline"][metric]) == (metric == "ndcg")


def test_artifacts_round_trip():
    data = make_signal_data(50, 3)
    result = train_with_validation(data, "decision_tree")

    stored = result.build_artifacts()

    np.testing.assert_equal(
        vars(artifacts.read_out_of_sample(stored[artifacts.OUT_OF_SAMPLE])), vars(result.out_of_sample)
    )
    np.testing.assert_equal(
        vars(artifacts.read_sample(stored[artifacts.SAMPLE], data.schema).data), vars(data)
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"folds": 3}, "needs the method cross_validation"),
        ({"method": "time", "folds": 5}, "leave rows to train on"),
        ({"method": "cross_validation", "folds": 1}, "at least 2"),
        ({"method": "dataset"}, "needs its name or id"),
        ({"method": "holdout", "fraction": 1}, "less than 1"),
    ],
)
def test_validation_rejects_options_that_do_not_apply_to_the_method(fields, message):
    with pytest.raises(ValidationError, match=message):
        Validation(**fields)


@pytest.mark.parametrize(
    ("algorithm", "method", "has_groups", "message"),
    [
        ("decision_tree", "out_of_bag", False, "no rows out of a bag"),
        ("decision_tree", "cross_validation", True, "at least 5 groups, and there are 4"),
    ],
)
def test_inapplicable_validation_is_rejected_before_training(algorithm, method, has_groups, message):
    with pytest.raises(InvalidParameterError, match=message):
        Validation(method=method).check_applicable(
            resolve_for_data(make_signal_data(20), algorithm), 4, has_groups
        )
