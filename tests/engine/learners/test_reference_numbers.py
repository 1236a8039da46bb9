"""Results of a worked example on make_classification. The expected values are single runs; these are means of 20."""

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.model_selection import StratifiedKFold, train_test_split

from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import resolve
from engine.training.pipeline import train as train_and_validate
from tests.engine.learners.training import fit_ensemble, list_trees, make_training_set, predict_targets

VALUES, LABELS = make_classification(1000, 20, n_informative=10, n_redundant=5, random_state=42)
TRAINING, TEST = (
    make_training_set(VALUES[rows], LABELS[rows], "classification")
    for rows in train_test_split(np.arange(1000), test_size=0.3, random_state=42)
)
SEEDS = range(20)


def measure_accuracy(algorithm, params, training=TRAINING, test=TEST):
    predictions = [
        predict_targets(fit_ensemble(training, algorithm, params, seed=seed), test.values) for seed in SEEDS
    ]
    return np.mean(predictions == test.target)


def test_tree_accuracy_peaks_at_depth_five_or_six():
    by_depth = {depth: measure_accuracy("decision_tree", {"max_depth": depth}) for depth in range(1, 11)}
    assert max(by_depth, key=by_depth.get) in (5, 6)
    assert (max(by_depth.values()), by_depth[10]) == pytest.approx((0.83, 0.80), abs=0.02)


@pytest.mark.parametrize(
    ("algorithm", "params", "expected"),
    [
        ("decision_tree", {"max_depth": 5}, 0.807),
        ("random_forest", {"max_depth": 5}, 0.901),
        ("gradient_boosting", {"preset": "friedman"}, 0.921),
    ],
)
def test_five_fold_accuracy_matches_the_worked_example(algorithm, params, expected):
    folds = StratifiedKFold(5).split(TRAINING.values, TRAINING.target)
    scores = [
        measure_accuracy(algorithm, params, TRAINING.take(rows), TRAINING.take(held_out))
        for rows, held_out in folds
    ]
    assert np.mean(scores) == pytest.approx(expected, abs=0.02)


def test_forest_top_features_match_the_worked_example():
    forests = (fit_ensemble(TRAINING, "random_forest", {"max_depth": 5}, seed=seed) for seed in SEEDS)
    gains = sum(
        np.bincount(t.splits["feature"], t.splits["gain"], 20)
        for forest in forests
        for t in list_trees(forest)
    )
    assert set(np.argsort(-gains)[:2]) == {11, 14}
    assert (gains / gains.sum())[[11, 14, 15]] == pytest.approx([0.144, 0.132, 0.098], abs=0.02)


@pytest.mark.parametrize("n_trees", [50, 500])
def test_out_of_bag_accuracy_is_near_test_accuracy(n_trees):
    config = resolve("random_forest", {"n_estimators": n_trees}, TRAINING.schema, len(TRAINING))
    runs = [
        train_and_validate(config, TRAINING, Validation(method="out_of_bag"), Context(seed)) for seed in SEEDS
    ]
    out_of_bag = np.mean([run.metrics["accuracy"] for run in runs])
    assert out_of_bag == pytest.approx(
        np.mean([predict_targets(run.ensemble, TEST.values) == TEST.target for run in runs]), abs=0.02
    )
