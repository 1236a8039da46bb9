"""The set of metrics that applies to a model's task and loss."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from engine.arrays import Floats
from engine.metrics.classification import compute_classification_metrics, compute_log_loss
from engine.metrics.predictions import LabeledPredictions
from engine.metrics.ranking import compute_ndcg
from engine.metrics.regression import (
    compute_deviance,
    compute_pinball_loss,
    compute_regression_metrics,
    compute_rms,
)
from engine.model.decision import DecisionRule
from engine.model.ensemble import Model, find_median_output
from engine.model.schema import Task

Metrics = dict[str, Any]

LOWER_IS_BETTER = frozenset({"log_loss", "brier_score", "rmse", "mae", "deviance", "pinball_loss"})
# With two classes, these change with the choice of the positive class.
POSITIVE_CLASS_METRICS = frozenset({"average_precision", "precision", "recall", "f1"})


def to_finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def get_deviance_power(params: Mapping[str, Any]) -> float:
    """Return the Tweedie power of a model with a log link: 1 (Poisson) unless `params` name another loss."""
    return {"gamma": 2.0, "tweedie": params.get("tweedie_power", 1.5)}.get(params.get("loss", ""), 1.0)


@dataclass(frozen=True)
class MetricSet:
    task: Task
    quantiles: tuple[float, ...] = ()
    deviance_power: float | None = None
    threshold: float | None = None
    positive_class_index: int = 1

    @classmethod
    def from_model(cls, model: Model, params: Mapping[str, Any]) -> Self:
        power = get_deviance_power(params) if model.ensemble.link == "exp" else None
        return cls(
            model.schema.task, model.ensemble.quantiles, power, model.threshold, model.positive_class_index
        )

    @property
    def decision_rule(self) -> DecisionRule:
        return DecisionRule(self.threshold, self.positive_class_index)

    def select_point(self, outputs: Floats) -> Floats:
        """Return the output that is the point prediction; for a quantile model, the level nearest the median."""
        return outputs[..., find_median_output(self.quantiles)]

    def compute_metrics(self, labeled: LabeledPredictions) -> Metrics:
        with np.errstate(all="ignore"):
            if self.task == "classification":
                values = compute_classification_metrics(labeled, self.decision_rule)
            elif self.task == "ranking":
                exponential = compute_ndcg(labeled, np.exp2(labeled.target) - 1)
                values = {"ndcg": compute_ndcg(labeled, labeled.target), "ndcg_exponential": exponential}
            else:
                predicted = self.select_point(labeled.outputs)
                values = compute_regression_metrics(predicted, labeled.target, labeled.unit_weights)
                values[self.main_metric] = self.compute_loss(labeled)
        return {name: to_finite_or_none(value) for name, value in values.items()}

    @property
    def metric_names(self) -> list[str]:
        n_outputs = 2 if self.task == "classification" else len(self.quantiles) or 1
        return list(self.compute_metrics(LabeledPredictions(np.ones((1, n_outputs)), np.ones(1), np.ones(1))))

    @property
    def main_metric(self) -> str:
        if self.task != "regression":
            return "log_loss" if self.task == "classification" else "ndcg"
        if self.quantiles:
            return "pinball_loss"
        return "rmse" if self.deviance_power is None else "deviance"

    def compute_loss(self, labeled: LabeledPredictions) -> float:
        """Return the main metric, oriented so that lower is better."""
        if self.task == "classification":
            return compute_log_loss(labeled)
        if self.task == "ranking":
            return 1 - compute_ndcg(labeled, labeled.target)
        if self.quantiles:
            return compute_pinball_loss(labeled.outputs, labeled.target, labeled.unit_weights, self.quantiles)
        if self.deviance_power is None:
            return compute_rms(labeled.target - labeled.outputs[:, 0], labeled.unit_weights)
        with np.errstate(all="ignore"):
            return compute_deviance(
                labeled.outputs[:, 0], labeled.target, labeled.unit_weights, self.deviance_power
            )

    @property
    def error_name(self) -> str:
        return {"classification": "error_rate", "ranking": "1 - ndcg"}.get(self.task, self.main_metric)

    def compute_error(self, labeled: LabeledPredictions) -> float:
        """Return the loss, or in classification the error rate, which also suits a single tree's 0/1 outputs."""
        if self.task != "classification":
            return self.compute_loss(labeled)
        is_wrong = self.decision_rule.predict_classes(labeled.outputs) != labeled.target
        return float(np.average(is_wrong, weights=labeled.unit_weights))

    def compute_baseline(self, labeled: LabeledPredictions) -> Metrics:
        return self.compute_metrics(replace(labeled, outputs=self.predict_constant(labeled)))

    def predict_constant(self, labeled: LabeledPredictions) -> Floats:
        """Return the outputs of the best constant for these rows: class priors, a mean, a rate or quantiles."""
        target, weights = labeled.target, labeled.unit_weights
        exposure = np.ones(len(labeled)) if labeled.offset is None else np.exp(labeled.offset)
        constant: Any
        if self.task == "classification":
            constant = np.bincount(target.astype(np.int64), weights, labeled.outputs.shape[1])
        elif self.quantiles:
            constant = np.quantile(target, self.quantiles, weights=weights, method="inverted_cdf")
        else:
            constant = np.average(target, weights=weights) / np.average(exposure, weights=weights)
        return np.outer(exposure, constant)

    def build_report(self, labeled: LabeledPredictions, fold_sizes: tuple[int, ...] = ()) -> Metrics:
        """Return the metrics, a baseline, and their standard deviation over consecutive folds of `fold_sizes`."""
        metrics = self.compute_metrics(labeled)
        report = {**metrics, "n_rows": len(labeled), "baseline": self.compute_baseline(labeled)}
        if len(fold_sizes) > 1:
            folds = np.split(np.arange(len(labeled)), np.cumsum(fold_sizes)[:-1])
            by_fold = [self.compute_metrics(labeled.take(rows)) for rows in folds]
            report["folds"] = len(folds)
            report["fold_spread"] = {name: _compute_std([fold[name] for fold in by_fold]) for name in metrics}
        return report


def _compute_std(values: list[float | None]) -> float | None:
    defined_values = [value for value in values if value is not None]
    with np.errstate(over="ignore"):
        return to_finite_or_none(float(np.std(defined_values, ddof=1))) if len(defined_values) > 1 else None
