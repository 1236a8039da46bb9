"""Choosing a decision threshold from the costs of the two errors."""

from collections.abc import Sequence

import numpy as np

from engine.metrics.classification import count_by_threshold
from engine.metrics.predictions import LabeledPredictions

# High, because the empirical threshold is the best of many candidates.
MIN_SAVING_STANDARD_ERRORS = 3


def choose_cost_threshold(
    false_positive_cost: float,
    false_negative_cost: float,
    positive_class_index: int,
    class_weights: Sequence[float] | None = None,
    out_of_sample: LabeledPredictions | None = None,
) -> float:
    """Return the threshold with the lowest expected cost.

    For calibrated probabilities that is the Bayes threshold, fp / (fp + fn), corrected here for the odds that
    `class_weights` add. The empirical optimum on `out_of_sample` is noisy, so it is used only where it is
    significantly cheaper, which shows that the probabilities are not calibrated.
    """
    weights = class_weights or (1.0, 1.0)
    odds = false_positive_cost / false_negative_cost
    odds *= weights[positive_class_index] / weights[1 - positive_class_index]
    bayes_threshold = round(odds / (1 + odds), 15)
    if out_of_sample is None:
        return bayes_threshold

    probability, row_weights = out_of_sample.outputs[:, positive_class_index], out_of_sample.unit_weights
    ranked = count_by_threshold(probability, out_of_sample.target == positive_class_index, row_weights)
    # Candidate k flags the rows of the k highest distinct probabilities. Costs are relative to flagging none.
    costs = np.append(0, false_positive_cost * ranked.negatives - false_negative_cost * ranked.positives)
    bounds = np.concatenate([[1], ranked.thresholds, [0]])
    candidates = (bounds[:-1] + bounds[1:]) / 2
    # No threshold flags nothing if some row has probability 1.
    first_index = int(ranked.thresholds[0] >= 1)
    best_index = first_index + int(costs[first_index:].argmin())
    saving = costs[(ranked.thresholds >= bayes_threshold).sum()] - costs[best_index]
    is_changed = (probability >= bayes_threshold) != (probability >= candidates[best_index])
    # For a row whose true probability is the Bayes threshold, the cost difference has the variance fp * fn.
    variance = false_positive_cost * false_negative_cost * (row_weights[is_changed] ** 2).sum()
    is_significant = saving > MIN_SAVING_STANDARD_ERRORS * np.sqrt(variance)
    return float(candidates[best_index]) if is_significant else bayes_threshold
