"""Classification losses."""

import numpy as np

from engine.arrays import Floats
from engine.kernels.intrinsics import u64
from engine.kernels.jit import inline_kernel, kernel
from engine.kernels.math import exp
from engine.losses.loss import LossOptions, SmoothLoss, Targets

MIN_HESSIAN = 1e-16
MAX_EXPONENT = 100.0
BLOCK_ROWS = 512


def sum_class_weights(target: Floats, weights: Floats, n_classes: int) -> Floats:
    """Return each class's total weight. A class that is absent, as in a fold, gets a small positive weight."""
    totals = np.bincount(target.astype(np.int64), weights, n_classes)
    return np.where(totals > 0, totals, min(0.5, totals[totals > 0].min() / 2))


class LogLoss(SmoothLoss):
    """Cross-entropy, with one score for two classes, and otherwise one score per class."""

    task = "classification"

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        self.link, self.derivatives = "sigmoid", _differentiate_sigmoid
        if targets.n_classes > 2:
            self.link, self.derivatives, self.n_scores = "softmax", _differentiate_softmax, targets.n_classes
            # A round updates all scores at once, so a Newton step on the unscaled diagonal hessian would overshoot.
            self.option = float(options.softmax_hessian_scale or self.n_scores / (self.n_scores - 1))

    def start(self) -> Floats:
        logs: Floats = np.log(sum_class_weights(self.target, self.targets.weights, self.targets.n_classes))
        return np.diff(logs) if self.link == "sigmoid" else logs - logs.mean()

    def row_losses(self, raw_prediction: Floats) -> Floats:
        if self.link == "sigmoid":
            negative_margin = raw_prediction[0] * (1 - 2 * self.target)
            return np.asarray(np.maximum(negative_margin, 0) + np.log1p(np.exp(-np.abs(negative_margin))))
        shifted = raw_prediction - raw_prediction.max(axis=0)
        target_score = shifted[self.target.astype(np.int64), ..., np.arange(len(self.target))].T
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=0)) - target_score)


class ExponentialLoss(LogLoss):
    """AdaBoost's loss, for two classes. The score is half the log-odds."""

    scale = 2.0

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        self.derivatives = _differentiate_exponential

    def start(self) -> Floats:
        return super().start() / 2

    def row_losses(self, raw_prediction: Floats) -> Floats:
        return np.exp(np.minimum(raw_prediction[0] * (1 - 2 * self.target), MAX_EXPONENT))


@kernel
def _differentiate_exponential(
    raw: Floats, target: Floats, gradient: Floats, hessian: Floats, start: int, stop: int, option: float
) -> None:
    for row in range(u64(start), u64(stop)):
        sign = 1 - 2 * target[row]
        loss = max(exp(min(raw[0, row] * sign, MAX_EXPONENT)), MIN_HESSIAN)
        gradient[0, row], hessian[0, row] = loss * sign, loss


@kernel
def _differentiate_sigmoid(
    raw: Floats, target: Floats, gradient: Floats, hessian: Floats, start: int, stop: int, option: float
) -> None:
    for row in range(u64(start), u64(stop)):
        gradient[0, row], hessian[0, row] = _differentiate(1 / (1 + exp(-raw[0, row])), target[row], 1.0)


@kernel
def _differentiate_softmax(
    raw: Floats, target: Floats, gradient: Floats, hessian: Floats, start: int, stop: int, scale: float
) -> None:
    """Process one class at a time over a block of rows, to vectorize. Two rows of `hessian` are scratch."""
    for first in range(start, stop, BLOCK_ROWS):
        block = slice(first, min(first + BLOCK_ROWS, stop))
        total, maximum, labels = hessian[0, block], hessian[1, block], target[block]
        total[:], maximum[:] = 0.0, -np.inf
        for label in range(len(raw)):
            scores = raw[label, block]
            for row in range(u64(len(scores))):
                maximum[row] = max(maximum[row], scores[row])
        for label in range(len(raw)):
            scores, odds = raw[label, block], gradient[label, block]
            for row in range(u64(len(scores))):
                odds[row] = exp(scores[row] - maximum[row])
                total[row] += odds[row]
        for label in range(len(raw) - 1, 0, -1):
            odds, hess = gradient[label, block], hessian[label, block]
            for row in range(u64(len(odds))):
                odds[row], hess[row] = _differentiate(odds[row] / total[row], labels[row] == label, scale)
        odds = gradient[0, block]
        for row in range(u64(len(odds))):
            odds[row], total[row] = _differentiate(odds[row] / total[row], labels[row] == 0, scale)


@inline_kernel
def _differentiate(probability: float, is_target: float, scale: float) -> tuple[float, float]:
    return probability - is_target, max(scale * probability * (1 - probability), MIN_HESSIAN)
