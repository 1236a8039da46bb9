"""The distribution of regression residuals. `counts` are the rows' weights, scaled to a mean of 1."""

from itertools import pairwise

import numpy as np
from pydantic import BaseModel, Field

from engine.arrays import Floats
from engine.metrics.class_curves import CalibrationBin
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.metrics.regression import compute_rms

RESIDUAL_BINS = 20
RESIDUAL_LEVELS = (0, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99, 1)


class HistogramBin(BaseModel):
    low: float
    high: float
    count: float


class ResidualBin(CalibrationBin):
    rmse: float


class Residuals(BaseModel):
    """The distribution of the target minus the prediction."""

    mean: float
    quantiles: dict[str, float]
    histogram: list[HistogramBin]
    by_prediction: list[ResidualBin]
    share_below: dict[str, float] = Field(
        description="For each level of a quantile model, the fraction of targets at or below its prediction."
    )


def summarize_residuals(labeled: LabeledPredictions, counts: Floats, metric_set: MetricSet) -> Residuals:
    predicted = metric_set.select_point(labeled.outputs)
    residuals = labeled.target - predicted
    quantiles = np.quantile(residuals, RESIDUAL_LEVELS, weights=counts, method="inverted_cdf")
    edges = np.unique(np.linspace(residuals.min(), residuals.max(), RESIDUAL_BINS + 1))
    edges = edges if len(edges) > 1 else edges.repeat(2)
    heights = np.bincount(np.searchsorted(edges[1:-1], residuals, side="right"), counts, len(edges) - 1)
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, RESIDUAL_BINS) / RESIDUAL_BINS), predicted)
    return Residuals(
        mean=np.average(residuals, weights=counts),
        quantiles=dict(zip(map(str, RESIDUAL_LEVELS), quantiles, strict=True)),
        histogram=[
            HistogramBin(low=low, high=high, count=count)
            for (low, high), count in zip(pairwise(edges), heights, strict=True)
        ],
        by_prediction=[
            ResidualBin(
                count=counts[rows].sum(),
                predicted=np.average(predicted[rows], weights=counts[rows]),
                observed=np.average(labeled.target[rows], weights=counts[rows]),
                rmse=compute_rms(residuals[rows], counts[rows]),
            )
            for rows in (bins == number for number in np.unique(bins))
        ],
        share_below={
            str(level): np.average(labeled.target <= column, weights=counts)
            for level, column in zip(metric_set.quantiles, labeled.outputs.T, strict=False)
        },
    )
