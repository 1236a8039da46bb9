"""Stacking (Wolpert, 1992) and blending: a meta-model is trained on the members' out-of-sample predictions."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from engine.arrays import Ints
from engine.data.folds import FoldIndices, count_split_units, make_folds, make_holdout
from engine.data.problem import Problem
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError, InvalidParameterError
from engine.learners.context import Context
from engine.learners.cross_validation import fit_folds
from engine.learners.learner import Learner, ResolutionContext, Spec
from engine.learners.members import MembersParams
from engine.model.baselines import Linear
from engine.model.ensemble import Ensemble, Estimator, Member
from engine.model.schema import Column

# A linear meta-model reads log(probability + this), so that a probability of 0 gives a finite input.
PROBABILITY_FLOOR = 0.01
MIN_META_ROWS = 10


class MetaLearnerParams(MembersParams):
    final_estimator: Spec = Spec.model_construct(algorithm="linear", params={})
    """The meta-model, whose only features are the members' predictions."""

    def resolve_defaults(self, resolution: ResolutionContext) -> Self:
        if self.final_estimator.params.get("monotone_constraints"):
            raise InvalidParameterError(
                "'monotone_constraints' does not apply to 'final_estimator', which sees no column."
            )
        params = super().resolve_defaults(resolution)
        n_outputs = len(self.estimators) * (len(resolution.schema.classes) or 1)
        meta_schema = replace(resolution.schema, columns=(Column("answer"),) * n_outputs)
        final = self.final_estimator.resolve_spec(
            replace(resolution, schema=meta_schema), "'final_estimator'"
        )
        return params.model_copy(update={"final_estimator": final})

    @property
    def nested_specs(self) -> Sequence[Spec]:
        return [*self.estimators, self.final_estimator]

    def check_labels(self, labels: TrainingSet, held_out: TrainingSet | None) -> None:
        _require_rows_to_hold_out(labels)
        super().check_labels(labels, held_out)


class StackingParams(MetaLearnerParams):
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    """The number of folds that produce each member's out-of-fold predictions."""


class BlendingParams(MetaLearnerParams):
    holdout: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The fraction of rows that the meta-model learns from. The members are then refitted on all."""


def fit_stacking(problem: Problem, params: StackingParams, context: Context) -> Ensemble:
    splits = make_folds(problem, params.folds, context.seed_for(-1))
    return _fit_stack(STACKING.name, problem, splits, params, context)


def fit_blending(problem: Problem, params: BlendingParams, context: Context) -> Ensemble:
    split = make_holdout(problem, params.holdout, context.seed_for(-1))
    return _fit_stack(BLENDING.name, problem, [split], params, context)


def _warn_about_holdout(problem: Problem, held_out: Ints, context: Context) -> None:
    if problem.n_classes and len(np.unique(problem.target[held_out])) < len(np.unique(problem.target)):
        context.warn(
            "The holdout lacks some of the classes, so the meta-model will hardly ever predict them. "
            "Raise 'holdout', or use stacking, which learns from every row."
        )
    elif len(held_out) < MIN_META_ROWS:
        context.warn(
            f"The meta-model was trained on fewer than {MIN_META_ROWS} rows, too few to weight the members. "
            "Use voting, or more rows."
        )


def _require_rows_to_hold_out(data: TrainingSet | Problem) -> None:
    if count_split_units(data) < 2:
        raise InvalidDataError(
            "A meta-model learns from rows that are held out, and there is only one "
            f"{'row' if data.groups is None else 'group'}. Use voting, or more rows."
        )


def _fit_stack(
    name: str, problem: Problem, splits: list[FoldIndices], params: MetaLearnerParams, context: Context
) -> Ensemble:
    _require_rows_to_hold_out(problem)
    is_linear = params.final_estimator.algorithm == "linear"
    n_features, n_steps = problem.values.shape[1], len(params.estimators) + 1
    held_out = np.concatenate([rows for _, rows in splits])
    _warn_about_holdout(problem, held_out, context)
    members, predictions = [], []
    for index, spec in enumerate(params.estimators):
        # As a derived feature, a member receives the outputs of earlier members, so their columns are reserved.
        reserved_shape = len(problem), index * problem.n_outputs
        member_problem = problem if is_linear else problem.append_features(np.zeros(reserved_shape))
        step = context.create_step(index, n_steps)
        models, out_of_fold = fit_folds(spec.config, member_problem, splits, step, refit=True)
        members.append(Member(str(spec.name), models[-1]))
        predictions.append(out_of_fold[held_out])

    is_logged = is_linear and problem.n_classes > 0
    inputs = np.log(np.hstack(predictions) + PROBABILITY_FLOOR) if is_logged else np.hstack(predictions)
    usable = n_features + np.arange(inputs.shape[1])
    meta_problem = replace(problem.take(held_out).append_features(inputs), usable=usable)
    meta = params.final_estimator.config.fit(meta_problem, context.create_step(n_steps - 1, n_steps))
    if not isinstance(linear := meta.estimators[0].body, Linear):
        return replace(meta, algorithm=name, derived=(*members, *meta.derived), bagging=None, notes={})
    if is_logged:
        members = [replace(member, reading="log", floor=PROBABILITY_FLOOR) for member in members]
    mixings = np.split(linear.slopes, len(members))
    estimators = tuple(
        Estimator(replace(member, mixing=mixing)) for member, mixing in zip(members, mixings, strict=True)
    )
    base = meta.base - linear.centres @ linear.slopes
    return Ensemble(name, estimators, base, meta.link, independent=False)


STACKING = Learner(
    "stacking", "A meta-model over members' out-of-fold predictions.", StackingParams, fit_stacking
)
BLENDING = Learner(
    "blending", "A meta-model over members' predictions on one holdout.", BlendingParams, fit_blending
)
