"""The data structures of the histogram grower's kernels."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.data.binned_matrix import BinnedMatrix
from engine.growing.nodes import NODE_FIELDS

LEAFWISE, DEPTHWISE, OBLIVIOUS = range(3)
# A column's 256 bins plus one cache line, so that short columns do not all map to the same cache sets.
STRIDE = 264
NO_SLOT = -1

NODE = np.dtype(
    [
        *NODE_FIELDS,
        ("is_mirrored", np.bool_),  # the children are swapped in the finished tree
        ("is_coarse", np.bool_),  # its gain may be rounding noise
        ("is_rescaled", np.bool_),
        ("slot", np.int32),  # of its histogram
        ("segment", np.int32),  # of its best gain
        ("zero_start", np.uint32),  # zero-weight rows, which are partitioned but do not affect the splits
        ("zero_stop", np.uint32),
        ("count", np.int64),  # of rows, in all shards
        ("total", np.int64),
        # hessian = low half x hess_unit, and gradient = high half x grad_unit + hessian x center
        ("grad_unit", np.float64),
        ("hess_unit", np.float64),
        ("center", np.float64),
        ("min_hess", np.int64),  # bounds on one row's low half
        ("max_hess", np.int64),
        ("low", np.float64),  # bounds on its value, from monotone constraints
        ("high", np.float64),
    ],
    align=True,
)


class GrowerConfig(NamedTuple):
    growth: int
    max_depth: int
    max_leaves: int
    is_depth_first: bool  # needs the fewest histograms; valid if no leaf limit makes the order matter
    min_samples_leaf: int
    min_child_weight: float
    l2: float
    l1: float
    gamma: float
    category_smoothing: float
    inputs_per_node: int
    random_thresholds: bool
    is_monotone: bool


class TreeInputs(NamedTuple):
    """The per-tree inputs. Rows whose `split_hessian` is zero get a leaf, but do not affect the splits."""

    gradient: Floats
    hessian: Floats
    split_hessian: Floats
    weights: Floats  # empty if all are 1
    inputs: Array  # the indices of the binning inputs sampled for this tree
    columns: Array  # the matrix columns that contain those inputs
    seed: int


class SharedBuffers(NamedTuple):
    """The buffers that all threads of a team share."""

    barrier: Array
    claims: Array  # for each shard, how many of a node's rows are claimed; 0 between uses
    block_starts: Array
    first_blocks: Array
    packed: Array
    rows: Array
    scratch_rows: Array
    nodes: Array  # [threads, nodes]
    histograms: Array  # [slots, columns, STRIDE]
    gains: Floats  # [slots, segments]
    partial: Array  # [threads, columns, STRIDE]
    exchange: Array  # [threads, STRIDE]
    magnitudes: Floats  # [blocks, 2]
    leaf_of_row: Array
    leaf_sums: Floats  # [blocks, leaves, 3]: gradient, hessian and weight


class SplitScanBuffers(NamedTuple):
    """One thread's scratch buffers for scoring the candidate splits of one segment."""

    left: Array  # for each candidate split, the sum of the bins on its left
    scores: Floats
    level_scores: Floats
    is_split_allowed: Array
    bins: Array
    order: Array
    scratch_order: Array
    sides: Array  # for each bin, under the chosen split
    goes_right: Array  # for each of the column's codes
    inputs: Array
    is_allowed: Array  # for each input


class GrowerThreadState(NamedTuple):
    """Thread-local grower state: the node table, the open nodes and the free histogram slots."""

    thread: int
    nodes: Array
    open_nodes: Array
    free_slots: Array
    categories: Array
    counters: Array
    splits: Array


class GrowerWorkspace(NamedTuple):
    """Everything that one thread needs to grow a tree: the shared inputs and buffers, and its local state."""

    matrix: BinnedMatrix
    config: GrowerConfig
    shared: SharedBuffers
    scan: SplitScanBuffers
    state: GrowerThreadState


N_NODES, N_OPEN, N_FREE, N_SET_CODES = range(4)
