"""The data structures of the CART kernels."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.growing.nodes import NODE_FIELDS

# `constant` has a bit for each of the first 64 columns that is known not to vary in the node.
NODE = np.dtype([*NODE_FIELDS, ("constant", np.int64)], align=True)
# Under VARIANCE, `value` is weight x (target - a value near the node's mean). Otherwise it is the class.
ROW = np.dtype([("weight", np.float64), ("value", np.float64)])
# The rows of a node that share a key: their code, shifted left, plus their class.
ENTRY = np.dtype([("weight", np.float64), ("value", np.float64), ("key", np.int32), ("count", np.int32)])

# Rows, keys and bins are read a whole vector at a time, so their arrays have this many extra elements.
PADDING = 16

VARIANCE, GINI, ENTROPY = range(3)


class BinnedCodes(NamedTuple):
    """A binned matrix viewed as bytes, so that one compiled kernel reads codes of any `width`."""

    by_column: Array
    by_row: Array
    width: int
    features: Array  # the model's feature index for each column
    n_bins: Array
    is_category: Array
    first_bin: Array  # each column's offset in `minimums` and `maximums`
    minimums: Floats
    maximums: Floats


class CartConfig(NamedTuple):
    criterion: int
    class_bits: int  # 0 under VARIANCE, which also serves as Gini for two classes
    n_classes: int
    max_depth: int
    max_leaves: int  # 0 for no limit
    min_samples_split: int
    min_samples_leaf: int
    max_features: int
    min_category_weight: float
    random_thresholds: bool
    ccp_alpha: float


class NodeSamples(NamedTuple):
    """The training rows of a tree. Each node has a contiguous range of `rows` and `sums`."""

    rows: Array
    sums: Array  # ROW
    target: Floats  # by row index


class NodeTotals(NamedTuple):
    weight: float
    mean: float  # of the values


class SplitSearchBuffers(NamedTuple):
    keys: Array  # of the node's rows, for the current feature
    bins: Array  # ROW for each key; zero between uses
    counts: Array  # rows for each key; zero between uses
    occupied: Array  # a bit for each bin; zero between uses
    entries: Array
    scratch_entries: Array
    items: Array
    scratch_items: Array
    scores: Floats
    class_weights: Floats
    node_class_weights: Floats


class SplitCandidate(NamedTuple):
    """The first `n_left` entries, in their current order, go left."""

    gain: float
    n_left: int
    left_weight: float
