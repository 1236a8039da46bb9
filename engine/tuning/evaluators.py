"""Evaluating a trial on a search's folds, a few folds per step, so that a poor trial can be pruned early."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from time import perf_counter
from typing import Protocol

from engine.data.folds import FoldIndices
from engine.data.problem import Problem
from engine.data.training_set import TrainingSet
from engine.errors import TrainingFailedError
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.out_of_bag import has_unbiased_bag
from engine.inference.predictor import Predictor
from engine.kernels.threads import map_parallel
from engine.learners.base_learner import predict_problem
from engine.learners.context import Context
from engine.learners.registry import LearnerConfig, to_problem
from engine.metrics.predictions import LabeledPredictions
from engine.training.pipeline import MAX_PARALLEL_FOLD_ELEMENTS
from engine.tuning.folds import drop_features, list_pruning_steps

# Called often with the seconds that the current fit has taken. It may raise, like `Context.report`.
ElapsedTimeCallback = Callable[[float], None]


class TrialTimeoutError(Exception):
    """Raised by an `ElapsedTimeCallback` to abort a trial that would exceed the time budget."""


@dataclass(frozen=True, eq=False)
class IntermediateResult:
    """A trial's out-of-fold predictions for the folds evaluated so far."""

    predictions: LabeledPredictions
    quantiles: tuple[float, ...]
    fit_seconds: float
    rounds: int | None = None
    is_last: bool = False
    # True for a result within the first step, at twice the rounds of the previous checkpoint.
    is_checkpoint: bool = False


class TrialEvaluator(Protocol):
    def evaluate_steps(
        self, config: LearnerConfig, context: Context, on_elapsed: ElapsedTimeCallback
    ) -> Iterator[IntermediateResult]: ...


class CrossValidationEvaluator:
    """Fits one model per fold. It supports every algorithm."""

    def __init__(self, data: TrainingSet, splits: Sequence[FoldIndices], context: Context) -> None:
        self._data, self._splits, self._problem = data, splits, to_problem(data, context)

    @cached_property
    def _folds(self) -> list[Problem]:
        """Each fold's training rows. They are reused across trials, with whatever a learner caches for them."""
        return [self._problem.take(training) for training, _ in self._splits]

    def evaluate_steps(
        self, config: LearnerConfig, context: Context, on_elapsed: ElapsedTimeCallback
    ) -> Iterator[IntermediateResult]:
        folds, results = self._folds, list[IntermediateResult]()
        for n_folds in list_pruning_steps(len(folds)):
            pending = range(len(results), n_folds)
            is_small = self._data.values.size <= MAX_PARALLEL_FOLD_ELEMENTS
            n_parallel = min(context.threads, len(pending)) if is_small else 1
            inner = replace(context, threads=context.threads // n_parallel)
            results += map_parallel(partial(self._fit_fold, config, inner, on_elapsed), pending, n_parallel)
            yield IntermediateResult(
                LabeledPredictions.concatenate([result.predictions for result in results]),
                results[0].quantiles,
                sum(result.fit_seconds for result in results) / n_folds,
                is_last=n_folds == len(folds),
            )

    def _fit_fold(
        self, config: LearnerConfig, context: Context, on_elapsed: ElapsedTimeCallback, fold: int
    ) -> IntermediateResult:
        start, held_out = perf_counter(), self._splits[fold][1]
        ensemble = config.fit(self._folds[fold], _add_timer(context, on_elapsed))
        outputs = predict_problem(ensemble, self._problem, held_out, context.threads)
        labels = drop_features(self._data).take(held_out)
        labeled = LabeledPredictions.from_data(labels, outputs)
        return IntermediateResult(labeled, ensemble.quantiles, perf_counter() - start)


class OutOfBagEvaluator:
    """Fits one model per trial, and scores its out-of-bag predictions."""

    def __init__(self, data: TrainingSet, context: Context) -> None:
        self._problem = to_problem(data, context)
        self._data = replace(data, values=self._problem.values)

    def evaluate_steps(
        self, config: LearnerConfig, context: Context, on_elapsed: ElapsedTimeCallback
    ) -> Iterator[IntermediateResult]:
        start = perf_counter()
        ensemble = (
            config.fit(self._problem, _add_timer(context, on_elapsed)) if config.leaves_rows_out else None
        )
        if ensemble is None or not has_unbiased_bag(ensemble):
            raise TrainingFailedError(
                "These parameters give no unbiased out-of-bag score. Use the validation method cross_validation."
            )
        predictor = Predictor(ensemble, self._data.values.shape[1])
        rows = EvaluationSet.from_out_of_bag(predictor, self._data, threads=context.threads)
        if not len(rows.data):
            raise TrainingFailedError("Every estimator saw every row, so there is no out-of-bag score.")
        yield IntermediateResult(rows.predict_labeled(), (), perf_counter() - start, is_last=True)


def _add_timer(context: Context, on_elapsed: ElapsedTimeCallback) -> Context:
    """Return `context` with a progress callback that passes the seconds since this call to `on_elapsed`."""
    start = perf_counter()
    on_elapsed(0.0)
    return replace(context, report=lambda fraction, point: on_elapsed(perf_counter() - start))
