import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from engine.inference.links import apply_link
from engine.inference.predictor import Predictor
from engine.model.decision import DecisionRule
from engine.model.ensemble import Ensemble, Estimator, Member
from engine.model.tree import LEAF, SPLIT, Tree
from tests.engine import random_models, reference

ROW = np.zeros((1, 1))


def make_constant(*values, weight=1.0):
    return Estimator((Tree(np.zeros(0, SPLIT), np.zeros(1, LEAF), np.array([values], float)),), weight)


def compute_votes(*estimators, base=(0.0,), offset=None, **settings):
    return Predictor(Ensemble("", estimators, np.array(base), **settings), 1).predict_votes(ROW, offset)


def test_class_counts_count_estimator_votes_and_agreement_uses_the_predicted_class():
    votes = compute_votes(
        *(make_constant(1 - p, p, 0, weight=0.25) for p in (0.4, 0.4, 0.5, 1)), base=np.zeros(3)
    )
    assert_array_equal(votes.tally, [[3, 1, 0]])
    assert_array_equal(DecisionRule().predict_classes(votes.outputs), [1])
    assert_allclose(votes.compute_agreement(DecisionRule().predict_classes(votes.outputs)), [0.25])


def test_choices_follow_the_sign_of_a_single_score():
    assert_array_equal(compute_votes(make_constant(2), make_constant(-1), link="sigmoid").choices, [[1, 0]])


def test_the_spread_is_the_weighted_standard_deviation():
    assert_allclose(
        compute_votes(make_constant(0, weight=0.75), make_constant(4, weight=0.25)).spread, [3**0.5]
    )


def test_member_choice_uses_its_outputs_before_mixing():
    inner = Ensemble("", (make_constant(0.2, 0.8),), np.zeros(2))
    votes = compute_votes(
        Estimator(Member("contrary", inner, mixing=np.array([[1.0], [-1.0]]))), link="sigmoid"
    )
    assert_allclose(votes.values, [[[-0.6]]])
    assert_array_equal(votes.choices, [[1]])
    assert_allclose(votes.nested[0].outputs, [[0.2, 0.8]])


def test_votes_include_members_that_are_derived_features():
    member = Member("first", Ensemble("", (make_constant(3), make_constant(4)), np.zeros(1)))
    ((actual, votes),) = compute_votes(make_constant(1), derived=(member,)).members
    assert actual is member
    assert_allclose(votes.values, [[[3], [4]]])


def test_offset_is_added_to_the_base_with_the_exp_link():
    votes = compute_votes(make_constant(1), base=[2.0], link="exp", offset=np.log([3.0]))
    assert_allclose(votes.base, [[2 + np.log(3)]])
    assert_allclose(votes.outputs, [[3 * np.exp(3)]])


def test_crossed_quantiles_are_sorted_with_their_base_and_values():
    votes = compute_votes(make_constant(10, 0, 1), base=[1.0, 2, 3], quantiles=(0.1, 0.5, 0.9))
    assert_array_equal(votes.order, [[1, 2, 0]])
    assert_array_equal(
        [votes.score[0], votes.base[0], votes.values[0, 0]], [[2, 4, 11], [2, 3, 1], [0, 1, 10]]
    )


def test_weighted_median_is_the_smallest_value_with_half_the_cumulative_weight():
    shuffled = np.random.default_rng(0).permutation(100)
    assert_array_equal(compute_votes(*map(make_constant, shuffled), rule="weighted_median").score, [[49]])


def test_each_estimator_has_the_leaves_of_its_trees():
    random = np.random.default_rng(0)
    trees, rows = (
        [random_models.make_tree(random, 6, 1, size) for size in (20, 0, 7)],
        random_models.make_rows(random, 30),
    )
    bodies = (tuple(trees[:2]), random_models.make_linear(random, 1), (trees[2],))
    predictor = Predictor(Ensemble("", tuple(map(Estimator, bodies)), np.zeros(1)), 6)
    expected = [[reference.find_leaf(tree, row) for tree in trees] for row in rows]
    assert_array_equal(predictor.predict_votes(rows).tree_starts, [0, 2, 2, 3])
    assert_array_equal(predictor.predict_votes(rows).leaves, expected)
    assert_array_equal(predictor.predict_leaves(rows), expected)


def test_decision_rule_predicts_the_positive_class_at_or_above_the_threshold():
    probabilities = np.array([[0.8, 0.2], [0.75, 0.25], [0.5, 0.5]])
    assert_array_equal(DecisionRule(0.25).predict_classes(probabilities), [0, 1, 1])
    assert_array_equal(DecisionRule().predict_classes(probabilities), [0, 0, 0])


def test_links_neither_overflow_nor_round_a_small_probability_to_zero():
    assert_allclose(apply_link("sigmoid", np.array([[50.0], [-1e9]])), [[np.exp(-50), 1], [1, 0]])
    assert_allclose(apply_link("softmax", np.array([[1e9, 1e9, 0]]), scale=2), [[0.5, 0.5, 0]])
