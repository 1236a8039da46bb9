"""The instruction that evaluates a linear estimator, on one row of the value buffer."""

import math
from typing import Any

from engine.arrays import Array, Floats
from engine.inference.program import LINEAR, ProgramBuilder
from engine.kernels.jit import internal_kernel
from engine.kernels.primitives import slice_from
from engine.model.baselines import Linear, get_bounds


def emit_linear(builder: ProgramBuilder, model: Linear, slots: Array) -> int:
    return builder.emit(
        LINEAR,
        model.slopes.shape[1],
        count=len(model.features),
        ints=[slots[model.features], model.category_starts],
        floats=[get_bounds(model), model.centres, model.slopes, model.missing, model.category_values],
    )


@internal_kernel
def predict_linear(op: Any, ints: Array, floats: Floats, row: Floats) -> None:
    n_terms, width = op.count, op.width
    starts, value = slice_from(ints, n_terms), slice_from(row, op.target)
    lower, upper, centers = floats, slice_from(floats, n_terms), slice_from(floats, 2 * n_terms)
    for k in range(width):
        value[k] = 0
    for term in range(n_terms):
        x, n_categories = row[ints[term]], starts[term + 1] - starts[term]
        x = lower[term] if x < lower[term] else upper[term] if x > upper[term] else x
        # The rows of slopes, missing values and category values are stored consecutively.
        index, factor = n_terms + term, 1.0
        if n_categories == 0 and math.isfinite(x):
            index, factor = term, x - centers[term]
        elif 0 <= x < n_categories:
            index = 2 * n_terms + starts[term] + int(x)
        coefficients = slice_from(centers, n_terms + index * width)
        for k in range(width):
            value[k] += coefficients[k] * factor
