"""Losses with a log link, for non-negative targets: Poisson, gamma, and the Tweedie family between them."""

import numpy as np

from engine.arrays import Floats
from engine.errors import InvalidDataError
from engine.kernels.intrinsics import u64
from engine.kernels.jit import kernel
from engine.kernels.math import exp
from engine.losses.loss import LossOptions, SmoothLoss, Targets

# Replaces the target total of a bag or an inner split that contains only zeros.
MIN_TOTAL = 1e-9
MAX_LOG = 300.0


class Tweedie(SmoothLoss):
    """Half the deviance, for a variance proportional to the mean to the `power`."""

    link = "exp"

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        self.derivatives, self.option = _differentiate, self.power

    @property
    def power(self) -> float:
        return self.options.tweedie_power

    @classmethod
    def check_range(cls, target: Floats) -> None:
        if target.min() < 0:
            raise InvalidDataError(
                f"it must be zero or positive, but contains {target.min():g}. "
                "Correct such rows, or use 'squared_error'."
            )

    @classmethod
    def check_signal(cls, targets: Targets) -> None:
        if not targets.target.any():
            raise InvalidDataError("it needs a value above zero, but all are zero.")

    def start(self) -> Floats:
        offset = np.zeros(len(self.target)) if self.targets.offset is None else self.targets.offset
        observed, expected = ((self.targets.weights * term).sum() for term in self._compute_terms(offset))
        return np.array([np.log((observed or MIN_TOTAL) / expected)])

    def _compute_terms(self, raw: Floats) -> tuple[Floats, Floats]:
        """Return y * mu^(1 - power) and mu^(2 - power), where mu = exp(`raw`)."""
        raw = np.clip(raw, -MAX_LOG, MAX_LOG)
        observed = self.target if self.power == 1 else self.target * np.exp((1 - self.power) * raw)
        return observed, np.exp((2 - self.power) * raw)

    def row_losses(self, raw_prediction: Floats) -> Floats:
        raw, target, power = raw_prediction[0], self.target, self.power
        observed, expected = self._compute_terms(raw)
        if power in (1, 2):
            log_ratio = np.log(np.where(target > 0, target, 1)) - raw
            return np.asarray(target * (log_ratio - 1) + expected if power == 1 else observed - log_ratio - 1)
        return (
            target ** (2 - power) / ((1 - power) * (2 - power))
            - observed / (1 - power)
            + expected / (2 - power)
        )


class Poisson(Tweedie):
    power = 1.0


class Gamma(Tweedie):
    power = 2.0

    @classmethod
    def check_range(cls, target: Floats) -> None:
        super().check_range(target)
        if not target.all():
            raise InvalidDataError("it must be positive, but contains 0. Use 'tweedie', which allows zeros.")


@kernel
def _differentiate(
    raw: Floats, target: Floats, gradient: Floats, hessian: Floats, start: int, stop: int, power: float
) -> None:
    for row in range(u64(start), u64(stop)):
        score = min(max(raw[0, row], -MAX_LOG), MAX_LOG)
        observed, expected = target[row] * exp((1 - power) * score), exp((2 - power) * score)
        gradient[0, row], hessian[0, row] = (
            expected - observed,
            (power - 1) * observed + (2 - power) * expected,
        )
