"""How far outside its training range a number may lie before it is clipped and reported."""

import numpy as np

from engine.arrays import Floats

# On each side of the training range, in widths of that range.
EXTRAPOLATION_MARGIN = 1.0


def compute_bounds(minimum: Floats, maximum: Floats) -> Floats:
    """Return finite bounds [2, columns]. A constant column's width is its magnitude, and at least 1."""
    max_float = np.finfo(float).max
    with np.errstate(over="ignore"):
        width = np.where(maximum > minimum, maximum - minimum, np.maximum(np.abs(maximum), 1.0))
        margin = EXTRAPOLATION_MARGIN * width
        return np.clip([minimum - margin, maximum + margin], -max_float, max_float)
