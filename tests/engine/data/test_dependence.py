"""Copies, groups and time order, in the splits, bags and statistics that must respect them."""

from dataclasses import replace

import numpy as np
import pytest

from engine.data.copies import find_copies, merge_copies
from engine.data.folds import make_folds, make_holdout, order_rows
from engine.data.target_statistics import build_target_sums, encode_target_statistics
from engine.evaluation.split_strategy import TimeCandidate, apply_split_strategy
from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import to_problem
from engine.model.ensemble import Member, contains_training_rows
from tests.engine.learners.training import fit_ensemble, make_training_set, predict_targets


def make_independent_table(seed):
    """Correlated columns, discrete or continuous, so that rows may coincide by chance. Column 0 is a date."""
    random = np.random.default_rng(seed)
    row_count, column_count = random.integers(150, 3000), random.integers(2, 14)
    latent = random.normal(size=(row_count, column_count)) + random.uniform(0, 2) * random.normal(
        size=(row_count, 1)
    )
    values = [latent > 0, latent.round(), latent.round(1), latent][seed % 4].astype(float)
    score = values[:, :3].sum(axis=1) + random.choice([0, 1]) * random.normal(size=row_count)
    is_classification = seed % 3 > 0
    target = score > np.quantile(score, 0.3) if is_classification else score
    return make_training_set(values, target, "classification" if is_classification else "regression")


@pytest.mark.parametrize("seed", range(40))
def test_independent_table_keeps_its_rows_and_random_splits(seed):
    data = make_independent_table(seed)
    times = [TimeCandidate("date", np.arange(len(data), dtype=float))]
    assert apply_split_strategy(data, Validation(), times, Context()).data is data


def test_copies_with_missing_values_and_other_labels_form_one_group():
    values = np.random.default_rng(0).normal(size=(100, 4))
    values[::7, 1] = np.nan
    target = np.tile(np.arange(100) % 2, 3)
    target[200] = 1
    data = make_training_set(np.tile(values, (3, 1)), target, "classification")
    merged, rows = merge_copies(data, find_copies(data))
    assert rows.tolist() == [*range(100), 200]
    assert merged.weights.tolist() == merged.copy_counts.tolist() == [2, *[3] * 99, 1]
    assert merged.groups.tolist() == [*range(100), 0]


def test_copies_in_different_groups_join_those_groups():
    values = np.random.default_rng(0).normal(size=(100, 4))
    data = make_training_set(np.vstack([values, values[:10]]), np.r_[0:100, 0:10], groups=np.arange(110) // 2)
    merged, _ = merge_copies(data, find_copies(data))
    assert (merged.groups[:10] == merged.groups[100:]).all()


def test_replicated_discrete_table_has_copies():
    values = np.unique(np.random.default_rng(0).integers(0, 4, (20_000, 9)).cumsum(axis=1), axis=0)
    data = make_training_set(np.tile(values, (2, 1)), np.tile(values[:, 0], 2))
    assert np.count_nonzero(find_copies(data) != np.arange(len(data))) > 0.9 * len(values)


@pytest.mark.parametrize("seed", range(20))
def test_time_splits_never_train_on_later_rows_or_on_held_out_groups(seed):
    random = np.random.default_rng(seed)
    times = random.integers(0, random.integers(3, 50), 300).astype(float)
    times[random.random(300) < 0.05] = np.nan
    groups = random.integers(0, random.integers(5, 200), 300)
    data = make_training_set(np.zeros(300), np.zeros(300), groups=groups, times=times)
    splits = [
        *make_folds(data, 5, seed),
        make_holdout(data, 0.1, seed),
        *Validation(method="time").build_splits(data),
    ]
    for training, held_out in splits:
        assert times[training].max() < times[held_out].min()
        assert not set(groups[training]) & set(groups[held_out])


@pytest.mark.parametrize("blocks", ["groups", "times"])
def test_target_statistic_ignores_the_labels_of_its_own_block_and_later_times(blocks):
    random, block_of_row = np.random.default_rng(0), np.arange(200) // 4
    extra = {blocks: block_of_row if blocks == "groups" else block_of_row.astype(float)}
    data = make_training_set(random.integers(0, 3, 200), random.normal(size=200), categories={0: 3}, **extra)
    is_changed = block_of_row == 20 if blocks == "groups" else block_of_row >= 20
    # The changes add up to zero, so that the prior stays the same.
    changed = data.target + is_changed * np.resize([5.0, -5.0], 200)

    def compute_statistic(target):
        problem = to_problem(replace(data, target=target), Context())
        order, block_indices = order_rows(problem, 0)
        return encode_target_statistics(
            problem, (0,), build_target_sums(problem, problem.weights, block_indices), order
        )[1][0]

    before, after = compute_statistic(data.target), compute_statistic(changed)
    is_unaffected = is_changed if blocks == "groups" else block_of_row <= 20
    assert after[is_unaffected] == pytest.approx(before[is_unaffected])
    assert after[~is_unaffected] != pytest.approx(before[~is_unaffected])


def test_bagging_samples_whole_groups():
    groups = np.arange(120) // 3
    data = make_training_set(np.arange(120), np.arange(120), groups=groups)
    forest = fit_ensemble(data, "random_forest", {"n_estimators": 1, "min_samples_leaf": 1})
    is_memorized = predict_targets(forest, data.values) == data.target
    assert is_memorized.tolist() == (forest.bagging.compute_counts(0) > 0)[groups].tolist()


def test_auto_in_time_order_learns_from_the_latest_rows():
    times = np.arange(500.0)
    data = make_training_set(times, times, times=times)
    # The folds' models saw no target above 400.
    params = {"estimators": [{"algorithm": "extra_trees"}]}
    [member] = fit_ensemble(data, "auto", params).estimators
    assert predict_targets(member.body.ensemble, [480])[0] == pytest.approx(480, abs=5)


def list_trees(ensemble):
    for estimator in ensemble.estimators:
        if isinstance(estimator.body, Member):
            yield from list_trees(estimator.body.ensemble)
        elif isinstance(estimator.body, tuple) and ensemble.bagging:
            yield from estimator.body


@pytest.mark.parametrize("algorithm", ["random_forest", "extra_trees", "bagging", "voting", "auto"])
def test_default_regression_leaf_never_holds_one_training_target(algorithm):
    values = np.random.default_rng(0).normal(size=(300, 3))
    data = make_training_set(values, np.sin(3 * values).sum(axis=1))
    ensemble = fit_ensemble(data, algorithm)
    leaf_values = np.concatenate([tree.values.ravel() for tree in list_trees(ensemble)])
    assert not np.isin(leaf_values.round(9), data.target.round(9)).any()
    assert not contains_training_rows(ensemble)
