"""Row and feature sampling for each tree."""

import numpy as np

from engine.arrays import Array, Floats
from engine.data.binned_matrix import BinnedMatrix
from engine.kernels.intrinsics import u64
from engine.kernels.jit import internal_kernel
from engine.kernels.random import sample_next, sample_uniform
from engine.learners.boosting.state import BoostingThreadState, RowBuffers, RowSamplingConfig

# GOSS estimates its gradient threshold from a sample of about this many rows.
PROBE_ROWS = 4096


class GossSampler:
    """Gradient-based one-side sampling (Ke et al., 2017)."""

    def __init__(self, weights: Floats, top_rate: float, other_rate: float) -> None:
        self._probe = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(weights))[:PROBE_ROWS])
        self._weights, self._rank = weights[self._probe], int((1 - top_rate) * (len(self._probe) - 1))
        self._probability = min(1.0, other_rate / (1 - top_rate))

    def configure_sampling(self, gradient: Floats) -> RowSamplingConfig:
        magnitudes = np.abs(gradient[:, self._probe]).sum(axis=0) * self._weights
        threshold = float(np.partition(magnitudes, self._rank)[self._rank])
        return RowSamplingConfig(threshold, self._probability, 1 / self._probability)


@internal_kernel
def apply_row_weights(
    rows: RowBuffers, sampling: RowSamplingConfig, seed: int, start: int, stop: int
) -> None:
    """Sample rows `start` to `stop`, and multiply their derivatives by their sampled weights."""
    weights, sampled = rows.weights[start:stop], rows.sampled[start:stop]
    if sampling.probability < 1 or sampling.threshold < np.inf:
        for row in range(len(sampled)):
            sampled[row] = 0.0
        for output in range(len(rows.gradient) if sampling.threshold < np.inf else 0):
            magnitudes = rows.gradient[output, start:stop]
            for row in range(len(sampled)):
                sampled[row] += abs(magnitudes[row])
        for row in range(len(sampled)):
            factor = sampling.upweight if sample_uniform(seed, start + row) < sampling.probability else 0.0
            sampled[row] = weights[row] * (
                1.0 if sampled[row] * weights[row] > sampling.threshold else factor
            )
    for output in range(len(rows.gradient)):
        gradient, hessian = rows.gradient[output, start:stop], rows.hessian[output, start:stop]
        for row in range(len(sampled)):
            gradient[row] *= sampled[row]
            hessian[row] *= sampled[row]


@internal_kernel
def sample_inputs(matrix: BinnedMatrix, n_sampled: int, seed: int, state: BoostingThreadState) -> int:
    """Sample `n_sampled` inputs to the front of `state.inputs`, and their columns to `state.columns`.

    Return the number of columns.
    """
    inputs: Array = state.inputs
    for index in range(len(inputs)):
        inputs[index], state.is_sampled[index] = index, False
    for index in range(n_sampled):
        state.is_sampled[sample_next(inputs, index, seed) if n_sampled < len(inputs) else index] = True
    n_columns = 0
    for column in range(len(matrix.n_codes)):
        is_needed = False
        for segment in range(u64(matrix.first_segments[column]), u64(matrix.first_segments[column + 1])):
            is_needed |= state.is_sampled[matrix.segments[segment].input]
        state.columns[n_columns] = column
        n_columns += is_needed
    return n_columns
