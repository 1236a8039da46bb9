"""Evaluating gradient boosting trials. All folds advance in lockstep and stop at the same round.

A fold that chose its own best round would be scored at a chance minimum of a noisy curve, which favors the
noisiest parameters. Held-out rows are trained with weight 0, so no model is built to score them.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import cast

import numpy as np

from engine.arrays import Floats
from engine.data.folds import FoldIndices, restrict_to_split, zero_held_out_weights
from engine.data.problem import Problem
from engine.data.training_set import TrainingSet
from engine.kernels.threads import map_parallel
from engine.learners.boosting.cross_validation import FoldBooster, PooledEarlyStopping
from engine.learners.boosting.features import BinnedFeatures, prepare_features
from engine.learners.boosting.params import BoostingParams
from engine.learners.context import Context
from engine.learners.registry import LearnerConfig, to_problem
from engine.metrics.predictions import LabeledPredictions
from engine.tuning.evaluators import ElapsedTimeCallback, IntermediateResult, TrialTimeoutError
from engine.tuning.folds import drop_features, list_pruning_steps

# The held-out loss is evaluated each time the round count has grown by this fraction.
EVALUATION_GROWTH = 0.12
MIN_EVALUATION_INTERVAL = 3
# Early stopping counts an improvement only above this fraction of the loss per round, times the learning rate.
MIN_GAIN = 1e-4
# A trial can first be pruned when rounds times learning rate reaches this, and again whenever the rounds double.
FIRST_CHECKPOINT = 3
# On smaller data the rounds between evaluations are too short to outweigh Python, and threads contend for the GIL.
MIN_PARALLEL_ELEMENTS = 5_000
MAX_CACHED_BINNINGS = 6
# Trials that differ only in these parameters share a binning.
NON_BINNING_PARAMS = {
    *("n_estimators", "learning_rate", "early_stopping_rounds", "validation_fraction", "loss"),
    *("growth", "max_depth", "max_leaves", "min_samples_leaf", "min_child_weight", "random_thresholds"),
    *("reg_lambda", "reg_alpha", "gamma", "max_delta_step", "split_gain", "category_smoothing"),
    *("sampling", "subsample", "top_rate", "other_rate", "colsample_bytree", "colsample_bynode"),
}


class _FoldData:
    """One fold's rows, and their binnings."""

    def __init__(self, problem: Problem, labels: TrainingSet, split: FoldIndices) -> None:
        self.problem, self.held_out = restrict_to_split(problem, split)
        self.labels = labels.take(split[1])
        self.binnings: dict[str, BinnedFeatures] = {}


class _FoldRun:
    """One fold of one trial."""

    def __init__(
        self, fold: _FoldData, features: BinnedFeatures, params: BoostingParams, context: Context
    ) -> None:
        self._fold, self.booster = fold, FoldBooster(fold.problem, fold.held_out, features, params, context)
        self._elapsed = 0.0
        # By round: the held-out rows' summed loss, their raw predictions, and the seconds that it took.
        self.losses: dict[int, float] = {}
        self._raw_predictions: dict[int, Floats] = {}
        self.seconds: dict[int, float] = {}

    def advance_to_round(self, n_rounds: int, on_elapsed: ElapsedTimeCallback) -> None:
        start = perf_counter()
        loss, raw_prediction = self.booster.advance_to_round(
            n_rounds, lambda: on_elapsed(self._elapsed + perf_counter() - start)
        )
        self._elapsed += perf_counter() - start
        self.losses[n_rounds], self.seconds[n_rounds] = loss, self._elapsed
        self._raw_predictions[n_rounds] = raw_prediction

    def get_predictions(self, n_rounds: int, has_quantiles: bool) -> LabeledPredictions:
        outputs = self.booster.to_outputs(self._raw_predictions[n_rounds])
        return LabeledPredictions.from_data(self._fold.labels, np.sort(outputs) if has_quantiles else outputs)


class BoostingEvaluator:
    def __init__(self, data: TrainingSet, splits: Sequence[FoldIndices], context: Context) -> None:
        problem, labels = to_problem(data, context), drop_features(data)
        self._folds = [_FoldData(problem, labels, split) for split in splits]
        self._n_elements = problem.values.size

    def evaluate_steps(
        self, config: LearnerConfig, context: Context, on_elapsed: ElapsedTimeCallback
    ) -> Iterator[IntermediateResult]:
        params, n_folds = cast(BoostingParams, config.params), len(self._folds)
        counts = list_pruning_steps(n_folds) if n_folds > 2 else [n_folds]
        n_parallel = min(context.threads, counts[0]) if self._n_elements >= MIN_PARALLEL_ELEMENTS else 1
        fold_context = replace(context, threads=context.threads // n_parallel)
        runs: list[_FoldRun] = []
        with ExitStack() as boosters:
            for count in counts:
                for fold in self._folds[len(runs) : count]:
                    features = self._get_features(fold, params, context)
                    runs.append(_FoldRun(fold, features, params, fold_context))
                    boosters.enter_context(runs[-1].booster)
                best, checkpoint = 0, FIRST_CHECKPOINT / (params.learning_rate or 1)
                try:
                    for n_rounds, best in _boost_folds(runs, params, n_parallel, on_elapsed):
                        if count == counts[0] and checkpoint <= n_rounds < params.n_estimators:
                            checkpoint = 2 * n_rounds
                            yield replace(_pool_folds(runs, params, best), is_checkpoint=True)
                except TrialTimeoutError:
                    # Interrupted while adding folds, a step would estimate the best round worse than the last did.
                    if best and count == counts[0]:
                        yield _pool_folds(runs, params, best)
                    raise
                yield replace(_pool_folds(runs, params, best), is_last=count == n_folds)

    def _get_features(self, fold: _FoldData, params: BoostingParams, context: Context) -> BinnedFeatures:
        key = params.model_dump_json(exclude=NON_BINNING_PARAMS)
        shared = self._folds[0].binnings.get(key)
        # Without statistics or weighted bins, a binning is the same whichever rows are held out.
        is_reusable = fold.problem is self._folds[0].problem and not params.weighted_bins
        if shared is not None and is_reusable and not shared.statistics:
            return shared
        features = fold.binnings.pop(key, None) or prepare_features(
            fold.problem, zero_held_out_weights(fold.problem, fold.held_out), params, context
        )
        fold.binnings[key] = features
        if len(fold.binnings) > MAX_CACHED_BINNINGS:
            del fold.binnings[next(iter(fold.binnings))]
        return features


def _boost_folds(
    runs: Sequence[_FoldRun], params: BoostingParams, n_parallel: int, on_elapsed: ElapsedTimeCallback
) -> Iterator[tuple[int, int]]:
    """Yield the round count and the best round at each evaluation, until the pooled loss stops improving."""
    stopping = PooledEarlyStopping(params)
    for n_rounds in _iterate_evaluation_rounds(params.n_estimators):
        pending = [run for run in runs if n_rounds not in run.losses]
        advance = partial(_FoldRun.advance_to_round, n_rounds=n_rounds, on_elapsed=on_elapsed)
        map_parallel(advance, pending, min(n_parallel, len(pending)))
        loss = sum(run.losses[n_rounds] for run in runs)
        should_stop = stopping.record_loss(n_rounds, loss, MIN_GAIN * abs(loss))
        yield n_rounds, stopping.best_round
        if should_stop:
            return


def _pool_folds(runs: Sequence[_FoldRun], params: BoostingParams, n_rounds: int) -> IntermediateResult:
    quantiles = tuple(params.quantiles or ())
    labeled = LabeledPredictions.concatenate([run.get_predictions(n_rounds, bool(quantiles)) for run in runs])
    seconds = sum(run.seconds[n_rounds] for run in runs) / len(runs)
    return IntermediateResult(labeled, quantiles, seconds, n_rounds if params.early_stopping_rounds else None)


def _iterate_evaluation_rounds(max_rounds: int) -> Iterator[int]:
    n_rounds = 0
    while n_rounds < max_rounds:
        n_rounds += max(MIN_EVALUATION_INTERVAL, int(n_rounds * EVALUATION_GROWTH))
        yield min(n_rounds, max_rounds)
