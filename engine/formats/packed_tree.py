"""One tree as bytes: five int32 counts, then each field as a column of the narrowest exact type.

A column is a byte that gives its element size (1, 2 and 4 are signed integers, 8 is float64), padding up to a
multiple of that size, and the elements. In a tree without category sets, their columns are empty.
"""

import struct

import numpy as np

from engine.arrays import Array, Floats
from engine.errors import InvalidModelError
from engine.kernels.arguments import to_read_only
from engine.kernels.jit import allocating_kernel, internal_kernel
from engine.model.tree import LEAF, SPLIT, Tree

# Splits, value rows, width, category codes, first output.
COUNTS = struct.Struct("<5i")
FIRST_COLUMN = COUNTS.size
# The maximum element size in bytes of the splits' eight columns and the leaves' two.
MAX_SIZES = (8, 8, 1, 4, 4, 4, 4, 4, 8, 4)


def pack_tree(tree: Tree) -> bytes:
    capacity = 256 + 8 * (len(MAX_SIZES) * len(tree.leaves) + tree.values.size + len(tree.categories))
    packed = np.zeros(capacity, np.uint8)
    COUNTS.pack_into(
        packed.data, 0, len(tree.splits), *tree.values.shape, len(tree.categories), tree.first_output
    )
    splits, leaves = to_read_only(tree.splits, SPLIT), to_read_only(tree.leaves, LEAF)
    size = _pack_into(
        splits, leaves, tree.values.astype(float).ravel(), tree.categories.astype(float), packed
    )
    return packed[:size].tobytes()


def unpack_tree(data: memoryview) -> Tree:
    n_splits, n_values, width, n_codes, first_output = counts = COUNTS.unpack_from(data)
    if min(counts) < 0 or 7 * n_splits + n_values * width + n_codes > len(data):
        raise InvalidModelError("A tree's data is shorter than its counts require.")
    splits, leaves = np.zeros(n_splits, SPLIT), np.zeros(n_splits + 1, LEAF)
    values, categories = np.empty(n_values * width), np.empty(n_codes)
    if _unpack_into(np.frombuffer(data.toreadonly(), np.uint8), splits, leaves, values, categories) != len(
        data
    ):
        raise InvalidModelError("A tree's columns do not fill its bytes.")
    return Tree(splits, leaves, values.reshape(n_values, width), categories.astype(np.int32), first_output)


@internal_kernel
def _write_column(column: Floats, packed: Array, offset: int) -> int:
    """Write `column` at `offset`, and return the offset of the next column."""
    size = 1
    for x in column:
        if x != np.floor(x) or abs(x) >= 2**31:
            size = 8
            break
        size = max(size, 1 if abs(x) < 2**7 else 2 if abs(x) < 2**15 else 4)
    packed[offset] = size
    start = (offset // size + 1) * size
    data = packed[start : start + 8 * len(column)]
    int8, int16, int32 = data.view(np.int8), data.view(np.int16), data.view(np.int32)
    floats = data.view(np.float64)
    for i in range(len(column)):
        if size == 1:
            int8[i] = column[i]
        elif size == 2:
            int16[i] = column[i]
        elif size == 4:
            int32[i] = column[i]
        else:
            floats[i] = column[i]
    return start + size * len(column)


@internal_kernel
def _read_column(column: Floats, max_size: int, packed: Array, offset: int) -> int:
    """Fill `column`, and return the next column's offset. Return -1 if the data is invalid or `offset` is -1."""
    size = int(packed[offset] if 0 <= offset < len(packed) else 0)
    start = (offset // max(size, 1) + 1) * size
    if size == 0 or size & (size - 1) or size > max_size or start + size * len(column) > len(packed):
        return -1
    data = packed[start : start + size * len(column)]
    if size == 1:
        _copy_values(data.view(np.int8), column)
    elif size == 2:
        _copy_values(data.view(np.int16), column)
    elif size == 4:
        _copy_values(data.view(np.int32), column)
    else:
        _copy_values(data.view(np.float64), column)
    return start + len(data)


@internal_kernel
def _copy_values(source: Array, target: Array) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@allocating_kernel
def _pack_into(splits: Array, leaves: Array, values: Floats, categories: Floats, packed: Array) -> int:
    n, offset = len(splits), int(FIRST_COLUMN)
    table = np.empty((len(MAX_SIZES), n + 1))
    for k in range(n):
        split = splits[k]
        table[0, k], table[1, k], table[2, k] = split.threshold, split.gain, split.missing_left
        table[3, k], table[4, k], table[5, k] = split.feature, split.left, split.right
        table[6, k], table[7, k] = split.first_category, split.n_categories
    for k in range(n + 1):
        table[8, k], table[9, k] = leaves[k].cover, leaves[k].value_row
    for j in range(len(table)):
        offset = _write_column(table[j][: _get_length(j, n, len(categories))], packed, offset)
    return _write_column(categories, packed, _write_column(values, packed, offset))


@allocating_kernel
def _unpack_into(packed: Array, splits: Array, leaves: Array, values: Floats, categories: Floats) -> int:
    n, offset = len(splits), int(FIRST_COLUMN)
    table = np.zeros((len(MAX_SIZES), n + 1))
    for j in range(len(table)):
        offset = _read_column(table[j][: _get_length(j, n, len(categories))], MAX_SIZES[j], packed, offset)
    for k in range(n):
        split = splits[k]
        split.threshold, split.gain, split.missing_left = table[0, k], table[1, k], table[2, k] != 0
        split.feature, split.left, split.right = table[3, k], table[4, k], table[5, k]
        split.first_category, split.n_categories = table[6, k], table[7, k]
    for k in range(n + 1):
        leaves[k].cover, leaves[k].value_row = table[8, k], table[9, k]
    return _read_column(categories, MAX_SIZES[-1], packed, _read_column(values, MAX_SIZES[0], packed, offset))


@internal_kernel
def _get_length(column: int, n_splits: int, n_codes: int) -> int:
    if column >= 8:
        return n_splits + 1
    return n_splits if column < 6 or n_codes else 0
