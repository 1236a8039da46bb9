"""Training the portfolio's members sequentially, and blending them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.folds import COMMON_SEED, FoldIndices, count_split_units, make_folds
from engine.data.problem import Problem
from engine.errors import InvalidDataError, TrainingFailedError
from engine.kernels.threads import use_one_blas_thread
from engine.learners.auto.blend import ALGORITHM, SHARPENING, BlendWeights, fit_blend
from engine.learners.auto.budget import MemberTimeoutError, TimeBudget
from engine.learners.auto.cross_fitting import CrossFitResult, cross_boost
from engine.learners.auto.params import AutoParams
from engine.learners.auto.portfolio import plan_portfolio
from engine.learners.boosting.params import BoostingParams
from engine.learners.context import Context
from engine.learners.cross_validation import fit_folds
from engine.learners.learner import FitResult, Learner
from engine.learners.members import MemberSpec
from engine.losses.loss import LossOptions, Targets
from engine.losses.registry import LOSSES
from engine.model.ensemble import Ensemble, Estimator, Member

# Fractions of the time budget: what all members may use, and what must remain to start another member.
MEMBERS_FRACTION, MIN_REMAINING_FRACTION = 0.93, 0.05
# The number of members is not known in advance, so each reports this fraction of the remaining progress.
PROGRESS_PER_MEMBER = 0.25


@dataclass(frozen=True)
class FittedCandidate:
    spec: MemberSpec  # with the parameters that reproduce it
    fitted: CrossFitResult
    member: Member


def fit(problem: Problem, params: AutoParams, context: Context) -> FitResult:
    use_one_blas_thread()
    budget = TimeBudget(params.seconds and params.seconds * context.time_fraction * MEMBERS_FRACTION)
    splits = make_folds(problem, params.folds or 2, COMMON_SEED)
    specs = params.estimators or plan_portfolio(problem, splits, params, budget, context.scale_progress(0, 0))
    if count_split_units(problem) < 2:
        return _fit_without_folds(next(iter(specs)), problem, params, context)

    candidates, failures = list[FittedCandidate](), list[dict[str, Any]]()
    for spec in specs:
        if candidates and budget.seconds_left < MIN_REMAINING_FRACTION * budget.seconds:
            break
        step = _build_step_context(len(candidates), budget, context)
        try:
            candidates.append(
                _train_member(spec, problem, splits, budget, step, is_optional=bool(candidates))
            )
        except MemberTimeoutError:
            failures.append(_build_entry(spec, note="There was no time left for it."))
        except (InvalidDataError, TrainingFailedError) as error:
            failures.append(_build_entry(spec, note=str(error)))
    if not candidates:
        raise TrainingFailedError(str(failures[0]["note"]))
    if budget.seconds_spent > budget.seconds / MEMBERS_FRACTION / context.time_fraction:
        context.warn(f"The smallest model of this table takes longer than {params.seconds:g} seconds.")

    # In time order, no fold holds out the earliest rows.
    scored_rows = np.sort(np.concatenate([held_out for _, held_out in splits]))

    def fit_weights(rows: Ints, sharpening: float = 0.0) -> BlendWeights:
        predictions = [c.fitted.out_of_fold for c in candidates]
        algorithms = [c.spec.algorithm for c in candidates]
        is_ranking = params.resolution.schema.task == "ranking"
        return fit_blend(problem, rows, predictions, algorithms, is_ranking, sharpening)

    def iterate_fold_models() -> Iterator[tuple[Ensemble, Ints]]:
        for fold, (training, held_out) in enumerate(splits):
            members = [Member(c.member.name, c.fitted.unbiased_models[fold]) for c in candidates]
            fold_blend = fit_weights(np.intersect1d(training, scored_rows, assume_unique=True))
            yield fold_blend.build_ensemble(members), held_out

    blend = fit_weights(scored_rows, SHARPENING if problem.times is None else 0.0)
    weights = (blend.weights / blend.weights.sum()).tolist()
    labels = replace(problem, values=problem.values[:, :0]).take(scored_rows)
    entries = [
        _build_entry(c.spec, _compute_loss(c.fitted.out_of_fold[scored_rows], labels, params), weight)
        for c, weight in zip(candidates, weights, strict=True)
    ]
    notes = {
        "members": sorted(entries, key=lambda entry: entry["loss"]) + failures,
        "learning_curve": list(candidates[0].fitted.curve),
    }
    ensemble = replace(blend.build_ensemble([c.member for c in candidates]), notes=notes)
    resolved = params.model_copy(update={"seconds": None, "estimators": [c.spec for c in candidates]})
    return FitResult(ensemble, resolved, iterate_fold_models)


def _build_step_context(index: int, budget: TimeBudget, context: Context) -> Context:
    start, stop = (1 - (1 - PROGRESS_PER_MEMBER) ** n for n in (index, index + 1))
    if budget.is_limited:
        start = min(budget.seconds_spent / budget.seconds, 1)
        stop = start + (1 - start) * PROGRESS_PER_MEMBER / 2
    return replace(context.scale_progress(start, stop, with_curve=index == 0), seed=context.seed_for(index))


def _train_member(
    spec: MemberSpec,
    problem: Problem,
    splits: list[FoldIndices],
    budget: TimeBudget,
    context: Context,
    is_optional: bool,
) -> FittedCandidate:
    params = spec.config.params
    if isinstance(params, BoostingParams):
        fitted = cross_boost(params, problem, splits, context, budget)
        if budget.seconds_left < 0:
            rounds = {"n_estimators": fitted.curve[-1]["round"]}
            spec = spec.model_copy(update={"params": spec.params | rounds})
    else:
        fold_context = budget.add_timeout(context) if is_optional else context
        models, out_of_fold = fit_folds(spec.config, problem, splits, fold_context, refit=False)
        fitted = CrossFitResult(models, out_of_fold, models)
    # Fold models of neighbors would each hold the rows again. In time order, they all lack the latest rows.
    if spec.algorithm == "nearest_neighbors" or problem.times is not None:
        ensemble = _refit_member(spec, fitted, problem, context)
    else:
        members = (Member(f"fold {index + 1}", model) for index, model in enumerate(fitted.models))
        folds = tuple(Estimator(member, 1 / len(splits)) for member in members)
        ensemble = Ensemble(spec.algorithm, folds, np.zeros(problem.n_outputs))
    return FittedCandidate(spec, fitted, Member(str(spec.name), ensemble))


def _refit_member(spec: MemberSpec, fitted: CrossFitResult, problem: Problem, context: Context) -> Ensemble:
    """Train a member on all rows. Boosting runs for the number of rounds that its folds chose."""
    config = spec.config
    if isinstance(config.params, BoostingParams):
        rounds = {"n_estimators": len(fitted.models[0].estimators), "early_stopping_rounds": None}
        config = replace(config, params=config.params.model_copy(update=rounds))
    return replace(config.fit(problem, context.scale_progress(1, 1)), notes={})


def _fit_without_folds(spec: MemberSpec, problem: Problem, params: AutoParams, context: Context) -> FitResult:
    context.warn(
        f"There is only one {'row' if problem.groups is None else 'group'}, so auto could compare no members."
    )
    member = Estimator(Member(str(spec.name), spec.config.fit(problem, context)))
    notes = {"members": [_build_entry(spec, weight=1.0)]}
    return FitResult(Ensemble(ALGORITHM, (member,), np.zeros(problem.n_outputs), notes=notes), params)


def _build_entry(
    spec: MemberSpec, loss: float | None = None, weight: float = 0.0, note: str | None = None
) -> dict[str, Any]:
    """Return a member's leaderboard entry, which is stored in the model's notes."""
    note = note or (None if weight else "It adds too little to the others.")
    return {
        "name": spec.name,
        "algorithm": spec.algorithm,
        "loss": loss,
        "weight": weight,
        "kept": weight > 0,
        "note": note,
    }


def _compute_loss(outputs: Floats, problem: Problem, params: AutoParams) -> float:
    """Return the log loss, the RMSE, the Poisson deviance if there is an exposure, or 1 - NDCG@10.

    It is stored in the model. `MetricSet.compute_loss` rounds differently, and defines NDCG as scikit-learn does.
    """
    if problem.n_classes:
        probability = outputs[np.arange(len(problem)), problem.target.astype(np.int64)]
        return float(-np.average(np.log(np.maximum(probability, 1e-15)), weights=problem.weights))
    targets = Targets(problem.target, problem.weights, groups=problem.groups)
    if params.resolution.schema.task == "ranking":
        return LOSSES["lambdarank"](targets, LossOptions()).compute_mean(outputs.T)
    if problem.offset is not None:
        return 2 * LOSSES["poisson"](targets, LossOptions()).compute_mean(np.log(outputs.T))
    return (2 * LOSSES["squared_error"](targets, LossOptions()).compute_mean(outputs.T)) ** 0.5


LEARNER = Learner(
    ALGORITHM, "Several algorithms, trained on folds and blended. It needs no parameters.", AutoParams, fit
)
