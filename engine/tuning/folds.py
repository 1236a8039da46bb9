"""The rows that a search may use, and the folds on which it scores every trial."""

from dataclasses import replace

import numpy as np

from engine.arrays import Ints
from engine.data.folds import TIME_WINDOW_FRACTION, FoldIndices, count_split_units, make_folds, split_by_time
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError
from engine.evaluation.validation import Validation

MIN_ROWS, MIN_GROUPS = 10, 4
MIN_ROWS_TO_HOLD_OUT, MIN_GROUPS_TO_HOLD_OUT = 25, 8
# (maximum rows, folds, folds used). Fewer rows make a score noisier and another fold cheaper.
FOLDS_BY_ROWS = ((1_000, 8, 8), (3_000, 6, 6), (10_000, 6, 4), (50_000, 6, 2), (np.inf, 6, 1))
FOLD_SEED = 1


def drop_features(data: TrainingSet) -> TrainingSet:
    """Return `data` without its feature columns, so that taking rows copies little."""
    return replace(data, values=data.values[:, :0])


def choose_final_validation(requested: Validation, labels: TrainingSet) -> Validation:
    """Return the final model's validation. Folds and bags use every row, so they cannot exclude any from the search."""
    if requested.method not in ("auto", "cross_validation", "out_of_bag"):
        return requested
    can_hold_out = len(labels) >= MIN_ROWS_TO_HOLD_OUT and count_split_units(labels) >= MIN_GROUPS_TO_HOLD_OUT
    if can_hold_out and labels.times is not None:
        return Validation(method="time", column=labels.strategy.time_column)
    return Validation(method="holdout" if can_hold_out else "none")


def select_search_rows(requested: Validation, labels: TrainingSet) -> Ints:
    splits = choose_final_validation(requested, labels).build_splits(labels)
    return splits[-1][0] if splits else np.arange(len(labels))


def build_search_splits(requested: Validation, searched: TrainingSet) -> list[FoldIndices]:
    if len(searched) < MIN_ROWS or count_split_units(searched) < MIN_GROUPS:
        raise InvalidDataError(
            f"`tune` needs at least {MIN_ROWS} rows, and {MIN_GROUPS} groups if there are any, besides "
            "those held out for validation. Train without it, or with the validation method none."
        )
    n_folds, n_used = next(counts for max_rows, *counts in FOLDS_BY_ROWS if len(searched) <= max_rows)
    if requested.method == "time" and not split_by_time(searched, 1, TIME_WINDOW_FRACTION):
        raise InvalidDataError(
            "`tune` needs at least three different times: to learn from, to choose by, and to validate on. "
            "Validate by another column, or by another method."
        )
    if requested.method == "cross_validation":
        n_folds = n_used = requested.apply_defaults().folds or n_folds
    return make_folds(searched, n_folds, FOLD_SEED)[:n_used]


def list_pruning_steps(n_splits: int) -> list[int]:
    """Return the number of folds evaluated at each pruning step. Even counts keep two threads busy."""
    if n_splits <= 2:
        return list(range(1, n_splits + 1))
    return [2**power for power in range(1, (n_splits - 1).bit_length())] + [n_splits]
