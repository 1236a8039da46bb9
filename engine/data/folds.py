"""Train/validation splits. Every holdout and cross-validation fold in the engine comes from here.

Groups are never divided, and classes are stratified. If the rows have times, every split trains on earlier
rows and holds out later ones, so some rows may be on neither side. A split unit is a group, or a row if there
are no groups.
"""

from itertools import pairwise

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.problem import Problem
from engine.data.training_set import TrainingSet

# Independent of the job's seed, so that all models of one dataset are validated on the same folds.
COMMON_SEED = 0
# Folds in time order are rolling-origin windows: three cover the latest 60% of the rows.
TIME_WINDOW_COUNT, TIME_WINDOW_FRACTION = 3, 0.2
# Of the groups that have rows both before and inside a window, this fraction is held out.
SPANNING_GROUP_FRACTION = 0.3

FoldIndices = tuple[Ints, Ints]  # the training indices and the validation indices, both ascending


def make_folds(data: TrainingSet | Problem, n_folds: int, seed: int) -> list[FoldIndices]:
    """Return `n_folds` folds, or fewer if there are fewer rows, groups or time windows than that."""
    if windows := split_by_time(data, min(n_folds, TIME_WINDOW_COUNT), TIME_WINDOW_FRACTION):
        return windows
    unit_of_row, order = _shuffle_units(data, seed)
    fold_of_unit = np.empty(len(order), np.int64)
    fold_of_unit[order] = np.arange(len(order)) % n_folds
    fold_of_row = fold_of_unit[unit_of_row]
    masks = (fold_of_row == fold for fold in range(min(n_folds, len(order))))
    return [(np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)) for is_held_out in masks]


def make_holdout(data: TrainingSet | Problem, fraction: float, seed: int) -> FoldIndices:
    """Hold out `fraction` of the split units. With two or more units, each side gets at least one."""
    if windows := split_by_time(data, 1, fraction):
        return windows[0]
    unit_of_row, order = _shuffle_units(data, seed)
    n_test = min(max(round(fraction * len(order)), 1), len(order) - 1)
    is_test = np.zeros(len(order), bool)
    is_test[order[((np.arange(n_test) + 0.5) * len(order) / max(n_test, 1)).astype(np.int64)]] = True
    return np.flatnonzero(~is_test[unit_of_row]), np.flatnonzero(is_test[unit_of_row])


def split_by_time(data: TrainingSet | Problem, window_count: int, fraction: float) -> list[FoldIndices]:
    """Return consecutive windows of about `fraction` of the rows each, the latest first.

    A window's training rows are all earlier than its held-out rows, and share no group with them. Rows with
    equal times stay on one side, and a row with no time is on neither. The list is empty if the rows have no
    times, or if the times do not divide them.
    """
    if data.times is None:
        return []
    timestamps, counts = np.unique(data.times[~np.isnan(data.times)], return_counts=True)
    if len(timestamps) < 2:
        return []
    later_fractions = 1 - np.cumsum(counts)[:-1] / counts.sum()
    cutoffs = {timestamps[np.abs(later_fractions - fraction * (n + 1)).argmin()] for n in range(window_count)}
    starts = sorted(cutoffs, reverse=True)
    bounds = pairwise([np.inf, *starts])
    windows = [_split_window(data.times, data.groups, start, end) for end, start in bounds]
    return [(training, held_out) for training, held_out in windows if len(training) and len(held_out)]


def restrict_to_split(problem: Problem, split: FoldIndices) -> tuple[Problem, Ints]:
    """Return the problem without the rows that are on neither side, and the held-out rows' indices in it."""
    training, held_out = split
    if len(training) + len(held_out) == len(problem):
        return problem, held_out
    rows = np.union1d(training, held_out)
    return problem.take(rows), np.searchsorted(rows, held_out)


def zero_held_out_weights(problem: Problem, held_out: Ints) -> Floats:
    weights = problem.weights.copy()
    weights[held_out] = 0
    return weights


def order_rows(data: Problem, seed: int) -> tuple[Ints, Ints]:
    """Return the rows in the order in which their labels become known, and a block index for each row.

    The order is random unless the rows have times. Rows of one group, or else of one time, form a block and
    are adjacent.
    """
    random = np.random.default_rng(seed)
    keys = data.times if data.groups is None else data.groups
    if keys is None:
        return random.permutation(len(data)), np.arange(len(data))
    blocks = np.unique(keys, return_inverse=True)[1]
    first_times = np.full(blocks.max() + 1, np.nan)
    if data.times is not None:
        np.fmin.at(first_times, blocks, data.times)
    return np.lexsort((random.permutation(len(first_times))[blocks], first_times[blocks])), blocks


def count_split_units(data: TrainingSet | Problem) -> int:
    """Return the number of groups, or of rows if there are no groups."""
    return len(data) if data.groups is None else len(np.unique(data.groups))


def _split_window(times: Floats, groups: Ints | None, start: float, end: float) -> FoldIndices:
    """Hold out the times in (`start`, `end`]. A group on both sides of `start` keeps only one side's rows."""
    is_training, is_held_out = times <= start, (times > start) & (times <= end)
    if groups is not None:
        spanning = np.intersect1d(groups[is_training], groups[is_held_out])
        spanning = np.random.default_rng(COMMON_SEED).permutation(spanning)
        n_held_out = round(SPANNING_GROUP_FRACTION * len(spanning))
        is_training &= ~np.isin(groups, spanning[:n_held_out])
        is_held_out &= ~np.isin(groups, spanning[n_held_out:])
    return np.flatnonzero(is_training), np.flatnonzero(is_held_out)


def _shuffle_units(data: TrainingSet | Problem, seed: int) -> tuple[Ints, Ints]:
    """Return each row's split unit, and the units in random order, sorted by class for stratification."""
    if data.groups is None:
        unit_of_row, strata = np.arange(len(data)), data.target
    else:
        unit_of_row = np.unique(data.groups, return_inverse=True)[1]
        strata = np.bincount(unit_of_row, data.target) / np.bincount(unit_of_row)
    order = np.random.default_rng(seed).permutation(len(strata))
    if data.n_classes:
        order = order[np.argsort(strata[order], kind="stable")]
    return unit_of_row, order
