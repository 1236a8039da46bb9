"""The contract of every algorithm, for every task. A new learner is enrolled by its registry line."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from engine.formats import native
from engine.inference.predictor import Predictor
from engine.learners.boosting.presets import PRESETS
from engine.learners.registry import LEARNERS, resolve
from engine.model.ensemble import Model
from engine.model.validation import validate_model
from service.encoding.roles import ColumnRoles
from service.encoding.training import encode_dataset
from tests.engine import reference
from tests.engine.learners.training import (
    dump_contents,
    fit_ensemble,
    make_mixed_data,
    make_training_set,
    predict_outputs,
    predict_targets,
)
from tests.service.tables.files import Table

FEW = {"n_estimators": 8}
FAST_BOOSTING = FEW | {"learning_rate": 0.4}
SHALLOW = {"algorithm": "decision_tree", "params": {"max_depth": 3}}
MEMBERS = {
    "estimators": [
        {"algorithm": "gradient_boosting", "params": FAST_BOOSTING},
        {"algorithm": "random_forest", "params": FEW},
        {"algorithm": "gradient_boosting", "params": FAST_BOOSTING | {"preset": "catboost"}},
        {"algorithm": "linear"},
    ]
}
FAST_PARAMS = {
    "auto": {"folds": 2},
    "bagging": FEW,
    "random_forest": FEW,
    "extra_trees": FEW,
    "adaboost": FEW | {"estimator": SHALLOW},
    "gradient_boosting": FAST_BOOSTING,
    "voting": MEMBERS,
    "stacking": MEMBERS | {"folds": 3},
    "blending": MEMBERS,
}
CONFIGS = {name: (name, FAST_PARAMS.get(name, {})) for name in LEARNERS} | {
    **{preset: ("gradient_boosting", FAST_BOOSTING | {"preset": preset}) for preset in PRESETS},
    "goss": (
        "gradient_boosting",
        FAST_BOOSTING | {"sampling": "goss", "random_thresholds": True, "max_bins": 600},
    ),
    "columns": (
        "gradient_boosting",
        FAST_BOOSTING | {"colsample_bytree": 0.7, "reg_alpha": 0.0, "min_samples_leaf": 9},
    ),
    "subspaces": ("bagging", FEW | {"max_features": 0.8, "bootstrap": False, "max_samples": 0.7}),
    "bagged_linear": ("bagging", FEW | {"estimator": {"algorithm": "linear"}}),
    "resampling": ("adaboost", FEW | {"sampling": "resample", "estimator": SHALLOW}),
    "boosted_linear": ("adaboost", {"n_estimators": 3, "estimator": {"algorithm": "linear"}}),
    "tree_stack": (
        "blending",
        MEMBERS | {"final_estimator": {"algorithm": "gradient_boosting", "params": FAST_BOOSTING}},
    ),
    "nested": ("voting", {"estimators": [{"algorithm": "blending", "params": MEMBERS}, SHALLOW]}),
}
TASKS = ["binary", "multiclass", "regression"]

for_each_config = pytest.mark.parametrize("name", CONFIGS)
for_each_task = pytest.mark.parametrize("task", TASKS)


@cache
def get_trained_model(name, task):
    return fit_ensemble(make_mixed_data(task), *CONFIGS[name])


@for_each_config
@for_each_task
def test_model_beats_a_constant_on_test_rows(name, task):
    test_data = make_mixed_data(task, seed=1)
    predictions = predict_targets(get_trained_model(name, task), test_data.values)
    if task == "regression":
        assert np.mean((predictions - test_data.target) ** 2) < 0.8 * test_data.target.var()
    else:
        assert (
            np.mean(predictions == test_data.target)
            > np.bincount(test_data.target.astype(int)).max() / len(test_data) + 0.1
        )


@for_each_config
@for_each_task
def test_votes_add_up(name, task):
    ensemble, rows = get_trained_model(name, task), make_mixed_data(task, seed=1).values[:6]
    votes = Predictor(ensemble, rows.shape[1]).predict_votes(rows)
    np.testing.assert_allclose(
        predict_outputs(ensemble, rows), reference.predict(ensemble, rows), 1e-9, 1e-12
    )
    np.testing.assert_allclose(
        votes.score, [reference.predict_score(ensemble, row) for row in rows], 1e-9, 1e-12
    )
    if ensemble.rule == "sum":
        weights = np.array([estimator.weight for estimator in ensemble.estimators])
        np.testing.assert_allclose(votes.base + weights @ votes.values, votes.score, 1e-9, 1e-12)
    if task != "regression":
        np.testing.assert_allclose(predict_outputs(ensemble, rows).sum(axis=1), 1, 1e-9)


@for_each_config
@for_each_task
def test_storage_round_trips(name, task):
    data = make_mixed_data(task)
    model = Model(data.schema, get_trained_model(name, task))
    validate_model(model)
    loaded = native.read_file(native.write_file(model))
    assert np.array_equal(
        predict_outputs(loaded.ensemble, data.values), predict_outputs(model.ensemble, data.values)
    )


@for_each_config
@for_each_task
def test_model_does_not_depend_on_the_thread_count(name, task, monkeypatch):
    monkeypatch.setattr("engine.kernels.team.MIN_BLOCK_ROWS", 16)
    monkeypatch.setattr("engine.learners.boosting.executor.CELLS_PER_THREAD", 1)
    monkeypatch.setattr("engine.kernels.adaptive_parallelism.BACKOFF_PER_SECOND_LOST", 0)
    monkeypatch.setattr("engine.data.layout.MIN_VALUES_PER_THREAD", 1)
    data = make_mixed_data(task)
    assert dump_contents(fit_ensemble(data, *CONFIGS[name], threads=3)) == dump_contents(
        fit_ensemble(data, *CONFIGS[name])
    )


@for_each_config
@for_each_task
def test_only_the_ratios_of_weights_matter(name, task):
    data = make_mixed_data(task)
    heavier = fit_ensemble(replace(data, weights=data.weights * 2.0**40), *CONFIGS[name])
    assert dump_contents(heavier) == dump_contents(get_trained_model(name, task))


@cache
def encode_csv_data(task, has_zero_weight_rows):
    """The zero-weight rows add a class, a category, extreme values and a column's only missing values."""
    data, lines = make_mixed_data(task, 80), ["x,kind,day,w,y"]
    for row, (values, weight, y) in enumerate(zip(data.values, data.weights, data.target, strict=True)):
        if has_zero_weight_rows and row % 4 == 0:
            lines.append(f"{1e6 + row},absent,,0,99")
        x, category = ("" if np.isnan(value) else value for value in values[:2])
        lines.append(f"{x},k{category},2024-03-{1 + row % 28:02},{weight},{y}")
    roles = ColumnRoles("y", data.schema.task, weight="w")
    return encode_dataset(Table(" / ".join(lines)), roles).data


@for_each_config
@for_each_task
def test_a_weight_of_zero_equals_deletion(name, task):
    padded, unpadded = encode_csv_data(task, True), encode_csv_data(task, False)
    assert padded.schema == unpadded.schema
    assert dump_contents(fit_ensemble(padded, *CONFIGS[name])) == dump_contents(
        fit_ensemble(unpadded, *CONFIGS[name])
    )


@for_each_config
def test_weights_whose_ratio_overflows_still_train(name):
    data = make_mixed_data("binary")
    weights = np.where(np.arange(len(data)) % 10, 1e305, 1e-305)
    ensemble = fit_ensemble(replace(data, weights=weights), *CONFIGS[name], class_weights=(1e9, 1e9))
    assert np.mean(predict_targets(ensemble, data.values) == data.target) > 0.7


@for_each_config
@for_each_task
def test_resolved_parameters_reproduce_the_model(name, task):
    data, (algorithm, params) = make_mixed_data(task), CONFIGS[name]
    resolved = resolve(algorithm, params, data.schema, len(data)).params.model_dump(mode="json")
    assert dump_contents(fit_ensemble(data, algorithm, resolved)) == dump_contents(
        get_trained_model(name, task)
    )


@for_each_config
@pytest.mark.parametrize("factor", [2.0**-70, 2.0**70])
def test_scaling_the_target_scales_the_prediction(name, factor):
    data = make_mixed_data("regression")
    scaled = fit_ensemble(replace(data, target=data.target * factor), *CONFIGS[name])
    expected = predict_targets(get_trained_model(name, "regression"), data.values)
    np.testing.assert_allclose(predict_targets(scaled, data.values) / factor, expected, 1e-9, 1e-12)


@pytest.mark.parametrize("name", ["bagging", "extra_trees", "gradient_boosting", "resampling", "stacking"])
def test_another_seed_gives_another_model(name):
    other = fit_ensemble(make_mixed_data("regression"), *CONFIGS[name], seed=1)
    test_data = make_mixed_data("regression", seed=1).values
    assert not np.allclose(
        predict_targets(other, test_data), predict_targets(get_trained_model(name, "regression"), test_data)
    )


@pytest.mark.parametrize(
    "name", [name for name in CONFIGS if name not in ("decision_tree", "nearest_neighbors")]
)
def test_progress_callback_can_abort_training(name):
    class CancelledError(Exception):
        pass

    def cancel_training(fraction, point):
        raise CancelledError

    with pytest.raises(CancelledError):
        fit_ensemble(make_mixed_data("binary"), *CONFIGS[name], report=cancel_training, threads=2)


@for_each_config
def test_class_absent_from_training_is_never_predicted(name):
    data = make_mixed_data("multiclass")
    ensemble = fit_ensemble(data.take(np.flatnonzero(data.target != 1)), *CONFIGS[name])
    assert set(predict_targets(ensemble, data.values)) == {0, 2}


@for_each_config
def test_constant_target_is_predicted_exactly(name):
    data = replace(make_mixed_data("regression"), target=np.full(300, 0.1))
    np.testing.assert_allclose(predict_targets(fit_ensemble(data, *CONFIGS[name]), data.values), 0.1, 1e-12)


@for_each_config
def test_constant_columns_give_a_constant_prediction(name):
    values = np.column_stack([np.full(60, np.nan), np.ones(60), np.zeros(60)])
    ensemble = fit_ensemble(make_training_set(values, np.arange(60) ** 3, categories={2: 1}), *CONFIGS[name])
    assert np.ptp(predict_targets(ensemble, values)) == 0


@pytest.mark.parametrize("algorithm", ["decision_tree", "random_forest", "gradient_boosting"])
@pytest.mark.parametrize("min_samples_leaf", [1, 1000])
def test_trees_without_splits_cause_a_warning(algorithm, min_samples_leaf):
    warnings, params = [], FAST_PARAMS.get(algorithm, {}) | {"min_samples_leaf": min_samples_leaf}
    fit_ensemble(make_mixed_data("binary"), algorithm, params, warnings=warnings)
    assert any("No tree made a split" in warning for warning in warnings) == (min_samples_leaf == 1000)
