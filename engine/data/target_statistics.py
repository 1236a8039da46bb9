"""Ordered target statistics (Prokhorenkova et al., 2018), for categories and their combinations.

A training row is encoded from the rows before it, in time order or else a random one. It sees neither its own
label nor those of its block: the rows of its group, or else of its time.
Later rows, held-out ones too, are encoded from all the training rows.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.data.problem import Problem
from engine.kernels.jit import kernel
from engine.model.derived import CategoryTable

# The weight of the prior (the overall mean), in rows of average weight.
PRIOR_WEIGHT = 1.0

Combination = tuple[int, ...]


class TargetSums(NamedTuple):
    """Each row's contribution to its category. A statistic is sum(totals) / sum(weights)."""

    totals: Floats  # [statistics, rows]
    weights: Floats  # zero for held-out rows
    blocks: Ints

    @property
    def prior(self) -> Floats:
        return np.asarray(self.totals.sum(axis=1) / self.weights.sum())


def build_target_sums(problem: Problem, weights: Floats, blocks: Ints) -> TargetSums:
    if problem.n_classes > 2:
        return TargetSums(
            (problem.target == np.arange(problem.n_classes)[:, None]) * weights, weights, blocks
        )
    exposure = 1.0 if problem.offset is None else np.exp(problem.offset - problem.offset.max())
    return TargetSums((problem.target * weights)[None], weights * exposure / np.mean(exposure), blocks)


def compute_keys(problem: Problem, sources: Combination, rows: Ints | slice = slice(None)) -> Array:
    keys = np.zeros(1, np.int64)
    for source in sources:
        digits = np.nan_to_num(problem.values[rows, source] + 1).astype(np.int64)
        keys = keys * (problem.n_categories[source] + 1) + digits
    return keys


def factorize_keys(keys: Array) -> tuple[Array, Array]:
    """Return the distinct `keys` in ascending order, and each row's index among them."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_seen = np.bincount(keys) > 0
    return np.flatnonzero(is_seen), (is_seen.cumsum() - 1)[keys]


def sum_within_block(key_of_row: Array, blocks: Ints, values: Array) -> Array:
    """Return for each row the sum of `values` over the rows that share its key and its block."""
    pair_of_row = factorize_keys(key_of_row * (blocks.max() + 1) + blocks)[1]
    return np.bincount(pair_of_row, values)[pair_of_row]


def encode_target_statistics(
    problem: Problem, sources: Combination, sums: TargetSums, order: Ints
) -> tuple[CategoryTable, Array]:
    """Return the lookup table for inference, and the training features [table width, rows]."""
    keys, key_of_row = factorize_keys(compute_keys(problem, sources))
    is_training, n_means = sums.weights > 0, len(sums.totals)
    table = np.zeros((len(keys) + 1, n_means + 1))
    features = np.empty((n_means + 1, len(key_of_row)))
    for index, prior in enumerate(sums.prior):
        state = np.tile([prior * PRIOR_WEIGHT, PRIOR_WEIGHT], (len(table), 1))
        totals = sums.totals[index]
        _compute_running_means(key_of_row, order, sums.blocks, totals, sums.weights, state, features[index])
        table[:, index] = state[:, 0] / state[:, 1]
    table[:, -1] = np.bincount(key_of_row[is_training], minlength=len(table))
    # A new row is not counted in its category, so a training row counts neither itself nor its group.
    excluded = 1 if problem.groups is None else sum_within_block(key_of_row, sums.blocks, is_training)
    features[-1] = table[key_of_row, -1] - excluded
    features[:, ~is_training] = table[key_of_row[~is_training]].T

    names = ("mean",) if n_means == 1 else tuple(f"share of class {label}" for label in range(n_means))
    radices = tuple(int(problem.n_categories[source]) + 1 for source in sources)
    return CategoryTable(sources, radices, keys, table, (*names, "count")), features


@kernel
def _compute_running_means(
    key_of_row: Array,
    order: Array,
    blocks: Ints,
    totals: Floats,
    weights: Floats,
    sums: Floats,
    means: Floats,
) -> None:
    block_start = 0
    for index in range(len(order)):
        row = order[index]
        means[row] = sums[key_of_row[row], 0] / sums[key_of_row[row], 1]
        if index + 1 == len(order) or blocks[order[index + 1]] != blocks[row]:
            for member in range(block_start, index + 1):
                row = order[member]
                sums[key_of_row[row], 0] += totals[row]
                sums[key_of_row[row], 1] += weights[row]
            block_start = index + 1
