import numpy as np
import pytest

from engine.data.binned_matrix import BinningInput, build_binned_matrix
from engine.data.binning import fit_bins
from engine.data.folds import make_folds, make_holdout
from engine.data.target_statistics import build_target_sums, encode_target_statistics
from engine.learners.context import Context
from engine.learners.registry import to_problem
from tests.engine.learners.training import make_training_set

RANDOM = np.random.default_rng


@pytest.mark.parametrize("max_bins", [2, 3, 100, 255, None])
def test_encode_matches_searchsorted(max_bins):
    column = np.append(RANDOM(0).normal(size=1000).round(2), [np.inf, -np.inf, np.nan])
    bins = fit_bins(column, max_bins)
    expected = np.where(np.isnan(column), bins.n_bins, np.searchsorted(bins.edges, column))
    assert np.array_equal(bins.encode(column), expected)
    assert bins.n_bins == pytest.approx(max_bins or len(set(column)) - 1, rel=0.1)


def test_fit_bins_gives_a_frequent_value_one_bin_and_balances_the_others():
    column = np.append(np.zeros(9000), RANDOM(0).normal(size=1000))
    counts = np.bincount(fit_bins(column, 21).encode(column))
    assert len(counts) == 21
    assert 9000 <= counts.max() <= 9050
    assert np.sort(counts)[-2] <= 75


def test_weighted_bins_hold_equal_weight():
    column = RANDOM(0).random(5000)
    weights = np.where(column > 0.9, 50.0, 1.0)
    totals = np.bincount(fit_bins(column, 10, weights).encode(column), weights)
    np.testing.assert_allclose(totals, weights.sum() / 10, 0.03)


def test_a_rare_value_in_a_large_column_gets_a_bin():
    column = np.zeros(1_000_000, np.float32)
    column[123_456] = 1
    assert fit_bins(column, 255).edges.tolist() == [0.5]


def test_only_exclusive_columns_are_bundled():
    codes = RANDOM(0).integers(0, 30, (3000, 2))
    columns = [*np.eye(30)[codes[:, 0]].T, *np.eye(30)[codes[:, 1]].T, RANDOM(0).random(3000)]
    bundled = build_binned_matrix(
        [BinningInput(index, column) for index, column in enumerate(columns)], None, True, 1
    )
    assert len(bundled.by_column) <= 6
    for segment in bundled.segments[bundled.segments["common_bin"] >= 0]:
        assert np.array_equal(
            bundled.by_column[segment["column"]] == segment["bin_offset"] + 1, columns[segment["feature"]]
        )


def test_a_target_statistic_sees_only_earlier_training_rows():
    problem = to_problem(make_training_set([0, 0, 0, 1, 0], [3, 6, 9, 2, 1000], categories={0: 2}), Context())
    statistics, (means, counts) = encode_target_statistics(
        problem,
        (0,),
        build_target_sums(problem, np.array([1.0, 1, 1, 1, 0]), np.arange(5)),
        np.array([2, 4, 0, 1, 3]),
    )
    assert means == pytest.approx([(5 + 9) / 2, (5 + 9 + 3) / 3, 5, 5, (5 + 18) / 4])
    assert counts.tolist() == [2, 2, 2, 0, 3]
    assert statistics.values.tolist() == [[5.75, 3], [3.5, 1], [5, 0]]


def test_folds_are_stratified_and_never_divide_a_group():
    labels = np.arange(200) % 10 == 0
    data = make_training_set(labels, labels, "classification")
    assert [labels[held_out].sum() for _, held_out in make_folds(data, 5, 0)] == [4] * 5
    assert labels[make_holdout(data, 0.25, 0)[1]].sum() == 5
    groups = np.arange(200) // 7
    for rows, held_out in make_folds(
        make_training_set(labels, labels, "classification", groups=groups), 5, 0
    ):
        assert not set(groups[rows]) & set(groups[held_out])
        assert len(rows) + len(held_out) == 200
