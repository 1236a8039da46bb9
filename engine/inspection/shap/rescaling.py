"""Rescaling SHAP values through a link function, so that they still sum to the output.

The logarithmic mean L(a, b) = (a - b) / (log a - log b) converts a change in log x exactly into the change
in x, and stays finite where a = b.
"""

import numpy as np

from engine.arrays import Floats
from engine.model.ensemble import Link


def rescale_for_link(link: Link, base: Floats, attributions: Floats) -> tuple[Floats, Floats]:
    """Convert from scaled scores to outputs. `base` is [rows, scores]; `attributions` [rows, features, scores]."""
    if link == "identity":
        return base, attributions
    if link == "sigmoid":
        base, attributions = np.insert(base, 0, 0, axis=1), np.insert(attributions, 0, 0, axis=2)
    end = base + attributions.sum(axis=1)
    if link == "exp":
        return np.exp(base), attributions * _compute_log_mean(base, end)
    base, end = (scores - np.logaddexp.reduce(scores, axis=1, keepdims=True) for scores in (base, end))
    slopes = _compute_log_mean(base, end)
    # The changes of the probabilities sum to 0, so the normalizer changes by this weighted mean of the scores'.
    normalizer = (attributions * slopes).sum(axis=2, keepdims=True) / slopes.sum(axis=2, keepdims=True)
    return np.exp(base), (attributions - normalizer) * slopes


def rescale_for_log(
    floor: float, base: Floats, attributions: Floats, outputs: Floats
) -> tuple[Floats, Floats]:
    """Convert from outputs to log(output + floor).

    `outputs` is passed in because near 0 the sum of `base` and `attributions` is too imprecise.
    """
    start, end = np.log(np.maximum(base, 0) + floor), np.log(outputs + floor)
    return start, attributions / _compute_log_mean(start, end)


def _compute_log_mean(log_a: Floats, log_b: Floats) -> Floats:
    """Return the logarithmic mean of a and b, as [rows, 1, outputs]."""
    gap = np.maximum(np.abs(log_a - log_b), np.finfo(float).tiny)
    means: Floats = np.exp(np.maximum(log_a, log_b)) * (-np.expm1(-gap) / gap)
    return means[:, None]
