"""Seeded row samples, which bound the cost of a report."""

import numpy as np

from engine.arrays import Ints
from engine.data.training_set import TrainingSet

# The target cost of one report, in the units of `estimate_row_cost`.
COST_BUDGET = 1_000_000_000


def sample_indices(n_rows: int, limit: int, queries: Ints | None = None) -> Ints:
    """Return at most `limit` ascending row indices. No query is split, unless the first one exceeds `limit`."""
    if n_rows <= limit:
        return np.arange(n_rows)
    random = np.random.default_rng(0)
    if queries is None:
        return np.sort(random.choice(n_rows, limit, replace=False))
    _, query_of_row, sizes = np.unique(queries, return_inverse=True, return_counts=True)
    order = random.permutation(len(sizes))
    n_queries = max(1, int(np.searchsorted(np.cumsum(sizes[order]), limit, side="right")))
    return np.flatnonzero(np.isin(query_of_row, order[:n_queries]))[:limit]


def sample_dataset(data: TrainingSet, limit: int) -> Ints:
    return sample_indices(len(data), limit, data.groups if data.schema.task == "ranking" else None)
