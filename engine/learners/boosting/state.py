"""The configuration and buffers of the boosting kernel."""

from typing import NamedTuple

from engine.arrays import Array, Floats

# The entries of `TreeOutputBuffers.counters`, and the columns of `TreeOutputBuffers.extents`.
LEAVES_USED, CATEGORIES_USED, TREES_CLAIMED = range(3)
FIRST_LEAF, N_LEAVES, FIRST_CATEGORY, N_CATEGORIES = range(4)


class RowSamplingConfig(NamedTuple):
    """Rows with a gradient above `threshold` are kept. Others are kept with `probability`, and scaled by `upweight`."""

    threshold: float
    probability: float
    upweight: float


class BoostingConfig(NamedTuple):
    seed: int
    # The addresses of two kernels. `derivatives` is 0 if the caller has already computed the derivatives.
    derivatives: int
    grow: int
    loss_option: float
    sampling: RowSamplingConfig
    is_weighted: bool
    splits_by_gradient: bool
    inputs_per_tree: int
    damps_steps: bool
    max_step: float
    learning_rate: float


class RowBuffers(NamedTuple):
    target: Floats
    weights: Floats  # zero for rows that are held out
    sampled: Floats  # the weights in the latest round
    raw_prediction: Floats  # [scores, rows]
    gradient: Floats
    hessian: Floats
    eval_rows: Array  # the rows whose raw predictions are recorded after every round


class TreeOutputBuffers(NamedTuple):
    """The trees of a batch of rounds, concatenated in order of completion. Each has one split slot per leaf."""

    counters: Array
    extents: Array  # [rounds, scores, 4]
    splits: Array
    leaves: Array
    values: Floats
    hessians: Floats
    categories: Array
    eval_scores: Floats  # [scores, rounds, evaluation rows]
    # [scores, rows] if the caller renews the leaf values and applies the tree itself; otherwise empty.
    leaf_of_row: Array


class BoostingThreadState(NamedTuple):
    """One thread's barrier, row range and scratch buffers."""

    barrier: Array
    thread: int
    start: int  # its shard of the rows
    stop: int
    is_tree_parallel: bool
    inputs: Array
    columns: Array
    is_sampled: Array
    sums: Floats  # [leaves, 3]
    values: Floats
