"""One decision tree."""

from dataclasses import dataclass, field

import numpy as np

from engine.arrays import Array, Floats

SPLIT = np.dtype(
    [
        ("threshold", "<f8"),
        ("gain", "<f8"),
        ("feature", "<i4"),
        ("left", "<i4"),
        ("right", "<i4"),
        ("first_category", "<i4"),
        ("n_categories", "<i4"),
        ("missing_left", "?"),
    ],
    align=True,
)
LEAF = np.dtype([("cover", "<f8"), ("value_row", "<i4")])


@dataclass(frozen=True, eq=False)
class Tree:
    """Split 0 is the root; a tree with no split is leaf 0.

    A child c >= 0 is a later split, and c < 0 is leaf ~c. NaN goes left if `missing_left`. Any other x goes
    left if `x <= threshold`, which may be infinite; or, where `n_categories` > 0, if it is among that many
    ascending codes of `categories` from `first_category` on.

    A leaf's `cover` is the training weight that reached it, which is zero in some leaves of oblivious trees.
    Leaves index rows of `values`, so that the pure leaves of a class share one row.
    """

    splits: Array
    leaves: Array
    values: Floats  # [value rows, width]
    categories: Array = field(default_factory=lambda: np.empty(0, np.int32))
    # The index of the first of the `width` scores that the tree adds to. Multiclass boosting has a tree per class.
    first_output: int = 0

    @property
    def leaf_values(self) -> Floats:
        """[leaves, width]"""
        return self.values[self.leaves["value_row"]]


# Represents a tree without splits where a split is required: both children are leaf 0.
SINGLE_LEAF_SPLIT = np.zeros(1, SPLIT)
SINGLE_LEAF_SPLIT["left"] = SINGLE_LEAF_SPLIT["right"] = ~0
