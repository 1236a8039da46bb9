"""The registry of learners, and the functions that fit one to a training set."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from engine.arrays import Floats
from engine.data.problem import Problem, count_model_features, list_date_parts, normalize_weights
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError
from engine.inference.parts import append_derived
from engine.learners import adaboost, bagging, decision_tree, forests, linear, neighbors, stacking, voting
from engine.learners.auto import learner as auto
from engine.learners.boosting import learner as boosting
from engine.learners.context import Context
from engine.learners.learner import FitResult, LearnerConfig, ResolutionContext
from engine.losses.registry import LOSSES
from engine.model.ensemble import Ensemble, iter_parts
from engine.model.schema import Schema, Task
from engine.model.tree import Tree

__all__ = [
    "DEFAULT_ALGORITHM",
    "LEARNERS",
    "LearnerConfig",
    "check_labels",
    "compute_relative_weights",
    "estimate_memory",
    "fit",
    "fit_with_details",
    "infer_task",
    "resolve",
    "to_problem",
]

LEARNERS = {
    learner.name: learner
    for learner in (
        auto.LEARNER,
        decision_tree.LEARNER,
        bagging.LEARNER,
        forests.RANDOM_FOREST,
        forests.EXTRA_TREES,
        adaboost.LEARNER,
        boosting.LEARNER,
        voting.LEARNER,
        stacking.STACKING,
        stacking.BLENDING,
        linear.LEARNER,
        neighbors.LEARNER,
    )
}
DEFAULT_ALGORITHM = auto.LEARNER.name

# Gains are squares of sums, which must neither overflow nor vanish.
TARGET_RANGE = (1e-100, 1e100)
# Likewise for a weight, as a fraction of the largest. One that became zero would mark its row as held out.
MIN_RELATIVE_WEIGHT = 1e-100

NO_SPLIT_WARNING = (
    "No tree made a split, so the model ignores every feature. Either the features do not vary, or the "
    "parameters are too strict for so few rows: see 'min_samples_leaf', the penalties, and the row sampling."
)


def resolve(algorithm: str, params: Mapping[str, Any], schema: Schema, n_rows: int) -> LearnerConfig:
    """Validate `params` and fill in their defaults."""
    return ResolutionContext(schema, n_rows, LEARNERS).resolve(algorithm, params)


def infer_task(algorithm: str, params: Mapping[str, Any]) -> Task | None:
    """Return the task that the loss or the criterion implies, or None."""
    loss, criterion = str(params.get("loss")), str(params.get("criterion"))
    if algorithm == boosting.LEARNER.name:
        return LOSSES[loss].task if loss in LOSSES else None
    if criterion == "squared_error" or (algorithm == adaboost.LEARNER.name and params.get("loss")):
        return "regression"
    return "classification" if criterion in ("gini", "entropy") else None


def estimate_memory(config: LearnerConfig, n_rows: int, schema: Schema) -> int:
    """Return the approximate bytes needed for the table and its copies, the working arrays, and the model."""
    per_row = 20 * count_model_features(schema) + 200 + 24 * len(schema.classes)
    return n_rows * per_row + config.params.estimate_bytes(n_rows, schema)


def check_labels(config: LearnerConfig, labels: TrainingSet, held_out: TrainingSet | None = None) -> None:
    """Raise the errors of `fit` that can be detected without the features."""
    targets = labels.target if held_out is None else np.append(labels.target, held_out.target)
    if np.abs(targets).max() > TARGET_RANGE[1] or 0 < np.ptp(labels.target) < TARGET_RANGE[0]:
        raise InvalidDataError(
            f"The values of '{labels.schema.target}' are too large or too close together. Rescale them."
        )
    config.params.check_labels(labels, held_out)


def fit(config: LearnerConfig, data: TrainingSet, context: Context) -> Ensemble:
    return fit_with_details(config, data, context).ensemble


def fit_with_details(config: LearnerConfig, data: TrainingSet, context: Context) -> FitResult:
    check_labels(config, data, context.early_stopping_set)
    problem = to_problem(data, context)
    if context.early_stopping_set is not None:
        problem = replace(problem, early_stopping_set=to_problem(context.early_stopping_set, context))
    result = config.fit_with_details(problem, context)
    if np.ptp(data.target) and _is_all_leaves(result.ensemble):
        context.warn(NO_SPLIT_WARNING)

    def add_date_parts(ensemble: Ensemble) -> Ensemble:
        return replace(ensemble, derived=(*list_date_parts(data.schema), *ensemble.derived))

    return FitResult(
        add_date_parts(result.ensemble),
        result.params,
        lambda: ((add_date_parts(model), rows) for model, rows in result.fold_models()),
    )


def compute_relative_weights(data: TrainingSet) -> Floats:
    return np.asarray(np.maximum(data.weights / data.weights.max(), MIN_RELATIVE_WEIGHT))


def _is_all_leaves(ensemble: Ensemble) -> bool:
    parts = iter_parts(ensemble, with_derived=False)
    return all(
        not len(part.splits) if isinstance(part, Tree) else isinstance(part, Ensemble) for part in parts
    )


def _compute_training_weights(data: TrainingSet, class_weights: tuple[float, ...] | None) -> Floats:
    if class_weights:
        factors = np.array(class_weights)[data.target.astype(np.int64)]
        return normalize_weights(compute_relative_weights(data) * factors)
    if (data.weights == 1).all():
        return np.require(data.weights, np.float64, ["C", "W"])  # a copy would cost as much as eight columns
    return normalize_weights(compute_relative_weights(data))


def to_problem(data: TrainingSet, context: Context) -> Problem:
    columns, parts, values = data.schema.columns, list_date_parts(data.schema), data.values
    if parts:
        values = append_derived(parts, values)
    return Problem(
        values=values,
        names=tuple(column.name for column in columns),
        n_categories=np.array([len(column.categories) for column in columns] + [0] * len(parts)),
        usable=np.arange(values.shape[1]),
        target=np.require(data.target, np.float64, ["C", "W"]),
        weights=_compute_training_weights(data, context.class_weights),
        n_classes=data.n_classes,
        groups=data.groups,
        offset=data.offset,
        times=data.times,
        part_sources={len(columns) + index: part.source for index, part in enumerate(parts)},
    )
