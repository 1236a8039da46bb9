"""Permutation importance and diagnostics, pooled over folds, each within a fixed budget of rows."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from engine.arrays import Floats
from engine.evaluation.evaluation_set import EvaluationSet
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions
from engine.inspection.diagnostics.report import compute_diagnostics
from engine.inspection.diagnostics.schemas import Diagnostics
from engine.inspection.importance import compute_mean_and_error, sample_permutation_losses
from engine.metrics.metric_set import MetricSet, to_finite_or_none

RowSource = Literal["held_out", "out_of_bag", "training", "dataset"]


class FoldInspection(NamedTuple):
    predictions: EstimatorPredictions
    n_permuted_rows: int
    permutation_losses: Floats


class InspectionSummary(BaseModel):
    rows: RowSource
    n_shuffled_rows: int
    importances: list[float | None]
    standard_errors: list[float | None]
    diagnostics: Diagnostics


def inspect_fold(eval_set: EvaluationSet, metric_set: MetricSet, fraction: float = 1.0) -> FoldInspection:
    predictions = EstimatorPredictions.from_eval_set(eval_set, fraction)
    return FoldInspection(predictions, *sample_permutation_losses(eval_set, metric_set, fraction))


def summarize_folds(
    folds: Sequence[FoldInspection], metric_set: MetricSet, rows: RowSource
) -> InspectionSummary:
    """Pool the folds. Diagnostics on training rows would be biased, so they are omitted if `rows` is "training"."""
    means, errors = compute_mean_and_error([fold.permutation_losses for fold in folds])
    return InspectionSummary(
        rows=rows,
        n_shuffled_rows=sum(fold.n_permuted_rows for fold in folds),
        importances=list(map(to_finite_or_none, means)),
        standard_errors=list(map(to_finite_or_none, errors)),
        diagnostics=compute_diagnostics(
            [] if rows == "training" else [fold.predictions for fold in folds], metric_set
        ),
    )
