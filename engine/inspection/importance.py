"""Feature importance by impurity, by permutation and by SHAP values."""

from collections.abc import Sequence
from itertools import batched

import numpy as np

from engine.arrays import Floats
from engine.data.training_set import TrainingSet
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.sampling import COST_BUDGET, sample_dataset
from engine.inference.cost import estimate_row_cost
from engine.inspection.feature_usage import (
    add_to_sources,
    count_all_features,
    find_used_features,
    iterate_derived_reversed,
)
from engine.inspection.shap.explainer import ShapExplainer
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Ensemble, Member

BATCH_ELEMENTS = 1 << 21
MAX_PERMUTED_ROWS = 30_000
MIN_ROWS = 50
TARGET_ROWS = 300
MAX_ROWS = 2_000
MAX_REPEATS = 5
MAX_SHAP_VALUES = 1 << 23


def compute_impurity_importance(ensemble: Ensemble, n_features: int) -> Floats:
    """Return each feature's fraction of the split gains; all zero if there are none.

    An independent estimator's gains are normalized to sum to its weight. Boosting rounds are not normalized,
    since late rounds reduce the loss little.
    """
    gains = np.zeros(count_all_features(ensemble, n_features))
    for estimator in ensemble.estimators:
        body = estimator.body
        if isinstance(body, Member):
            scale = 1.0 if body.mixing is None else np.abs(body.mixing).sum()
            gains += abs(estimator.weight) * scale * compute_impurity_importance(body.ensemble, len(gains))
        elif isinstance(body, tuple):
            raw = np.zeros(len(gains))
            for tree in body:
                raw += np.bincount(tree.splits["feature"], np.maximum(tree.splits["gain"], 0), len(gains))
            gains += abs(estimator.weight) * _normalize_sum(raw) if ensemble.independent else raw
    for derived, columns in iterate_derived_reversed(ensemble, n_features):
        if isinstance(derived, Member):
            member_importance = compute_impurity_importance(derived.ensemble, columns.start)
            gains[: columns.start] += gains[columns].sum() * member_importance
        else:
            add_to_sources(derived, columns, gains)
    return _normalize_sum(gains[:n_features])


def _normalize_sum(values: Floats) -> Floats:
    return values / (float(values.sum()) or 1.0)


def compute_permutation_losses(
    subset: EvaluationSet, metric_set: MetricSet, repeats: int, threads: int = 1
) -> Floats:
    """Return the increase in loss when one column is permuted, as [columns, repeats]."""
    values = subset.data.values
    n_rows, n_columns = values.shape
    random = np.random.default_rng(0)
    orders = [random.permutation(n_rows) for _ in range(repeats)]
    columns = np.flatnonzero(find_used_features(subset.predictor.ensemble, n_columns))
    tasks = [(column, repeat) for column in columns for repeat in range(repeats)]
    baseline = metric_set.compute_loss(subset.predict_labeled(threads))
    increases = np.zeros((n_columns, repeats))
    batch_size = max(1, min(BATCH_ELEMENTS // values.size, len(tasks)))
    copies = np.tile(np.ascontiguousarray(values), (batch_size, 1, 1))
    for batch in batched(tasks, batch_size, strict=False):
        for copy, (column, repeat) in zip(copies, batch, strict=False):
            copy[:, column] = values[orders[repeat], column]
        outputs = subset.predict_outputs(copies[: len(batch)].reshape(-1, n_columns), threads)
        for copy, output, (column, repeat) in zip(copies, np.split(outputs, len(batch)), batch, strict=False):
            labeled = LabeledPredictions.from_data(subset.data, output)
            increases[column, repeat] = metric_set.compute_loss(labeled) - baseline
            copy[:, column] = values[:, column]
    return increases


def estimate_permutation_cost(ensemble: Ensemble, n_columns: int) -> int:
    """Return the cost per row of permuting each column once."""
    n_used = max(int(find_used_features(ensemble, n_columns).sum()), 1)
    return n_used * (estimate_row_cost(ensemble) + n_columns)


def sample_permutation_losses(
    eval_set: EvaluationSet, metric_set: MetricSet, fraction: float = 1.0
) -> tuple[int, Floats]:
    """Return the sample size and the permutation losses of a row sample that costs `fraction` of `COST_BUDGET`."""
    n_columns = eval_set.data.values.shape[1]
    target_rows = max(MAX_PERMUTED_ROWS // n_columns, TARGET_ROWS)
    row_cost = estimate_permutation_cost(eval_set.predictor.ensemble, n_columns)
    max_rows = min(target_rows, COST_BUDGET // row_cost)
    sample = eval_set.sample_rows(max(2, int(fraction * np.clip(max_rows, MIN_ROWS, MAX_ROWS))))
    repeats = int(np.clip(fraction * max_rows // len(sample.data), 1, MAX_REPEATS))
    return len(sample.data), compute_permutation_losses(sample, metric_set, repeats)


def compute_mean_and_error(fold_losses: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Return each column's mean loss over all folds and repeats, and its standard error (NaN for a single loss)."""
    losses = np.concatenate(fold_losses, axis=1)
    n_losses = losses.shape[1]
    with np.errstate(all="ignore"):
        error = losses.std(axis=1, ddof=1) / np.sqrt(n_losses) if n_losses > 1 else losses[:, 0] * np.nan
        return losses.mean(axis=1), error


def compute_shap_importance(explainer: ShapExplainer, data: TrainingSet) -> tuple[int, Floats]:
    """Return the sample size, and each column's mean absolute SHAP value over rows and scores."""
    values_per_row = data.values.shape[1] * (data.n_classes or 1)
    max_rows = min(COST_BUDGET // explainer.cost_per_row, MAX_SHAP_VALUES // values_per_row)
    data = data.take(sample_dataset(data, int(np.clip(max_rows, MIN_ROWS, MAX_ROWS))))
    magnitudes = np.abs(explainer.explain(data.values, data.offset).features).mean(axis=2)
    return len(data), np.average(magnitudes, axis=0, weights=data.weights)
