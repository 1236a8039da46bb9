"""The design matrix of a linear model: an intercept, standardized numbers, and indicators."""

from typing import Any

import numpy as np
from scipy import sparse

from engine.arrays import Floats
from engine.data.problem import Problem
from engine.data.standardization import standardize_features
from engine.model.baselines import Linear


class DesignMatrix:
    """X has the numeric features, indicators for categories and missing values, and a column of ones."""

    def __init__(self, problem: Problem) -> None:
        self._features, self._weights = problem.usable, problem.weights
        n_categories = problem.n_categories[problem.usable]
        self._is_number = n_categories == 0
        self._standard = standardize_features(problem, problem.usable[self._is_number])
        self._numbers = self._standard.values

        # Each feature's categories, and after them its missing values.
        self._starts = np.append(0, np.cumsum(n_categories + 1))
        codes = problem.values[:, problem.usable[~self._is_number]]
        codes = np.where(np.isnan(codes), n_categories[~self._is_number], codes).astype(np.int64)
        nan_terms = np.flatnonzero(self._is_number)[self._standard.has_missing]
        missing_rows, missing_terms = np.nonzero(np.isnan(problem.values[:, problem.usable[nan_terms]]))
        rows = np.append(np.repeat(np.arange(len(problem)), codes.shape[1]), missing_rows)
        columns = np.append(
            codes + self._starts[:-1][~self._is_number], self._starts[nan_terms][missing_terms]
        )
        self._indicators: Any = sparse.csc_array(
            (np.ones(len(rows)), (rows, columns)), (len(problem), self._starts[-1])
        )
        self._transposed = self._indicators.T
        self.width = self._numbers.shape[1] + self._indicators.shape[1] + 1

    def multiply(self, coefficients: Floats) -> Floats:
        """Return `coefficients @ X.T`, from [scores, width] to [scores, rows]."""
        numeric, indicator, intercept = np.split(coefficients, [self._numbers.shape[1], -1], axis=1)
        product: Floats = numeric @ self._numbers.T
        product += intercept
        product += (self._indicators @ indicator.T).T
        return product

    def multiply_transposed(self, values: Floats) -> Floats:
        """Return `values @ X`, from [scores, rows] to [scores, width]."""
        return np.hstack(
            [values @ self._numbers, (self._transposed @ values.T).T, values.sum(axis=1)[:, None]]
        )

    def compute_gram(self) -> Floats:
        """Return the weighted Gram matrix `X.T @ diag(weights) @ X`."""
        numbers, indicators = self._numbers, self._indicators
        if np.ptp(self._weights):
            roots = np.sqrt(self._weights)[:, None]
            numbers, indicators = numbers * roots, indicators * roots
        mixed, totals = indicators.T @ numbers, self.multiply_transposed(self._weights[None])
        inner = np.block([[numbers.T @ numbers, mixed.T], [mixed, (indicators.T @ indicators).toarray()]])
        return np.vstack([np.hstack([inner, totals[:, :-1].T]), totals])

    def compute_gram_diagonal(self) -> Floats:
        squares = np.einsum("r,rc,rc->c", self._weights, self._numbers, self._numbers)
        return np.concatenate([squares, self._transposed @ self._weights, [self._weights.sum()]])

    def to_model(self, coefficients: Floats) -> tuple[Linear, Floats]:
        """Return the linear estimator for `coefficients`, and the intercept."""
        numeric, indicator = np.split(coefficients.T, [self._numbers.shape[1]])
        centers, slopes = np.zeros(len(self._features)), np.zeros((len(self._features), len(coefficients)))
        centers[self._is_number] = self._standard.centers
        slopes[self._is_number] = numeric / self._standard.scales[:, None]

        missing_index, seen = self._starts[1:] - 1, self._transposed @ self._weights
        # If a feature had no missing value in training, a missing category gets the mean coefficient.
        average = np.add.reduceat(indicator[:-1] * seen[:, None], self._starts[:-1]) / self._weights.sum()
        missing = np.where(seen[missing_index, None] > 0, indicator[missing_index], average)
        category_starts = (self._starts - np.arange(len(self._starts))).astype(np.int32)
        categories = np.delete(indicator[:-1], missing_index, axis=0)
        bounds = np.zeros((2, len(self._features)))
        bounds[:, self._is_number] = self._standard.bounds
        linear = Linear(
            self._features.astype(np.int32), centers, slopes, missing, category_starts, categories, bounds
        )
        return linear, indicator[-1].copy()
