from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import binom

from engine.evaluation.evaluation_set import EvaluationSet
from engine.inference.predictor import Predictor
from engine.inspection.diagnostics import out_of_sample, training_history
from engine.inspection.diagnostics.bias_variance import estimate_bias_variance
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions
from engine.inspection.diagnostics.report import add_training_sections, compute_diagnostics
from engine.learners.context import Context
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.model.bag import Bagging
from tests.engine.helpers import make_signal_data, resolve_for_data, train_with_validation
from tests.engine.learners.training import make_training_set

REGRESSION, CLASSIFICATION = MetricSet("regression"), MetricSet("classification")


def simulate_folds(predictions, target, vote_mask):
    n_rows, n_members, _ = predictions.shape
    votes = SimpleNamespace(weights=np.full(n_members, 1 / n_members), members=(), nested=())
    return [
        EstimatorPredictions(
            votes,
            LabeledPredictions(predictions.mean(axis=1), target, np.ones(n_rows)),
            predictions,
            vote_mask,
        )
    ]


def train_adaboost_section(data, params):
    ensemble = train_with_validation(data, "adaboost", params, method="none").ensemble
    return ensemble, add_training_sections(compute_diagnostics([], CLASSIFICATION), ensemble).adaboost


@pytest.mark.parametrize("left_out_fraction", [1, 0.37])
def test_averaging_recovers_a_known_variance_and_correlation(left_out_fraction):
    random = np.random.default_rng(0)
    target = random.normal(0, 10, 20_000)
    errors = 3 + random.normal(0, np.sqrt(1.2), (20_000, 1)) + random.normal(0, np.sqrt(2.8), (20_000, 25))
    folds = simulate_folds(
        (target[:, None] + errors)[:, :, None], target, random.random(errors.shape) < left_out_fraction
    )

    with np.errstate(all="ignore"):
        actual = out_of_sample.measure_averaging(folds, REGRESSION)

    assert (actual.member_variance, actual.correlation, actual.floor) == pytest.approx(
        (4, 0.3, 1.2), rel=0.03
    )
    assert actual.ensemble_variance == pytest.approx(errors.mean(axis=1).var(), rel=0.02)


def test_averaging_advice_depends_on_the_variance_floor():
    many, few = (
        out_of_sample.build_averaging_section(4, 0.3, 100),
        out_of_sample.build_averaging_section(4, 0.3, 5),
    )

    assert (many.floor, few.ensemble_variance) == pytest.approx((1.2, 1.76))
    assert many.advice == "More estimators cannot help: 98% of the variance left is the floor."
    assert few.advice.startswith("More estimators would help")


def test_majority_error_of_independent_voters_equals_the_binomial_tail():
    is_wrong = np.random.default_rng(0).random((20_000, 11)) < 0.35
    vote_mask = np.ones(is_wrong.shape, bool)

    independent = out_of_sample.measure_majority_vote(
        simulate_folds(np.eye(2)[is_wrong * 1], np.zeros(20_000), vote_mask)
    )
    identical = out_of_sample.measure_majority_vote(
        simulate_folds(np.eye(2)[is_wrong[:, [0] * 11] * 1], np.zeros(20_000), vote_mask)
    )

    assert independent.real_error == pytest.approx(independent.independent_error, abs=0.007)
    assert (identical.real_error, identical.independent_error) == pytest.approx(
        (0.35, binom.sf(5, 11, 0.35)), abs=0.01
    )
    assert "same rows" in identical.advice
    assert out_of_sample.compute_independent_error(0.3, 2) == pytest.approx(0.3)


@pytest.mark.parametrize(("n_rows", "fraction"), [(8, 0.3436), (700, 0.3676)])
def test_bag_section_reports_the_expected_left_out_fraction(n_rows, fraction):
    bagging = Bagging(n_rows, n_rows, True, 0)

    assert training_history.build_bag_section(bagging).left_out_share == pytest.approx(fraction, abs=5e-5)
    assert np.mean([bagging.compute_counts(i) == 0 for i in range(1000)]) == pytest.approx(
        fraction, abs=0.012
    )


def test_adaboost_round_with_error_of_a_tenth_has_the_expected_alpha_and_z():
    data = make_training_set(np.arange(20) // 10, [0] * 9 + [1] * 10 + [0], "classification")

    [first] = train_adaboost_section(data, {"n_estimators": 1})[1].rounds

    assert (first.error, first.alpha, first.z, first.bound) == pytest.approx(
        (0.1, 1.0986, 0.6, 0.6), abs=1e-4
    )


def test_adaboost_heaviest_rows_are_mislabeled_and_its_error_bound_holds():
    random = np.random.default_rng(0)
    values = random.normal(size=(1000, 4))
    target, flipped = values[:, 0] + values[:, 1] > 0, random.choice(1000, 20, replace=False)
    target[flipped] ^= True

    ensemble, actual = train_adaboost_section(
        make_training_set(values, target, "classification"), {"n_estimators": 100}
    )

    assert np.isin([heavy.row for heavy in actual.heaviest_rows], flipped).mean() > 0.6
    assert (
        np.mean(Predictor(ensemble, 4).predict(values).argmax(axis=1) != target)
        <= actual.training_error_bound
        < 1
    )
    assert str(actual.heaviest_rows[0].row) in actual.advice


@pytest.mark.parametrize(
    ("algorithm", "n_classes"),
    [("gradient_boosting", 0), ("gradient_boosting", 3), ("adaboost", 0), ("random_forest", 0)],
)
def test_error_curve_equals_the_errors_of_truncated_ensembles(algorithm, n_classes):
    ensemble = train_with_validation(
        make_signal_data(200, n_classes), algorithm, {"n_estimators": 8}, method="none"
    ).ensemble
    test_data, metric_set = (
        make_signal_data(100, n_classes, seed=1),
        CLASSIFICATION if n_classes else REGRESSION,
    )

    points = compute_diagnostics(
        [EstimatorPredictions.from_eval_set(EvaluationSet(Predictor(ensemble, 4), test_data))], metric_set
    ).error_curve.points

    assert [point.n_estimators for point in points] == list(range(1, len(ensemble.estimators) + 1))
    for size, point in enumerate(points, 1):
        first = ensemble.estimators[:size]
        if algorithm == "random_forest":
            first = tuple(replace(estimator, weight=1 / size) for estimator in first)
        outputs = Predictor(replace(ensemble, estimators=first), 4).predict(test_data.values)
        assert point.error == pytest.approx(
            metric_set.compute_error(LabeledPredictions.from_data(test_data, outputs))
        )


def test_a_forest_is_diagnosed_out_of_bag():
    data = make_signal_data(300, 2)
    result = train_with_validation(data, "random_forest", {"n_estimators": 40})

    actual = compute_diagnostics(
        [
            EstimatorPredictions.from_eval_set(
                EvaluationSet.from_out_of_bag(Predictor(result.ensemble, 4), data)
            )
        ],
        CLASSIFICATION,
    )

    assert actual.members.ensemble_error == pytest.approx(1 - result.metrics["accuracy"])
    assert actual.members.member_error > actual.members.ensemble_error > actual.majority.independent_error
    assert 0 < actual.members.disagreement < 2 * actual.members.member_error
    assert 0 < actual.averaging.floor < actual.averaging.ensemble_variance < actual.averaging.member_variance


def test_refits_recover_the_variance_of_least_squares():
    random = np.random.default_rng(0)
    values = random.normal(size=(2500, 20))
    data = make_training_set(values, values.sum(axis=1) + random.normal(0, 2, 2500))

    actual = estimate_bias_variance(resolve_for_data(data, "linear"), data, 30, Context())

    assert actual.variance == pytest.approx(4 * 21 / 2000, rel=0.2)
    assert actual.bias_squared == pytest.approx(4, rel=0.2)


def test_bias_variance_shows_that_bagging_lowers_variance_and_feature_sampling_correlation():
    data = make_signal_data(300)

    def estimate_for(algorithm, **params):
        return estimate_bias_variance(resolve_for_data(data, algorithm, params), data, 12, Context())

    tree = estimate_for("decision_tree")
    bagged, subsampled = (
        estimate_for("random_forest", n_estimators=20, max_features=count) for count in (4, 1)
    )

    assert bagged.variance < 0.7 * tree.variance
    assert 0 < subsampled.correlation < bagged.correlation < 1
    assert tree.correlation is None


@pytest.mark.parametrize(
    ("nested", "advice_prefix"), [((), "Combining pays"), (("a",), "Combining gains nothing")]
)
def test_members_advice_compares_with_the_best_member_only_if_members_are_named(nested, advice_prefix):
    predictions = np.broadcast_to(np.array([0.0, 2.0, 4.0, -2.0])[:, None], (10, 4, 1)).copy()
    (fold,) = simulate_folds(predictions, np.zeros(10), np.ones((10, 4), bool))
    fold.votes.nested, fold.votes.ensemble = nested, SimpleNamespace(bagging=None, algorithm="any")

    actual = out_of_sample.compare_members([fold], REGRESSION)

    assert (actual.best_member_error, actual.ensemble_error, actual.member_error) == pytest.approx((0, 1, 2))
    assert actual.advice.startswith(advice_prefix)
