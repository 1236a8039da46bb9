"""LambdaRank (Burges, 2010): each pair in a query gets a gradient scaled by the NDCG change of swapping it."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidDataError
from engine.kernels import simd
from engine.kernels.jit import allocating_kernel, inline_kernel, kernel
from engine.kernels.math import exp
from engine.kernels.simd_float64 import LANES, load, reduce_add, select, splat
from engine.losses.loss import Loss, LossOptions, Targets

MAX_RELEVANCE = 31
# A pair counts only if one of its rows is ranked this high, as with LightGBM's lambdarank_truncation_level.
TOP_RANKS = 30
NDCG_RANKS = 10


class QueryBuffers(NamedTuple):
    """One query's rows by descending score, padded to a whole SIMD vector."""

    scores: Floats
    odds: Floats  # exp(score), up to a common factor
    gains: Floats
    discounts: Floats
    lambdas: Floats  # from pairs with higher-ranked rows
    hessians: Floats


class LambdaRank(Loss):
    task = "ranking"

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        super().__init__(targets, options)
        if targets.groups is None:
            raise InvalidDataError("Ranking needs 'group': the column that identifies each row's query.")
        self._query_of_row = np.unique(targets.groups, return_inverse=True)[1]
        self._starts = np.append(0, np.bincount(self._query_of_row).cumsum())
        self._gains = np.exp2(self.target) - 1
        self._discounts = 1 / np.log2(np.arange(np.diff(self._starts).max() + LANES) + 2)
        # Stays sorted by descending score between rounds, so that sorting it again is cheap.
        self._ranked = np.argsort(self._query_of_row, kind="stable")
        self._first_rows = self._ranked[self._starts[:-1]]
        best = np.lexsort((-self._gains, self._query_of_row))
        self._best_at_top = self._compute_dcg(best, TOP_RANKS)
        self._best_dcg = self._compute_dcg(best, NDCG_RANKS)

    @classmethod
    def check_range(cls, target: Floats) -> None:
        if target.min() < 0 or target.max() > MAX_RELEVANCE:
            raise InvalidDataError(
                f"it is a relevance from 0 to {MAX_RELEVANCE}, but ranges from {target.min():g} to "
                f"{target.max():g}. Convert it to a few grades, where higher is better."
            )

    @classmethod
    def check_signal(cls, targets: Targets) -> None:
        if targets.groups is None:
            return
        _, first_rows, query_of_row = np.unique(targets.groups, return_index=True, return_inverse=True)
        if (targets.target == targets.target[first_rows][query_of_row]).all():
            raise InvalidDataError(
                "it must differ within some query, but is constant within each. "
                "Check that `group` names the query, and not the row."
            )

    def _compute_dcg(self, ranked: Array, n_ranks: int) -> Floats:
        queries = self._query_of_row[ranked]
        ranks = np.arange(len(ranked)) - self._starts[queries]
        terms = self._gains[ranked] * self._discounts[ranks] * (ranks < n_ranks)
        return np.bincount(queries, terms).astype(float)

    def start(self) -> Floats:
        return np.zeros(1)

    def row_losses(self, raw_prediction: Floats) -> Floats:
        """Return 1 - NDCG@10 of each row's query, scaled to weight queries equally. Ties rank the worse first."""
        dcg = self._compute_dcg(np.lexsort((self._gains, -raw_prediction[0], self._query_of_row)), NDCG_RANKS)
        shortfall = (self._best_dcg - dcg) / np.where(self._best_dcg > 0, self._best_dcg, 1)
        sizes = np.diff(self._starts)
        return np.asarray((shortfall * sizes.mean() / sizes)[self._query_of_row])

    def gradients(self, raw_prediction: Floats, gradient: Floats, hessian: Floats, rows: slice) -> None:
        """Write the derivatives of each query whose first row is in `rows`."""
        queries = np.flatnonzero((self._first_rows >= rows.start) & (self._first_rows < rows.stop))
        _sort_by_score(raw_prediction[0], self._ranked, self._starts, queries)
        scores = raw_prediction[0], self._gains, self._discounts, self._best_at_top
        _compute_lambdas(scores, self._ranked, self._starts, queries, gradient[0], hessian[0])


@kernel
def _sort_by_score(scores: Floats, ranked: Array, starts: Array, queries: Array) -> None:
    """Sort `ranked` within `queries` by Shell sort: fast if nearly sorted, and subquadratic otherwise."""
    for query in queries:
        rows, gap = ranked[starts[query] : starts[query + 1]], 1
        while gap * 9 < len(rows):
            gap = 3 * gap + 1
        while gap:
            for index in range(gap, len(rows)):
                row, target = rows[index], index
                while target >= gap and scores[rows[target - gap]] < scores[row]:
                    rows[target] = rows[target - gap]
                    target -= gap
                rows[target] = row
            gap //= 3


@allocating_kernel
def _compute_lambdas(
    tables: tuple[Floats, ...],
    ranked: Array,
    starts: Array,
    queries: Array,
    gradient: Floats,
    hessian: Floats,
) -> None:
    all_scores, all_gains, discounts, best_dcg = tables
    scratch = np.zeros((7, len(discounts)))
    work = QueryBuffers(scratch[0], scratch[1], scratch[2], discounts, scratch[3], scratch[4])
    lambdas, hessians = scratch[5], scratch[6]
    for query in queries:
        rows = ranked[starts[query] : starts[query + 1]]
        middle = (all_scores[rows[0]] + all_scores[rows[-1]]) / 2
        for rank in range(len(rows)):
            work.scores[rank], work.gains[rank] = all_scores[rows[rank]], all_gains[rows[rank]]
        for rank in range(len(rows)):
            work.odds[rank] = exp(work.scores[rank] - middle)
        for rank in range(len(rows)):
            work.lambdas[rank] = work.hessians[rank] = lambdas[rank] = hessians[rank] = 0.0
        total = 0.0
        for rank in range(min(len(rows), TOP_RANKS) if best_dcg[query] > 0 else 0):
            lambdas[rank], hessians[rank], magnitude = _accumulate_pairs(rank, len(rows), work)
            total += magnitude
        # As in LightGBM, a query's total gradient grows only logarithmically with its sum of lambdas.
        factor = np.log2(1 + 2 * total / best_dcg[query]) / (2 * total) if total > 0 else 0.0
        for rank in range(len(rows)):
            gradient[rows[rank]] = (work.lambdas[rank] - lambdas[rank]) * factor
            hessian[rows[rank]] = (work.hessians[rank] + hessians[rank]) * factor


@inline_kernel
def _accumulate_pairs(rank: int, n_rows: int, query: QueryBuffers) -> tuple[float, float, float]:
    """Pair row `rank` with each lower-ranked row. Return the sums of lambda, hessian and |lambda|.

    Pairs with a small score difference get a larger weight.
    """
    shifted = splat(query.scores[rank] + (0.01 if query.scores[0] > query.scores[n_rows - 1] else 1.0))
    gain, discount, odds = splat(query.gains[rank]), splat(query.discounts[rank]), splat(query.odds[rank])
    lambdas = hessians = magnitudes = zero = splat(0.0)
    for start in range((rank + 1) & -LANES, n_rows, LANES):
        is_below = (1 << min(n_rows - start, LANES)) - (1 << max(rank + 1 - start, 0))
        delta = (gain - load(query.gains, start)) * (discount - load(query.discounts, start))
        delta = select(is_below, delta / (shifted - load(query.scores, start)), zero)
        is_worse = delta <= zero
        p_swap = select(is_below, load(query.odds, start) / (odds + load(query.odds, start)), zero)
        p_error = select(is_worse, splat(1.0) - p_swap, p_swap)
        lambda_ = delta * p_error
        magnitude = select(is_worse, zero - lambda_, lambda_)
        hessian = magnitude * simd.select_max(splat(1.0) - p_error, splat(1e-16))
        simd.store(query.lambdas, start, load(query.lambdas, start) + lambda_)
        simd.store(query.hessians, start, load(query.hessians, start) + hessian)
        lambdas, hessians, magnitudes = lambdas + lambda_, hessians + hessian, magnitudes + magnitude
    return reduce_add(lambdas), reduce_add(hessians), reduce_add(magnitudes)
