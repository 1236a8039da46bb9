"""Weighted quantiles, in linear time."""

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels.intrinsics import i64, u64
from engine.kernels.jit import allocating_kernel, internal_kernel
from engine.kernels.random import sample_integer


def compute_quantile(values: Floats, weights: Floats, level: float) -> float:
    """Return the smallest of `values` at which the cumulative weight reaches the fraction `level`."""
    return float(compute_leaf_quantiles(values, weights, np.zeros(len(values), np.uint32), 1, level)[0])


@allocating_kernel
def compute_leaf_quantiles(
    values: Floats, weights: Floats, leaf_of_row: Array, n_leaves: int, level: float
) -> Floats:
    """Return the weighted quantile of `values` in each leaf, or 0 for a leaf with no weight."""
    ends = np.zeros(n_leaves + 1, np.uint64)
    for row in range(len(values)):
        ends[leaf_of_row[row] + u64(1)] += u64(1)
    for leaf in range(n_leaves):
        ends[leaf + 1] += ends[leaf]
    pairs = np.empty((len(values), 2))
    for row in range(len(values)):
        index = ends[leaf_of_row[row]]
        pairs[index, 0], pairs[index, 1] = values[row], weights[row]
        ends[leaf_of_row[row]] += u64(1)
    quantiles = np.empty(n_leaves)
    for leaf in range(n_leaves):
        quantiles[leaf] = _select_quantile(pairs[i64(ends[leaf - 1]) if leaf else 0 : i64(ends[leaf])], level)
    return quantiles


@internal_kernel
def _select_quantile(pairs: Floats, level: float) -> float:
    """Run a branchless weighted quickselect on (value, weight) `pairs`, which are overwritten."""
    remaining = 0.0
    for index in range(len(pairs)):
        remaining += pairs[index, 1]
    if remaining == 0:
        return 0.0
    remaining *= level
    n_left = len(pairs)
    while True:
        pivot, below, equal = pairs[sample_integer(n_left, 0, n_left), 0], 0.0, 0.0
        for index in range(u64(n_left)):
            below += pairs[index, 1] * (pairs[index, 0] < pivot)
            equal += pairs[index, 1] * (pairs[index, 0] == pivot)
        if below < remaining <= below + equal:
            return float(pivot)
        direction = -1.0 if below >= remaining else 1.0
        remaining -= 0.0 if below >= remaining else below + equal
        n_retained = u64(0)
        for index in range(u64(n_left)):
            value, weight = pairs[index, 0], pairs[index, 1]
            pairs[n_retained, 0], pairs[n_retained, 1] = value, weight
            n_retained += u64((direction * value > direction * pivot) & (weight > 0))
        if n_retained == 0:  # the remaining weight is rounding error
            return float(pivot)
        n_left = i64(n_retained)
