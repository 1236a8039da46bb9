"""Trees as one TreeEnsemble operator."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.errors import InvalidModelError
from engine.formats.onnx.graph import ML, OnnxGraphBuilder, Tensor
from engine.model.tree import SINGLE_LEAF_SPLIT, Tree

BRANCH_LEQ, BRANCH_MEMBER = 0, 6
# A node takes about 50 bytes, and a protocol buffer holds 2 GB.
MAX_NODES = 20_000_000


def add_trees(
    graph: OnnxGraphBuilder, features: Tensor, trees: Sequence[tuple[Tree, float, int]], n_targets: int
) -> Tensor:
    """Add `trees`, each a tuple (tree, weight, first target).

    An ONNX leaf has one target, so a tree is repeated once per nonzero value of its densest leaf.
    """
    repeats = [max(int(np.count_nonzero(tree.values, axis=1).max()), 1) for tree, _, _ in trees]
    if (
        size := sum(len(tree.leaves) * n for (tree, _, _), n in zip(trees, repeats, strict=True))
    ) > MAX_NODES:
        raise InvalidModelError(
            f"In ONNX the model would have {size:,} nodes; the limit is {MAX_NODES:,}. Export it as native."
        )
    parts, roots, n_nodes, n_leaves = defaultdict[str, list[Array]](list), [], 0, 0
    for (tree, weight, first_target), n_repeats in zip(trees, repeats, strict=True):
        splits, rows = tree.splits if len(tree.splits) else SINGLE_LEAF_SPLIT, tree.leaves["value_row"]
        members = _list_members(tree)
        for targets in np.argsort(tree.values == 0, axis=1, kind="stable")[:, :n_repeats][rows].T:
            for side, children in (("true", splits["left"]), ("false", splits["right"])):
                parts[f"nodes_{side}nodeids"].append(
                    np.where(children < 0, n_leaves + ~children, n_nodes + children)
                )
                parts[f"nodes_{side}leafs"].append(children < 0)
            parts["nodes_featureids"].append(splits["feature"])
            parts["nodes_missing_value_tracks_true"].append(splits["missing_left"])
            parts["nodes_modes"].append(
                np.where(splits["n_categories"], BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8)
            )
            parts["nodes_splits"].append(np.where(splits["n_categories"], 0.0, splits["threshold"]))
            parts["membership_values"].append(members)
            parts["leaf_targetids"].append(first_target + targets)
            parts["leaf_weights"].append(tree.values[rows, targets] * float(weight))
            roots.append(n_nodes)
            n_nodes, n_leaves = n_nodes + len(splits), n_leaves + len(rows)
    tensors = ("nodes_modes", "nodes_splits", "membership_values", "leaf_weights")
    attributes = {
        name: joined if name in tensors else joined.astype(int).tolist()
        for name, arrays in parts.items()
        if len(joined := np.concatenate(arrays))
    }
    return graph.add("TreeEnsemble", features, domain=ML, n_targets=n_targets, tree_roots=roots, **attributes)


def _list_members(tree: Tree) -> Array:
    """Return the codes of each category set, each followed by NaN."""
    sets = tree.splits[tree.splits["n_categories"] > 0][["first_category", "n_categories"]].tolist()
    return np.concatenate(
        [np.empty(0), *(np.append(tree.categories[first : first + n], np.nan) for first, n in sets)]
    )
