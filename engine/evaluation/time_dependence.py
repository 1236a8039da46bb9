"""Checks for dependence between rows that are close in time, which makes random folds optimistic."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Floats, Ints
from engine.data.folds import COMMON_SEED, count_split_units, make_holdout
from engine.data.training_set import TrainingSet
from engine.inference.predictor import Predictor
from engine.learners.context import Context
from engine.learners.registry import fit, resolve

MIN_ROW_COUNT, MIN_TIMESTAMP_COUNT, MAX_MISSING_FRACTION = 100, 4, 0.5
MAX_SAMPLE_CELLS, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 400_000, 2_000, 20_000
# A sample consists of this many runs of consecutive rows, so that neighbors stay neighbors.
SAMPLE_RUN_COUNT = 20
LATEST_FRACTION = 0.3
PROBE_PARAMS = {
    "preset": "lightgbm",
    "n_estimators": 50,
    "learning_rate": 0.15,
    "max_leaves": 16,
    "min_samples_leaf": 5,
    "reg_lambda": 1.0,
    "max_bins": 128,
}
# Of the squared error. An effect must reach both its minimum size and its number of standard errors.
MIN_ERROR_RATIO, MIN_ERROR_Z_SCORE = 1.1, 3.0
MIN_AUTOCORRELATION, MIN_AUTOCORRELATION_Z_SCORE = 0.2, 4.0
MIN_DRIFT_VARIANCE_FRACTION, MAX_UNSORTED_FRACTION = 0.03, 0.1


class TimeProbe(NamedTuple):
    is_worse_on_later_rows: bool
    # A larger model than the probe can exploit whatever correlation the probe leaves between neighbors.
    has_correlated_errors: bool


def probe_time_dependence(data: TrainingSet, times: Floats, context: Context) -> TimeProbe | None:
    """Test whether random folds are optimistic. Return None if there are too few rows or times to tell.

    Two small models predict the same late rows, from equally many training rows. One learns from the other
    late rows too, as under random folds, and one only from earlier rows.
    """
    has_time = ~np.isnan(times)
    if len(data) < MIN_ROW_COUNT or has_time.mean() < 1 - MAX_MISSING_FRACTION:
        return None
    rows = _sample_runs(times, data.values.shape[1])
    sample, times = replace(data.take(rows), times=None), times[rows]
    timestamps, counts = np.unique(times, return_counts=True)
    if len(timestamps) < MIN_TIMESTAMP_COUNT:
        return None
    is_late = times > timestamps[np.abs(1 - counts.cumsum()[:-1] / len(times) - LATEST_FRACTION).argmin()]
    training, held_out = make_holdout(sample, 0.4, COMMON_SEED)
    # Without groups, every early row can be trained on.
    earlier = np.flatnonzero(~is_late) if sample.groups is None else training[~is_late[training]]
    test_rows = held_out[is_late[held_out]]
    size = min(len(earlier), len(training))
    if min(size, len(test_rows)) < MIN_ROW_COUNT // 10:
        return None
    random = np.random.default_rng(0)
    interpolated, forecast = (
        _compute_residuals(sample, np.sort(random.choice(pool, size, replace=False)), test_rows, context)
        for pool in (training, earlier)
    )
    mixed, future = (np.square(residuals).sum(axis=1) for residuals in (interpolated, forecast))
    ratio = float(future.mean() / max(mixed.mean(), 1e-12))
    excess = future - mixed
    is_significant = excess.mean() > MIN_ERROR_Z_SCORE * excess.std() / len(excess) ** 0.5
    neighbors = find_neighbors(test_rows, sample.take(test_rows).groups)
    autocorrelation = measure_autocorrelation(interpolated, neighbors)
    return TimeProbe(bool(is_significant and ratio >= MIN_ERROR_RATIO), autocorrelation is not None)


def has_drifting_target(data: TrainingSet, times: Floats) -> bool:
    """Return whether the target's mean differs between the halves of `times`.

    Random folds then inflate the AUC and R2 of a model that can infer the time of a row.
    """
    rows = _sample_runs(times, 1)
    target = data.target[rows] / (1 if data.n_classes else np.abs(data.target).max() or 1)
    centered = subtract_outputs(target, np.zeros((len(rows), data.n_classes or 1)), data.n_classes > 0)
    centered -= centered.mean(axis=0)
    explained = np.square(centered[: len(rows) // 2].mean(axis=0)).sum()
    minimum = max(MIN_DRIFT_VARIANCE_FRACTION, MIN_AUTOCORRELATION_Z_SCORE**2 / count_split_units(data))
    return bool(explained > minimum * centered.var(axis=0).sum())


def is_sorted(times: Floats) -> bool:
    """Return whether nearly all steps go one way, as in a table that is sorted by time or by entity and time."""
    steps = np.diff(times[~np.isnan(times)])
    ascending_count, descending_count = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    unsorted_count = min(ascending_count, descending_count)
    return bool(unsorted_count <= MAX_UNSORTED_FRACTION * (ascending_count + descending_count))


def measure_autocorrelation(residuals: Floats, is_neighbor: Bools) -> float | None:
    """Return the lag-1 correlation of `residuals` [rows, outputs], or None if it is small or due to chance.

    `is_neighbor` says for each row but the last whether it counts as a neighbor of the next.
    """
    if np.count_nonzero(is_neighbor) < 3:
        return None
    # Clipped, so that two adjacent outliers do not decide it.
    clipped = residuals.clip(*np.quantile(residuals, [0.01, 0.99], axis=0))
    centered = clipped - clipped.mean(axis=0)
    centered /= np.abs(centered).max() or 1.0
    products = (centered[1:] * centered[:-1]).sum(axis=1)[is_neighbor]
    if products.sum() <= MIN_AUTOCORRELATION_Z_SCORE * np.linalg.norm(products - products.mean()):
        return None
    correlation = float(products.mean() / np.square(centered).sum(axis=1).mean())
    return correlation if correlation >= MIN_AUTOCORRELATION else None


def find_neighbors(rows: Ints, groups: Ints | None) -> Bools:
    """Return whether each of the ascending `rows` directly precedes the next, and is in another group."""
    return (np.diff(rows) == 1) & (True if groups is None else np.diff(groups) != 0)


def subtract_outputs(target: Floats, outputs: Floats, is_classification: bool) -> Floats:
    """Return residuals [rows, outputs]. A class is compared as a one-hot vector."""
    return (
        target[:, None] == np.arange(outputs.shape[1]) if is_classification else target[:, None]
    ) - outputs


def _sample_runs(times: Floats, column_count: int) -> Ints:
    """Return rows in time order. Rows of one time are shuffled, since their order says nothing of time."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~np.isnan(times)))
    rows = rows[np.argsort(times[rows], kind="stable")]
    size = int(np.clip(MAX_SAMPLE_CELLS // column_count, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    if len(rows) <= size:
        return rows
    return np.concatenate([run[: size // SAMPLE_RUN_COUNT] for run in np.array_split(rows, SAMPLE_RUN_COUNT)])


def _compute_residuals(data: TrainingSet, training: Ints, test_rows: Ints, context: Context) -> Floats:
    if not data.n_classes:
        # A rate or a grade is probed as a plain regression, on a scale whose squares cannot overflow.
        target = data.target if data.offset is None else data.target / np.exp(data.offset)
        schema = replace(data.schema, task="regression", exposure=None)
        data = replace(data, schema=schema, target=target / (np.abs(target).max() or 1.0), offset=None)
    config = resolve("gradient_boosting", PROBE_PARAMS, data.schema, len(training))
    ensemble = fit(config, data.take(training), Context(threads=context.threads))
    outputs = Predictor(ensemble, data.values.shape[1]).predict(data.values[test_rows])
    return subtract_outputs(data.target[test_rows], outputs, data.n_classes > 0)
