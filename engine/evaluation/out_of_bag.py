"""Out-of-bag predictions: each training row is predicted only by the estimators that were not trained on it."""

import numpy as np

from engine.arrays import Array, Bools, Floats, Ints
from engine.inference.links import apply_link
from engine.inference.predictor import Predictor
from engine.kernels.jit import kernel
from engine.kernels.threads import map_parallel
from engine.model.derived import DatePart
from engine.model.ensemble import Ensemble
from engine.model.tree import Tree

BATCH_ELEMENTS = 1 << 21


def has_unbiased_bag(ensemble: Ensemble) -> bool:
    """Return whether `ensemble` has an unbiased out-of-bag score.

    Target statistics that all estimators share leak a row's label to the estimators that left the row out.
    """
    has_only_date_parts = all(isinstance(derived, DatePart) for derived in ensemble.derived)
    return ensemble.bagging is not None and ensemble.bagging.has_out_of_bag_rows and has_only_date_parts


class OutOfBagPredictor:
    """Predicts all the training rows, or those at `training_rows`, which index groups if the bags sampled groups."""

    def __init__(self, predictor: Predictor, training_rows: Ints | None = None, threads: int = 1) -> None:
        self._predictor, self._threads = predictor, threads
        estimators, bagging = predictor.ensemble.estimators, predictor.ensemble.bagging
        assert bagging is not None
        selected = slice(None) if training_rows is None else training_rows
        self._n_rows = bagging.n_rows if training_rows is None else len(training_rows)

        def pack_left_out(index: int) -> Array:
            return np.packbits(bagging.compute_counts(index)[selected] == 0)

        self._bits = np.array(map_parallel(pack_left_out, range(len(estimators)), threads))
        self._weights = np.array([estimator.weight for estimator in estimators])
        self._leaf_table = _build_leaf_table(predictor.ensemble)

    @property
    def is_covered(self) -> Bools:
        """Whether some estimator left each row out."""
        return np.unpackbits(np.bitwise_or.reduce(self._bits), count=self._n_rows).astype(bool)

    def get_left_out_mask(self, rows: Ints) -> Bools:
        """Return an [estimators, rows] mask of whether each estimator left out each of `rows`."""
        return np.ascontiguousarray(self._bits[:, rows >> 3] & (128 >> (rows & 7)).astype(np.uint8) != 0)

    def predict_outputs(self, values: Array, offset: Floats | None, rows: Ints) -> Floats:
        """Return the outputs for `values`, the features of `rows`. `is_covered` must be true for each row."""
        ensemble = self._predictor.ensemble
        width = len(ensemble.base)
        step = max(1, BATCH_ELEMENTS // (len(self._weights) * (1 if self._leaf_table else width)))

        def predict_block(start: int) -> Floats:
            block = slice(start, start + step)
            block_offset = None if offset is None else offset[block]
            weights = self.get_left_out_mask(rows[block]) * self._weights[:, None]
            if self._leaf_table:
                totals = np.zeros((weights.shape[1], width))
                leaves = self._predictor.predict_leaves(values[block], block_offset)
                _add_leaves(leaves, weights, *self._leaf_table, totals)
            else:
                votes = self._predictor.predict_votes(values[block], block_offset)
                totals = np.einsum("er,res->rs", weights, votes.values)
            scores = ensemble.base + totals * (self._weights.sum() / weights.sum(axis=0))[:, None]
            return apply_link(ensemble.link, scores, ensemble.scale)

        return np.concatenate(map_parallel(predict_block, range(0, len(rows), step), self._threads))


def _build_leaf_table(ensemble: Ensemble) -> tuple[Ints, Ints, Floats] | None:
    """Return each tree's first leaf, each leaf's value row, and the values; None unless each estimator is one tree."""
    trees: list[Tree] = []
    for estimator in ensemble.estimators:
        if not isinstance(estimator.body, tuple) or len(estimator.body) != 1:
            return None
        trees.extend(estimator.body)
    first_rows = np.cumsum([0, *(len(tree.values) for tree in trees[:-1])])
    return (
        np.cumsum([0, *(len(tree.leaves) for tree in trees)]),
        np.concatenate(
            [tree.leaves["value_row"] + first for tree, first in zip(trees, first_rows, strict=True)]
        ),
        np.concatenate([tree.values for tree in trees]),
    )


@kernel
def _add_leaves(
    leaves: Array, weights: Floats, first_leaves: Ints, value_rows: Ints, values: Floats, totals: Floats
) -> None:
    for tree in range(len(weights)):
        for row in range(len(totals)):
            if weights[tree, row]:
                value_row = value_rows[first_leaves[tree] + leaves[row, tree]]
                for k in range(totals.shape[1]):
                    totals[row, k] += weights[tree, row] * values[value_row, k]
