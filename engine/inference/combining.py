"""Instructions that combine estimator values into scores, on one row of the value buffer."""

from typing import Any

from engine.arrays import Floats
from engine.kernels.jit import internal_kernel
from engine.kernels.primitives import slice_from


@internal_kernel
def init_scores(op: Any, base: Floats, row: Floats) -> None:
    offset = row[op.source] if op.count else 0.0
    for k in range(op.width):
        row[op.target + k] = base[k] + offset


@internal_kernel
def add_weighted(op: Any, row: Floats) -> None:
    for k in range(op.width):
        row[op.target + k] += op.scalar * row[op.source + k]


@internal_kernel
def apply_mixing(op: Any, mixing: Floats, row: Floats) -> None:
    for k in range(op.width):
        total = 0.0
        for j in range(op.count):
            total += row[op.source + j] * mixing[j * op.width + k]
        row[op.target + k] = total


@internal_kernel
def _sort_indices(values: Floats, order: Floats, count: int) -> None:
    """Write the stable argsort of the first `count` `values` to `order`, by Shell sort."""
    for i in range(count):
        order[i] = i
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for i in range(gap, count):
            moved, j = order[i], i
            value = values[int(moved)]
            while j >= gap:
                before = values[int(order[j - gap])]
                if before < value or (before == value and order[j - gap] < moved):
                    break
                order[j] = order[j - gap]
                j -= gap
            order[j] = moved


@internal_kernel
def sort_scores(op: Any, row: Floats) -> None:
    values, order = slice_from(row, op.source), slice_from(row, op.scratch)
    _sort_indices(values, order, op.count)
    for k in range(op.count):
        row[op.target + k] = values[int(order[k])]


@internal_kernel
def compute_weighted_median(op: Any, weights: Floats, row: Floats) -> None:
    values, order = slice_from(row, op.source), slice_from(row, op.scratch)
    _sort_indices(values, order, op.count)
    total = reached = 0.0
    for k in range(op.count):
        total += weights[int(order[k])]
    for k in range(op.count):
        row[op.target] = values[int(order[k])]
        reached += weights[int(order[k])]
        if reached >= total / 2:
            break
