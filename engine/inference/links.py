"""Link functions, which map scores to outputs."""

import math

import numpy as np

from engine.arrays import Floats
from engine.inference.program import CLAMP, EXP, IDENTITY, LOG, SIGMOID, SOFTMAX, VOTE
from engine.kernels.jit import internal_kernel, kernel
from engine.model.ensemble import Link

LINK_OPS = {"identity": IDENTITY, "sigmoid": SIGMOID, "softmax": SOFTMAX, "exp": EXP}
READING_OPS = {"log": LOG, "vote": VOTE}


def apply_link(link: Link, scores: Floats, scale: float = 1.0) -> Floats:
    """Return link(scale * scores), from [rows, scores] to [rows, outputs]."""
    outputs = np.empty((len(scores), 2 if link == "sigmoid" else scores.shape[1]))
    _transform_rows(LINK_OPS[link], float(scale), np.require(scores, np.float64, ["C", "W", "A"]), outputs)
    return outputs


@internal_kernel
def transform_row(opcode: int, scalar: float, source: Floats, count: int, target: Floats) -> None:
    """Apply a link, for which `scalar` is the scale, or a member's `reading`, for which it is the floor."""
    if opcode == SIGMOID:
        logit = scalar * source[0]
        odds = math.exp(-abs(logit))
        high, low = 1 / (1 + odds), odds / (1 + odds)
        target[0] = low if logit > 0 else high
        target[1] = high if logit > 0 else low
    elif opcode == SOFTMAX:
        top, total = -math.inf, 0.0
        for k in range(count):
            top = max(top, scalar * source[k])
        for k in range(count):
            target[k] = math.exp(scalar * source[k] - top)
            total += target[k]
        for k in range(count):
            target[k] /= total
    elif opcode == CLAMP:
        # Rounding can make a sum of weights slightly exceed 1, which is not a valid probability.
        for k in range(count):
            target[k] = 1.0 if 1 < source[k] < 1 + 1e-9 else source[k]
    elif opcode == VOTE:
        best = 0
        for k in range(count):
            target[k] = 0
            best = k if source[k] > source[best] else best
        target[best] = 1
    else:
        for k in range(count):
            if opcode == LOG:
                target[k] = math.log(source[k] + scalar)
            else:
                target[k] = math.exp(scalar * source[k]) if opcode == EXP else scalar * source[k]


@kernel
def _transform_rows(opcode: int, scalar: float, scores: Floats, outputs: Floats) -> None:
    for i in range(len(scores)):
        transform_row(opcode, scalar, scores[i], scores.shape[1], outputs[i])
