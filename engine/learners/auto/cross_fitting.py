"""Boosting one member on every fold."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats
from engine.data.folds import FoldIndices, restrict_to_split, zero_held_out_weights
from engine.data.problem import Problem
from engine.kernels.threads import map_parallel
from engine.learners.auto.budget import TimeBudget
from engine.learners.boosting.cross_validation import FoldBooster, PooledEarlyStopping
from engine.learners.boosting.features import has_target_statistics, prepare_features
from engine.learners.boosting.params import BoostingParams
from engine.learners.context import Context, ParallelSteps
from engine.model.ensemble import Ensemble

# The folds' validation losses are pooled after every this many rounds.
ROUNDS_PER_EVALUATION = 10
# Early stopping counts an improvement only above this fraction of the loss per round, times the learning rate.
MIN_GAIN = 4e-4


class CrossFitResult(NamedTuple):
    models: list[Ensemble]
    out_of_fold: Floats  # [rows, outputs]: from the model that held the row out, or NaN
    # Like `models`, but stopped early on the other folds' rows only, so that a fold's score is unbiased.
    unbiased_models: list[Ensemble]
    curve: Sequence[dict[str, float]] = ()


def cross_boost(
    params: BoostingParams, problem: Problem, splits: list[FoldIndices], context: Context, budget: TimeBudget
) -> CrossFitResult:
    """Boost all folds in lockstep and stop them together, early or when `budget` is spent."""
    folds, stopping = _create_boosters(params, problem, splits, context), PooledEarlyStopping(params)
    stages = [*range(ROUNDS_PER_EVALUATION, params.n_estimators, ROUNDS_PER_EVALUATION), params.n_estimators]
    total_weight = sum(fold.held_out_weight for fold in folds)
    losses, curve = list[Sequence[float]](), list[dict[str, float]]()
    with ExitStack() as stack:
        for fold in folds:
            stack.enter_context(fold)
        for n_rounds, results in stack.enter_context(closing(_advance_in_lockstep(folds, stages, context))):
            fold_losses, scores = zip(*results, strict=True)
            losses.append(fold_losses)
            loss = sum(fold_losses) / total_weight
            curve.append({"round": n_rounds, "validation_loss": loss})
            context.report(n_rounds / params.n_estimators, curve[-1])
            should_stop = stopping.record_loss(n_rounds, loss, MIN_GAIN * loss)
            if stopping.best_round == n_rounds:
                best_rounds, best_scores = n_rounds, scores
            if should_stop or budget.seconds_left < 0:
                break

    other_losses = np.sum(losses, axis=1, keepdims=True) - losses
    unbiased_rounds = [
        stages[stage] if params.early_stopping_rounds else n_rounds for stage in other_losses.argmin(axis=0)
    ]
    models = [
        fold.build_ensemble(max(best_rounds, n)) for fold, n in zip(folds, unbiased_rounds, strict=True)
    ]
    oof = np.full((len(problem), problem.n_outputs), np.nan)
    for fold, (_, held_out), fold_scores in zip(folds, splits, best_scores, strict=True):
        oof[held_out] = fold.to_outputs(fold_scores)
    unbiased_models = list(map(_truncate_model, models, unbiased_rounds, strict=True))
    best_models = [_truncate_model(model, best_rounds) for model in models]
    return CrossFitResult(best_models, oof, unbiased_models, curve)


def _create_boosters(
    params: BoostingParams, problem: Problem, splits: list[FoldIndices], context: Context
) -> list[FoldBooster]:
    # Without target statistics the features do not depend on labels, so folds of the same rows share one binning.
    is_shared = not has_target_statistics(problem, params) and problem.times is None
    common = prepare_features(problem, problem.weights, params, context) if is_shared else None
    steps = ParallelSteps(context, len(splits))

    def create_booster(index: int) -> FoldBooster:
        (rows, held_out), step = restrict_to_split(problem, splits[index]), steps.create_step(index)
        features = common or prepare_features(rows, zero_held_out_weights(rows, held_out), params, step)
        return FoldBooster(rows, held_out, features, params, step)

    return map_parallel(create_booster, range(len(splits)), context.threads)


def _advance_in_lockstep(
    folds: list[FoldBooster], stages: list[int], context: Context
) -> Generator[tuple[int, list[tuple[float, Floats]]]]:
    """Yield each stage's round count and fold results. A fold starts its next stage early, so that no thread idles."""
    pool, callback = ThreadPoolExecutor(context.threads), partial(context.report, 0.0, None)
    try:
        running = [pool.submit(fold.advance_to_round, stages[0], callback) for fold in folds]
        for n_rounds, next_rounds in zip(stages, [*stages[1:], stages[-1]], strict=True):
            results = []
            for index, fold in enumerate(folds):
                results.append(running[index].result())
                running[index] = pool.submit(fold.advance_to_round, next_rounds, callback)
            yield n_rounds, results
    finally:
        pool.shutdown(cancel_futures=True)


def _truncate_model(model: Ensemble, n_rounds: int) -> Ensemble:
    return replace(model, estimators=model.estimators[:n_rounds])
