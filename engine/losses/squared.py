"""Least squares."""

import numpy as np

from engine.arrays import Floats
from engine.kernels.intrinsics import u64
from engine.kernels.jit import kernel
from engine.losses.loss import SmoothLoss


@kernel
def _differentiate(
    raw: Floats, target: Floats, gradient: Floats, hessian: Floats, start: int, stop: int, option: float
) -> None:
    for row in range(u64(start), u64(stop)):
        gradient[0, row], hessian[0, row] = raw[0, row] - target[row], 1.0


class SquaredError(SmoothLoss):
    """Half the squared residual."""

    derivatives = staticmethod(_differentiate)

    def start(self) -> Floats:
        # Centered on one of the values, so that a constant target is reproduced exactly.
        reference = self.target[0]
        return np.array([reference + np.average(self.target - reference, weights=self.targets.weights)])

    def row_losses(self, raw_prediction: Floats) -> Floats:
        return np.square(raw_prediction[0] - self.target) / 2
