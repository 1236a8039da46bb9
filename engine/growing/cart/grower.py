"""The Python interface of the CART kernels."""

from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.data.binning import BinMapper, fit_bins
from engine.data.layout import encode_columns, limit_threads, to_row_major
from engine.data.problem import Problem
from engine.errors import InvalidDataError
from engine.growing.cart.growth import N_NODES, N_SET_CODES, GrowthState, grow_tree, init_samples
from engine.growing.cart.histograms import COPY_SIZE, N_COPIES
from engine.growing.cart.pruning import count_mixed_leaves, fill_leaves, prune_tree
from engine.growing.cart.state import (
    ENTRY,
    NODE,
    PADDING,
    ROW,
    VARIANCE,
    BinnedCodes,
    CartConfig,
    NodeSamples,
    SplitSearchBuffers,
)
from engine.growing.nodes import copy_records
from engine.kernels import direct
from engine.kernels.sorting import N_DIGITS
from engine.kernels.threads import map_parallel
from engine.model.tree import LEAF, SPLIT, Tree

MAX_KEY = 2**31 - 1
MAX_HISTOGRAM_BINS = 2**21


class GrownTree(NamedTuple):
    tree: Tree
    leaf_of_row: Array  # meaningless for rows of weight zero


class _CartWorkspace(NamedTuple):
    sample: NodeSamples
    scratch: NodeSamples
    buffers: SplitSearchBuffers
    nodes: Array
    pending: Array
    goes_left: Array
    subtree_gains: Floats
    splits: Array


class CartGrower:
    """Bins a problem once, and then grows any number of trees on it, from any number of threads."""

    def __init__(self, problem: Problem, config: CartConfig, max_bins: int | None, threads: int) -> None:
        self._config = config
        self._target = np.array(problem.target, np.float64)
        codes = problem.bin_cache.get(max_bins) or _bin_features(problem, max_bins, threads)
        problem.bin_cache.clear()
        problem.bin_cache[max_bins] = self._codes = codes
        self._n_keys = int(self._codes.n_bins.max(initial=2) + 1) << config.class_bits
        if self._n_keys > MAX_KEY:
            raise InvalidDataError("There are too many distinct values for so many classes. Set max_bins.")
        self._idle: SimpleQueue[_CartWorkspace] = SimpleQueue()

    def grow(self, weights: Floats, seed: int, columns: Ints | None = None) -> GrownTree:
        """Grow a tree on the rows with positive `weights`. `columns` are indices into `problem.usable`."""
        try:
            work, is_new = self._idle.get_nowait(), False
        except Empty:
            work, is_new = self._create_workspace(), True
        weights = np.ascontiguousarray(weights, np.float64)
        n_rows = direct.call(init_samples, weights, self._config.criterion == VARIANCE, work.sample)
        columns = np.arange(len(self._codes.features)) if columns is None else np.array(columns, np.int64)
        work.nodes[:1].view(np.uint8).fill(0)
        work.nodes["stop"][0] = n_rows
        categories = np.empty(4 * len(work.goes_left), np.int32)
        growth = GrowthState(work.nodes, work.pending, categories, np.zeros(4, np.int64), work.goes_left)
        arguments = self._codes, columns, work.sample, work.scratch, self._config, work.buffers
        if is_new:
            direct.get_entry_point(grow_tree, *arguments, growth, seed)  # checks the argument types
        while not direct.call(grow_tree, *arguments, growth, seed):
            growth = growth._replace(categories=np.tile(growth.categories, 4))
        grown = self._build_tree(work, growth, float(weights.sum()) if self._config.ccp_alpha else 0.0)
        self._idle.put(work)
        return grown

    def _build_tree(self, work: _CartWorkspace, growth: GrowthState, total_weight: float) -> GrownTree:
        nodes, n_classes = work.nodes[: growth.progress[N_NODES]], self._config.n_classes
        n_splits = direct.call(prune_tree, nodes, self._config, total_weight, work.subtree_gains, work.splits)
        if n_classes:
            values = np.eye(n_classes + direct.call(count_mixed_leaves, nodes, work.sample), n_classes)
        else:
            values = np.empty((n_splits + 1, 1))
        leaves, leaf_of_row = np.empty(n_splits + 1, LEAF), np.zeros(len(self._target), np.int32)
        direct.call(fill_leaves, nodes, work.sample, n_classes, leaves, values, leaf_of_row)
        categories = growth.categories[: growth.progress[N_SET_CODES]].copy()
        return GrownTree(Tree(copy_records(work.splits[:n_splits]), leaves, values, categories), leaf_of_row)

    def _create_workspace(self) -> _CartWorkspace:
        size, codes = len(self._target) + PADDING, self._codes
        n_bins = min(max(self._n_keys, N_COPIES * COPY_SIZE), MAX_HISTOGRAM_BINS)
        n_codes = int(codes.n_bins[codes.is_category].max(initial=0)) + 1
        buffers = SplitSearchBuffers(
            keys=np.zeros(size, np.int32),
            bins=np.zeros(n_bins + PADDING, ROW)[:n_bins],
            counts=np.zeros(n_bins, np.int32),
            occupied=np.zeros(n_bins // 64 + 1, np.uint64),
            entries=np.empty(size, ENTRY),
            scratch_entries=np.empty(size, ENTRY),
            items=np.empty(size, np.int64),
            scratch_items=np.empty(size + N_DIGITS, np.int64),
            scores=np.empty(size),
            class_weights=np.empty(2 * self._config.n_classes),
            node_class_weights=np.empty(self._config.n_classes if codes.is_category.any() else 0),
        )
        sample, scratch = (
            NodeSamples(np.zeros(size, np.uint32), np.zeros(size, ROW), self._target) for _ in range(2)
        )
        nodes = np.empty(2 * size, NODE)
        pending = np.empty(size, np.int32)
        goes_left = np.zeros(n_codes, bool)
        return _CartWorkspace(
            sample, scratch, buffers, nodes, pending, goes_left, np.empty(2 * size), np.zeros(size, SPLIT)
        )


def _bin_features(problem: Problem, max_bins: int | None, threads: int) -> BinnedCodes:
    columns = [problem.values[:, feature] for feature in problem.usable]
    n_categories = problem.n_categories[problem.usable]
    bins = map_parallel(
        lambda index: (
            BinMapper(int(n_categories[index])) if n_categories[index] else fit_bins(columns[index], max_bins)
        ),
        range(len(columns)),
        limit_threads(threads, len(problem) * len(columns)),
    )
    by_column = encode_columns(columns, bins, len(problem), threads)
    minimums = [np.empty(0) if mapper.minimums is None else mapper.minimums for mapper in bins]
    maximums = [np.empty(0) if mapper.maximums is None else mapper.maximums for mapper in bins]
    return BinnedCodes(
        by_column=by_column.view(np.uint8),
        by_row=to_row_major(by_column, threads).view(np.uint8),
        width=by_column.itemsize,
        features=np.array(problem.usable, np.int64),
        n_bins=np.array([mapper.n_bins for mapper in bins], np.int64),
        is_category=n_categories > 0,
        first_bin=np.cumsum([0, *map(len, minimums)]),
        minimums=np.concatenate(minimums),
        maximums=np.concatenate(maximums),
    )
