"""Beam search for the combinations of categorical features that get a target statistic."""

import math

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.problem import Problem
from engine.data.target_statistics import (
    Combination,
    TargetSums,
    compute_keys,
    factorize_keys,
    sum_within_block,
)

MAX_KEY = 2**62
SCREENING_ROWS = 30_000
# Only this many of the best combinations of one size are extended to the next size.
BEAM_WIDTH = 8
MAX_FEATURES = 64
SHRINKAGE = 3.0


def choose_combinations(
    problem: Problem, large: list[int], categories: list[int], max_size: int, sums: TargetSums, order: Ints
) -> list[Combination]:
    """Return the combinations, by descending reduction of the leave-one-out error relative to their parts.

    Every combination contains one of the `large` (high-cardinality) features.
    """
    if max_size == 1 or len(categories) == 1:
        return []
    screened = slice(SCREENING_ROWS) if problem.times is None else slice(-SCREENING_ROWS, None)
    rows = np.sort(order[sums.weights[order] > 0][screened])
    scorer = _CombinationScorer(
        problem, TargetSums(sums.totals[:, rows], sums.weights[rows], sums.blocks[rows]), rows
    )
    prior = np.broadcast_to(sums.prior[:, None], scorer.observed.shape)
    singles = {category: scorer.estimate_target((category,), prior) for category in categories}
    beam: dict[Combination, Floats] = {(category,): singles[category] for category in large}
    gains: dict[Combination, float] = {}
    for _ in range(1, max_size):
        parents = sorted(beam, key=lambda parent: scorer.compute_error(beam[parent]))[: 2 * BEAM_WIDTH]
        scored: dict[Combination, tuple[float, Floats]] = {}
        for parent in parents:
            for category in categories:
                combination = tuple(sorted({*parent, category}))
                is_new = len(combination) > len(parent) and combination not in scored
                if (
                    is_new
                    and math.prod(int(problem.n_categories[index]) + 1 for index in combination) < MAX_KEY
                ):
                    scored[combination] = scorer.compute_gain(combination, beam[parent], singles[category])
        best = sorted(scored, key=lambda combination: -scored[combination][0])
        gains |= {combination: scored[combination][0] for combination in best if scored[combination][0] > 0}
        beam = {key: scored[key][1] for key in best[:BEAM_WIDTH] if key in gains}
    return sorted(gains, key=lambda combination: -gains[combination])[: MAX_FEATURES // (len(prior) + 1)]


class _CombinationScorer:
    def __init__(self, problem: Problem, sums: TargetSums, rows: Ints) -> None:
        self._problem, self._rows, self._weights = problem, rows, sums.weights
        self._blocks = sums.blocks if len(np.unique(sums.blocks)) < len(rows) else None
        self.observed = sums.totals / sums.weights

    def compute_error(self, estimate: Floats) -> float:
        return float((self._weights * np.square(self.observed - estimate)).sum())

    def estimate_target(self, combination: Combination, prior: Floats) -> Floats:
        """Return `prior` plus the shrunk mean residual of the same category's rows in other blocks."""
        key_of_row = factorize_keys(compute_keys(self._problem, combination, self._rows))[1]
        residuals = self._weights * (self.observed - prior)
        others = np.array([self._sum_other_blocks(key_of_row, residual) for residual in residuals])
        return prior + others / (self._sum_other_blocks(key_of_row, self._weights) + SHRINKAGE)

    def _sum_other_blocks(self, key_of_row: Ints, values: Floats) -> Floats:
        same_block = values if self._blocks is None else sum_within_block(key_of_row, self._blocks, values)
        return np.bincount(key_of_row, values)[key_of_row] - same_block

    def compute_gain(self, combination: Combination, first: Floats, second: Floats) -> tuple[float, Floats]:
        """Return the error reduction over the estimates `first` and `second` of its parts, and its estimate."""
        prior = min(first, second, (first + second) / 2, key=self.compute_error)
        estimate = self.estimate_target(combination, prior)
        return self.compute_error(prior) - self.compute_error(estimate), estimate
