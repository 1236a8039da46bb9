"""Evaluation tables and curves. Counts are sums of row weights, which are scaled to a mean of 1."""

from typing import Self

from pydantic import BaseModel, Field, model_validator

from engine.metrics.class_curves import (
    ClassCurves,
    ThresholdRow,
    compute_class_curves,
    compute_confusion_matrix,
    compute_threshold_table,
)
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.metrics.residuals import Residuals, summarize_residuals
from engine.model.schema import Label


class EvaluationCurves(BaseModel):
    n_rows: int
    confusion_matrix: list[list[float]] | None = Field(
        None,
        description="A row for each true class and a column for each predicted class, ordered as `classes`.",
    )
    classes: list[ClassCurves] | None = None
    positive_class: Label | None = Field(None, description="The class that `thresholds` refers to.")
    thresholds: list[ThresholdRow] | None = None
    residuals: Residuals | None = None

    @model_validator(mode="after")
    def _default_to_last_class(self) -> Self:
        """A stored report without `positive_class` refers to the last class."""
        if self.positive_class is None and self.classes and self.thresholds:
            self.positive_class = self.classes[-1].label
        return self


def compute_curves(
    labeled: LabeledPredictions, metric_set: MetricSet, labels: tuple[Label, ...]
) -> EvaluationCurves:
    counts = labeled.unit_weights * len(labeled)
    if metric_set.task != "classification":
        residuals = (
            summarize_residuals(labeled, counts, metric_set) if metric_set.task == "regression" else None
        )
        return EvaluationCurves(n_rows=len(labeled), residuals=residuals)
    is_binary, positive_index = len(labels) == 2, metric_set.positive_class_index
    return EvaluationCurves(
        n_rows=len(labeled),
        confusion_matrix=compute_confusion_matrix(labeled, counts, metric_set.decision_rule),
        classes=compute_class_curves(labeled, counts, metric_set.decision_rule, labels),
        positive_class=labels[positive_index] if is_binary else None,
        thresholds=compute_threshold_table(labeled, counts, positive_index) if is_binary else None,
    )
