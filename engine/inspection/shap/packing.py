"""An ensemble's trees in flat arrays, with the cover statistics that tree SHAP needs."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels.jit import allocating_kernel
from engine.kernels.simd_float64 import LANES
from engine.model.tree import Tree
from engine.model.tree_batch import SPLITS, concatenate_trees

HEADER = np.dtype(
    [
        ("weight", "f8"),
        ("first_output", "i8"),
        ("width", "i8"),
        ("n_splits", "i8"),
        ("first_split", "i8"),
        ("first_leaf", "i8"),
        ("first_value", "i8"),
        ("first_category", "i8"),
        ("depth", "i8"),
        ("n_points", "i8"),
        ("first_point", "i8"),
    ]
)


class PackedTrees(NamedTuple):
    headers: Array
    splits: Array
    leaves: Array
    values: Floats
    categories: Array
    left_fractions: Floats  # of each split's cover; 0.5 if the cover is zero
    # For each split, the level just below the nearest ancestor on the same feature, or else 0.
    earlier_levels: Array
    points: Floats  # the quadrature rules, each padded to whole vectors
    point_weights: Floats


def pack_trees(weighted_trees: Sequence[tuple[float, Tree]], expected: Floats) -> PackedTrees:
    """Pack the trees, and add their expected score to `expected` in place."""
    weights, trees = zip(*weighted_trees, strict=True)
    headers = np.zeros(len(trees), HEADER)
    headers["weight"] = weights
    headers["first_output"] = [tree.first_output for tree in trees]
    batch = concatenate_trees(trees)
    headers["width"], headers["n_splits"] = batch.widths, np.diff(batch.starts[:, SPLITS])
    for name, starts in zip(
        ("first_split", "first_leaf", "first_value", "first_category"), batch.starts.T, strict=True
    ):
        headers[name] = starts[:-1]
    splits = batch.splits
    packed = PackedTrees(
        headers,
        splits,
        batch.leaves,
        batch.values,
        batch.categories,
        np.empty(len(splits)),
        np.empty(len(splits), np.int32),
        np.empty(0),
        np.empty(0),
    )
    _compute_path_statistics(packed, expected)
    sizes, rule_of_tree = np.unique(headers["n_points"], return_inverse=True)
    rules = [_compute_quadrature_rule(int(size)) for size in sizes]
    headers["first_point"] = np.cumsum([0, *(rule.shape[1] for rule in rules)])[rule_of_tree]
    points, point_weights = np.concatenate(rules, axis=1)
    return packed._replace(points=points, point_weights=point_weights)


@cache
def _compute_quadrature_rule(n_points: int) -> Floats:
    """Return Gauss-Legendre points and weights on [0, 1], padded. They are exact below degree 2 * `n_points`."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    padding = (0, -n_points % LANES)
    return np.array([(np.pad(points, padding) + 1) / 2, np.pad(weights, padding) / 2])


@allocating_kernel
def _compute_path_statistics(trees: PackedTrees, expected: Floats) -> None:
    """Fill in `left_fractions`, `earlier_levels`, and each header's depth and point count; add to `expected`."""
    for header in trees.headers:
        n_splits, first = header["n_splits"], header["first_split"]
        splits, leaves = trees.splits[first:], trees.leaves[header["first_leaf"] :]
        # Leaves are stored from the end, so that a child index, which is ~leaf for a leaf, indexes these directly.
        covers, visits = np.empty(2 * n_splits + 1), np.ones(2 * n_splits + 1)
        parents = np.full(2 * n_splits + 1, -1)
        depths, n_distinct = np.zeros(2 * n_splits + 1, np.int64), np.zeros(2 * n_splits + 1, np.int64)
        for leaf in range(n_splits + 1):
            covers[~leaf] = leaves[leaf]["cover"]
        for node in range(n_splits - 1, -1, -1):
            covers[node] = covers[splits[node]["left"]] + covers[splits[node]["right"]]

        header["n_points"] = 1
        for node in range(n_splits):
            left, right = splits[node]["left"], splits[node]["right"]
            earlier = parents[node]
            while earlier >= 0 and splits[earlier]["feature"] != splits[node]["feature"]:
                earlier = parents[earlier]
            trees.earlier_levels[first + node] = depths[earlier] + 1 if earlier >= 0 else 0
            fraction = trees.left_fractions[first + node] = (
                covers[left] / covers[node] if covers[node] > 0 else 0.5
            )
            visits[left], visits[right] = visits[node] * fraction, visits[node] * (1 - fraction)
            parents[left] = parents[right] = node
            depths[left] = depths[right] = depths[node] + 1
            n_distinct[left] = n_distinct[right] = n_distinct[node] + (earlier < 0)
            header["depth"] = max(header["depth"], depths[left])
            header["n_points"] = max(header["n_points"], (n_distinct[left] + 1) // 2)

        for leaf in range(n_splits + 1):
            row = header["first_value"] + leaves[leaf]["value_row"] * header["width"]
            for k in range(header["width"]):
                expected[header["first_output"] + k] += (
                    header["weight"] * visits[~leaf] * trees.values[row + k]
                )
