"""Output buffers for a batch of rounds, and their conversion to `Tree` objects."""

import numpy as np

from engine.growing.histogram.state import GrowerWorkspace
from engine.growing.nodes import copy_records
from engine.learners.boosting.state import CATEGORIES_USED, LEAVES_USED, RowBuffers, TreeOutputBuffers
from engine.model.tree import LEAF, SPLIT, Tree


def create_output_buffers(
    n_rounds: int, rows: RowBuffers, workspace: GrowerWorkspace, keeps_leaf_of_row: bool
) -> TreeOutputBuffers:
    n_scores, n_rows = rows.raw_prediction.shape
    n_leaves = n_rounds * n_scores * workspace.config.max_leaves
    return TreeOutputBuffers(
        counters=np.zeros(3, np.int64),
        extents=np.empty((n_rounds, n_scores, 4), np.int64),
        splits=np.empty(n_leaves, SPLIT),
        leaves=np.empty(n_leaves, LEAF),
        values=np.empty(n_leaves),
        hessians=np.empty(n_leaves),
        categories=np.empty(n_rounds * n_scores * len(workspace.state.categories), np.int32),
        eval_scores=np.empty((n_scores, n_rounds, len(rows.eval_rows))),
        leaf_of_row=np.empty((n_scores if keeps_leaf_of_row else 0, n_rows), np.uint32),
    )


def extract_trees(buffers: TreeOutputBuffers, n_rounds: int) -> list[tuple[Tree, ...]]:
    used = slice(buffers.counters[LEAVES_USED])
    splits, leaves = copy_records(buffers.splits[used]), copy_records(buffers.leaves[used])
    values = buffers.values[used, None].copy()
    categories = buffers.categories[: buffers.counters[CATEGORIES_USED]].copy()

    def build_tree(output: int, first: int, n_leaves: int, first_category: int, n_categories: int) -> Tree:
        stop, codes = first + n_leaves, categories[first_category : first_category + n_categories]
        return Tree(splits[first : stop - 1], leaves[first:stop], values[first:stop], codes, output)

    return [
        tuple(build_tree(output, *extent) for output, extent in enumerate(extents))
        for extents in buffers.extents[:n_rounds].tolist()
    ]
