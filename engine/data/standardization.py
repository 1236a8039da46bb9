"""Standardization of numeric features, for the linear and nearest-neighbor learners."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Floats, Ints
from engine.data.problem import Problem
from engine.errors import InvalidDataError
from engine.kernels.jit import kernel
from engine.model.ranges import compute_bounds


class StandardizedFeatures(NamedTuple):
    values: Floats  # 0 where a value is missing
    has_missing: Bools  # for each column
    centers: Floats
    scales: Floats
    bounds: Floats  # [lower and upper, columns]


def standardize_features(problem: Problem, features: Ints) -> StandardizedFeatures:
    """Scale each of `features` to a weighted mean of 0 and variance of 1. Infinity is clipped to `bounds`."""
    is_all = np.array_equal(features, np.arange(problem.values.shape[1]))
    values = np.array(
        problem.values if is_all else problem.values.take(features, axis=1), np.float64, order="C"
    )
    low, high = np.full(len(features), np.inf), np.full(len(features), -np.inf)
    _find_extremes(values, low, high)
    low[low > high] = high[low > high] = 0
    if (too_wide := np.flatnonzero(high / 2 - low / 2 > np.finfo(float).max / 2)).size:
        raise InvalidDataError(
            f"The numbers in '{problem.names[features[too_wide[0]]]}' span too wide a range to standardize. "
            "Rescale them, or use a tree-based algorithm."
        )
    bounds = compute_bounds(low, high)
    np.clip(values, *bounds, out=values)
    # Shifted by the minimum, so that a constant is exactly 0, and scaled, so that no square overflows.
    spans = np.where(high - low > np.finfo(float).tiny, high - low, 1.0)
    present, absent, total, squares = sums = np.zeros((4, len(features)))
    _sum_scaled(values, np.require(problem.weights, np.float64, ["C", "W"]), low, 1 / spans, sums)
    mass = np.where(present > 0, present, 1.0)
    shifts = total / mass
    stds = np.sqrt(np.maximum(squares / mass - shifts**2, 0))
    centers, scales = (low + shifts * spans, np.where(stds * spans > np.finfo(float).tiny, stds * spans, 1.0))
    _rescale(values, centers, 1 / scales)
    return StandardizedFeatures(values, absent > 0, centers, scales, bounds)


@kernel
def _find_extremes(values: Floats, low: Floats, high: Floats) -> None:
    for row in range(len(values)):
        for column in range(len(low)):
            value = values[row, column]
            low[column] = value if -np.inf < value < low[column] else low[column]
            high[column] = value if high[column] < value < np.inf else high[column]


@kernel
def _sum_scaled(values: Floats, weights: Floats, low: Floats, factors: Floats, sums: Floats) -> None:
    present, absent, total, squares = sums[0], sums[1], sums[2], sums[3]
    for row in range(len(values)):
        x, weight = values[row], weights[row]
        for column in range(len(low)):
            is_finite = abs(x[column]) < np.inf
            value = (x[column] - low[column]) * factors[column] if is_finite else 0.0
            present[column] += weight if is_finite else 0.0
            absent[column] += 0.0 if is_finite else weight
            total[column] += weight * value
            squares[column] += weight * value * value


@kernel
def _rescale(values: Floats, centers: Floats, factors: Floats) -> None:
    for row in range(len(values)):
        x = values[row]
        for column in range(len(centers)):
            is_finite = abs(x[column]) < np.inf
            x[column] = (x[column] - centers[column]) * factors[column] if is_finite else 0.0
