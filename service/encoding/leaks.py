"""Target leakage detection: a nearest-neighbor prediction of the target from each single feature."""

import numpy as np

from engine.arrays import Floats
from engine.data.training_set import TrainingSet
from service.tables.formatting import format_value

MIN_ROWS = 40
MAX_SAMPLE_ROWS = 10_000
# A feature is a leak if its error is at most this fraction of a constant prediction's error.
MAX_LEAK_ERROR_RATIO = 0.01
# Replaces infinity, and twice this replaces NaN, so that every difference is finite.
CLIP_BOUND = 2e307


def warn_of_leaks(data: TrainingSet) -> list[str]:
    if len(data) < MIN_ROWS:
        return []
    rows = np.random.default_rng(0).choice(len(data), min(len(data), MAX_SAMPLE_ROWS), replace=False)
    if data.groups is not None and data.schema.task != "ranking":
        # Rows of one group would predict each other's target from any feature that they share.
        rows = rows[np.sort(np.unique(data.groups[rows], return_index=True)[1])]
        if len(rows) < MIN_ROWS:
            return []
    target = data.target[rows]
    if data.n_classes:
        baseline_error = len(rows) - np.bincount(target.astype(np.int64)).max()
    else:
        target = target / (np.abs(target).max() or 1.0)
        baseline_error = np.square(target - target.mean()).sum()
    # With very few rows in the minority classes, a feature can separate them by chance.
    if baseline_error <= (MIN_ROWS / 4 if data.n_classes else 1e-20):
        return []
    return [
        f"Column {format_value(column.name)} alone predicts the target almost perfectly. If it is known only after the "
        "outcome, the model will do far worse than its metrics say: put it in `ignore`."
        for n, column in enumerate(data.schema.columns)
        if _compute_neighbor_error(data.values[:, n].take(rows), target, data.n_classes)
        <= MAX_LEAK_ERROR_RATIO * baseline_error
    ]


def _compute_neighbor_error(feature: Floats, target: Floats, n_classes: int) -> float:
    """Return the total error of predicting each row's target from its nearest neighbor in `feature`."""
    # The rows are shuffled, so ties need no stable order. With no NaN, the sort takes its vectorized path.
    finite = np.fmin(feature.astype(np.float64).clip(-CLIP_BOUND, CLIP_BOUND), 2 * CLIP_BOUND)
    order = np.argsort(finite)
    gaps, ordered = np.diff(finite[order]), target[order]
    errors = ordered[1:] != ordered[:-1] if n_classes else np.square(np.diff(ordered))
    inner = np.where(gaps[1:] < gaps[:-1], errors[1:], errors[:-1])
    return float(inner.sum()) + float(errors[0]) + float(errors[-1])
