"""Path-dependent tree SHAP, by Gauss-Legendre quadrature.

For a feature on a leaf's path, let z be the fraction of the cover that follows its splits there, and o be 1 if
the row follows them all and else 0. With f(t) = z (1 - t) + o t, the leaf gives that feature

    value * integral from 0 to 1 of (o - z) / f(t) * (the product of every feature's f(t)) dt.

That is a polynomial, so half as many points as the path has features integrate it exactly, and no large
terms cancel at any depth. One traversal passes the product down and the sum over leaves back up. Each edge adds
the change that it makes to (o - z) / f, which telescopes where a feature repeats.

An edge has three classes of row: those that follow it, those that leave the path there, and those that left
at an earlier split on its feature. So its divisions serve a whole block of rows, which lie across the vector
lanes. A single row has the points across the lanes instead.
"""

from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Array, Bools, Floats
from engine.inspection.shap.packing import PackedTrees
from engine.kernels.arguments import allocate_aligned, to_read_only
from engine.kernels.intrinsics import u64
from engine.kernels.jit import inline_kernel, internal_kernel, kernel
from engine.kernels.simd import store
from engine.kernels.simd_float64 import LANES, load, select, splat

BLOCK = 64  # rows; each is one bit of an int64 mask
ALL_ROWS = -1
MAX_LINEAR_SCAN_CATEGORIES = 32
# An edge's table holds, at each point, two ratios of f to its earlier value and two changes of (o - z) / f.
RATIO_IF_FOLLOWS, RATIO_IF_LEAVES, CHANGE_IF_FOLLOWS, CHANGE_IF_LEAVES = range(4)

# A node on the current path, and the edge into it. Each mask has one bit per row.
LEVEL = np.dtype(
    [
        ("node", "i8"),
        ("children_seen", "i8"),
        ("goes_left", "i8"),
        ("follows", "i8"),
        ("followed_earlier", "i8"),
        ("fraction", "f8"),
    ]
)


class ShapWorkspace(NamedTuple):
    columns: Floats  # [features, rows]
    is_missing: Array  # [features], masks
    attributions: Floats  # [features, scores, rows]
    levels: Array
    tables: Floats  # [levels, 4, points]
    terms: Floats  # [levels, the product and then each output's sum over leaves, rows, steps]
    has_sum: Bools  # [levels, outputs]: a subtree of pure leaves has few classes


class ShapDimensions(NamedTuple):
    n_lanes: int  # the block's rows, rounded up to whole vectors
    is_single_row: bool
    n_steps: int  # the vectors that hold all the points of one vector of rows
    n_points: int  # rounded up to whole vectors
    width: int


def add_tree_shap(trees: PackedTrees, features: Floats, contributions: Floats) -> None:
    """Add the trees' SHAP values to `contributions`, which is [rows, features, scores]."""
    n_rows, n_features, n_scores = contributions.shape
    n_levels, n_points, width = (
        int(trees.headers[name].max()) + 1 for name in ("depth", "n_points", "width")
    )
    n_lanes = min(BLOCK, n_rows + LANES)
    workspace = ShapWorkspace(
        allocate_aligned((n_features * n_lanes,), np.float64),
        np.empty(n_features, np.int64),
        allocate_aligned((n_features * n_scores * n_lanes,), np.float64),
        np.empty(n_levels, LEVEL),
        allocate_aligned((n_levels * 4 * (n_points + LANES),), np.float64),
        allocate_aligned((n_levels * width * n_points * n_lanes,), np.float64),
        np.empty(n_levels * width, np.bool_),
    )
    _explain_rows(trees, to_read_only(features, np.float64), workspace, contributions)


@kernel
def _explain_rows(trees: PackedTrees, features: Floats, work: ShapWorkspace, contributions: Floats) -> None:
    n_features, n_scores = contributions.shape[1:]
    for start in range(0, len(features), BLOCK):
        n_rows = min(BLOCK, len(features) - start)
        n_lanes = (n_rows + LANES - 1) // LANES * LANES
        for feature in range(n_features):
            work.is_missing[feature] = 0
            for lane in range(n_lanes):
                x = features[start + min(lane, n_rows - 1), feature]
                work.columns[feature * n_lanes + lane] = x
                work.is_missing[feature] |= np.isnan(x) << lane
        for offset in range(n_features * n_scores * n_lanes):
            work.attributions[offset] = 0

        for header in trees.headers:
            if header["n_splits"]:
                n_vectors = (header["n_points"] + LANES - 1) // LANES
                n_steps = n_vectors if n_rows == 1 else header["n_points"]
                shape = ShapDimensions(n_lanes, n_rows == 1, n_steps, n_vectors * LANES, header["width"])
                _walk_tree(trees, header, work, shape, n_scores)

        for lane in range(LANES if n_rows == 1 else n_rows):
            row = contributions[start + lane % n_rows]
            for feature in range(n_features):
                for k in range(n_scores):
                    row[feature, k] += work.attributions[(feature * n_scores + k) * n_lanes + lane]


@internal_kernel
def _walk_tree(
    trees: PackedTrees, header: Any, work: ShapWorkspace, shape: ShapDimensions, n_scores: int
) -> None:
    root = work.levels[0]
    root["node"], root["children_seen"], root["follows"], root["fraction"] = 0, 0, ALL_ROWS, 1.0
    for offset in range(0, shape.n_lanes * shape.n_steps, LANES):
        store(work.terms, offset, splat(1.0))
    level = 0
    while True:
        frame = work.levels[u64(level)]
        node = frame["node"]
        if node >= 0 and frame["children_seen"] < 2:
            _descend_edge(trees, header, work, shape, level)
            level += 1
            continue
        if level == 0:
            return
        feature = trees.splits[u64(header["first_split"] + work.levels[u64(level - 1)]["node"])]["feature"]
        first_attribution = feature * n_scores + header["first_output"]
        if node < 0:
            leaf = trees.leaves[u64(header["first_leaf"] + ~node)]
            for k in range(shape.width):
                value = trees.values[u64(header["first_value"] + leaf["value_row"] * shape.width + k)]
                if value != 0:
                    _ascend_edge(work, shape, level, k, 0, header["weight"] * value, first_attribution + k)
        else:
            for k in range(shape.width):
                if work.has_sum[u64(level * shape.width + k)]:
                    _ascend_edge(work, shape, level, k, 1 + k, 1.0, first_attribution + k)
        level -= 1


@inline_kernel
def _descend_edge(
    trees: PackedTrees, header: Any, work: ShapWorkspace, shape: ShapDimensions, level: int
) -> None:
    """Move to the next child of the split at `level`, and pass the product down."""
    frame, child = work.levels[u64(level)], work.levels[u64(level + 1)]
    index = u64(header["first_split"] + frame["node"])
    split, earlier = trees.splits[index], work.levels[u64(trees.earlier_levels[index])]
    if frame["children_seen"] == 0:
        for k in range(shape.width):
            work.has_sum[u64(level * shape.width + k)] = False
        frame["goes_left"] = _route_rows(split, trees.categories[header["first_category"] :], work, shape)
        child["node"], fraction, side = split["left"], trees.left_fractions[index], frame["goes_left"]
    else:
        child["node"], fraction, side = split["right"], 1 - trees.left_fractions[index], ~frame["goes_left"]
    frame["children_seen"] += 1
    follows, followed_earlier = earlier["follows"] & side, earlier["follows"]
    child["children_seen"], child["follows"], child["followed_earlier"] = 0, follows, followed_earlier
    child["fraction"] = earlier["fraction"] * fraction

    one, z, earlier_z = splat(1.0), splat(child["fraction"]), splat(earlier["fraction"])
    for point in range(0, shape.n_points, LANES):
        t = load(trees.points, header["first_point"] + point)
        weight = load(trees.point_weights, header["first_point"] + point)
        f, over_earlier_f = z * (one - t) + t, one / (earlier_z * (one - t) + t)
        earlier_term = (one - earlier_z) * over_earlier_f
        offset = (level + 1) * 4 * shape.n_points + point
        store(work.tables, offset + RATIO_IF_FOLLOWS * shape.n_points, f * over_earlier_f)
        store(work.tables, offset + RATIO_IF_LEAVES * shape.n_points, z * (one - t) * over_earlier_f)
        store(
            work.tables, offset + CHANGE_IF_FOLLOWS * shape.n_points, weight * ((one - z) / f - earlier_term)
        )
        store(
            work.tables, offset + CHANGE_IF_LEAVES * shape.n_points, weight * (one / (t - one) - earlier_term)
        )

    above, below = _locate_terms(shape, level, 0), _locate_terms(shape, level + 1, 0)
    for lane in range(0, shape.n_lanes, LANES):
        for step in range(shape.n_steps):
            if_follows = _load_entry(work, shape, level + 1, RATIO_IF_FOLLOWS, step)
            if_leaves = _load_entry(work, shape, level + 1, RATIO_IF_LEAVES, step)
            ratio = select(
                follows >> lane, if_follows, select(followed_earlier >> lane, if_leaves, splat(fraction))
            )
            offset = lane * shape.n_steps + step * LANES
            store(work.terms, below + offset, load(work.terms, above + offset) * ratio)


@inline_kernel
def _ascend_edge(
    work: ShapWorkspace, shape: ShapDimensions, level: int, k: int, slot: int, factor: float, attribution: int
) -> None:
    """Add an edge's attribution and pass output k's sum up. The sum is `factor` times the terms in `slot`."""
    frame = work.levels[u64(level)]
    follows, followed_earlier = frame["follows"], frame["followed_earlier"]
    below, above = _locate_terms(shape, level, slot), _locate_terms(shape, level - 1, 1 + k)
    sum_mask = ALL_ROWS if work.has_sum[u64((level - 1) * shape.width + k)] else 0
    work.has_sum[u64((level - 1) * shape.width + k)] = True
    zero = splat(0.0)
    for lane in range(0, shape.n_lanes, LANES):
        if_follows = if_leaves = zero
        for step in range(shape.n_steps):
            offset = lane * shape.n_steps + step * LANES
            term = load(work.terms, below + offset) * splat(factor)
            store(work.terms, above + offset, select(sum_mask, load(work.terms, above + offset), zero) + term)
            if_follows = if_follows + term * _load_entry(work, shape, level, CHANGE_IF_FOLLOWS, step)
            if_leaves = if_leaves + term * _load_entry(work, shape, level, CHANGE_IF_LEAVES, step)
        change = select(follows >> lane, if_follows, select(followed_earlier >> lane, if_leaves, zero))
        offset = attribution * shape.n_lanes + lane
        store(work.attributions, offset, load(work.attributions, offset) + change)


@inline_kernel
def _locate_terms(shape: ShapDimensions, level: int, slot: int) -> int:
    return (level * (1 + shape.width) + slot) * shape.n_lanes * shape.n_steps


@inline_kernel
def _load_entry(work: ShapWorkspace, shape: ShapDimensions, level: int, entry: int, step: int) -> Any:
    start = (level * 4 + entry) * shape.n_points
    return (
        load(work.tables, start + step * LANES)
        if shape.is_single_row
        else splat(work.tables[u64(start + step)])
    )


@inline_kernel
def _route_rows(split: Any, categories: Array, work: ShapWorkspace, shape: ShapDimensions) -> int:
    start, n_codes = split["feature"] * shape.n_lanes, split["n_categories"]
    codes = categories[split["first_category"] :]
    mask: int = work.is_missing[u64(split["feature"])] if split["missing_left"] else 0
    if n_codes > MAX_LINEAR_SCAN_CATEGORIES:
        for lane in range(shape.n_lanes):
            x, low, size = work.columns[u64(start + lane)], 0, n_codes
            while size > 1:
                low += size // 2 * (codes[u64(low + size // 2)] <= x)
                size -= size // 2
            mask |= (codes[u64(low)] == x) << lane
        return mask
    for lane in range(0, shape.n_lanes, LANES):
        x = load(work.columns, start + lane)
        if n_codes == 0:
            mask |= (x <= splat(split["threshold"])) << lane
        for index in range(n_codes):
            mask |= (x == splat(np.float64(codes[u64(index)]))) << lane
    return mask
