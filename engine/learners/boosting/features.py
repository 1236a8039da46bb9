"""The features that boosting splits on, with target statistics in place of high-cardinality categories."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.data.binned_matrix import BinnedMatrix, BinningInput, build_binned_matrix
from engine.data.combinations import choose_combinations
from engine.data.folds import order_rows
from engine.data.problem import Problem
from engine.data.target_statistics import build_target_sums, encode_target_statistics
from engine.kernels.threads import map_parallel
from engine.learners.boosting.params import BoostingParams
from engine.learners.context import Context
from engine.model.derived import CategoryTable

# An ordered statistic is partly noise: finer bins cost time and gain nothing.
STATISTIC_BINS = 64


class BinnedFeatures(NamedTuple):
    matrix: BinnedMatrix
    statistics: tuple[CategoryTable, ...]
    directions: Array  # each feature's monotone constraint


def prepare_features(
    problem: Problem, weights: Floats, params: BoostingParams, context: Context
) -> BinnedFeatures:
    """Bin the features. Rows of weight zero are held out: no target statistic uses their targets."""
    constraints = params.monotone_constraints or {}
    directions = {feature: constraints.get(name, 0) for feature, name in enumerate(problem.names)}
    # A split on a date part, such as the weekday, would violate a monotone constraint on the date.
    excluded = {feature for feature, source in problem.part_sources.items() if directions[source]}
    usable = [int(feature) for feature in problem.usable if feature not in excluded]
    inputs = [
        BinningInput(
            feature,
            problem.values[:, feature],
            int(problem.n_categories[feature]),
            directions.get(feature, 0),
            params.max_bins,
            params.max_cat_threshold,
        )
        for feature in usable
        if problem.n_categories[feature] <= params.target_statistics_above
    ]
    n_features = problem.values.shape[1]
    encoded = _encode_target_statistics(problem, usable, weights, params, context)
    for _, columns in encoded:
        inputs += [
            BinningInput(n_features + index, column, max_bins=min(params.max_bins, STATISTIC_BINS))
            for index, column in enumerate(columns)
        ]
        n_features += len(columns)

    bin_weights = weights if params.weighted_bins and np.ptp(problem.weights) else None
    matrix = build_binned_matrix(inputs, bin_weights, params.bundle_features, context.threads)
    all_directions = np.array([directions.get(feature, 0) for feature in range(n_features)], np.int64)
    return BinnedFeatures(matrix, tuple(statistics for statistics, _ in encoded), all_directions)


def has_target_statistics(problem: Problem, params: BoostingParams) -> bool:
    return bool((problem.n_categories[problem.usable] > params.target_statistics_above).any())


def _encode_target_statistics(
    problem: Problem, usable: list[int], weights: Floats, params: BoostingParams, context: Context
) -> list[tuple[CategoryTable, Array]]:
    categories = [feature for feature in usable if problem.n_categories[feature]]
    large = [source for source in categories if problem.n_categories[source] > params.target_statistics_above]
    if not large:
        return []
    order, blocks = order_rows(problem, context.seed_for(-2))
    sums = build_target_sums(problem, weights, blocks)
    # Combinations are noisy features, which help only if many of the features have high cardinality.
    max_size = params.max_combination_size or (3 if 4 * len(large) >= len(usable) else 1)
    combinations = choose_combinations(problem, large, categories, max_size, sums, order)
    source_sets = [(source,) for source in large] + combinations
    return map_parallel(
        lambda sources: encode_target_statistics(problem, sources, sums, order), source_sets, context.threads
    )
