"""Trees concatenated into flat arrays, so that a kernel can process many in one call."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.kernels.arguments import to_read_only
from engine.model.tree import LEAF, SPLIT, Tree

# The columns of `TreeBatch.starts`.
SPLITS, LEAVES, VALUES, CATEGORIES = range(4)
LEAVES_PER_BATCH = 8192


class TreeBatch(NamedTuple):
    """Child, value row and category indices stay relative to the start of their tree."""

    splits: Array
    leaves: Array
    values: Floats
    categories: Array
    starts: Ints  # [trees + 1, 4]
    widths: Ints


def concatenate_trees(trees: Sequence[Tree]) -> TreeBatch:
    sizes = [(len(tree.splits), len(tree.leaves), tree.values.size, len(tree.categories)) for tree in trees]
    return TreeBatch(
        _concatenate_records([tree.splits for tree in trees], SPLIT),
        _concatenate_records([tree.leaves for tree in trees], LEAF),
        np.concatenate([tree.values for tree in trees], axis=None, dtype=np.float64),
        np.concatenate([tree.categories for tree in trees], dtype=np.int32),
        np.cumsum([(0, 0, 0, 0), *sizes], axis=0),
        np.array([tree.values.shape[1] for tree in trees]),
    )


def iterate_batches(trees: Sequence[Tree]) -> Iterator[TreeBatch]:
    """Yield batches of about `LEAVES_PER_BATCH` leaves. A batch of one large tree needs no copy of its nodes."""
    first = n_leaves = 0
    for stop, tree in enumerate(trees, 1):
        n_leaves += len(tree.leaves)
        if n_leaves >= LEAVES_PER_BATCH or stop == len(trees):
            yield concatenate_trees(trees[first:stop])
            first, n_leaves = stop, 0


def _concatenate_records(parts: list[Array], dtype: np.dtype) -> Array:
    """Concatenate as bytes, since NumPy would copy records field by field."""
    if len(parts) == 1:
        return to_read_only(parts[0], dtype)
    return to_read_only(
        np.frombuffer(b"".join([np.asarray(part, dtype).tobytes() for part in parts]), dtype), dtype
    )
