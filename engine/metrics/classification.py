"""Metrics of class probabilities."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Bools, Floats
from engine.metrics.predictions import LabeledPredictions
from engine.model.decision import DecisionRule

EPSILON = np.finfo(float).eps


class ThresholdCounts(NamedTuple):
    """The weight of positive and negative rows at or above each distinct probability, highest first."""

    thresholds: Floats
    positives: Floats
    negatives: Floats

    @property
    def recall(self) -> Floats:
        return self.positives / float(self.positives[-1])

    @property
    def false_positive_rate(self) -> Floats:
        return self.negatives / float(self.negatives[-1])

    @property
    def precision(self) -> Floats:
        return self.positives / (self.positives + self.negatives)

    @property
    def roc_auc(self) -> float:
        return float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_positive_rate)))

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())


def count_by_threshold(probability: Floats, is_positive: Bools, weights: Floats) -> ThresholdCounts:
    order = np.argsort(-probability)
    probability, is_positive, weights = probability[order], is_positive[order], weights[order]
    ends = np.append(np.flatnonzero(np.diff(probability)), len(order) - 1)
    return ThresholdCounts(
        probability[ends], np.cumsum(weights * is_positive)[ends], np.cumsum(weights * ~is_positive)[ends]
    )


def compute_log_loss(labeled: LabeledPredictions) -> float:
    probability = labeled.outputs[np.arange(len(labeled)), labeled.target.astype(np.int64)]
    log_likelihoods = np.log(np.clip(probability, EPSILON, 1 - EPSILON))
    return -float(np.average(log_likelihoods, weights=labeled.unit_weights))


def compute_class_metrics(labeled: LabeledPredictions, rule: DecisionRule) -> dict[str, Floats]:
    """Return each class's weighted fraction of the rows, precision, recall and F1; NaN where undefined."""
    n_classes, weights = labeled.outputs.shape[1], labeled.unit_weights
    target, predicted = labeled.target.astype(np.int64), rule.predict_classes(labeled.outputs)
    actual = np.bincount(target, weights, n_classes).astype(float)
    predicted_totals = np.bincount(predicted, weights, n_classes)
    correct = np.bincount(target, weights * (target == predicted), n_classes)
    with np.errstate(invalid="ignore"):
        return {
            "fraction": actual,
            "precision": correct / predicted_totals,
            "recall": correct / actual,
            "f1": 2 * correct / (actual + predicted_totals),
        }


def compute_classification_metrics(labeled: LabeledPredictions, rule: DecisionRule) -> dict[str, float]:
    """Return binary metrics for the positive class of `rule`, or one-vs-rest macro averages for more classes."""
    outputs, target, weights = labeled.outputs, labeled.target.astype(np.int64), labeled.unit_weights
    classes, positive_index = compute_class_metrics(labeled, rule), rule.positive_class_index
    is_present, is_binary = classes["fraction"] > 0, outputs.shape[1] == 2
    positives = np.array([positive_index]) if is_binary else np.flatnonzero(is_present)
    areas = np.mean(
        [_compute_areas(count_by_threshold(outputs[:, k], target == k, weights)) for k in positives], axis=0
    )
    squared_errors = np.einsum("ij,ij->i", outputs, outputs) - 2 * outputs[np.arange(len(target)), target] + 1
    occurs = ~np.isnan(classes["f1"])
    return {
        "accuracy": np.average(rule.predict_classes(outputs) == target, weights=weights),
        "balanced_accuracy": classes["recall"][is_present].mean(),
        "log_loss": compute_log_loss(labeled),
        "brier_score": np.average(squared_errors, weights=weights) / (2 if is_binary else 1),
        "roc_auc": areas[0],
        "average_precision": areas[1],
        **{
            name: classes[name][positive_index] if is_binary else np.nan_to_num(classes[name][occurs]).mean()
            for name in ("precision", "recall", "f1")
        },
    }


def _compute_areas(ranked: ThresholdCounts) -> tuple[float, float]:
    return ranked.roc_auc, ranked.average_precision
