"""Partial dependence: the mean output as one column varies and the others keep their values."""

import numpy as np

from engine.arrays import Floats
from engine.evaluation.evaluation_set import EvaluationSet


def build_grid(eval_set: EvaluationSet, column: int, n_points: int) -> Floats:
    """Return values that occur in `column`: evenly spaced quantiles, or the most frequent categories.

    NaN is appended if the column has missing values.
    """
    values = eval_set.data.values[:, column].astype(np.float64)
    finite = values[np.isfinite(values)]
    points, counts = np.unique(finite, return_counts=True)
    if eval_set.data.schema.columns[column].kind == "category":
        points = np.sort(points[np.argsort(-counts, kind="stable")[:n_points]])
    elif len(points) > n_points:
        points = np.unique(np.quantile(finite, np.linspace(0, 1, n_points), method="nearest"))
    return np.append(points, np.nan) if np.isnan(values).any() else points


def compute_partial_dependence(eval_set: EvaluationSet, column: int, points: Floats) -> Floats:
    """Return the weighted mean outputs with `column` set to each of `points`, as [points, outputs]."""
    values = eval_set.data.values.astype(np.float64)
    means = np.empty((len(points), eval_set.predictor.ensemble.n_outputs))
    for mean, point in zip(means, points, strict=True):
        values[:, column] = point
        mean[:] = np.average(eval_set.predict_outputs(values), axis=0, weights=eval_set.data.weights)
    return means
