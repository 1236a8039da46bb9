from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest

from engine.inference.predictor import Predictor
from engine.inspection.shap.explainer import ShapExplainer
from engine.model.derived import CategoryTable, DatePart
from engine.model.ensemble import Ensemble, Estimator, Member
from engine.model.tree import LEAF, SPLIT, Tree
from tests.engine import random_models, reference

N_COLUMNS = len(random_models.COLUMNS)


def get_cover(tree, node):
    if node < 0:
        return tree.leaves["cover"][~node]
    return get_cover(tree, tree.splits["left"][node]) + get_cover(tree, tree.splits["right"][node])


def compute_expected_value(tree, row, known, node):
    """Follow the row at splits on known features, and else average the children by their covers."""
    if node < 0:
        return tree.leaf_values[~node]
    split = tree.splits[node]
    if split["feature"] in known:
        stump = tree.splits[[node]]
        stump["left"], stump["right"] = ~0, ~1
        fraction = reference.find_leaf(replace(tree, splits=stump), row) == 0
    else:
        fraction = get_cover(tree, split["left"]) / get_cover(tree, node) if get_cover(tree, node) else 0.5
    left, right = (compute_expected_value(tree, row, known, split[side]) for side in ("left", "right"))
    return fraction * left + (1 - fraction) * right


def compute_shapley_values(evaluate_coalition, n_players):
    coalitions = [c for size in range(n_players + 1) for c in combinations(range(n_players), size)]
    coalition_values = {frozenset(coalition): evaluate_coalition(coalition) for coalition in coalitions}
    attributions = [
        sum(
            (coalition_values[others | {player}] - before) / (n_players * comb(n_players - 1, len(others)))
            for others, before in coalition_values.items()
            if player not in others
        )
        for player in range(n_players)
    ]
    return coalition_values[frozenset()], np.array(attributions)


def compute_reference_shap(ensemble, row):
    def evaluate_coalition(known):
        total = ensemble.base.copy()
        for estimator in ensemble.estimators:
            for tree in estimator.body:
                value = compute_expected_value(tree, row, known, 0 if len(tree.splits) else -1)
                total[tree.first_output : tree.first_output + len(value)] += estimator.weight * value
        return total

    return compute_shapley_values(evaluate_coalition, len(row))


def make_single_ensemble(body, width=1, **options):
    return Ensemble("test", (Estimator(body),), np.zeros(width), **options)


def make_chain_tree(random, depth, n_features):
    splits, leaves = np.zeros(depth, SPLIT), np.zeros(depth + 1, LEAF)
    splits["feature"], splits["threshold"] = np.arange(depth) % n_features, random.normal(-3, 0.5, depth)
    splits["left"], splits["right"] = ~np.arange(depth), [*range(1, depth), ~depth]
    leaves["cover"], leaves["value_row"] = random.uniform(0.1, 9, depth + 1), np.arange(depth + 1)
    return Tree(splits, leaves, random.normal(size=(depth + 1, 1)))


@pytest.mark.parametrize("seed", range(4))
def test_tree_shap_equals_brute_force_shapley_values(seed):
    random = np.random.default_rng(seed)
    wide, sparse = (random_models.make_tree(random, N_COLUMNS, 3, size) for size in (14, 9))
    sparse.values[random.random(sparse.values.shape) < 0.6] = 0
    empty = random_models.make_tree(random, N_COLUMNS, 1, 7, first_output=2, oblivious=True)
    empty.leaves["cover"][random.permutation(8)[:5]] = 0
    bodies = [(wide,), (sparse,), (empty, random_models.make_tree(random, N_COLUMNS, 1, 0, first_output=1))]
    ensemble = Ensemble("test", tuple(Estimator(b, random.random()) for b in bodies), random.normal(size=3))
    rows, explainer = random_models.make_rows(random, 70), ShapExplainer(ensemble, N_COLUMNS)

    batched = explainer.explain(rows)

    assert batched.exact
    for index in (0, 37, 69):
        base, attributions = compute_reference_shap(ensemble, rows[index])
        np.testing.assert_allclose(batched.base[index], base, atol=1e-12)
        np.testing.assert_allclose(batched.features[index], attributions, atol=1e-12)
    row_by_row = np.concatenate([explainer.explain(row[None]).features for row in rows])
    np.testing.assert_allclose(row_by_row, batched.features, atol=1e-12)


@pytest.mark.parametrize(("depth", "n_features"), [(100, 100), (400, 37), (3000, 2)])
@pytest.mark.parametrize("n_rows", [1, 9])
def test_contributions_add_up_at_any_depth(depth, n_features, n_rows):
    random = np.random.default_rng(0)
    ensemble, rows = (
        make_single_ensemble((make_chain_tree(random, depth, n_features),)),
        random.normal(size=(n_rows, n_features)),
    )

    actual = ShapExplainer(ensemble, n_features).explain(rows)

    np.testing.assert_allclose(
        actual.base + actual.features.sum(axis=1), reference.predict(ensemble, rows), atol=1e-11
    )


@pytest.mark.parametrize("seed", range(40))
def test_contributions_add_up_for_random_ensembles(seed):
    random = np.random.default_rng(seed)
    ensemble = random_models.make_ensemble(random)
    rows, offset = random_models.make_rows(random, 5), random.normal(size=5)

    actual = ShapExplainer(ensemble, N_COLUMNS).explain(rows, offset)

    assert actual.features.shape == (5, N_COLUMNS, len(ensemble.base))
    scores = Predictor(ensemble, N_COLUMNS).predict_scores(rows, offset)
    np.testing.assert_allclose(actual.base + actual.features.sum(axis=1), scores, rtol=1e-9, atol=1e-9)


def test_explain_is_independent_of_threads_and_accepts_an_empty_batch():
    random = np.random.default_rng(0)
    explainer, rows = (
        ShapExplainer(random_models.make_forest(random, [20] * 3), N_COLUMNS),
        random_models.make_rows(random, 300),
    )

    np.testing.assert_array_equal(
        explainer.explain(rows, threads=2).features, explainer.explain(rows).features
    )
    assert explainer.explain(rows[:0]).features.shape == (0, N_COLUMNS, 1)


def test_linear_terms_are_attributed_to_their_columns():
    random = np.random.default_rng(0)
    linear = random_models.make_linear(random, 2)
    row = np.array([1.5, np.nan, 7, 2, 0, 0])

    actual = ShapExplainer(make_single_ensemble(linear, 2), N_COLUMNS).explain(row[None])

    expected = np.zeros((N_COLUMNS, 2))
    expected[[0, 3, 1]] = (
        linear.slopes[0] * (1.5 - linear.centres[0]),
        linear.category_values[2],
        linear.missing[2],
    )
    np.testing.assert_allclose(actual.features[0], expected)
    assert actual.exact


@pytest.mark.parametrize(
    ("derived", "fractions"),
    [
        (DatePart(5, "hour"), [0, 0, 0, 0, 0, 1]),
        (
            CategoryTable((3, 4), (6, 901), np.array([0]), np.array([[-9.0], [9.0]]), ("mean",)),
            [0, 0, 0, 0.5, 0.5, 0],
        ),
    ],
)
def test_derived_features_are_attributed_to_their_sources(derived, fractions):
    stump = make_chain_tree(np.random.default_rng(0), 1, 1)
    stump.splits["feature"] = N_COLUMNS
    ensemble, row = make_single_ensemble((stump,), derived=(derived,)), np.ones(N_COLUMNS)

    actual = ShapExplainer(ensemble, N_COLUMNS).explain(row[None])

    change = reference.predict_score(ensemble, row)[0] - actual.base[0, 0]
    np.testing.assert_allclose(actual.features[0, :, 0], change * np.array(fractions))
    assert change != 0
    assert not actual.exact


def test_sigmoid_link_preserves_the_ratios_of_a_members_contributions():
    random = np.random.default_rng(0)
    inner, rows = (
        random_models.make_forest(random, [9, 9], link="sigmoid"),
        random_models.make_rows(random, 20),
    )

    inner_values = ShapExplainer(inner, N_COLUMNS).explain(rows).features[:, :, 0]
    actual = ShapExplainer(make_single_ensemble(Member("inner", inner), 2), N_COLUMNS).explain(rows)

    slopes = (reference.predict(inner, rows) - actual.base)[:, 1] / inner_values.sum(axis=1)
    np.testing.assert_allclose(actual.features[:, :, 1], inner_values * slopes[:, None], atol=1e-12)
    assert not actual.exact


def test_sampled_contributions_approximate_exact_values_for_any_batch_size():
    random = np.random.default_rng(0)
    neighbors = replace(
        random_models.make_neighbors(random, 1), features=np.array([3, 1, 0], np.int32), n_neighbors=20
    )
    ensemble, rows = make_single_ensemble(neighbors), random_models.make_rows(random, 30)
    explainer = ShapExplainer(ensemble, N_COLUMNS)

    actual = explainer.explain(rows)

    def compute_exact_values(row):
        masked = np.full(N_COLUMNS, np.nan)
        return compute_shapley_values(
            lambda known: reference.predict_score(ensemble, np.where(np.isin(range(6), known), row, masked)),
            6,
        )[1]

    expected = np.array([compute_exact_values(row) for row in rows[:8]])
    assert np.abs(actual.features[:8] - expected).mean() < 0.15 * np.abs(expected).mean()
    assert not actual.features[:, [2, 4, 5]].any()
    np.testing.assert_allclose(explainer.explain(rows[7:8]).features[0], actual.features[7], atol=1e-14)
    assert not actual.exact
