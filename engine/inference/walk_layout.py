"""The Walk layout: every tree of a program, packed at 16 bytes per split, in one pass and with no sorting.

A value and a threshold are compared by their float32 roundings, as integers. Rounding preserves order, so only
a tie needs the float64 values. NaN is the minimum integer; a split that sends it right first subtracts one from
both sides, which wraps it around to the maximum.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels import direct
from engine.kernels.intrinsics import i64
from engine.kernels.jit import inline_kernel, internal_kernel, kernel
from engine.model.tree import SINGLE_LEAF_SPLIT, Tree
from engine.model.tree_batch import CATEGORIES, LEAVES, SPLITS, VALUES, TreeBatch, iterate_batches

# A node is four int32: its encoded threshold or set offset; its column and the flags below; its two children.
MISSING_RIGHT, BY_SET, BY_LIST, FLAG_BITS = 1, 2, 4, 3
MIN_INT32, MAX_INT32 = -(2**31), 2**31 - 1

# `slot` is the first slot that the tree adds to; `vote` is the matching index in a row's [estimators, scores].
TREE = np.dtype(
    [(name, "<u4") for name in ("root", "first_leaf", "slot", "vote", "width")] + [("weight", "<f8")],
    align=True,
)
FOREST = np.dtype(
    [
        (name, "<i8")
        for name in ("first_tree", "n_trees", "first_column", "n_columns", "has_sets", "has_one_slot")
    ]
)


class WeightedTree(NamedTuple):
    tree: Tree
    weight: float
    slot: int
    vote: int


@dataclass(frozen=True)
class TreeGroup:
    """The trees of one ensemble, and the slot of each of its features."""

    terms: list[WeightedTree]
    slots: Array


class WalkLayout(NamedTuple):
    forests: Array
    trees: Array
    columns: Array  # int64: twice the slot, plus one if it is read as a category
    nodes: Array  # int32; a child c >= 0 is an offset in this array, and c < 0 is leaf ~c of all the leaves
    thresholds: Floats
    sets: Array  # int32: a limit and then a bit for each code, or a length and then the codes
    value_starts: Array  # uint32 [leaves]
    values: Floats


class _PackingBuffers(NamedTuple):
    column_ids: Array  # for each feature as a number and as a category; -1 until a split uses it
    nodes: Array
    thresholds: Floats
    value_starts: Array
    sets: Array  # only of the current batch of trees


@inline_kernel
def encode_number(x: float) -> Any:
    """Return an int32 that orders like float32(`x`), with NaN as the minimum."""
    bits = np.float32(x).view(np.int32)
    return MIN_INT32 if math.isnan(x) else MIN_INT32 - bits if bits < 0 else np.int64(bits)


@inline_kernel
def encode_category(x: float) -> int:
    """Return code + 1, or 0 for NaN. An invalid code gives MAX_INT32, which is in no set."""
    if 0 <= x < MAX_INT32 - 1 and x == int(x):
        return int(x) + 1
    return 0 if math.isnan(x) else MAX_INT32


def build_walk_layout(forests: Sequence[TreeGroup]) -> WalkLayout:
    terms = [term for forest in forests for term in forest.terms]
    n_leaves = np.array([len(term.tree.leaves) for term in terms], np.int64)
    n_nodes = np.maximum(n_leaves - 1, 1)
    trees = np.zeros(len(terms), TREE)
    trees["root"], trees["first_leaf"] = 4 * (n_nodes.cumsum() - n_nodes), n_leaves.cumsum() - n_leaves
    trees["slot"], trees["vote"] = [term.slot for term in terms], [term.vote for term in terms]
    trees["weight"] = [term.weight for term in terms]
    trees["width"] = [term.tree.values.shape[1] for term in terms]
    nodes, thresholds = np.empty(4 * n_nodes.sum(), np.int32), np.empty(n_nodes.sum())
    value_starts = np.empty(n_leaves.sum(), np.uint32)
    values = np.empty(sum(term.tree.values.size for term in terms))
    # Numeric splits read the first set, which is empty.
    sets, n_words = [np.zeros(2, np.int32)], 2
    forest_rows, columns = [], list[int]()
    n_trees = n_values = 0
    for forest in forests:
        column_ids, first_tree, words_before = np.full(2 * len(forest.slots), -1), n_trees, n_words
        for batch in iterate_batches([term.tree for term in forest.terms]):
            sets.append(np.zeros(direct.call(_count_set_words, batch), np.int32))
            buffers = _PackingBuffers(column_ids, nodes, thresholds, value_starts, sets[-1])
            direct.call(_pack_trees, batch, trees[n_trees:], n_values, n_words, buffers)
            values[n_values : n_values + len(batch.values)] = batch.values
            n_trees, n_values = n_trees + len(batch.widths), n_values + len(batch.values)
            n_words += len(sets[-1])
        group, n_columns = trees[first_tree:n_trees], column_ids.max() + 1
        has_one_slot = group["width"].max() == 1 and group["slot"].min() == group["slot"].max()
        forest_rows.append(
            (first_tree, len(group), len(columns), n_columns, n_words > words_before, has_one_slot)
        )
        used = np.argsort(column_ids)[len(column_ids) - n_columns :]
        columns.extend(2 * forest.slots[used >> 1] + (used & 1))
    tables = np.array(forest_rows, FOREST), trees, np.array(columns, np.int64)
    return WalkLayout(*tables, nodes, thresholds, np.concatenate(sets), value_starts, values)


@kernel
def _pack_trees(
    batch: TreeBatch, trees: Array, first_value: int, first_word: int, buffers: _PackingBuffers
) -> None:
    n_columns = n_words = 0
    for column in buffers.column_ids:
        n_columns += column >= 0
    for index in range(len(batch.widths)):
        tree, start, stop = trees[index], batch.starts[index], batch.starts[index + 1]
        splits = batch.splits[start[SPLITS] : stop[SPLITS]]
        n_columns = _pack_splits(splits if len(splits) else SINGLE_LEAF_SPLIT, tree, n_columns, buffers)
        categories, nodes = batch.categories[start[CATEGORIES] :], buffers.nodes[tree.root :]
        n_words += _pack_sets(splits, categories, nodes, first_word + n_words, buffers.sets[n_words:])
        for leaf in range(stop[LEAVES] - start[LEAVES]):
            within = batch.leaves[start[LEAVES] + leaf].value_row * batch.widths[index]
            buffers.value_starts[tree.first_leaf + leaf] = first_value + start[VALUES] + within


@internal_kernel
def _pack_splits(splits: Array, tree: Any, n_columns: int, buffers: _PackingBuffers) -> int:
    """Pack a tree's splits, and return the column count. A feature gets a column when a split first uses it."""
    column_ids, nodes, thresholds = buffers.column_ids, buffers.nodes, buffers.thresholds
    root, first_leaf = i64(tree.root) // 4, i64(tree.first_leaf)
    for k in range(len(splits)):
        split, node = splits[k], nodes[4 * (root + k) :]
        key = 2 * split.feature + (split.n_categories > 0)
        if column_ids[key] < 0:
            column_ids[key] = n_columns
            n_columns += 1
        missing_right = 0 if split.missing_left else MISSING_RIGHT
        node[0] = encode_number(split.threshold) - missing_right
        node[1] = column_ids[key] << FLAG_BITS | missing_right
        node[2] = 4 * (root + split.left) if split.left >= 0 else split.left - first_leaf
        node[3] = 4 * (root + split.right) if split.right >= 0 else split.right - first_leaf
        thresholds[root + k] = split.threshold
    return n_columns


@inline_kernel
def _choose_set_format(split: Any, categories: Array) -> tuple[bool, int]:
    """Return whether the set is stored as a bitset (unless a list is much smaller), and its size in words."""
    as_bits = (categories[split.first_category + split.n_categories - 1] + 2) // 32 + 2
    as_list = split.n_categories + 2
    return (True, as_bits) if as_bits <= 2 * as_list + 8 else (False, as_list)


@kernel
def _count_set_words(batch: TreeBatch) -> int:
    total = 0
    for index in range(len(batch.widths) if len(batch.categories) else 0):
        categories = batch.categories[batch.starts[index, CATEGORIES] :]
        for k in range(batch.starts[index, SPLITS], batch.starts[index + 1, SPLITS]):
            if batch.splits[k].n_categories:
                total += _choose_set_format(batch.splits[k], categories)[1]
    return total


@internal_kernel
def _pack_sets(splits: Array, categories: Array, nodes: Array, first_word: int, sets: Array) -> int:
    """Pack a tree's category sets into `sets`, and return the number of words written."""
    offset = 0
    for k in range(len(splits)):
        split, words = splits[k], sets[offset:]
        if split.n_categories == 0:
            continue
        as_bits, size = _choose_set_format(split, categories)
        nodes[4 * k] = first_word + offset
        nodes[4 * k + 1] = nodes[4 * k + 1] & ~MISSING_RIGHT | (BY_SET if as_bits else BY_LIST)
        words[1] = split.missing_left * 1 if as_bits else split.missing_left - 1
        for j in range(split.n_categories):
            code = categories[split.first_category + j] + 1
            if as_bits:
                words[0] = code + 1
                words[1 + (code >> 5)] |= 1 << (code & 31)
            else:
                words[0], words[2 + j] = j + 2, code
        offset += size
    return offset
