"""Regression metrics."""

import numpy as np

from engine.arrays import Floats
from engine.losses.loss import LossOptions, Targets
from engine.losses.robust import Pinball
from engine.losses.tweedie import Tweedie


def compute_rms(values: Floats, weights: Floats) -> float:
    """Return the weighted root mean square. `values` are scaled first, so that squares cannot overflow or underflow."""
    scale = np.abs(values).max()
    return float(scale * np.sqrt(np.average((values / scale) ** 2, weights=weights))) if scale else 0.0


def compute_regression_metrics(predicted: Floats, target: Floats, weights: Floats) -> dict[str, float]:
    rmse = compute_rms(target - predicted, weights)
    target_std = compute_rms(target - np.average(target, weights=weights), weights)
    return {
        "rmse": rmse,
        "mae": np.average(np.abs(target - predicted), weights=weights),
        "r2": 1 - np.square(rmse / target_std) if np.ptp(target) else np.nan,
    }


def compute_pinball_loss(
    outputs: Floats, target: Floats, weights: Floats, quantiles: tuple[float, ...]
) -> float:
    """Return the mean pinball loss over `quantiles`."""
    return Pinball(Targets(target, weights), LossOptions(quantiles=quantiles)).compute_mean(outputs.T)


def compute_deviance(mean: Floats, target: Floats, weights: Floats, power: float) -> float:
    """Return the mean Tweedie deviance (`power` 1 is Poisson, 2 is gamma); NaN if a target is outside its support."""
    if target.min() < 0 or (power == 2 and not target.all()):
        return np.nan
    half_deviance = Tweedie(Targets(target, weights), LossOptions(tweedie_power=power))
    # The baseline of rows that are all 0 has a mean of 0.
    return 2 * half_deviance.compute_mean(np.log(mean + np.finfo(float).tiny)[None])
