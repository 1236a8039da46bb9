"""Fitting the members' weights to their out-of-fold predictions.

Classification blends as softmax(sum of w log(p + floor)) and regression as a weighted sum, both centered on the
best constant prediction. The weights are non-negative, regularized toward a prior, and may sum to more than 1,
which calibrates the blend.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.problem import Problem
from engine.inference.links import apply_link
from engine.losses.classes import sum_class_weights
from engine.model.ensemble import Ensemble, Estimator, Member

ALGORITHM = "auto"
# Forests and nearest neighbors count votes, so a probability of 0 is weak evidence. For two balanced classes.
PROBABILITY_FLOORS = {"extra_trees": 0.004, "random_forest": 0.004, "nearest_neighbors": 0.03}
DEFAULT_FLOOR = 1e-4
PRIOR_WEIGHTS = {"linear": 0.6, "nearest_neighbors": 0.3}
# The L2 penalties toward the prior weights, in nats: on the weights' differences, and on their sum.
RATIO_PENALTY, SUM_PENALTY = 10.0, 2.0
# A member whose weight is below this fraction of the mean weight is dropped, to keep the model small.
MIN_RELATIVE_WEIGHT = 0.25
MIN_WEIGHT = 1e-3
# The weights are fitted to single fold models, and then applied to their mean, which is less confident. So the
# amount by which their sum exceeds 1 is increased by this fraction.
SHARPENING = 0.25
MAX_ELEMENTS = 2_000_000
MAX_NEWTON_STEPS = 20


@dataclass(frozen=True)
class BlendWeights:
    weights: Floats  # zero for a member that is left out
    floors: Floats
    base: Floats
    has_classes: bool

    def build_ensemble(self, members: Sequence[Member]) -> Ensemble:
        scale = float(self.weights.sum())
        estimators = tuple(
            Estimator(
                replace(member, reading="log", floor=floor) if self.has_classes else member, weight / scale
            )
            for member, weight, floor in zip(
                members, self.weights.tolist(), self.floors.tolist(), strict=True
            )
            if weight
        )
        return Ensemble(
            ALGORITHM, estimators, self.base / scale, "softmax" if self.has_classes else "identity", scale
        )


def fit_blend(
    problem: Problem,
    rows: Ints,
    oof: Sequence[Floats],
    algorithms: Sequence[str],
    is_ranking: bool,
    sharpening: float = 0.0,
) -> BlendWeights:
    """Fit the weights on `rows`. `oof` holds each member's out-of-fold outputs for all the rows of `problem`.

    If `rows` is empty, the first member gets all the weight.
    """
    priors = np.array([PRIOR_WEIGHTS.get(algorithm, 1.0) for algorithm in algorithms])
    floors = np.array([PROBABILITY_FLOORS.get(algorithm, DEFAULT_FLOOR) for algorithm in algorithms])
    if is_ranking:
        return BlendWeights(priors / priors.sum(), floors, np.zeros(1), False)
    if not len(rows):
        return BlendWeights(np.eye(len(oof))[0], floors, np.zeros(problem.n_outputs), problem.n_classes > 0)
    if len(rows) > (max_rows := MAX_ELEMENTS // (len(oof) * problem.n_outputs)):
        rows = np.sort(np.random.default_rng(0).choice(rows, max_rows, replace=False))
    target, weights = problem.target[rows], problem.weights[rows]
    outputs = np.array([output[rows] for output in oof])
    if problem.n_classes:
        prior = sum_class_weights(target, weights, problem.n_classes) / weights.sum()
        floors *= np.sqrt(2 * prior.min())
        centers, start = np.log(prior + floors[:, None]), np.log(prior)
        objective: _Objective = _BlendLogLoss(
            np.log(outputs + floors[:, None, None]) - centers[:, None], start, target, weights
        )
    else:
        # With an exposure the predictions are counts: they must stay positive, and their variance follows the mean.
        start = np.array(
            [target[0] + np.average(target - target[0], weights=weights) if problem.offset is None else 0.0]
        )
        weights = weights if problem.offset is None else weights / outputs.mean(axis=0)[:, 0]
        centers = np.tile(start, (len(oof), 1))
        objective = _BlendSquaredError(outputs[:, :, 0] - start, target - start, weights)
    blend = _solve_weights(objective, priors, np.arange(len(oof)))
    active = np.flatnonzero(blend >= MIN_RELATIVE_WEIGHT * blend.sum() / len(blend))
    blend = _solve_weights(objective, priors, active) if len(active) < np.count_nonzero(blend) else blend
    if problem.n_classes:
        blend *= 1 + sharpening * max(1 - 1 / blend.sum(), 0)
    return BlendWeights(blend, floors, start - blend @ centers, problem.n_classes > 0)


class _BlendLogLoss:
    def __init__(self, logs: Floats, start: Floats, target: Floats, weights: Floats) -> None:
        self._logs, self._start, self._weights = logs, start, weights
        self._target_sums = logs[:, np.arange(len(target)), target.astype(np.int64)] @ weights

    def compute_derivatives(self, blend: Floats) -> tuple[Floats, Floats]:
        probabilities = apply_link("softmax", self._start + np.tensordot(blend, self._logs, 1), 1.0)
        means = np.einsum("mrk,rk->mr", self._logs, probabilities)
        flat = self._logs.reshape(len(blend), -1)
        moments = flat * (probabilities * self._weights[:, None]).ravel() @ flat.T
        return means @ self._weights - self._target_sums, moments - means * self._weights @ means.T


class _BlendSquaredError:
    """A Gaussian likelihood, whose variance is the residual variance of the members' mean."""

    def __init__(self, oof: Floats, target: Floats, weights: Floats) -> None:
        scale = np.sqrt(np.average(np.square(oof.mean(axis=0) - target), weights=weights))
        scale = max(scale, 1e-4 * np.abs(target).max()) or 1.0
        oof, target, weights = oof / scale, target / scale, weights / weights.mean()
        self._gram, self._target_sums = oof * weights @ oof.T, oof @ (weights * target)

    def compute_derivatives(self, blend: Floats) -> tuple[Floats, Floats]:
        return self._gram @ blend - self._target_sums, self._gram


_Objective = _BlendLogLoss | _BlendSquaredError


def _solve_weights(objective: _Objective, priors: Floats, active: Ints) -> Floats:
    """Run Newton's method, with each step a non-negative least squares problem. Only `active` members get weight."""
    from scipy.optimize import nnls  # SciPy is slow to import, and only training needs it

    prior = priors[active] / priors[active].sum()
    penalty = RATIO_PENALTY * np.eye(len(prior)) - (RATIO_PENALTY - SUM_PENALTY) / len(prior)
    weights = np.zeros(len(priors))
    weights[active] = prior
    for _ in range(MAX_NEWTON_STEPS):
        gradient, hessian = objective.compute_derivatives(weights)
        curvature = hessian[np.ix_(active, active)] + penalty
        slope = gradient[active] + penalty @ (weights[active] - prior)
        root = np.linalg.cholesky(curvature)
        step = nnls(root.T, np.linalg.solve(root, curvature @ weights[active] - slope))[0] - weights[active]
        # Far from the best weights, a full step can overshoot.
        weights[active] += step / max(1.0, 2 * np.abs(step).max())
        if np.abs(step).max() < 0.01:
            break
    weights[weights < MIN_WEIGHT] = 0
    weights[active[0]] += MIN_WEIGHT * (not weights.any())
    return weights
