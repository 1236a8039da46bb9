"""Recomputing a model's metrics for another threshold or positive class."""

from dataclasses import replace

from engine.data.training_set import TrainingSet
from engine.evaluation.evaluation_set import EvaluationSet
from engine.inference.predictor import Predictor
from engine.metrics.metric_set import Metrics, MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.model.decision import DecisionRule
from engine.model.ensemble import Model
from engine.training.pipeline import TRAINING_METRIC_ROWS, TrainingResult


def recompute_validation_metrics(
    model: Model, metrics: Metrics, out_of_sample: LabeledPredictions, fold_sizes: tuple[int, ...]
) -> Metrics:
    """Return updated `metrics`, without `fold_spread` if `out_of_sample` is only a sample of the folds' rows."""
    has_all_rows = len(out_of_sample) == sum(fold_sizes)
    retained = {name: value for name, value in metrics.items() if name != "fold_spread"}
    recomputed = MetricSet.from_model(model, {}).build_report(
        out_of_sample, fold_sizes if has_all_rows else ()
    )
    return retained | recomputed | {"roc_auc": metrics["roc_auc"]}  # which no decision rule changes


def compute_training_metrics(model: Model, data: TrainingSet, threads: int = 1) -> Metrics:
    sample = EvaluationSet(Predictor(model.ensemble, len(model.schema.columns)), data).sample_rows(
        TRAINING_METRIC_ROWS
    )
    labeled = sample.predict_labeled(threads)
    return {**MetricSet.from_model(model, {}).compute_metrics(labeled), "n_rows": len(labeled)}


def apply_decision_rule(
    trained: TrainingResult, model: Model, data: TrainingSet, threads: int
) -> TrainingResult:
    """Return `trained` with the metrics of `model`, which has its ensemble. Training measures the default rule."""
    if model.decision_rule == DecisionRule():
        return trained
    metrics = trained.metrics
    if metrics and trained.out_of_sample is not None:
        metrics = recompute_validation_metrics(
            model, metrics, trained.out_of_sample, trained.summary.fold_sizes
        )
    return replace(trained, metrics=metrics, training_metrics=compute_training_metrics(model, data, threads))
