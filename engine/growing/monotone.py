"""Enforces monotone constraints on a tree's leaf values, however they were computed."""

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels.jit import allocating_kernel


@allocating_kernel
def enforce_monotone(splits: Array, directions: Array, weights: Floats, values: Floats) -> None:
    """Clip `values` in place. Each constrained split bounds one subtree from above and the other from below."""
    # Splits are indexed from the front and leaves from the back, so a child reference is a valid index.
    n_nodes = len(splits) + len(values)
    mass, total = np.zeros(n_nodes), np.zeros(n_nodes)
    for leaf in range(len(values)):
        mass[~leaf], total[~leaf] = weights[leaf], weights[leaf] * values[leaf]
    for index in range(len(splits) - 1, -1, -1):
        left, right = splits[index].left, splits[index].right
        mass[index], total[index] = mass[left] + mass[right], total[left] + total[right]

    low, high = np.full(n_nodes, -np.inf), np.full(n_nodes, np.inf)
    for index in range(len(splits)):
        left, right, direction = splits[index].left, splits[index].right, directions[splits[index].feature]
        low[left] = low[right] = low[index]
        high[left] = high[right] = high[index]
        if direction:
            lower, upper = (left, right) if direction > 0 else (right, left)
            middle = total[index] / mass[index] if mass[index] else 0.0
            high[lower] = low[upper] = min(max(middle, low[index]), high[index])
    for leaf in range(len(values)):
        values[leaf] = min(max(values[leaf], low[~leaf]), high[~leaf])
