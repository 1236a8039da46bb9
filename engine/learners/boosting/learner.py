"""Gradient boosting (Friedman, 2001), and early stopping around it."""

from dataclasses import fields, replace

import numpy as np

from engine.arrays import Floats
from engine.data.folds import count_split_units, make_holdout, restrict_to_split, zero_held_out_weights
from engine.data.problem import Problem
from engine.learners.boosting.booster import ALGORITHM, Booster
from engine.learners.boosting.curve import LearningCurve
from engine.learners.boosting.features import prepare_features
from engine.learners.boosting.params import BoostingParams
from engine.learners.boosting.presets import ROUNDS_WITHOUT_STOPPING
from engine.learners.context import Context
from engine.learners.learner import FitResult, Learner
from engine.losses.loss import Loss, LossOptions, Targets
from engine.losses.registry import LOSSES
from engine.model.ensemble import Ensemble


def fit(problem: Problem, params: BoostingParams, context: Context) -> Ensemble | FitResult:
    if params.early_stopping_rounds is None or params.validation_fraction is None:
        return run_boosting(problem, problem.weights, params, context)
    if problem.early_stopping_set is not None:
        weights = np.append(problem.weights, np.zeros(len(problem.early_stopping_set)))
        ensemble = run_boosting(problem.append_rows(problem.early_stopping_set), weights, params, context)
        return FitResult(ensemble, params.model_copy(update={"validation_fraction": None}))
    if count_split_units(problem) < 2:
        context.warn("Early stopping needs rows to hold out, and there are too few rows or groups.")
        limited = params.model_copy(
            update={"n_estimators": min(params.n_estimators, ROUNDS_WITHOUT_STOPPING)}
        )
        return run_boosting(problem, problem.weights, limited, context)

    split = make_holdout(problem, params.validation_fraction, context.seed_for(-3))
    restricted, held_out = restrict_to_split(problem, split)
    weights = zero_held_out_weights(restricted, held_out)
    stopped = run_boosting(restricted, weights, params, context.scale_progress(0, 0.5, with_curve=True))
    refit = params.model_copy(update={"n_estimators": len(stopped.estimators)})
    ensemble = run_boosting(problem, problem.weights, refit, context.scale_progress(0.5, 1))
    return replace(ensemble, notes=stopped.notes)


def run_boosting(problem: Problem, weights: Floats, params: BoostingParams, context: Context) -> Ensemble:
    """Train on the rows of positive weight. The zero-weight rows drive early stopping and select the best round."""
    loss = build_loss(problem, weights, params)
    curve = LearningCurve(loss, problem.weights, params.early_stopping_rounds)
    with Booster(
        prepare_features(problem, weights, params, context), loss, params, curve.rows, context
    ) as booster:
        while n_rounds := curve.count_remaining_rounds(params.n_estimators):
            for point in curve.add_points(booster.add_rounds(n_rounds)):
                context.report(point["round"] / params.n_estimators, point)

    stopped_early = f"The held-out loss was least in round {curve.best_round}."
    reason = stopped_early if curve.best_round < params.n_estimators else "It reached n_estimators."
    notes = {"learning_curve": curve.points, "stop_reason": reason}
    return replace(booster.build_ensemble(curve.best_round), notes=notes)


def build_loss(problem: Problem, weights: Floats, params: BoostingParams) -> Loss:
    provided = {field.name: getattr(params, field.name) for field in fields(LossOptions)}
    options = LossOptions(**{name: value for name, value in provided.items() if value is not None})
    targets = Targets(problem.target, weights, problem.n_classes, problem.groups, problem.offset)
    return LOSSES[str(params.loss)](targets, options)


LEARNER = Learner(
    ALGORITHM,
    "Small trees, each correcting those before it, as in XGBoost, LightGBM and CatBoost.",
    BoostingParams,
    fit,
)
