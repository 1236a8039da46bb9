"""A tree as a list of named nodes, and as one rule for each leaf."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from engine.arrays import Floats, Ints
from engine.model.schema import Column, Label
from engine.model.tree import Tree
from service.models.schemas import Leaf, Rule, Split

# Seconds since 1970 of the years 1 to 9999.
CALENDAR_RANGE = (-62_135_596_800, 253_402_300_799)
INFINITIES: dict[float, Any] = {math.inf: "Infinity", -math.inf: "-Infinity"}

PathStep = tuple[int, bool]  # a split's index, and whether the path goes left


@dataclass(frozen=True)
class TreeFormatter:
    """Formats one tree. A split's node id is its index, and the leaves' ids follow those of the splits."""

    tree_index: int
    tree: Tree
    features: Sequence[Column]
    # Empty unless a leaf's largest value is a vote.
    classes: Sequence[Label]

    @property
    def n_nodes(self) -> int:
        return len(self.tree.splits) + len(self.tree.leaves)

    def iterate_nodes(self, root: int, max_depth: int | None) -> Iterator[Split | Leaf]:
        """Yield the nodes breadth-first, from the one whose id is `root`."""
        n_splits = len(self.tree.splits)
        level = [root if root < n_splits else ~(root - n_splits)]
        depth = len(self._find_path(level[0]))
        while level and (max_depth is None or depth <= max_depth):
            yield from (
                self._build_split(node, depth) if node >= 0 else self._build_leaf(~node, depth)
                for node in level
            )
            splits = self.tree.splits[[node for node in level if node >= 0]]
            level, depth = np.column_stack([splits["left"], splits["right"]]).ravel().tolist(), depth + 1

    def build_rule(self, leaf: int) -> Rule:
        path = self._find_path(~leaf)
        conditions = [self.format_condition(*step) for step in self._simplify_path(path)]
        leaf_node = self._build_leaf(leaf, len(path))
        prediction = (
            ", ".join(f"{value:.6g}" for value in leaf_node.value)
            if leaf_node.vote is None
            else leaf_node.vote
        )
        text = f"if {' and '.join(conditions)} then {prediction}" if conditions else f"always {prediction}"
        return Rule(leaf=leaf_node, conditions=conditions, text=text)

    def _find_path(self, node: int) -> list[PathStep]:
        path = []
        while (parent := int(self._parents[self._get_node_id(node)])) >= 0:
            path.append((parent, bool(self.tree.splits[parent]["left"] == node)))
            node = parent
        return path[::-1]

    def _simplify_path(self, path: list[PathStep]) -> list[PathStep]:
        """Remove the numeric bounds that a tighter bound implies."""
        tightest: dict[object, tuple[float, PathStep]] = {}
        for node, left in path:
            split = self.tree.splits[node]
            or_missing = self.features[split["feature"]].had_missing and split["missing_left"] == left
            key = node if split["n_categories"] else (int(split["feature"]), left, bool(or_missing))
            bound = float(split["threshold"] if left else -split["threshold"])
            if key not in tightest or bound < tightest[key][0]:
                tightest[key] = bound, (node, left)
        return [step for _, step in tightest.values()]

    @cached_property
    def _parents(self) -> np.ndarray[Any, Any]:
        splits = self.tree.splits
        parents = np.full(self.n_nodes, -1)
        for children in (splits["left"], splits["right"]):
            parents[np.where(children >= 0, children, len(splits) + ~children)] = np.arange(len(splits))
        return parents

    @cached_property
    def _subtrees(self) -> SubtreeStatistics:
        return summarize_subtrees(self.tree)

    def _get_node_id(self, child: int) -> int:
        return child if child >= 0 else len(self.tree.splits) + ~child

    def _build_split(self, node: int, depth: int) -> Split:
        split, categories = self.tree.splits[node], self._list_categories(node)
        threshold, gain = float(split["threshold"]), float(split["gain"])
        return Split(
            tree=self.tree_index,
            id=node,
            depth=depth,
            feature=self.features[split["feature"]].name,
            condition=self.format_condition(node, left=True),
            threshold=None if categories else INFINITIES.get(threshold, threshold),
            categories=categories or None,
            missing="left" if split["missing_left"] else "right",
            gain=gain if math.isfinite(gain) else None,
            cover=self._subtrees.cover[node],
            n_leaves=self._subtrees.n_leaves[node],
            value=self._subtrees.value[node].tolist(),
            left=self._get_node_id(int(split["left"])),
            right=self._get_node_id(int(split["right"])),
        )

    def _build_leaf(self, leaf: int, depth: int) -> Leaf:
        value = self.tree.values[self.tree.leaves[leaf]["value_row"]]
        return Leaf(
            tree=self.tree_index,
            id=self._get_node_id(~leaf),
            depth=depth,
            leaf=leaf,
            cover=self.tree.leaves[leaf]["cover"],
            value=value.tolist(),
            first_output=self.tree.first_output,
            vote=self.classes[int(value.argmax())] if len(value) == len(self.classes) else None,
        )

    def _list_categories(self, node: int) -> list[Any]:
        """Return the split's category names, or their codes if an imported model has no names."""
        split = self.tree.splits[node]
        names = self.features[split["feature"]].categories
        codes: list[int] = self.tree.categories[split["first_category"] :][: split["n_categories"]].tolist()
        return [names[code] for code in codes if code < len(names)] if names else codes

    def format_condition(self, node: int, left: bool) -> str:
        split = self.tree.splits[node]
        column, threshold = self.features[split["feature"]], float(split["threshold"])
        takes_missing = split["missing_left"] == left
        if split["n_categories"]:
            test = f"{'in' if left else 'not in'} {{{', '.join(map(repr, self._list_categories(node)))}}}"
        elif threshold == math.inf and not (left and takes_missing):
            return (
                f"{column.name} is {'not missing' if left else 'missing' if takes_missing else 'impossible'}"
            )
        elif column.kind == "boolean" and 0 <= threshold < 1:
            test = "is false" if left else "is true"
        else:
            test = f"{'<=' if left else '>'} {_format_threshold(threshold, column)}"
        # The direction of missing values is mentioned only for a column that had some in training.
        return (
            f"({column.name} {test} or missing)"
            if takes_missing and column.had_missing
            else f"{column.name} {test}"
        )


def _format_threshold(threshold: float, column: Column) -> str:
    if column.kind == "datetime" and CALENDAR_RANGE[0] <= threshold <= CALENDAR_RANGE[1]:
        return datetime.fromtimestamp(threshold, UTC).isoformat()
    if column.kind == "time" and 0 <= threshold < timedelta(days=1).total_seconds():
        return (datetime.min + timedelta(seconds=threshold)).time().isoformat()
    return f"{threshold:.15g}"


class SubtreeStatistics(NamedTuple):
    """Statistics of the subtree below each node, indexed by node id."""

    cover: Floats
    n_leaves: Ints
    value: Floats  # [nodes, scores]


def summarize_subtrees(tree: Tree) -> SubtreeStatistics:
    n_splits = len(tree.splits)
    children = np.stack([tree.splits["left"], tree.splits["right"]])
    children = np.where(children >= 0, children, n_splits + ~children)
    levels, level = [], np.arange(min(n_splits, 1))
    while len(level):
        levels.append(level)
        below = children[:, level]
        level = below[below < n_splits]

    cover = np.pad(tree.leaves["cover"].astype(np.float64), (n_splits, 0))
    n_leaves = np.ones(len(cover), np.int64)
    value = np.pad(tree.values[tree.leaves["value_row"]], ((n_splits, 0), (0, 0)))
    for level in reversed(levels):
        left, right = children[:, level]
        total = cover[level] = cover[left] + cover[right]
        n_leaves[level] = n_leaves[left] + n_leaves[right]
        # An imported model may have no covers.
        left_fraction = np.divide(cover[left], total, out=np.full(len(level), 0.5), where=total > 0)[:, None]
        value[level] = left_fraction * value[left] + (1 - left_fraction) * value[right]
    return SubtreeStatistics(cover, n_leaves, value)
