"""Training and validating a model. `train` is the only call that a training job makes."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from engine.arrays import Ints
from engine.data.folds import COMMON_SEED, FoldIndices, count_split_units, make_folds
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError, TrainingFailedError
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.out_of_bag import has_unbiased_bag
from engine.evaluation.overlap import find_training_rows, warn_about_overlap
from engine.evaluation.quality_warnings import warn_about_baseline, warn_about_row_order
from engine.evaluation.validation import (
    RANDOM_METHODS,
    Validation,
    choose_common_folds,
    choose_validation,
    explain_validation,
)
from engine.inference.predictor import Predictor
from engine.inspection.summary import FoldInspection, InspectionSummary, inspect_fold, summarize_folds
from engine.kernels.threads import map_parallel
from engine.learners.context import Context
from engine.learners.learner import FitResult, LearnerParams
from engine.learners.registry import LearnerConfig, fit, fit_with_details
from engine.metrics.metric_set import Metrics, MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Ensemble, Model
from engine.training.artifacts import TrainingSample, TrainingSummary, serialize_artifacts

TRAINING_METRIC_ROWS = 5_000
# Up to this size, parallel folds are faster than serial folds on all threads, and use little memory.
MAX_PARALLEL_FOLD_ELEMENTS = 2_000_000
MIN_OUT_OF_BAG_COVERAGE = 0.95
FIT_PROGRESS = 0.97
# The fraction of a time budget for fitting. The rest is for scoring, inspection and saving.
FIT_TIME_FRACTION = 0.75


@dataclass(frozen=True, eq=False)
class TrainingResult:
    ensemble: Ensemble
    params: LearnerParams  # resolved, so that they reproduce the model
    metrics: Metrics | None
    training_metrics: Metrics
    out_of_sample: LabeledPredictions | None
    # Measured on the fold models, which are discarded. None if the final model can be inspected instead.
    inspection: InspectionSummary | None
    sample: TrainingSample
    summary: TrainingSummary

    def build_artifacts(self, dataset_rows: Ints | None = None) -> dict[str, bytes]:
        """Return the artifacts to store with the model. `dataset_rows` maps training rows to dataset rows."""
        rows = [heavy["row"] for heavy in self.ensemble.notes.get("heaviest_rows", [])]
        heaviest = rows if dataset_rows is None else dataset_rows[rows].tolist()
        summary = self.summary.model_copy(update={"heaviest_rows": heaviest})
        return serialize_artifacts(summary, self.sample, self.out_of_sample, self.inspection)


@dataclass(frozen=True, eq=False)
class FoldResult:
    predictions: LabeledPredictions
    rows: Ints  # the index of each scored row in its set
    inspection: FoldInspection | None = None

    @classmethod
    def from_eval_set(
        cls, eval_set: EvaluationSet, rows: Ints, threads: int, inspection: FoldInspection | None = None
    ) -> Self:
        """Score the set. A merged row is repeated for each copy, so that reports count the dataset's rows."""
        labeled = eval_set.predict_labeled(threads)
        if (counts := eval_set.data.copy_counts) is None:
            return cls(labeled, rows, inspection)
        repeats = np.repeat(np.arange(len(rows)), counts)
        labeled = replace(labeled, weights=labeled.weights / counts)
        return cls(labeled.take(repeats), rows[repeats], inspection)


def train(
    config: LearnerConfig,
    data: TrainingSet,
    validation: Validation,
    context: Context,
    requested: Validation | None = None,
) -> TrainingResult:
    """Fit a model on all of `data`, and measure its out-of-sample metrics by `validation`.

    With the method `dataset`, `context.early_stopping_set` holds the rows to score on. `requested` is the job's
    validation, if a search replaced it.
    """
    requested = requested or validation
    if validation.method in RANDOM_METHODS:
        data = replace(data, times=None)
    validation.check_applicable(config, count_split_units(data), data.groups is not None)
    if validation.method == "auto":
        validation = _resolve_validation(config, data, context)
    has_internal_folds = _has_internal_folds(config, data, validation)
    fold_steps = [] if has_internal_folds else _build_fold_steps(config, data, validation)
    (result, seconds), *folds = _run_steps([partial(_time_fit, config, data), *fold_steps], data, context)
    ensemble = result.ensemble
    predictor = Predictor(ensemble, data.values.shape[1])
    metric_set = _build_metric_set(config, data, ensemble)
    details: Metrics = {}
    if has_internal_folds:
        folds = _score_internal_folds(result, data, metric_set, context)
    elif validation.method == "out_of_bag" and not has_unbiased_bag(ensemble):
        validation = choose_common_folds(data)
        context.warn(
            "The estimators share target statistics, so an out-of-bag score would be too good. "
            f"The validation method was {validation.method} instead."
        )
        fold_steps = _build_fold_steps(config, data, validation)
        folds = _run_steps(fold_steps, data, context.scale_progress(FIT_PROGRESS, 1))
    elif validation.method == "out_of_bag":
        folds, details["coverage"] = _score_out_of_bag(predictor, data, context)
    elif validation.method == "dataset":
        assert context.early_stopping_set is not None
        eval_set = EvaluationSet(predictor, context.early_stopping_set)
        folds = [_evaluate_fold(eval_set, np.arange(len(eval_set.data)), metric_set, 1.0, context)]
        is_training_row = find_training_rows(eval_set.data, data)
        details["n_training_rows"] = int(is_training_row.sum())
        context.warnings.extend(
            f"In the validation dataset: {warning}" for warning in warn_about_overlap(is_training_row)
        )
        stops_early = _has_early_stopping(config.params.model_dump())
        details["drove_early_stopping"] = not config.params.n_internal_folds and stops_early

    folds = [fold for fold in folds if fold is not None]
    inspections = [fold.inspection for fold in folds if fold.inspection]
    sample = EvaluationSet(predictor, data).sample_rows(TRAINING_METRIC_ROWS)
    fitted = sample.predict_labeled(context.threads)
    summary = TrainingSummary(
        training_seconds=seconds,
        latency_microseconds=_measure_latency(sample),
        fold_sizes=tuple(len(fold.predictions) for fold in folds),
        validation=validation.apply_defaults(),
        common_folds=choose_common_folds(data),
        group_column=data.strategy.group_column,
        copy_count=data.strategy.copy_count,
    )
    metrics = out_of_sample = None
    if folds:
        details["reason"] = explain_validation(requested, validation, data)
        metrics = _pool_metrics(folds, validation, metric_set) | details
        out_of_sample = LabeledPredictions.concatenate([fold.predictions for fold in folds])
        context.warnings.extend(
            _list_quality_warnings(folds, out_of_sample, metrics, requested, data, metric_set)
        )
    context.report(1.0, None)
    return TrainingResult(
        ensemble=ensemble,
        params=result.params,
        metrics=metrics,
        training_metrics={**metric_set.compute_metrics(fitted), "n_rows": len(fitted)},
        out_of_sample=out_of_sample,
        inspection=summarize_folds(inspections, metric_set, "held_out") if inspections else None,
        sample=TrainingSample.from_data(data),
        summary=summary,
    )


def score_on_folds(
    config: LearnerConfig, data: TrainingSet, validation: Validation, metric_set: MetricSet, context: Context
) -> Metrics | None:
    """Return the validation metrics without fitting a final model."""
    folds = [fold for fold in _run_steps(_build_fold_steps(config, data, validation), data, context) if fold]
    reason = explain_validation(validation, validation, data)
    return _pool_metrics(folds, validation, metric_set) | {"reason": reason} if folds else None


def _pool_metrics(folds: Sequence[FoldResult], validation: Validation, metric_set: MetricSet) -> Metrics:
    by_fold = [fold.predictions for fold in folds]
    metrics = {
        "method": validation.method,
        **metric_set.build_report(LabeledPredictions.concatenate(by_fold), tuple(map(len, by_fold))),
    }
    if validation.method == "time" and metric_set.task == "classification" and len(by_fold) > 1:
        # A pooled AUC would also reflect differences in the class rate between windows.
        aucs = [auc for part in by_fold if (auc := metric_set.compute_metrics(part)["roc_auc"]) is not None]
        metrics["roc_auc"] = float(np.mean(aucs)) if aucs else None
    return metrics


def _list_quality_warnings(
    folds: Sequence[FoldResult],
    labeled: LabeledPredictions,
    metrics: Metrics,
    requested: Validation,
    data: TrainingSet,
    metric_set: MetricSet,
) -> list[str]:
    # Copies are no further evidence, so each row counts once.
    rows, first = np.unique(np.concatenate([fold.rows for fold in folds]), return_index=True)
    distinct = labeled.take(first)
    warnings = warn_about_baseline(distinct, metrics, metric_set)
    is_random = metrics["method"] in RANDOM_METHODS
    if is_random and metric_set.task != "ranking" and not requested.assume_independent:
        warnings += warn_about_row_order(distinct, rows, data.n_classes > 0)
    return warnings


def _resolve_validation(config: LearnerConfig, data: TrainingSet, context: Context) -> Validation:
    validation = choose_validation(config, data)
    if validation.method == "none":
        context.warn(
            f"There are too few {'rows' if data.groups is None else 'groups'} to validate on, so the model "
            "has no out-of-sample metrics."
        )
    return validation


def _has_internal_folds(config: LearnerConfig, data: TrainingSet, validation: Validation) -> bool:
    """Return whether the learner trains on the validation's splits anyway."""
    fold_count = config.params.n_internal_folds
    if validation.method == "cross_validation":
        return validation.apply_defaults().folds == fold_count
    if validation.method != "time" or not fold_count:
        return False
    internal, requested = make_folds(data, fold_count, COMMON_SEED), validation.build_splits(data)
    return len(internal) == len(requested) and all(
        np.array_equal(a[1], b[1]) for a, b in zip(internal, requested, strict=True)
    )


def _build_metric_set(config: LearnerConfig, data: TrainingSet, ensemble: Ensemble) -> MetricSet:
    return MetricSet.from_model(Model(data.schema, ensemble), config.params.model_dump())


def _run_steps(steps: Sequence[Callable[[Context], Any]], data: TrainingSet, context: Context) -> list[Any]:
    n_parallel = min(context.threads, len(steps)) if data.values.size <= MAX_PARALLEL_FOLD_ELEMENTS else 1
    # With only two steps, the longer one would leave a thread idle.
    n_parallel = n_parallel if len(steps) > 2 else 1
    progress, time_fraction = [0.0] * len(steps), FIT_TIME_FRACTION / math.ceil(len(steps) / n_parallel or 1)

    def run_step(index: int) -> Any:
        def report(fraction: float, point: Mapping[str, float] | None) -> None:
            progress[index] = max(progress[index], fraction)
            context.report(FIT_PROGRESS * sum(progress) / len(progress), point)

        threads = context.threads // n_parallel
        return steps[index](replace(context, threads=threads, time_fraction=time_fraction, report=report))

    return map_parallel(run_step, range(len(steps)), n_parallel)


def _time_fit(config: LearnerConfig, data: TrainingSet, context: Context) -> tuple[FitResult, float]:
    start = time.perf_counter()
    return fit_with_details(config, data, context), time.perf_counter() - start


def _build_fold_steps(
    config: LearnerConfig, data: TrainingSet, validation: Validation
) -> list[Callable[[Context], Any]]:
    splits = validation.build_splits(data)
    bag_would_leak = data.times is not None
    return [partial(_fit_fold, config, data, split, 1 / len(splits), bag_would_leak) for split in splits]


def _fit_fold(
    config: LearnerConfig,
    data: TrainingSet,
    split: FoldIndices,
    fraction: float,
    bag_would_leak: bool,
    context: Context,
) -> FoldResult | None:
    try:
        fold_context = replace(context.scale_progress(0, 1), early_stopping_set=None, warnings=[])
        ensemble = fit(config, data.take(split[0]), fold_context)
    except (InvalidDataError, TrainingFailedError) as error:
        context.warn(f"A validation fold could not be trained, and the metrics leave its rows out: {error}")
        return None
    fold_set = EvaluationSet(Predictor(ensemble, data.values.shape[1]), data.take(split[1]))
    if has_unbiased_bag(ensemble) and not bag_would_leak:
        return FoldResult.from_eval_set(fold_set, split[1], context.threads)
    return _evaluate_fold(fold_set, split[1], _build_metric_set(config, data, ensemble), fraction, context)


def _score_internal_folds(
    result: FitResult, data: TrainingSet, metric_set: MetricSet, context: Context
) -> list[FoldResult]:
    def score_fold(fold_model: tuple[Ensemble, Ints]) -> FoldResult:
        ensemble, rows = fold_model
        fold_set = EvaluationSet(Predictor(ensemble, data.values.shape[1]), data.take(rows))
        return _evaluate_fold(fold_set, rows, metric_set, len(rows) / len(data), replace(context, threads=1))

    return map_parallel(score_fold, result.fold_models(), context.threads)


def _evaluate_fold(
    eval_set: EvaluationSet, rows: Ints, metric_set: MetricSet, fraction: float, context: Context
) -> FoldResult:
    inspection = inspect_fold(eval_set, metric_set, fraction)
    return FoldResult.from_eval_set(eval_set, rows, context.threads, inspection)


def _score_out_of_bag(
    predictor: Predictor, data: TrainingSet, context: Context
) -> tuple[list[FoldResult], float]:
    bag_set = EvaluationSet.from_out_of_bag(predictor, data, threads=context.threads)
    coverage = len(bag_set.data) / len(data)
    if coverage < MIN_OUT_OF_BAG_COVERAGE:
        context.warn(
            f"The out-of-bag metrics cover only {coverage:.0%} of the rows, since every estimator saw the "
            "others. Raise n_estimators, or use the validation method cross_validation."
        )
    assert bag_set.bag_rows is not None
    return [FoldResult.from_eval_set(bag_set, bag_set.bag_rows, 1)] if coverage else [], coverage


def _has_early_stopping(params: Any) -> bool:
    """Return whether `params`, or those of a member, set `early_stopping_rounds`."""
    if isinstance(params, Mapping):
        return bool(params.get("early_stopping_rounds")) or _has_early_stopping(list(params.values()))
    return isinstance(params, list | tuple) and any(map(_has_early_stopping, params))


def _measure_latency(eval_set: EvaluationSet) -> float:
    """Return the median time to predict one row, in microseconds."""
    seconds = []
    for row in range(9):
        values = eval_set.data.values[row % len(eval_set.data)][None]
        start = time.perf_counter()
        eval_set.predictor.predict(values)
        seconds.append(time.perf_counter() - start)
    return 1e6 * float(np.median(seconds))
