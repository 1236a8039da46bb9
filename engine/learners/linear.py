"""Ridge and logistic regression."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from engine.arrays import Floats
from engine.data.problem import Problem
from engine.kernels.threads import use_one_blas_thread
from engine.learners.context import Context
from engine.learners.learner import Learner, LearnerParams, NonNegative
from engine.losses.classes import LogLoss
from engine.losses.loss import Loss, LossOptions, Targets
from engine.losses.squared import SquaredError
from engine.model.ensemble import Ensemble, Estimator

if TYPE_CHECKING:
    from engine.data.design import DesignMatrix

# Up to this many columns are fully whitened, which solves least squares in one step.
MAX_WHITENED_WIDTH = 600
MAX_ITERATIONS = 500
# About p (1 - p) of an average row, once the model fits.
TYPICAL_HESSIAN = 0.1


class LinearParams(LearnerParams):
    reg_lambda: NonNegative = 1.0
    """The L2 penalty on the coefficients of standardized features: scikit-learn's alpha, or 1 / C."""


def fit(problem: Problem, params: LinearParams, context: Context) -> Ensemble:
    from engine.data.design import DesignMatrix  # SciPy is slow to import, and only training needs it

    use_one_blas_thread()
    design = DesignMatrix(problem)
    penalty = np.append(np.full(design.width - 1, float(params.reg_lambda)), 0)
    targets = Targets(problem.target, problem.weights, problem.n_classes)
    if problem.n_classes:
        loss: Loss = LogLoss(targets, LossOptions())
        base = loss.start()
        coefficients = _minimize_loss(design, loss, base, penalty, context)
    else:
        base = SquaredError(targets, LossOptions()).start()
        scale = np.abs(problem.target - base).max() or 1.0
        loss = SquaredError(targets._replace(target=(problem.target - base) / scale), LossOptions())
        coefficients = scale * _minimize_loss(design, loss, np.zeros(1), penalty, context)
    linear, intercept = design.to_model(coefficients)
    return Ensemble(LEARNER.name, (Estimator(linear),), base + intercept, loss.link)


def _minimize_loss(
    design: DesignMatrix, loss: Loss, base: Floats, penalty: Floats, context: Context
) -> Floats:
    """Return the coefficients found by L-BFGS, in whitened coordinates where the hessian is near the identity."""
    from scipy.optimize import minimize

    weights, is_quadratic = loss.targets.weights, isinstance(loss, SquaredError)
    whiten = _build_whitener(design, 1.0 if is_quadratic else TYPICAL_HESSIAN / loss.n_scores**0.5, penalty)
    if is_quadratic and design.width <= MAX_WHITENED_WIDTH:
        return whiten(whiten(design.multiply_transposed((loss.target * weights)[None])))
    gradient, hessian = np.empty((2, loss.n_scores, len(weights)))

    def compute_objective(point: Floats) -> tuple[float, Floats]:
        context.report(0.0, None)
        coefficients = whiten(point.reshape(loss.n_scores, -1))
        raw_prediction = design.multiply(coefficients) + base[:, None]
        loss.gradients(raw_prediction, gradient, hessian, slice(0, len(weights)))
        value = (
            loss.compute_mean(raw_prediction) * weights.sum() + (penalty * np.square(coefficients)).sum() / 2
        )
        return value, whiten(design.multiply_transposed(gradient * weights) + penalty * coefficients).ravel()

    options = {"maxiter": MAX_ITERATIONS, "ftol": 1e-7, "gtol": 1e-6}
    point = np.zeros(loss.n_scores * design.width)
    point = minimize(compute_objective, point, jac=True, method="L-BFGS-B", options=options).x  # type: ignore[call-overload]
    return whiten(point.reshape(loss.n_scores, -1))


def _build_whitener(design: DesignMatrix, row_hessian: float, penalty: Floats) -> Callable[[Floats], Floats]:
    """Return multiplication by the inverse square root of the hessian, or of its diagonal. Flat directions map to 0."""
    if design.width > MAX_WHITENED_WIDTH:
        scales = _compute_inverse_roots(row_hessian * design.compute_gram_diagonal() + penalty)
        return lambda point: point * scales
    values, vectors = np.linalg.eigh(row_hessian * design.compute_gram() + np.diag(penalty))
    matrix = vectors * _compute_inverse_roots(values) @ vectors.T
    return lambda point: point @ matrix


def _compute_inverse_roots(values: Floats) -> Floats:
    return 1 / np.sqrt(np.where(values > 1e-13 * values.max(), values, np.inf))


LEARNER = Learner(
    "linear", "Ridge or logistic regression: a baseline, a member or a meta-model.", LinearParams, fit
)
