"""Cost-complexity pruning, and the computation of leaf values."""

from engine.arrays import Array, Floats
from engine.growing.cart.growth import find_target_gap, slice_samples
from engine.growing.cart.state import VARIANCE, CartConfig, NodeSamples
from engine.growing.nodes import UNREACHABLE, write_splits
from engine.kernels.intrinsics import i64, u64
from engine.kernels.jit import kernel


@kernel
def prune_tree(nodes: Array, config: CartConfig, total_weight: float, gains: Floats, splits: Array) -> int:
    """Retain the subtree that minimizes impurity + ccp_alpha * leaves (Breiman et al., 1984).

    Write its splits to `splits`, and return their count.
    """
    penalty = config.ccp_alpha * total_weight
    for index in range(len(nodes) - 1, -1, -1):
        node, gains[index] = nodes[index], 0.0
        if not node.left:
            continue
        if config.criterion == VARIANCE and config.n_classes:
            node.gain *= 2  # the Gini impurity of two classes is twice their variance
        if penalty > 0:
            gains[index] = max(node.gain - penalty + gains[node.left] + gains[node.left + 1], 0.0)
            node.left = node.left if gains[index] > 0 else 0
    return write_splits(nodes, splits)


@kernel
def count_mixed_leaves(nodes: Array, sample: NodeSamples) -> int:
    n_mixed = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if not node.left and node.ref != UNREACHABLE:
            n_mixed += find_target_gap(slice_samples(sample, node.start, node.stop)) > 0
    return n_mixed


@kernel
def fill_leaves(
    nodes: Array, sample: NodeSamples, n_classes: int, leaves: Array, values: Floats, leaf_of_row: Array
) -> None:
    """Fill the outputs. The first `n_classes` rows of `values` are for pure leaves; the rest must be zero."""
    next_row = n_classes
    for index in range(len(nodes)):
        node = nodes[index]
        if node.left or node.ref == UNREACHABLE:
            continue
        reference, weight, value, is_mixed = sample.target[sample.rows[node.start]], 0.0, 0.0, False
        for i in range(u64(node.start), u64(node.stop)):
            weight += sample.sums[i].weight
            value += sample.sums[i].weight * (sample.target[sample.rows[i]] - reference)
            is_mixed |= sample.target[sample.rows[i]] != reference
            leaf_of_row[sample.rows[i]] = ~node.ref
        leaf = leaves[~node.ref]
        leaf.cover = weight
        if n_classes and not is_mixed:
            leaf.value_row = i64(reference)
            continue
        leaf.value_row = next_row
        if n_classes:
            for i in range(u64(node.start), u64(node.stop)):
                values[next_row, u64(sample.target[sample.rows[i]])] += sample.sums[i].weight
            for label in range(n_classes):
                values[next_row, label] /= weight
        else:
            values[next_row, 0] = reference + value / weight
        next_row += 1
