"""The Sweep layout: small trees as tests on byte columns, where (column & mask) > limit sends a row right.

A feature's thresholds are divided into pages, and a row's byte is its rank in a page, so their number is
unlimited. A page has two columns: NaN is the minimum in the first, and the maximum in the second, which is the
first minus 1 with wraparound. Category sets are bits of further columns, filled by table lookup on the code.
"""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.inference.walk_layout import TreeGroup
from engine.kernels import direct
from engine.kernels.arguments import allocate_aligned
from engine.kernels.jit import allocating_kernel, kernel
from engine.model.tree_batch import CATEGORIES, LEAVES, SPLITS, VALUES, TreeBatch, concatenate_trees

TILE = 256  # rows, and so the bytes in a column
MAX_LEAVES = 256
PAGE = 254
KEYS = 8  # per node of a page's search tree, which has KEYS + 1 children
SETS_PER_COLUMN = 7
GROUP = 8  # trees whose values are added in one pass
# Larger tables miss the cache so often that walking is faster.
MAX_TABLE_BYTES = 4 << 20
# The layout stores every leaf's values separately, while the model lets leaves share them.
MAX_VALUES = 1 << 24

# Rows at leaf `source` that go right move to leaf `target`. An oblivious tree's tests are its levels.
TEST = np.dtype([("column", "<u4"), ("mask", "i1"), ("limit", "i1"), ("source", "i1"), ("target", "i1")])


class SweepLayout(NamedTuple):
    pages: Array  # int64 [pages, (slot, levels, first key)]
    keys: Floats
    lookups: Array  # int64 [set columns, (slot, last code, first entry)]
    tables: Array  # int8
    tests: Array
    trees: Array  # int64 [groups * GROUP, (first test, stop, is oblivious)]
    groups: Array  # int64 [groups, (slot, width, leaves, first value)]
    values: Floats  # for each group, [width, GROUP, leaves], times the weights

    @property
    def n_columns(self) -> int:
        return 2 * len(self.pages) + len(self.lookups)


def build_sweep_layout(forest: TreeGroup) -> SweepLayout | None:
    """Return the layout, or None if `forest` exceeds MAX_LEAVES, MAX_VALUES or MAX_TABLE_BYTES."""
    if any(len(term.tree.leaves) > MAX_LEAVES for term in forest.terms):
        return None
    terms = forest.terms
    if all(term.tree.values.shape[1] == 1 for term in terms):
        # The sort is stable, which preserves each slot's order of addition, and so its rounding.
        terms = sorted(terms, key=lambda term: term.slot)
    batch = concatenate_trees([term.tree for term in terms])
    groups, tree_rows = _group_trees(np.array([term.slot for term in terms]), batch)
    n_values = GROUP * int(groups[:, 1] @ groups[:, 2])
    if n_values > MAX_VALUES:
        return None
    splits, tests = batch.splits, np.zeros(len(batch.splits), TEST)
    pages, keys = _rank_thresholds(splits, forest.slots, tests)
    sets = _tabulate_sets(batch, forest.slots, 2 * len(pages), tests)
    if sets is None:
        return None
    starts = batch.starts[:, SPLITS].copy()
    trees, labels = _label_leaves(splits["left"].copy(), splits["right"].copy(), starts, tests)
    # An incomplete group is padded with trees that have no test and add zero.
    padded, values = np.zeros((len(groups) * GROUP, 3), np.int64), np.zeros(n_values)
    padded[tree_rows] = trees
    weights = np.array([term.weight for term in terms], np.float64)
    direct.call(_expand_leaf_values, batch, weights, labels, groups, tree_rows, values)
    return SweepLayout(pages, keys, *sets, tests[: trees[-1, 1]].copy(), padded, groups, values)


def _group_trees(slots: Ints, batch: TreeBatch) -> tuple[Ints, Ints]:
    """Return the groups of adjacent trees that add to the same slots, and each tree's index after padding."""
    trees = np.arange(len(slots))
    starts_run = np.append(True, (np.diff(slots) != 0) | (np.diff(batch.widths) != 0))
    in_group = (trees - np.maximum.accumulate(trees * starts_run)) % GROUP
    firsts = np.flatnonzero(in_group == 0)
    n_leaves = np.maximum.reduceat(np.diff(batch.starts[:, LEAVES]), firsts)
    sizes = GROUP * n_leaves * batch.widths[firsts]
    groups = np.column_stack([slots[firsts], batch.widths[firsts], n_leaves, sizes.cumsum() - sizes])
    return groups, GROUP * (np.cumsum(in_group == 0) - 1) + in_group


def _group_by_feature(splits: Array, mask: Array) -> list[Array]:
    """Return the indices of the `splits` selected by `mask`, as one array per feature."""
    indices = np.flatnonzero(mask)
    indices = indices[np.argsort(splits["feature"][indices], kind="stable")]
    return np.split(indices, np.flatnonzero(np.diff(splits["feature"][indices])) + 1) if len(indices) else []


def _rank_thresholds(splits: Array, slots: Array, tests: Array) -> tuple[Array, Floats]:
    pages, keys, n_keys = list[tuple[int, int, int]](), [np.empty(0)], 0
    for indices in _group_by_feature(splits, splits["n_categories"] == 0):
        thresholds, ranks = np.unique(splits["threshold"][indices], return_inverse=True)
        missing_right = ~splits["missing_left"][indices]
        tests["column"][indices] = TILE * (2 * (len(pages) + ranks // PAGE) + missing_right)
        tests["limit"][indices] = ranks % PAGE - 127 - missing_right
        tests["mask"][indices] = -1
        for first in range(0, len(thresholds), PAGE):
            levels = _build_search_tree(thresholds[first : first + PAGE])
            pages.append((slots[splits["feature"][indices[0]]], len(levels), n_keys))
            keys += levels
            n_keys += sum(map(len, levels))
    return np.array(pages, np.int64).reshape(-1, 3), np.concatenate(
        keys, out=allocate_aligned((n_keys,), np.float64)
    )


def _build_search_tree(thresholds: Floats) -> list[Floats]:
    """Return each level's keys, from the root. Node n's children are 9n + 1 to 9n + 9."""
    size = KEYS + 1
    while size <= len(thresholds):
        size *= KEYS + 1
    rest, levels = np.append(thresholds, np.full(size - len(thresholds), np.inf)), list[Floats]()
    while len(rest) > 1:
        nodes = rest.reshape(-1, KEYS + 1)
        levels.insert(0, nodes[:, :KEYS].ravel())
        rest = nodes[:, KEYS]
    return levels


def _tabulate_sets(
    batch: TreeBatch, slots: Array, first_column: int, tests: Array
) -> tuple[Array, Array] | None:
    """Return the lookups and tables, or None if too large. Entry 0 is missing; the last is any larger code."""
    lookups, tables, n_entries = list[tuple[int, int, int]](), [np.empty(0, np.int8)], 0
    splits, categories = batch.splits, batch.categories
    firsts = splits["first_category"] + np.repeat(
        batch.starts[:-1, CATEGORIES], np.diff(batch.starts[:, SPLITS])
    )
    stops = firsts + splits["n_categories"]
    for indices in _group_by_feature(splits, splits["n_categories"] > 0):
        last = int(categories[stops[indices] - 1].max()) + 2
        set_ids: dict[tuple[bytes, bool], int] = {}
        fields = (array[indices].tolist() for array in (firsts, stops, splits["missing_left"]))
        ids = [
            set_ids.setdefault((categories[first:stop].tobytes(), missing_left), len(set_ids))
            for first, stop, missing_left in zip(*fields, strict=True)
        ]
        n_columns = -(-len(set_ids) // SETS_PER_COLUMN)
        if n_entries + n_columns * (last + 1) > MAX_TABLE_BYTES:
            return None
        right = np.ones((n_columns * SETS_PER_COLUMN, last + 1), bool)
        for (codes, missing_left), set_id in set_ids.items():
            right[set_id, 0] = not missing_left
            right[set_id, 1:][np.frombuffer(codes, categories.dtype)] = False
        table = np.packbits(right.reshape(n_columns, SETS_PER_COLUMN, -1), axis=1, bitorder="little")
        columns, bits = np.divmod(ids, SETS_PER_COLUMN)
        tests["column"][indices] = TILE * (first_column + len(lookups) + columns)
        tests["mask"][indices] = 1 << bits
        slot = slots[splits["feature"][indices[0]]]
        lookups += [(slot, last, n_entries + column * (last + 1)) for column in range(n_columns)]
        tables.append(table.ravel().view(np.int8))
        n_entries += table.size
    return np.array(lookups, np.int64).reshape(-1, 3), np.concatenate(tables)


@allocating_kernel
def _label_leaves(left: Array, right: Array, starts: Array, tests: Array) -> tuple[Array, Array]:
    """Label each leaf with the byte that the sweep computes for it, and drop oblivious trees' repeated tests.

    Return the rows of `SweepLayout.trees` and the labels. Tree t's labels begin at starts[t] + t.
    """
    trees, labels = np.zeros((len(starts) - 1, 3), np.int64), np.zeros(len(left) + len(starts), np.uint8)
    depth_of, label_of = np.zeros(MAX_LEAVES, np.int64), np.zeros(MAX_LEAVES, np.int64)
    first_at_depth, n_tests = np.zeros(MAX_LEAVES, np.int64), 0
    for t in range(len(trees)):
        start, n_splits, depth, oblivious = starts[t], starts[t + 1] - starts[t], 0, True
        for k in range(n_splits):
            if depth_of[k] == depth:
                first_at_depth[depth] = start + k
                depth += 1
            test, first = tests[start + k], tests[first_at_depth[depth_of[k]]]
            oblivious &= test.column == first.column and test.mask == first.mask and test.limit == first.limit
            for child in (left[start + k], right[start + k]):
                if child >= 0:
                    depth_of[child] = depth_of[k] + 1
        oblivious &= depth <= 8 and n_splits + 1 == 1 << depth
        for k in range(n_splits):
            tests[start + k].source, tests[start + k].target = label_of[k], k + 1
            for side, child in enumerate((left[start + k], right[start + k])):
                label = 2 * label_of[k] + side if oblivious else k + 1 if side else label_of[k]
                if child >= 0:
                    label_of[child] = label
                else:
                    labels[start + t + ~child] = label
        trees[t, 0], trees[t, 2] = n_tests, oblivious
        for k in range(depth if oblivious else n_splits):
            tests[n_tests] = tests[first_at_depth[k] if oblivious else start + k]
            n_tests += 1
        trees[t, 1] = n_tests
    return trees, labels


@kernel
def _expand_leaf_values(
    batch: TreeBatch, weights: Floats, labels: Array, groups: Ints, tree_rows: Ints, values: Floats
) -> None:
    for tree in range(len(weights)):
        group, start = groups[tree_rows[tree] // GROUP], batch.starts[tree]
        width, n_leaves, first = group[1], group[2], group[3] + tree_rows[tree] % GROUP * group[2]
        for leaf in range(start[LEAVES], batch.starts[tree + 1, LEAVES]):
            leaf_values = batch.values[start[VALUES] + batch.leaves[leaf].value_row * width :]
            for k in range(width):
                values[first + k * GROUP * n_leaves + labels[leaf]] = leaf_values[k] * weights[tree]
