"""Tables and curves of class probabilities. `counts` are the rows' weights, scaled to a mean of 1."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from engine.arrays import Bools, Floats, Ints
from engine.metrics.classification import ThresholdCounts, compute_class_metrics, count_by_threshold
from engine.metrics.metric_set import to_finite_or_none
from engine.metrics.predictions import LabeledPredictions
from engine.model.decision import DecisionRule
from engine.model.schema import Label

CURVE_POINTS = 200
MAX_TOTAL_CURVE_POINTS = 5_000
CALIBRATION_BINS = 10
THRESHOLDS = np.arange(1, 100) / 100


class RocPoint(BaseModel):
    threshold: float | None
    false_positive_rate: float
    true_positive_rate: float


class PrecisionRecallPoint(BaseModel):
    threshold: float
    precision: float
    recall: float


class CalibrationBin(BaseModel):
    count: float
    predicted: float
    observed: float


class ClassCurves(BaseModel):
    """One class against the rest."""

    label: Label
    count: float
    precision: float | None
    recall: float | None
    f1: float | None
    roc: list[RocPoint]
    precision_recall: list[PrecisionRecallPoint]
    calibration: list[CalibrationBin]


class ThresholdRow(BaseModel):
    """The positive class is predicted where its probability is at least `threshold`."""

    threshold: float
    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float
    accuracy: float
    precision: float | None
    recall: float | None
    f1: float | None


def compute_confusion_matrix(
    labeled: LabeledPredictions, counts: Floats, rule: DecisionRule
) -> list[list[float]]:
    n_classes = labeled.outputs.shape[1]
    flat_indices = labeled.target.astype(np.int64) * n_classes + rule.predict_classes(labeled.outputs)
    return np.bincount(flat_indices, counts, n_classes**2).astype(float).reshape(n_classes, -1).tolist()


def compute_class_curves(
    labeled: LabeledPredictions, counts: Floats, rule: DecisionRule, labels: Sequence[Label]
) -> list[ClassCurves]:
    metrics = compute_class_metrics(labeled, rule)
    n_points = min(CURVE_POINTS, MAX_TOTAL_CURVE_POINTS // len(labels) + 2)

    def compute_one_vs_rest(k: int) -> ClassCurves:
        probability, is_positive = labeled.outputs[:, k], labeled.target == k
        ranked = count_by_threshold(probability, is_positive, counts)
        return ClassCurves(
            label=labels[k],
            count=ranked.positives[-1],
            precision=to_finite_or_none(metrics["precision"][k]),
            recall=to_finite_or_none(metrics["recall"][k]),
            f1=to_finite_or_none(metrics["f1"][k]),
            roc=_compute_roc(ranked, n_points),
            precision_recall=_compute_precision_recall(ranked, n_points),
            calibration=_compute_calibration(probability, is_positive, counts),
        )

    return [compute_one_vs_rest(k) for k in range(len(labels))]


def compute_threshold_table(
    labeled: LabeledPredictions, counts: Floats, positive_class_index: int
) -> list[ThresholdRow]:
    ranked = count_by_threshold(
        labeled.outputs[:, positive_class_index], labeled.target == positive_class_index, counts
    )
    n_above = np.searchsorted(-ranked.thresholds, -THRESHOLDS, side="right")
    tps = np.append(0, ranked.positives)[n_above]
    fps = np.append(0, ranked.negatives)[n_above]
    positives, negatives = ranked.positives[-1], ranked.negatives[-1]
    with np.errstate(invalid="ignore"):
        return [
            ThresholdRow(
                threshold=threshold,
                true_positives=true,
                false_positives=false,
                false_negatives=positives - true,
                true_negatives=negatives - false,
                accuracy=(true + negatives - false) / (positives + negatives),
                precision=to_finite_or_none(true / (true + false)),
                recall=to_finite_or_none(true / positives),
                f1=to_finite_or_none(2 * true / (true + false + positives)),
            )
            for threshold, true, false in zip(THRESHOLDS, tps, fps, strict=True)
        ]


def _downsample_curve(progress: Floats, n_points: int) -> Ints:
    """Return indices spaced evenly along the increasing `progress`, which preserves a rare class's steep start."""
    if len(progress) <= n_points:
        return np.arange(len(progress))
    return np.unique(np.searchsorted(progress, np.linspace(progress[0], progress[-1], n_points)))


def _compute_roc(ranked: ThresholdCounts, n_points: int) -> list[RocPoint]:
    if not (ranked.positives[-1] and ranked.negatives[-1]):
        return []
    false, true = ranked.false_positive_rate, ranked.recall
    return [RocPoint(threshold=None, false_positive_rate=0, true_positive_rate=0)] + [
        RocPoint(threshold=ranked.thresholds[i], false_positive_rate=false[i], true_positive_rate=true[i])
        for i in _downsample_curve(false + true, n_points)
    ]


def _compute_precision_recall(ranked: ThresholdCounts, n_points: int) -> list[PrecisionRecallPoint]:
    if not ranked.positives[-1]:
        return []
    precision, recall = ranked.precision, ranked.recall
    return [
        PrecisionRecallPoint(threshold=ranked.thresholds[i], precision=precision[i], recall=recall[i])
        for i in _downsample_curve(recall, n_points)
    ]


def _compute_calibration(probability: Floats, is_positive: Bools, counts: Floats) -> list[CalibrationBin]:
    bins = np.searchsorted(np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], probability)
    sums = [np.bincount(bins, counts * values) for values in (1, probability, is_positive)]
    return [
        CalibrationBin(count=count, predicted=predicted / count, observed=observed / count)
        for count, predicted, observed in zip(*sums, strict=True)
        if count
    ]
