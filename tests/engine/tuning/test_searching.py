"""How trials are scored and selected, and how the final model is validated."""

from dataclasses import replace

import numpy as np
import pytest

from engine.errors import TrainingFailedError
from engine.evaluation.validation import Validation
from engine.growing.cart import grower
from engine.learners.base_learner import predict_problem
from engine.learners.boosting.booster import Booster
from engine.learners.boosting.features import prepare_features
from engine.learners.boosting.learner import build_loss
from engine.learners.context import Context
from engine.learners.registry import fit, resolve
from engine.metrics.predictions import LabeledPredictions
from engine.tuning import boosting, budget
from engine.tuning.folds import build_search_splits, select_search_rows
from engine.tuning.search import TIMEOUT_MESSAGE, HyperparameterSearch, ResourceLimits
from engine.tuning.trials import InMemoryTrialStorage
from tests.engine.learners.training import predict_outputs
from tests.engine.tuning.searches import make_noisy_data, make_search_plan, run_search

FAST = {"learning_rate": 0.5}
NO_VALIDATION = {"method": "none"}


def list_trial_results(result):
    return [(trial.params, trial.status, trial.scores) for trial in result.trials]


def test_best_trial_score_is_biased_on_noise_but_the_reported_metric_is_not():
    grid = {"max_depth": [2, 3, 5, 8], "min_samples_leaf": [1, 3, 8], "max_features": [1, 5]}
    best_scores, reported = [], []
    for seed in range(12):
        data = replace(make_noisy_data(100, seed=seed), target=np.arange(100.0) % 2)
        validation = {"method": "holdout", "fraction": 0.6}
        result = run_search("decision_tree", data, validation=validation, metric="accuracy", grid=grid)
        best_scores.append(result.trials[result.summary["best_trial"]].score)
        reported.append(result.trained.metrics["accuracy"])
    assert np.mean(best_scores) > 0.58
    assert np.mean(reported) == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("algorithm", ["gradient_boosting", "decision_tree"])
@pytest.mark.parametrize(
    "validation", [{}, {"method": "cross_validation"}, {"method": "time", "column": "t"}]
)
def test_final_validation_rows_do_not_affect_the_search(algorithm, validation):
    data = make_noisy_data(task="regression", times=np.arange(240.0))
    held_out = np.setdiff1d(np.arange(240), select_search_rows(Validation(**validation), data))
    other = replace(data, values=data.values.copy(), target=data.target.copy())
    other.values[held_out, :4] *= 3
    other.target[held_out] += 5
    fixed = FAST if algorithm == "gradient_boosting" else {}
    first, second = (run_search(algorithm, item, fixed, validation, trials=3) for item in (data, other))
    assert list_trial_results(first) == list_trial_results(second)
    assert np.array_equal(first.trained.out_of_sample.target, data.target[held_out])


@pytest.mark.parametrize("fixed", [FAST, FAST | {"n_estimators": 30}])
def test_final_model_equals_a_fit_of_its_parameters_on_all_rows(fixed):
    data = make_noisy_data()
    result = run_search("gradient_boosting", data, fixed, context=Context(seed=7), trials=3)
    params = result.config.params.model_dump(mode="json")
    assert params | fixed == params
    assert (params["early_stopping_rounds"] is None) == ("n_estimators" not in fixed)
    refitted = fit(resolve("gradient_boosting", params, data.schema, len(data)), data, Context(seed=7))
    assert np.array_equal(
        predict_outputs(refitted, data.values), predict_outputs(result.trained.ensemble, data.values)
    )


def test_a_search_prunes_improves_and_does_not_depend_on_threads(monkeypatch):
    monkeypatch.setattr(boosting, "MIN_PARALLEL_ELEMENTS", 0)
    one, two = (
        run_search("gradient_boosting", params=FAST, context=Context(threads=n), trials=12) for n in (1, 2)
    )
    assert list_trial_results(one) == list_trial_results(two)
    pruned = [trial for trial in one.trials if trial.status == "pruned"]
    assert pruned
    assert all(len(trial.scores) < len(one.trials[0].scores) for trial in pruned)
    assert one.trials[one.summary["best_trial"]].score < one.trials[0].score


def test_later_trials_concentrate_near_the_best_parameters():
    space = {"ccp_alpha": {"low": 1e-6, "high": 1e6, "log": True}}
    data = make_noisy_data(task="regression", signal=0.7)
    result = run_search("decision_tree", data, trials=40, space=space)
    best = result.config.params.ccp_alpha
    near = [abs(np.log10(trial.params["ccp_alpha"] / best)) < 1 for trial in result.trials[20:]]
    # Random draws would put a sixth there.
    assert np.mean(near) >= 0.4


@pytest.mark.parametrize(
    ("data", "params"),
    [
        (make_noisy_data(weights=np.arange(240.0) + 1), {"target_statistics_above": 2}),
        (make_noisy_data(task="regression", offset=np.linspace(-1, 1, 240)), {}),
        (make_noisy_data(task="regression"), {"loss": "quantile"}),
        (make_noisy_data(task="ranking", groups=np.arange(240) // 8), {}),
    ],
    ids=["weights", "exposure", "quantiles", "ranking"],
)
def test_lockstep_folds_score_like_separately_built_models(data, params):
    fixed = params | {"n_estimators": 12, "early_stopping_rounds": None}
    search, context = make_search_plan("gradient_boosting", data, fixed, NO_VALIDATION, trials=1), Context()
    *_, last = search.create_evaluator(context).evaluate_steps(
        search.space.untuned, context, lambda seconds: None
    )

    problem, params, parts = boosting.to_problem(data, context), search.space.untuned.params, []
    for _, held_out in build_search_splits(Validation(**NO_VALIDATION), data):
        weights = np.where(np.isin(np.arange(240), held_out), 0, problem.weights)
        features, loss = (
            prepare_features(problem, weights, params, context),
            build_loss(problem, weights, params),
        )
        with Booster(features, loss, params, held_out, context) as booster:
            while booster.n_rounds < 12:
                booster.add_rounds(1)
        parts.append(
            LabeledPredictions.from_data(
                data.take(held_out), predict_problem(booster.build_ensemble(12), problem, held_out)
            )
        )
    for name, array in vars(LabeledPredictions.concatenate(parts)).items():
        assert array is None or np.allclose(getattr(last.predictions, name), array), name


@pytest.mark.parametrize("method", ["none", "out_of_bag"])
def test_forest_binning_count_does_not_grow_with_trials(monkeypatch, method):
    calls, bin_rows = [], grower._bin_features
    monkeypatch.setattr(grower, "_bin_features", lambda *args: calls.append(1) or bin_rows(*args))
    counts = []
    for depths in ([2, 3], [2, 3, 4, 5]):
        calls.clear()
        run_search(
            "random_forest",
            params={"n_estimators": 10},
            validation={"method": method},
            grid={"max_depth": depths},
        )
        counts.append(len(calls))
    assert counts[0] == counts[1] > 0


def test_boosting_bins_once_for_all_folds_and_trials(monkeypatch):
    calls, prepare = [], boosting.prepare_features
    monkeypatch.setattr(boosting, "prepare_features", lambda *args: calls.append(1) or prepare(*args))
    run_search("gradient_boosting", params=FAST, grid={"max_leaves": [2, 4], "subsample": [0.5, 1.0]})
    assert len(calls) == 1


def test_search_folds_respect_groups_and_time_order():
    data = make_noisy_data(groups=np.arange(240) % 30, times=np.arange(240.0) % 30)
    for validation in (Validation(), Validation(method="time", column="t")):
        rows = select_search_rows(validation, data)
        searched = data.take(rows)
        assert not set(searched.groups) & set(np.delete(data.groups, rows))
        splits = build_search_splits(validation, searched)
        assert len(splits) > 1
        for training, held_out in splits:
            assert not set(searched.groups[training]) & set(searched.groups[held_out])
            assert (
                validation.method != "time" or searched.times[training].max() < searched.times[held_out].min()
            )


def test_row_weights_change_the_best_trial():
    data = make_noisy_data(600, "regression", signal=0)
    is_curved = np.arange(600) % 2 == 0
    data.values[:, 3] = is_curved
    data = replace(data, target=data.target + is_curved * 5 * np.sin(3 * data.values[:, 0]))
    depths = [
        run_search(
            "decision_tree",
            replace(data, weights=np.where(is_curved, weight, 1.0)),
            grid={"max_depth": [1, 5]},
        )
        for weight in (1e-6, 1e6)
    ]
    assert [result.config.params.max_depth for result in depths] == [1, 5]


def test_a_grid_scores_every_point_in_full_and_in_order():
    result = run_search(
        "decision_tree",
        metric="accuracy",
        grid={"max_depth": [1, 2, 4, None], "criterion": ["gini", "entropy"]},
    )
    assert [tuple(trial.params.values()) for trial in result.trials[:3]] == [
        (1, "gini"),
        (1, "entropy"),
        (2, "gini"),
    ]
    assert [trial.status for trial in result.trials] == ["succeeded"] * 8
    assert result.summary["higher_is_better"]
    assert result.trials[result.summary["best_trial"]].score == max(trial.score for trial in result.trials)


def test_trials_with_different_losses_use_the_same_metric():
    grid = {"loss": ["squared_error", "quantile", "poisson"]}
    trials = run_search("gradient_boosting", make_noisy_data(task="regression"), FAST, grid=grid).trials
    assert trials[1].score == pytest.approx(trials[0].score, rel=0.4)
    assert trials[2].status == "failed"
    assert "poisson" in trials[2].error


def test_trials_may_be_scored_out_of_bag():
    grid = {"bootstrap": [False, True]}
    result = run_search(
        "random_forest", params={"n_estimators": 20}, validation={"method": "out_of_bag"}, grid=grid
    )
    assert [trial.status for trial in result.trials] == ["failed", "succeeded"]
    assert result.trained.metrics["method"] == "holdout"


def test_trial_over_the_memory_limit_fails_and_the_search_fails_if_all_do():
    context, limits = Context(), ResourceLimits(n_bytes=10**7)
    result = run_search("random_forest", context=context, limits=limits, grid={"n_estimators": [100_000, 3]})
    assert "GB of memory" in result.trials[0].error
    assert result.config.params.n_estimators == 3
    assert any("1 of 2 trials failed" in warning for warning in context.warnings)
    with pytest.raises(TrainingFailedError, match="Every trial failed"):
        run_search("random_forest", limits=limits, grid={"n_estimators": [100_000]})


def test_resumed_search_equals_an_uninterrupted_one():
    storage = InMemoryTrialStorage()
    for n_trials in (8, 12):
        search = HyperparameterSearch(make_search_plan("decision_tree", trials=n_trials), storage, Context())
        search.run_trials()
    assert list_trial_results(search.train_final_model()) == list_trial_results(
        run_search("decision_tree", trials=12)
    )


@pytest.fixture
def clock(monkeypatch):
    """A second passes with each thousand rounds of a fold, and at no other time."""
    now, add_rounds = [0.0], Booster.add_rounds

    def add_timed_round(booster, max_rounds):
        now[0] += 0.001
        return add_rounds(booster, 1)

    monkeypatch.setattr(Booster, "add_rounds", add_timed_round)
    monkeypatch.setattr(boosting, "perf_counter", lambda: now[0])
    monkeypatch.setattr(budget, "monotonic", lambda: now[0])
    return now


def test_the_budget_covers_the_final_model(clock):
    context = Context()
    result = run_search("gradient_boosting", params=FAST, context=context, seconds=4)
    assert 3 < clock[0] <= 4
    assert len(result.trials) > 3
    assert not context.warnings


def test_budget_too_short_for_one_trial_is_met_with_a_warning(clock):
    context = Context()
    result = run_search("gradient_boosting", params={"learning_rate": 0.001}, context=context, seconds=0.5)
    assert clock[0] <= 0.5
    assert [trial.error for trial in result.trials] == [TIMEOUT_MESSAGE]
    assert len(result.trained.ensemble.estimators) > 50
    assert "No trial could finish" in context.warnings[0]
