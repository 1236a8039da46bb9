"""The Walk kernel: traverses trees of any shape, with many (tree, row) pairs interleaved.

A window of pairs descends one level at a time without branches, so their cache misses overlap. A pair that
reaches a leaf (its exit) is replaced by the next pending one. For one row the window holds many trees; for a
batch it holds many rows of one tree, which therefore stays in the cache.
"""

from typing import Any

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.derived import find_key
from engine.inference.walk_layout import (
    BY_LIST,
    BY_SET,
    FLAG_BITS,
    MISSING_RIGHT,
    WalkLayout,
    encode_category,
    encode_number,
)
from engine.kernels import simd
from engine.kernels.intrinsics import leading_zeros, prefetch, u64
from engine.kernels.jit import inline_kernel, internal_kernel, kernel
from engine.kernels.primitives import allocate_on_stack, is_unlikely, slice_from

# The maximum rows of a buffer, and the maximum pairs whose leaves are found before their values are added.
MAX_ROWS = 4096
N_EXITS = MAX_ROWS + 1
WINDOW = 128
# The window holds each pair's node, the offset of its row's codes, and its index in the exits.
NODE, CODES, EXIT = (np.uint64(WINDOW * field) for field in range(3))
WINDOW_SIZE = 3 * WINDOW


@internal_kernel
def _encode_rows(columns: Array, buffer: Floats, codes: Array) -> None:
    for i in range(len(buffer)):
        row, coded = buffer[i], slice_from(codes, i * len(columns))
        for j in range(len(columns)):
            x = row[u64(columns[j] >> 1)]
            coded[j] = encode_category(x) if columns[j] & 1 else encode_number(x)


@inline_kernel
def _descend_level(
    walk: WalkLayout,
    columns: Array,
    has_sets: bool,
    buffer: Floats,
    codes: Array,
    window: Array,
    n_pairs: int,
) -> None:
    """Move each pair in `window` down one level."""
    sets = walk.sets
    for k in range(u64(n_pairs)):
        node, first_code = u64(np.uint32(window[NODE + k])), u64(np.uint32(window[CODES + k]))
        limit, flags = walk.nodes[node], np.uint32(walk.nodes[node + u64(1)])
        column = u64(flags >> FLAG_BITS)
        code = np.int32(codes[first_code + column] - (flags & MISSING_RIGHT))
        right = u64(code > limit)
        if is_unlikely(code == limit):
            x = buffer[first_code // u64(len(columns)), columns[column] >> 1]
            right = u64(x > walk.thresholds[node >> u64(2)])
        if has_sets:
            by_set = u64(flags // BY_SET & 1)
            words = slice_from(sets, u64(limit) & -by_set)
            bit = u64(min(np.uint32(code), np.uint32(words[0])))
            right = (right | by_set) ^ (u64(words[u64(1) + (bit >> u64(5))]) >> (bit & u64(31)) & u64(1))
            if is_unlikely(flags & BY_LIST):
                right = u64(find_key(code, slice_from(sets, limit + 1), sets[limit]) == sets[limit])
        window[NODE + k] = child = walk.nodes[node + u64(2) + right]
        # This also keeps LLVM from vectorizing the loop with gathers, which are several times slower.
        prefetch(walk.nodes, child)


@internal_kernel
def _find_exits(
    walk: WalkLayout, trees: Array, columns: Array, has_sets: int, buffer: Floats, codes: Array, exits: Array
) -> None:
    """Set exits[tree * rows + row] to that row's ~leaf. The element after the last is overwritten too."""
    window = allocate_on_stack(WINDOW_SIZE, np.int32)
    n_exits, n_codes = len(trees) * len(buffer), len(buffer) * len(columns)
    n_pairs, tree, first_code, started = min(WINDOW, n_exits), 0, 0, 0
    # The window starts with finished pairs only, so the first iteration fills it.
    for k in range(u64(WINDOW)):
        window[NODE + k], window[EXIT + k] = -1 if k < u64(n_pairs) else 0, n_exits
    while n_pairs:
        for first in range(WINDOW - 64, -1, -64):
            arrived = simd.to_bitmask(
                simd.is_greater(simd.splat(np.int32(0), 64), simd.load(window, first, 64))
            )
            while arrived:
                lane = u64(63) - leading_zeros(arrived)
                arrived, k = arrived ^ u64(1) << lane, u64(first) + lane
                exits[np.uint32(window[EXIT + k])] = window[NODE + k]
                if started < n_exits:
                    window[NODE + k], window[CODES + k], window[EXIT + k] = (
                        trees[u64(tree)].root,
                        first_code,
                        started,
                    )
                    started, first_code = started + 1, first_code + len(columns)
                    if first_code == n_codes:
                        tree, first_code = tree + 1, 0
                else:
                    n_pairs -= 1
                    for field in (NODE, CODES, EXIT):
                        window[field + k] = window[field + u64(n_pairs)]
                    window[NODE + u64(n_pairs)] = 0
        if has_sets:
            _descend_level(walk, columns, True, buffer, codes, window, n_pairs)
        else:
            _descend_level(walk, columns, False, buffer, codes, window, n_pairs)


@inline_kernel
def _add_lanes(sums: Floats, values: Floats, weight: float, offset: int, count: int) -> None:
    weighted = simd.multiply(simd.load(values, offset, count), simd.splat(weight, count))
    simd.store(sums, offset, simd.add(simd.load(sums, offset, count), weighted))


@inline_kernel
def _add_values(walk: WalkLayout, exits: Array, width: Any, weight: float, target: Floats, slot: Any) -> None:
    if width == 1:
        for i in range(len(target)):
            target[i, slot] += walk.values[walk.value_starts[u64(~exits[i])]] * weight
        return
    for i in range(len(target)):
        sums, values = slice_from(target[i], slot), slice_from(walk.values, walk.value_starts[u64(~exits[i])])
        for k in range(0, width & ~3, 4):
            _add_lanes(sums, values, weight, k, 4)
        if width & 2:
            _add_lanes(sums, values, weight, width & ~3, 2)
        if width & 1:
            _add_lanes(sums, values, weight, width - 1, 1)


@inline_kernel
def _add_to_one_score(walk: WalkLayout, trees: Array, exits: Array, target: Floats) -> None:
    """Add in the same order as `_add_values`, but in a register, which avoids store-to-load latency."""
    score = target[0, trees[0].slot]
    for t in range(len(trees)):
        score += walk.values[walk.value_starts[u64(~exits[t])]] * trees[t].weight
    target[0, trees[0].slot] = score


@kernel
def walk_forest(
    walk: WalkLayout, index: int, buffer: Floats, codes: Array, target: Floats, leaves: Array | None
) -> None:
    """Add the values of the forest at `index` to `target`, in tree order.

    If `leaves` is None, `target` is the value buffer and the values are weighted. Otherwise `leaves`
    [rows, trees] is filled, and `target` is the votes [rows or 0, estimators * scores].
    """
    forest, exits = walk.forests[index], allocate_on_stack(N_EXITS, np.int32)
    trees = walk.trees[forest.first_tree : forest.first_tree + forest.n_trees]
    columns = walk.columns[forest.first_column : forest.first_column + forest.n_columns]
    _encode_rows(columns, buffer, codes)
    batch_size = MAX_ROWS // len(buffer)
    for first in range(0, len(trees), batch_size):
        batch = trees[first : first + batch_size]
        _find_exits(walk, batch, columns, forest.has_sets, buffer, codes, exits)
        if len(buffer) == 1 and leaves is None and forest.has_one_slot:
            _add_to_one_score(walk, batch, exits, target)
            continue
        for t in range(len(batch)):
            tree, reached = batch[t], slice_from(exits, t * len(buffer))
            weight, slot = (tree.weight, tree.slot) if leaves is None else (1.0, tree.vote)
            _add_values(walk, reached, tree.width, weight, target, slot)
            if leaves is not None:
                for i in range(len(leaves)):
                    leaves[i, first + t] = ~reached[i] - tree.first_leaf
