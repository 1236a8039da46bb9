"""Losses that are linear in large residuals. Splits fit the gradient, and leaf values use a line search."""

import numpy as np

from engine.arrays import Array, Floats
from engine.losses.loss import LineSearchLoss, LossOptions, Targets
from engine.losses.quantiles import compute_leaf_quantiles, compute_quantile


class Pinball(LineSearchLoss):
    """The quantile loss, with one score for each of `options.quantiles`."""

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        self.levels = np.array(options.quantiles)
        self.n_scores = len(self.levels)

    def start(self) -> Floats:
        return np.array([compute_quantile(self.target, self.targets.weights, level) for level in self.levels])

    def row_losses(self, raw_prediction: Floats) -> Floats:
        residual = self.target - raw_prediction
        return np.asarray((residual * (self.levels[:, None] - (residual < 0))).mean(axis=0))

    def gradients(self, raw_prediction: Floats, gradient: Floats, hessian: Floats, rows: slice) -> None:
        excess = raw_prediction[:, rows] - self.target[rows]
        gradient[:, rows] = ((excess > 0) - self.levels[:, None]) * (excess != 0)
        hessian[:, rows] = 1

    def compute_leaf_values(
        self, n_leaves: int, leaf_of_row: Array, raw: Floats, weights: Floats, output: int
    ) -> Floats:
        return compute_leaf_quantiles(self.target - raw, weights, leaf_of_row, n_leaves, self.levels[output])


class AbsoluteError(Pinball):
    """Half the absolute residual: the pinball loss of the median."""

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, LossOptions(quantiles=(0.5,)))


class Huber(LineSearchLoss):
    """Quadratic up to `delta` and linear beyond. `delta` is a quantile of the residuals (Friedman, 2001)."""

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        self.begin_round(self.start()[:, None])

    def start(self) -> Floats:
        return np.array([compute_quantile(self.target, self.targets.weights, 0.5)])

    def begin_round(self, raw_prediction: Floats) -> None:
        errors = np.abs(self.target - raw_prediction[0])
        # If nearly all residuals are zero, a delta of zero would make every gradient zero.
        self.delta = (
            compute_quantile(errors, self.targets.weights, self.options.huber_quantile) or errors.mean()
        )

    def row_losses(self, raw_prediction: Floats) -> Floats:
        errors = np.abs(self.target - raw_prediction[0])
        inner = np.minimum(errors, self.delta)
        return np.asarray(inner * (errors - inner / 2))

    def gradients(self, raw_prediction: Floats, gradient: Floats, hessian: Floats, rows: slice) -> None:
        np.clip(raw_prediction[0, rows] - self.target[rows], -self.delta, self.delta, out=gradient[0, rows])
        hessian[0, rows] = 1

    def compute_leaf_values(
        self, n_leaves: int, leaf_of_row: Array, raw: Floats, weights: Floats, output: int
    ) -> Floats:
        residual = self.target - raw
        medians = compute_leaf_quantiles(residual, weights, leaf_of_row, n_leaves, 0.5)
        clipped = weights * np.clip(residual - medians[leaf_of_row], -self.delta, self.delta)
        totals = np.bincount(leaf_of_row, weights, n_leaves)
        return medians + np.bincount(leaf_of_row, clipped, n_leaves) / np.where(totals > 0, totals, 1)
