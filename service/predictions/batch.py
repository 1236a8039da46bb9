"""A model's predictions for a batch of rows, as arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.votes import VoteArrays
from engine.inspection.shap.explainer import ShapValues
from engine.model.ensemble import Ensemble, find_median_output


@dataclass(slots=True)
class PredictionBatch:
    outputs: Floats  # [rows, outputs]
    passthrough: dict[str, Any] | None = None
    votes: VoteArrays | None = None
    contributions: ShapValues | None = None
    # [rows, low and high], or a mask of [rows, classes]
    interval: Array | None = None

    def __len__(self) -> int:
        return len(self.outputs)


def get_regression_values(ensemble: Ensemble, batch: PredictionBatch) -> Floats:
    """Return a regression model's `prediction` for each row."""
    return np.ascontiguousarray(batch.outputs[:, find_median_output(ensemble.quantiles)])
