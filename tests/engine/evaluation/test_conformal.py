import numpy as np
import pytest

from engine.errors import InvalidDataError
from engine.evaluation.conformal import ConformalPredictor
from engine.metrics.predictions import LabeledPredictions
from engine.model.ensemble import Ensemble, Model
from engine.model.schema import Schema

N_ROWS = 30_000


def make_model(task="regression", **options):
    return Model(Schema((), "y", task), Ensemble("test", (), np.zeros(1), **options))


def split_in_half(outputs, target):
    labeled = LabeledPredictions(outputs, target.astype(float), np.ones(len(target)))
    return labeled.take(np.arange(0, len(target), 2)), labeled.take(np.arange(1, len(target), 2))


@pytest.mark.parametrize("coverage", [0.5, 0.9])
@pytest.mark.parametrize(
    ("options", "factors"),
    [({}, [1.1]), ({"link": "exp"}, [1.1]), ({"quantiles": (0.1, 0.5, 0.9)}, [0.7, 1, 1.2])],
)
def test_intervals_reach_requested_coverage_on_test_rows(options, factors, coverage):
    random = np.random.default_rng(0)
    mean = random.lognormal(1, 1, 2 * N_ROWS)
    calibration, test_data = split_in_half(np.outer(mean, factors), random.poisson(mean))

    low, high = (
        ConformalPredictor(make_model(**options), calibration)
        .predict_intervals(test_data.outputs, coverage)
        .T
    )

    assert np.mean((low <= test_data.target) & (test_data.target <= high)) == pytest.approx(
        coverage, abs=0.015
    )
    assert (low.min() >= 0) or "link" not in options


def test_class_sets_reach_requested_coverage_and_are_never_empty():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.ones(5), N_ROWS)
    overconfident = probabilities**2 / (probabilities**2).sum(axis=1, keepdims=True)
    calibration, test_data = split_in_half(overconfident, random.multinomial(1, probabilities).argmax(axis=1))
    conformal = ConformalPredictor(make_model("classification"), calibration)

    sets = conformal.predict_class_sets(test_data.outputs, 0.9)

    assert sets[np.arange(len(test_data)), test_data.target.astype(int)].mean() == pytest.approx(
        0.9, abs=0.01
    )
    assert conformal.predict_class_sets(test_data.outputs, 0.01).sum(axis=1).min() == 1


def test_class_sets_do_not_exceed_a_low_requested_coverage():
    random = np.random.default_rng(0)
    probabilities = random.dirichlet(np.ones(10), N_ROWS)
    calibration, test_data = split_in_half(probabilities, random.multinomial(1, probabilities).argmax(axis=1))

    sets = ConformalPredictor(make_model("classification"), calibration).predict_class_sets(
        test_data.outputs, 0.35
    )

    assert sets[np.arange(len(test_data)), test_data.target.astype(int)].mean() == pytest.approx(
        0.35, abs=0.01
    )


def test_zero_probability_target_adds_every_class_only_at_high_coverage():
    one_hot = np.tile([1.0, 0.0, 0.0], (99, 1))
    conformal = ConformalPredictor(
        make_model("classification"), LabeledPredictions(one_hot, np.append(np.zeros(98), 1), np.ones(99))
    )

    assert conformal.predict_class_sets(one_hot[:1], 0.98).tolist() == [[True, False, False]]
    assert conformal.predict_class_sets(one_hot[:1], 0.99).tolist() == [[True, True, True]]


def test_few_calibration_rows_widen_the_interval_and_limit_the_coverage():
    conformal = ConformalPredictor(
        make_model(), LabeledPredictions(np.zeros((9, 1)), np.arange(1.0, 10), np.ones(9))
    )

    assert conformal.predict_intervals(np.zeros((1, 1)), 0.9).tolist() == [[-9, 9]]
    with pytest.raises(InvalidDataError, match=r"9 out-of-sample predictions.*at most 0\.9\."):
        conformal.predict_intervals(np.zeros((1, 1)), 0.95)
