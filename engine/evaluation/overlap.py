"""Rows of an evaluation set that a model was trained on."""

import numpy as np

from engine.arrays import Bools
from engine.data.copies import find_copies
from engine.data.row_hashes import hash_labeled_rows
from engine.data.training_set import TrainingSet

# A smaller overlap is counted, but does not move a metric.
MIN_WARNING_FRACTION = 0.01
MIN_Z_SCORE = 4.0


def find_training_rows(data: TrainingSet, training: TrainingSet) -> Bools:
    """Return whether each row of `data` has the features and the label of a row of `training`.

    The result is all False if chance explains the matches. A new row matches by chance about as often as a
    training row matches another, unless the training rows are copies of one another.
    """
    hashes, counts = np.unique(hash_labeled_rows(training.values, training.target), return_counts=True)
    is_match = np.isin(hash_labeled_rows(data.values, data.target), hashes)
    chance = counts[counts > 1].sum() / len(training)
    if not is_match.any() or not chance or find_copies(training) is not None:
        return is_match
    standard_error = np.sqrt(chance * (1 - chance) * (1 / len(data) + 2 / len(training)))
    return is_match & (is_match.mean() > chance + MIN_Z_SCORE * standard_error)


def warn_about_overlap(is_training_row: Bools, *, is_lower_bound: bool = False) -> list[str]:
    count = int(is_training_row.sum())
    if not count or (not is_lower_bound and count < MIN_WARNING_FRACTION * len(is_training_row)):
        return []
    return [
        f"{'At least ' if is_lower_bound else ''}{count:,} of these {len(is_training_row):,} rows are training rows "
        "of the model, so its metrics on them are too good. Remove them, and evaluate again."
    ]
