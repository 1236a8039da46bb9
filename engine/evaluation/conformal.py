"""Conformal prediction: intervals and class sets that contain the target for a given fraction of new rows.

They are calibrated on the nonconformity scores of out-of-sample predictions. The coverage is marginal: it holds
over all rows, weighted as the training rows were, if new rows follow the training distribution.
"""

import numpy as np

from engine.arrays import Bools, Floats
from engine.errors import InvalidDataError
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Model, find_median_output

MAX_SCORES = 20_000


class ConformalPredictor:
    def __init__(self, model: Model, out_of_sample: LabeledPredictions) -> None:
        if model.schema.task == "ranking":
            raise InvalidDataError("A ranking model's scores only order rows, so they have no intervals.")
        self._is_count = model.ensemble.link == "exp"
        self._quantiles, self._rule = model.ensemble.quantiles, model.decision_rule
        outputs, target = out_of_sample.outputs, out_of_sample.target
        if model.schema.task == "classification":
            probability = outputs[np.arange(len(target)), target.astype(np.int64)]
            # The most probable class and the predicted class are in every set, so such a row is always covered.
            is_covered = (probability == outputs.max(axis=1)) | (
                self._rule.predict_classes(outputs) == target
            )
            scores = np.where(is_covered, -np.inf, -probability)
        else:
            scores = np.maximum(outputs[:, 0] - target, target - outputs[:, -1]) / self._get_scale(outputs)
        order = np.argsort(scores)
        # Finite-sample correction: the new row counts as one more, whose score may exceed all the others.
        coverages = np.cumsum(out_of_sample.unit_weights[order]) * len(order) / (len(order) + 1)
        retained = np.linspace(0, len(order) - 1, min(len(order), MAX_SCORES)).round().astype(np.int64)
        self._scores, self._coverages, self._n_rows = scores[order[retained]], coverages[retained], len(order)

    @property
    def nbytes(self) -> int:
        return int(self._scores.nbytes + self._coverages.nbytes)

    def predict_intervals(self, outputs: Floats, coverage: float) -> Floats:
        """Return [rows, 2] lower and upper bounds. For a quantile model, adjust its outer two quantiles."""
        margin = self._get_score_quantile(coverage) * self._get_scale(outputs)
        point = outputs[:, find_median_output(self._quantiles)]
        low, high = np.minimum(outputs[:, 0] - margin, point), np.maximum(outputs[:, -1] + margin, point)
        return np.column_stack([np.maximum(low, 0) if self._is_count else low, high])

    def predict_class_sets(self, probabilities: Floats, coverage: float) -> Bools:
        """Return a [rows, classes] mask, which always includes the most probable and the predicted class."""
        cutoff = np.minimum(-self._get_score_quantile(coverage), probabilities.max(axis=1, keepdims=True))
        is_in_set: Bools = probabilities >= cutoff
        is_in_set[np.arange(len(probabilities)), self._rule.predict_classes(probabilities)] = True
        return is_in_set

    def _get_scale(self, outputs: Floats) -> Floats | float:
        """Return the scale of each row's error: the square root of the mean for counts, and otherwise 1."""
        return np.sqrt(np.maximum(outputs[:, 0], np.finfo(float).tiny)) if self._is_count else 1.0

    def _get_score_quantile(self, coverage: float) -> float:
        index = np.searchsorted(self._coverages, coverage - 1e-12)
        if index == len(self._scores):
            max_coverage = np.floor(1e6 * self._n_rows / (self._n_rows + 1)) / 1e6
            raise InvalidDataError(
                f"The model has {self._n_rows} out-of-sample predictions, which support a coverage of at "
                f"most {max_coverage:g}. Ask for a lower interval, or train on more rows."
            )
        return float(self._scores[index])
