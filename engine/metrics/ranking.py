"""Ranking metrics, computed within each query."""

import numpy as np

from engine.arrays import Floats
from engine.losses.ranking import NDCG_RANKS
from engine.metrics.predictions import LabeledPredictions


def compute_ndcg(labeled: LabeledPredictions, gains: Floats) -> float:
    """Return NDCG@10 as scikit-learn defines it: ties average their gains, and a query with no gain scores 0.

    A query's weight is the mean of its rows' weights.
    """
    groups = np.zeros(len(labeled), np.int64) if labeled.groups is None else labeled.groups
    _, query, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    sorted_query = np.repeat(np.arange(len(sizes)), sizes)
    rank = np.arange(len(query)) - (np.cumsum(sizes) - sizes)[sorted_query]
    discounts = (rank < NDCG_RANKS) / np.log2(rank + 2)

    def compute_dcg(scores: Floats) -> Floats:
        order = np.lexsort((-scores, query))
        tie = np.cumsum((rank == 0) | (np.diff(scores[order], prepend=0) != 0)) - 1
        tie_gains = np.bincount(tie, gains[order]) / np.bincount(tie)
        return np.bincount(sorted_query, tie_gains[tie] * discounts).astype(float)

    actual, ideal = compute_dcg(labeled.outputs[:, 0]), compute_dcg(gains)
    ratios = np.divide(actual, ideal, out=np.zeros_like(ideal), where=ideal > 0)
    return float(np.average(ratios, weights=np.bincount(query, labeled.unit_weights) / sizes))
