"""Converts one tree of an XGBoost file to a `Tree`."""

from typing import Any

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidModelError
from engine.formats.importers import common
from engine.formats.importers.common import parse_floats, parse_ints
from engine.model.tree import SPLIT, Tree

Json = dict[str, Any]

# In these versions, a code beyond the last word of a split's bit set goes where a missing value goes.
BIT_SET_BUG_VERSIONS = (1, 6, 0), (1, 7, 2)
BITS_PER_WORD = 32
MAX_BIT_SET_SIZE = 1 << 26


def read_float32s(numbers: Any, length: int | None = None) -> Floats:
    """Parse and round to float32. JSON has a float32's shortest decimal, which differs from it in float64."""
    return parse_floats(numbers, length).astype(np.float32).astype(np.float64)


def to_float64_thresholds(limits: Floats) -> Floats:
    """Return for each float32 split condition the largest float64 x for which float32(x) < condition."""
    below = np.nextafter(limits.astype(np.float32), np.float32(-np.inf)).astype(np.float64)
    middle = (below.clip(-(2.0**128)) + limits.clip(None, 2.0**128)) / 2
    thresholds: Floats = np.where(middle.astype(np.float32) < limits, middle, np.nextafter(middle, -np.inf))
    return thresholds


def _list_reachable(left: list[int], right: list[int]) -> Array:
    """Return the reachable nodes, parents first. Pruning leaves deleted nodes in the file, and reuses their ids."""
    order = [0]
    for node in order:
        if left[node] != -1:
            order += left[node], right[node]
        if len(order) > len(left) or node < 0:
            raise ValueError("a tree's nodes do not form a tree")
    return np.array(order)


def validate_trees(trees: list[Json], version: tuple[int, ...]) -> None:
    """Reject trees that are well formed and cannot be converted."""
    for tree in trees:
        if (
            int(tree["tree_param"]["size_leaf_vector"]) > 1
            and not {"leaf_weights", "sum_hessian"} <= tree.keys()
        ):
            raise InvalidModelError(
                "This XGBoost model uses multi_output_tree, and the file lacks the trees' node statistics. "
                "Train it with XGBoost 3.2 or later."
            )
    if _has_bit_set_bug(version):
        sets = (codes for tree in trees for codes in _parse_sets(tree, len(tree["left_children"])).values())
        if (size := sum(map(_compute_bit_set_size, sets))) > MAX_BIT_SET_SIZE:
            raise InvalidModelError(
                f"The category sets of this XGBoost model span {size:,} codes, and the limit for files of XGBoost "
                f"1.6.0 to 1.7.2 is {MAX_BIT_SET_SIZE:,}. Load and save it with a later XGBoost."
            )


def _has_bit_set_bug(version: tuple[int, ...]) -> bool:
    return BIT_SET_BUG_VERSIONS[0] <= version <= BIT_SET_BUG_VERSIONS[1]


def _compute_bit_set_size(codes: Array) -> int:
    return (int(codes.max(initial=0)) // BITS_PER_WORD + 1) * BITS_PER_WORD


def convert_tree(tree: Json, first_output: int, weight: float, version: tuple[int, ...]) -> Tree:
    left = parse_ints(tree["left_children"])
    n_nodes, width = len(left), int(tree["tree_param"]["size_leaf_vector"])
    right = parse_ints(tree["right_children"], n_nodes)
    limits = read_float32s(tree["split_conditions"], n_nodes)
    order = _list_reachable(left.tolist(), right.tolist())
    inner, leaves = order[left[order] != -1], order[left[order] == -1]
    refs = np.full(n_nodes, -1)
    refs[inner], refs[leaves] = np.arange(len(inner)), ~np.arange(len(leaves))

    # XGBoost sends the listed categories right, and `Tree` sends them left.
    sets = {int(refs[node]): codes for node, codes in _parse_sets(tree, n_nodes).items() if refs[node] >= 0}
    swapped = np.zeros(len(inner), bool)
    swapped[list(sets)] = True
    default_left = parse_floats(tree["default_left"], n_nodes)[inner] != 0
    if _has_bit_set_bug(version):
        # Where the default is right, only the unlisted codes within the bit set go left.
        for index in np.flatnonzero(swapped & ~default_left).tolist():
            all_codes = np.arange(_compute_bit_set_size(sets[index]), dtype=np.int32)
            sets[index], swapped[index] = np.setdiff1d(all_codes, sets[index]), False
    splits = np.zeros(len(inner), SPLIT)
    splits["feature"] = parse_ints(tree["split_indices"], n_nodes)[inner]
    splits["threshold"] = to_float64_thresholds(limits[inner])
    splits["gain"] = parse_floats(tree["loss_changes"], n_nodes)[inner]
    splits["left"] = refs[np.where(swapped, right[inner], left[inner])]
    splits["right"] = refs[np.where(swapped, left[inner], right[inner])]
    splits["missing_left"] = default_left ^ swapped

    values = limits[leaves, None]
    if width > 1:
        values = read_float32s(tree["leaf_weights"]).reshape(-1, width)[right[leaves]]
    covers = parse_floats(tree["sum_hessian"], n_nodes)[leaves].clip(0)
    return common.assemble_tree(splits, sets, covers, values * weight, first_output)


def _parse_sets(tree: Json, n_nodes: int) -> dict[int, Array]:
    """Return the listed categories of each categorical split, by node id."""
    codes, nodes, sizes = (parse_ints(tree.get(f"categories{key}", ())) for key in ("", "_nodes", "_sizes"))
    stops = np.cumsum(sizes)
    by_set = np.flatnonzero(parse_floats(tree.get("split_type", np.zeros(n_nodes)), n_nodes))
    is_packed = np.array_equal(parse_ints(tree.get("categories_segments", ())), stops - sizes)
    if not (np.array_equal(nodes, by_set) and is_packed and sizes.sum() == len(codes) and (sizes >= 0).all()):
        raise ValueError("a tree's category sets do not match its nodes")
    return {
        node: np.unique(codes[stop - size : stop])
        for node, size, stop in zip(nodes.tolist(), sizes, stops, strict=True)
    }
