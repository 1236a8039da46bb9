from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from engine.data.folds import COMMON_SEED, make_folds
from engine.errors import InvalidParameterError
from engine.evaluation.validation import Validation
from engine.inference.predictor import Predictor
from engine.learners.auto.blend import fit_blend
from engine.learners.context import Context
from engine.learners.registry import fit_with_details, resolve, to_problem
from engine.model.ensemble import Model, contains_training_rows
from engine.model.validation import validate_model
from engine.training.pipeline import train as train_and_measure
from tests.engine.learners.training import (
    dump_contents,
    fit_ensemble,
    make_mixed_data,
    make_training_set,
    measure_log_loss,
    measure_rmse,
    predict_outputs,
    predict_targets,
)

TREES = ["gradient_boosting", "extra_trees", "random_forest"]


def fit_auto(data, params=None, **context):
    return fit_with_details(resolve("auto", params or {}, data.schema, len(data)), data, Context(**context))


@cache
def fit_default_auto(task):
    return fit_auto(make_mixed_data(task))


def get_member_names(ensemble):
    return [estimator.body.name for estimator in ensemble.estimators]


@pytest.fixture
def clock(monkeypatch):
    """Each call advances the clock by a millisecond, which makes a time budget deterministic."""
    ticks = iter(range(10**9))
    monkeypatch.setattr("engine.learners.auto.budget.monotonic", lambda: next(ticks) / 1000)
    return lambda: next(ticks) / 1000


@pytest.mark.parametrize(("task", "loss"), [("binary", measure_log_loss), ("regression", measure_rmse)])
def test_auto_beats_default_boosting_and_a_forest(task, loss):
    test_data = make_mixed_data(task, 3000, seed=1)
    other_losses = [
        loss(fit_ensemble(make_mixed_data(task), name), test_data)
        for name in ("gradient_boosting", "random_forest")
    ]
    assert loss(fit_default_auto(task).ensemble, test_data) < min(other_losses)


def test_notes_list_every_member_and_the_model_holds_the_retained_ones():
    result = fit_default_auto("regression")
    entries = result.ensemble.notes["members"]
    assert {item["name"] for item in entries} == {spec.name for spec in result.params.estimators}
    assert [item["loss"] for item in entries] == sorted(item["loss"] for item in entries)
    kept = {item["name"]: item["weight"] for item in entries if item["kept"]}
    assert kept == pytest.approx({item.body.name: item.weight for item in result.ensemble.estimators})
    assert "neighbours" not in kept
    assert all(item["note"] for item in entries if not item["kept"])
    assert all(len(item.body.ensemble.estimators) == 5 for item in result.ensemble.estimators)


def test_blend_selects_the_informative_member_and_calibrates_it():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 20_000)
    data = make_training_set(logits, random.random(len(logits)) < expit(logits), "classification")
    underconfident, noise = (
        np.column_stack([expit(-item), expit(item)]) for item in (logits / 2, random.permutation(logits))
    )
    blend = fit_blend(
        to_problem(data, Context()), np.arange(len(data)), [noise, underconfident], ["linear"] * 2, False
    )
    assert blend.weights == pytest.approx([0, 2], abs=0.1)


def test_fold_model_trees_do_not_depend_on_their_validation_labels():
    data = make_mixed_data("regression")
    held_out, shuffled = make_folds(data, 5, COMMON_SEED)[0][1], data.target.copy()
    shuffled[held_out] = np.random.default_rng(0).permutation(shuffled[held_out])
    boosting = {"algorithm": "gradient_boosting", "params": {"n_estimators": 60, "learning_rate": 0.3}}
    predictions = []
    for target in (data.target, shuffled):
        model, rows = next(
            iter(fit_auto(replace(data, target=target), {"estimators": [boosting]}).fold_models())
        )
        assert rows.tolist() == held_out.tolist()
        predictions.append(
            Predictor(model, data.values.shape[1]).predict_votes(data.values[rows]).nested[0].values[:, :10]
        )
    assert predictions[0] == pytest.approx(predictions[1], abs=1e-9)


def test_internal_fold_score_is_near_the_test_score():
    data, test_data = make_mixed_data("regression", 1500), make_mixed_data("regression", 20_000, seed=1)
    config = resolve("auto", {"exclude": ["gradient_boosting"]}, data.schema, len(data))
    trained = train_and_measure(config, data, Validation(), Context())
    assert trained.metrics["method"] == "cross_validation"
    assert len(trained.out_of_sample) == len(data)
    assert trained.metrics["rmse"] == pytest.approx(measure_rmse(trained.ensemble, test_data), rel=0.15)


def test_exclude_removes_the_listed_algorithms():
    data = make_mixed_data("binary")
    only_neighbors = fit_ensemble(data, "auto", {"exclude": [*TREES, "linear"]})
    assert get_member_names(only_neighbors) == ["neighbours"]
    assert contains_training_rows(only_neighbors)
    without = fit_ensemble(data, "auto", {"exclude": [*TREES, "nearest_neighbors"]})
    assert get_member_names(without) == ["linear"]
    assert not contains_training_rows(without)


def test_neighbors_member_never_predicts_a_single_training_target():
    data = make_training_set(np.arange(50.0), np.random.default_rng(0).normal(size=50))
    member = fit_ensemble(data, "auto", {"exclude": [*TREES, "linear"]}).estimators[0].body.ensemble
    assert not np.isin(predict_targets(member, data.values), data.target).any()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"exclude": [*TREES, "linear", "nearest_neighbors"]}, "leaves no member"),
        ({"exclude": ["linear"], "estimators": [{"algorithm": "linear"}]}, "leaves no member"),
        ({"exclude": ["knn"]}, "nearest_neighbors"),
        ({"seconds": 0}, "seconds"),
        ({"estimators": [{"algorithm": "auto", "params": {"seconds": 5}}]}, "inside another"),
    ],
)
def test_invalid_auto_params_are_rejected(params, message):
    with pytest.raises(InvalidParameterError, match=message):
        resolve("auto", params, make_mixed_data("binary").schema, 300)


@pytest.mark.parametrize("seconds", [0.1, 0.4])
def test_time_budget_is_met_and_resolved_params_reproduce_the_model(seconds, clock):
    data = make_mixed_data("binary")
    result = fit_auto(data, {"seconds": seconds})
    assert clock() < 1.05 * seconds
    replayed = fit_ensemble(data, "auto", result.params.model_dump(mode="json"))
    assert dump_contents(replayed.estimators) == dump_contents(result.ensemble.estimators)


def test_larger_time_budget_gives_more_members_and_a_lower_loss(clock):
    data, test_data = make_mixed_data("regression"), make_mixed_data("regression", 3000, seed=1)
    short, long = (fit_auto(data, {"seconds": seconds, "exclude": ["linear"]}) for seconds in (0.1, 0.7))
    assert len(long.params.estimators) > len(short.params.estimators)
    assert measure_rmse(long.ensemble, test_data) < measure_rmse(short.ensemble, test_data)


def test_time_budget_works_with_boosting_excluded():
    ensemble = fit_ensemble(
        make_mixed_data("binary"), "auto", {"seconds": 600, "exclude": ["gradient_boosting"]}
    )
    tried = {member["name"] for member in ensemble.notes["members"]}
    assert tried == {"extra trees", "random forest", "linear"}


@pytest.mark.parametrize("task", ["regression", "binary"])
@pytest.mark.parametrize(("n_rows", "params"), [(1500, {}), (100, {"seconds": 600})])
def test_a_single_group_gets_one_member_and_a_warning(task, n_rows, params):
    data, warnings = replace(make_mixed_data(task, n_rows), groups=np.zeros(n_rows, np.int64)), []
    assert get_member_names(fit_ensemble(data, "auto", params, warnings=warnings)) == ["boosting"]
    assert any("only one group" in warning for warning in warnings)


def test_a_member_that_fails_is_left_out_with_its_reason():
    x = np.append(np.arange(58.0), [-1.7e308, 1.7e308] * 3)
    ensemble = fit_ensemble(make_training_set(x, x > 30, "classification"), "auto")
    linear = next(item for item in ensemble.notes["members"] if item["name"] == "linear")
    assert not linear["kept"]
    assert "too wide a range" in linear["note"]
    assert predict_targets(ensemble, [5, 50]).tolist() == [0, 1]


def test_counts_scale_with_the_exposure():
    random = np.random.default_rng(0)
    x, exposure = random.integers(0, 2, 1500), random.uniform(0.2, 3, 1500)
    data = make_training_set(x, random.poisson(exposure * (1 + 3 * x)), offset=np.log(exposure))
    ensemble = fit_ensemble(data, "auto")
    validate_model(Model(data.schema, ensemble))
    predictions = predict_targets(ensemble, [0, 1, 1], np.log([1, 1, 10]))
    assert predictions == pytest.approx([1, 4, 40], rel=0.1)
    assert predictions[2] == pytest.approx(10 * predictions[1], rel=1e-9)


def test_auto_supports_ranking():
    values = np.random.default_rng(0).normal(size=(400, 2))
    data = make_training_set(
        values, np.digitize(values[:, 0], [0, 1]), "ranking", groups=np.arange(400) // 10
    )
    assert (np.diff(predict_targets(fit_ensemble(data, "auto"), [[-1, 0], [0.5, 0], [2, 0]])) > 0).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
def test_constant_target_on_few_rows_is_predicted_exactly(n_rows):
    data = make_training_set(np.arange(n_rows), np.full(n_rows, 12.5))
    assert predict_outputs(fit_ensemble(data, "auto"), [0, 99]) == pytest.approx(12.5, rel=1e-12)
