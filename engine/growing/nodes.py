"""The node table that a grower fills, and its conversion to the model's splits."""

from typing import Any

import numpy as np

from engine.arrays import Array
from engine.kernels.jit import internal_kernel

# A row of a structured array. In a kernel its fields are attributes.
Record = Any

# Each grower adds fields of its own. Children come after their parent, the right one just after the left.
NODE_FIELDS = [
    ("threshold", np.float64),
    ("gain", np.float64),
    ("feature", np.int32),
    ("left", np.int32),  # 0 in a leaf
    ("ref", np.int32),  # its child reference in the finished tree: a split index, or ~leaf
    ("depth", np.int32),
    ("start", np.uint32),  # the node's range in the grower's row indices
    ("stop", np.uint32),
    ("first_category", np.int32),
    ("n_categories", np.int32),
    ("missing_left", np.bool_),
]
UNREACHABLE = np.iinfo(np.int32).max


@internal_kernel
def write_splits(nodes: Array, splits: Array) -> int:
    """Set `ref` of the nodes reachable from the root, and UNREACHABLE otherwise. Return the split count."""
    for index in range(len(nodes)):
        nodes[index].ref = UNREACHABLE if index else 0
    n_splits = n_leaves = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if node.ref == UNREACHABLE:
            continue
        if node.left:
            node.ref = n_splits
            nodes[node.left].ref = nodes[node.left + 1].ref = 0
            n_splits += 1
        else:
            node.ref = ~n_leaves
            n_leaves += 1
    for index in range(len(nodes)):
        node = nodes[index]
        if node.left and node.ref != UNREACHABLE:
            split = splits[node.ref]
            split.feature, split.threshold, split.gain = node.feature, node.threshold, node.gain
            split.left, split.right = nodes[node.left].ref, nodes[node.left + 1].ref
            split.first_category, split.n_categories = node.first_category, node.n_categories
            split.missing_left = node.missing_left
    return n_splits


def copy_records(records: Array) -> Array:
    """Copy as bytes. NumPy would copy field by field, which is slower and leaves the padding undefined."""
    return records.view(np.uint8).copy().view(records.dtype)
