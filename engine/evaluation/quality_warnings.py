"""Warnings about model quality, derived from out-of-sample predictions."""

from dataclasses import replace

import numpy as np

from engine.arrays import Floats, Ints
from engine.evaluation.sampling import sample_indices
from engine.evaluation.time_dependence import (
    find_neighbors,
    is_sorted,
    measure_autocorrelation,
    subtract_outputs,
)
from engine.metrics.metric_set import Metrics, MetricSet
from engine.metrics.predictions import LabeledPredictions

MIN_Z_SCORE = 2.0
BATCH_COUNT, MAX_ROW_COUNT = 20, 50_000
# An improvement on the baseline's loss by this fraction needs no significance test.
CLEAR_IMPROVEMENT = 0.2


def warn_about_baseline(labeled: LabeledPredictions, metrics: Metrics, metric_set: MetricSet) -> list[str]:
    """Return a warning unless the model beats the best constant prediction by more than chance would."""
    name = metric_set.main_metric
    value, baseline = metrics[name], metrics["baseline"][name]
    if value is None or baseline is None or not np.ptp(labeled.target):
        return []
    comparison = f"its {name} is {value:.4g} and the baseline's is {baseline:.4g}"
    if metric_set.task == "classification" and _has_significant_auc(labeled, metrics["roc_auc"]):
        if value < baseline:
            return []
        return [
            f"The model's probabilities are no better than its baseline, a constant prediction: {comparison}. "
            "It separates the classes, but is overconfident. Use larger leaves, or the algorithm auto."
        ]
    if metric_set.task != "ranking" and value < (1 - CLEAR_IMPROVEMENT) * baseline:
        return []
    if _has_significant_gain(labeled, metric_set):
        return []
    return [
        f"The model is no better than its baseline, a constant prediction, beyond chance: {comparison}. "
        "Check that the labels belong to these rows and that the features can predict them."
    ]


def warn_about_row_order(labeled: LabeledPredictions, rows: Ints, is_classification: bool) -> list[str]:
    """Return a warning if the errors of neighboring rows are correlated. `rows` are their ascending indices."""
    rows = rows[:MAX_ROW_COUNT]
    ordered = labeled.take(np.arange(len(rows)))
    steps = np.diff(ordered.target)
    # Sorting a table by its target correlates the errors, but tells a model nothing.
    if is_classification and np.count_nonzero(steps) < 2 * ordered.outputs.shape[1]:
        return []
    if not is_classification and is_sorted(ordered.target):
        return []
    residuals = subtract_outputs(ordered.target, ordered.outputs, is_classification)
    correlation = measure_autocorrelation(residuals, find_neighbors(rows, ordered.groups))
    if correlation is None:
        return []
    return [
        f"The errors of neighboring rows are correlated ({correlation:.2f}), so the metrics of a random split "
        "may overstate the accuracy on new rows. If the rows are in time order, use validation: time, as "
        '{"method": "time"}; if neighbors share an entity or a location, set `group`.'
    ]


def _has_significant_auc(labeled: LabeledPredictions, auc: float | None) -> bool:
    """Test against the Mann-Whitney variance of each class against the rest."""
    target, weights = labeled.target.astype(np.int64), labeled.unit_weights
    # Effective sample sizes, which weights and copied rows reduce.
    sums, squares = np.bincount(target, weights), np.bincount(target, np.square(weights))
    sums, squares = sums[squares > 0], squares[squares > 0]
    with np.errstate(all="ignore"):
        variances: Floats = (squares / sums**2 + (squares.sum() - squares) / (1 - sums) ** 2) / 12
    variance = variances[0] if len(variances) == 2 else variances.mean() / (len(variances) - 1)
    # Predictions pooled over folds vary more than one model's, hence the extra standard error.
    return auc is not None and bool(auc - 0.5 > (MIN_Z_SCORE + 1) * np.sqrt(variance))


def _has_significant_gain(labeled: LabeledPredictions, metric_set: MetricSet) -> bool:
    """Estimate the standard error of the gain from its spread over batches of rows or groups."""
    labeled = labeled.take(sample_indices(len(labeled), MAX_ROW_COUNT, labeled.groups))
    constant = replace(labeled, outputs=metric_set.predict_constant(labeled))
    groups = labeled.groups
    units = np.arange(len(labeled)) if groups is None else np.unique(groups, return_inverse=True)[1]
    batch_of_row = np.random.default_rng(0).permutation(units.max() + 1)[units] % BATCH_COUNT
    batches = [np.flatnonzero(batch_of_row == batch) for batch in np.unique(batch_of_row)]
    compute_loss = metric_set.compute_loss
    gains = np.array(
        [compute_loss(constant.take(rows)) - compute_loss(labeled.take(rows)) for rows in batches]
    )
    gains /= np.abs(gains).max() or 1.0
    return len(gains) > 1 and bool(gains.mean() > MIN_Z_SCORE * gains.std(ddof=1) / len(gains) ** 0.5)
