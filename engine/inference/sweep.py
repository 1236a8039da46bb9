"""The Sweep kernel: batch inference on trees of up to 256 leaves, with one row per SIMD byte lane.

Every test of a tree is applied to every row, parents first, with no branch and no gather. In an oblivious tree
the tests are the levels, and their results are the bits of the leaf index. Sums are bit-identical to Walk's.
"""

import math
from typing import Any

import numpy as np

from engine.arrays import Array, Floats
from engine.inference.sweep_layout import GROUP, KEYS, TILE, SweepLayout
from engine.inference.walk_layout import encode_category
from engine.kernels import simd
from engine.kernels.intrinsics import u64
from engine.kernels.jit import inline_kernel, internal_kernel, kernel
from engine.kernels.primitives import allocate_on_stack, slice_from

LEAVES_OF_GROUP = GROUP * TILE


@inline_kernel
def _count_keys_below(keys: Floats, node: int, x: float) -> int:
    return simd.count_set_lanes(simd.is_greater(simd.splat(x, KEYS), simd.load(keys, node * u64(KEYS), KEYS)))


@internal_kernel
def _rank_values(layout: SweepLayout, tile: Floats, columns: Array) -> None:
    for page in range(len(layout.pages)):
        slot = u64(layout.pages[page, 0])
        levels = layout.pages[page, 1]
        keys = slice_from(layout.keys, layout.pages[page, 2])
        column = slice_from(columns, 2 * page * TILE)
        for i in range(len(tile)):
            x = tile[u64(i), slot]
            rank = _count_keys_below(keys, u64(0), x)
            if levels > 1:
                rank = rank * u64(KEYS + 1) + _count_keys_below(keys, rank + u64(1), x)
            if levels > 2:
                rank = rank * u64(KEYS + 1) + _count_keys_below(keys, rank + u64(KEYS + 2), x)
            # NaN is greater than no key, so it has rank 0, and its byte is one below that of every number.
            column[u64(i)] = np.int64(rank) - 127 - math.isnan(x)
        simd.store(column, TILE, simd.subtract(simd.load(column, 0, TILE), simd.splat(np.int8(1), TILE)))


@internal_kernel
def _look_up_sets(layout: SweepLayout, tile: Floats, columns: Array) -> None:
    codes, coded = allocate_on_stack(TILE, np.uint32), -1
    for j in range(len(layout.lookups)):
        slot, last = layout.lookups[j, 0], layout.lookups[j, 1]
        table = slice_from(layout.tables, layout.lookups[j, 2])
        if slot != coded:
            for i in range(len(tile)):
                codes[i] = min(encode_category(tile[i, slot]), last)
            coded = slot
        column = slice_from(columns, (2 * len(layout.pages) + j) * TILE)
        for i in range(len(tile)):
            column[u64(i)] = table[codes[u64(i)]]


@inline_kernel
def _find_leaves(tests: Array, n_tests: int, oblivious: int, columns: Array, leaves: Array) -> None:
    leaf = simd.splat(np.int8(0), TILE)
    if oblivious:
        for k in range(n_tests):
            leaf = simd.append_bit(leaf, _test_right(tests[k], columns))
    else:
        for k in range(n_tests):
            test = tests[k]
            moves = simd.bit_and(
                simd.is_equal(leaf, simd.splat(test.source, TILE)), _test_right(test, columns)
            )
            leaf = simd.select(moves, simd.splat(test.target, TILE), leaf)
    simd.store(leaves, 0, leaf)


@inline_kernel
def _test_right(test: Any, columns: Array) -> Any:
    masked = simd.bit_and(simd.load(columns, test.column, TILE), simd.splat(test.mask, TILE))
    return simd.is_greater(masked, simd.splat(test.limit, TILE))


@internal_kernel
def _add_group(values: Floats, n_leaves: int, leaves: Array, tile: Floats, slot: int) -> None:
    for i in range(len(tile)):
        total = tile[u64(i), slot]
        for t in range(GROUP):
            total += slice_from(values, u64(t) * n_leaves)[np.uint8(leaves[u64(t * TILE + i)])]
        tile[u64(i), slot] = total


@kernel
def sweep_forest(layout: SweepLayout, buffer: Floats, columns: Array) -> None:
    """Add the forest's weighted values to its slots. `columns` is int8 scratch, of `n_columns * TILE` bytes."""
    leaves = allocate_on_stack(LEAVES_OF_GROUP, np.int8)
    for start in range(0, len(buffer), TILE):
        tile = buffer[start : start + TILE]
        _rank_values(layout, tile, columns)
        _look_up_sets(layout, tile, columns)
        for g in range(len(layout.groups)):
            for t in range(GROUP):
                tree = layout.trees[g * GROUP + t]
                _find_leaves(
                    slice_from(layout.tests, tree[0]),
                    tree[1] - tree[0],
                    tree[2],
                    columns,
                    slice_from(leaves, t * TILE),
                )
            slot, width = layout.groups[g, 0], layout.groups[g, 1]
            n_leaves, first = layout.groups[g, 2], layout.groups[g, 3]
            for k in range(width):
                _add_group(
                    slice_from(layout.values, first + k * GROUP * n_leaves),
                    u64(n_leaves),
                    leaves,
                    tile,
                    u64(slot + k),
                )
