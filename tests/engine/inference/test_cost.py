"""Row cost estimates, and the traversal of nested members that they rely on."""

import numpy as np

from engine.inference.cost import UnitCosts, estimate_row_cost
from engine.model.ensemble import Ensemble, Estimator, Member, iter_parts, iter_trees
from engine.model.tree import LEAF, SPLIT, Tree

TREE = Tree(np.zeros(3, SPLIT), np.zeros(4, LEAF), np.zeros((4, 2)), np.empty(0, np.int32))
MEMBER = Member("inner", Ensemble("gradient_boosting", (Estimator((TREE, TREE)),), np.zeros(2)))
STACK = Ensemble("stacking", (Estimator(MEMBER),), np.zeros(2), derived=(MEMBER,))


def test_iter_parts_descends_into_derived_members_unless_excluded():
    member_parts = [MEMBER.ensemble, TREE, TREE]
    assert list(iter_parts(STACK)) == [STACK, *member_parts, *member_parts]
    assert list(iter_parts(STACK, with_derived=False)) == [STACK, *member_parts]


def test_iter_trees_skips_derived_members():
    assert list(iter_trees(Estimator(Member("stack", STACK)))) == [TREE, TREE]


def test_row_cost_counts_every_nested_part_at_its_unit_cost():
    ensemble_count, tree_count, level_count, output_count = 3, 4, 3, 2
    assert estimate_row_cost(STACK) == 50 * ensemble_count + tree_count * 2 * level_count
    costs = UnitCosts(ensemble=0, tree_level=1, leaf_output=1, neighbor_coordinate=1)
    assert estimate_row_cost(STACK, costs) == tree_count * (level_count + output_count)
