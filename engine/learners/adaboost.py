"""AdaBoost: SAMME for classification (Zhu et al., 2009), and R2 for regression (Drucker, 1997)."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from engine.arrays import Array, Floats
from engine.data.problem import Problem
from engine.errors import TrainingFailedError
from engine.learners.base_learner import prepare_base_learner
from engine.learners.context import Context
from engine.learners.learner import Estimators, Learner, LearnerParams, ResolutionContext, Spec
from engine.model.ensemble import Ensemble, Estimator
from engine.model.schema import Schema

MIN_ERROR = 1e-10
# A row is never dropped for a small weight, and the square of its weight must not underflow.
MIN_LOG_WEIGHT = -200.0
MAX_RESAMPLES = 25
N_HEAVIEST = 20
# The number of evenly spaced rounds at which weights are recorded, for the heaviest rows' histories.
N_SNAPSHOTS = 20
DEEPER_TREES_ADVICE = (
    "Give 'estimator' deeper trees, such as " + '{"algorithm": "decision_tree", "params": {"max_depth": 3}}.'
)


class AdaBoostParams(LearnerParams):
    n_estimators: Estimators = 50
    """The maximum number of boosting rounds."""
    learning_rate: Annotated[float, Field(gt=0, le=10)] = 1.0
    """A factor applied to each estimator's weight."""
    estimator: Spec = Spec.model_construct(algorithm="decision_tree", params={"max_depth": 1})
    """The weak learner: an algorithm and its parameters."""
    sampling: Literal["reweight", "resample"] = "reweight"
    """Pass the row weights to the estimator (reweight), or sample its rows by them (resample)."""
    loss: Literal["linear", "square", "exponential"] | None = None
    """In regression, how a row's error becomes its loss. By default linear."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        resolution.require_basic_task()
        params = self.resolve_conditional(not resolution.is_classification, "loss", "to regression", "linear")
        return params.model_copy(update={"estimator": self.estimator.resolve_spec(resolution, "'estimator'")})

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return [self.estimator]

    def estimate_bytes(self, n_rows: int, schema: Schema) -> int:
        return self.n_estimators * self.estimator.config.params.estimate_bytes(n_rows, schema)


def fit(problem: Problem, params: AdaBoostParams, context: Context) -> Ensemble:
    base = prepare_base_learner(params.estimator.config, problem, context.threads)
    chance = 1 - 1 / problem.n_classes if problem.n_classes else 0.5
    log_weights = np.log(problem.weights)
    estimators: list[Estimator] = []
    history = _WeightHistory(params.n_estimators, [])
    reason, n_resamples, was_reset, attempt = "It reached n_estimators.", 0, False, 0

    while len(estimators) < params.n_estimators:
        attempt += 1
        weights = _to_weights(log_weights)
        inner = replace(
            context.create_step(len(estimators), params.n_estimators), seed=context.seed_for(attempt)
        )
        fitted = base.fit(_compute_training_weights(weights, params, inner.seed), inner)
        losses = _compute_row_losses(fitted.predict_rows(problem), problem, params)
        error = float((weights * losses).sum())
        if error >= chance - 1e-12:
            if params.sampling == "reweight" or n_resamples == MAX_RESAMPLES:
                reason = f"Round {len(estimators) + 1} was no better than chance: its weighted error is {error:.3g}."
                break
            log_weights, n_resamples, was_reset = np.log(problem.weights), n_resamples + 1, True
            continue

        alpha = params.learning_rate * compute_estimator_weight(error, problem.n_classes)
        metrics = {"error": error}
        if problem.n_classes:
            fitted = fitted.to_hard_vote()
            metrics["z"] = (1 - error) * math.exp(-alpha) + error * math.exp(alpha)
        estimators.append(Estimator(fitted.body, alpha, metrics))
        log_weights += (2 * alpha if problem.n_classes else alpha) * losses
        n_resamples = 0
        history.record_weights(len(estimators), weights)
        context.report(len(estimators) / params.n_estimators, {"round": len(estimators), "error": error})
        if not losses.any():
            reason = f"Round {len(estimators)} made no error."
            break

    if not estimators:
        if problem.n_classes:
            raise TrainingFailedError(f"{reason} {DEEPER_TREES_ADVICE}")
        # R2's error is relative to the worst row's, so a useful estimator with even errors can reach a half.
        estimators.append(Estimator(fitted.body, 1.0, {"error": error}))
        reason = f"Round 1 has a weighted error of {error:.3g}, and boosting needs one below 0.5."
        context.warn(f"{reason} The model is that one estimator. {DEEPER_TREES_ADVICE}")
    notes = {
        "stop_reason": reason,
        "weights_were_reset": was_reset,
        **history.to_notes(_to_weights(log_weights)),
    }
    if problem.n_classes:
        return Ensemble(
            LEARNER.name, tuple(estimators), np.zeros(problem.n_classes), "softmax", 2.0, notes=notes
        )
    return Ensemble(LEARNER.name, tuple(estimators), np.zeros(1), rule="weighted_median", notes=notes)


def compute_estimator_weight(error: float, n_classes: int) -> float:
    """Return an estimator's alpha at a learning rate of 1. `n_classes` is 0 in regression."""
    error = max(error, MIN_ERROR)
    log_odds = math.log((1 - error) / error)
    return (log_odds + math.log(n_classes - 1)) / 2 if n_classes else log_odds


def _to_weights(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(np.maximum(log_weights - log_weights.max(), MIN_LOG_WEIGHT))
    return weights / weights.sum()


def _compute_training_weights(weights: Floats, params: AdaBoostParams, seed: int) -> Floats:
    if params.sampling == "reweight":
        return weights * len(weights)
    return np.random.default_rng(seed).multinomial(len(weights), weights).astype(np.float64)


def _compute_row_losses(predictions: Array, problem: Problem, params: AdaBoostParams) -> Floats:
    """Return each row's loss, from 0 to 1."""
    if problem.n_classes:
        return np.asarray(predictions != problem.target, np.float64)
    errors: Floats = np.abs(predictions - problem.target)
    errors /= errors.max() or 1
    if params.loss == "exponential":
        return -np.expm1(-errors)
    return np.square(errors) if params.loss == "square" else errors


class _WeightHistory(NamedTuple):
    n_rounds: int
    snapshots: list[tuple[int, Array]]

    def record_weights(self, round: int, weights: Floats) -> None:
        if (round - 1) % math.ceil(self.n_rounds / N_SNAPSHOTS) == 0:
            self.snapshots.append((round, weights.astype(np.float32)))

    def to_notes(self, final: Floats) -> dict[str, Any]:
        """Return the heaviest rows. Weights oscillate, so rows are ranked by their mean over the later rounds."""
        later = [weights for _, weights in self.snapshots[len(self.snapshots) // 2 :]]
        heaviest = np.argsort(-sum(later, final), kind="stable")[:N_HEAVIEST]
        return {
            "history_rounds": [round for round, _ in self.snapshots],
            "heaviest_rows": [
                {
                    "row": int(row),
                    "weight": float(final[row]),
                    "history": [float(w[row]) for _, w in self.snapshots],
                }
                for row in heaviest
            ],
        }


LEARNER = Learner(
    "adaboost", "Sequential weak estimators, each upweighting the previous one's errors.", AdaBoostParams, fit
)
