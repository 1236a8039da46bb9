import numpy as np
import pytest
from sklearn import metrics

from engine.evaluation.conformal import ConformalPredictor
from engine.metrics.curves import EvaluationCurves, compute_curves
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions
from engine.metrics.thresholds import choose_cost_threshold
from engine.model.ensemble import Ensemble, Model
from engine.model.schema import Column, Schema

CLASSES = ("fraud", "normal")


def generate_predictions(seed=0, row_count=4000, logit_scale=1.0):
    """Class 0 is the rare one. The probabilities are calibrated if `logit_scale` is 1."""
    random = np.random.default_rng(seed)
    logits = random.normal(-2, 1.5, row_count)
    is_fraud = random.random(row_count) < 1 / (1 + np.exp(-logits))
    probability = 1 / (1 + np.exp(-logit_scale * logits))
    return LabeledPredictions(
        np.column_stack([probability, 1 - probability]), 1.0 - is_fraud, np.ones(row_count)
    )


def test_binary_metrics_and_threshold_table_of_the_first_class_equal_scikit_learn():
    labeled, metric_set = (
        generate_predictions(),
        MetricSet("classification", threshold=0.15, positive_class_index=0),
    )
    is_fraud, probability = labeled.target == 0, labeled.outputs[:, 0]
    expected = {
        name: getattr(metrics, f"{name}_score")(is_fraud, probability >= 0.15)
        for name in ("accuracy", "precision", "recall", "f1")
    }
    measured, report = metric_set.compute_metrics(labeled), compute_curves(labeled, metric_set, CLASSES)
    assert {name: measured[name] for name in expected} == pytest.approx(expected)
    assert measured["average_precision"] == pytest.approx(
        metrics.average_precision_score(is_fraud, probability)
    )
    assert report.thresholds[14].model_dump(include=set(expected)) == pytest.approx(expected)
    assert report.positive_class == "fraud"


def test_stored_curves_without_a_positive_class_refer_to_the_last_class():
    report = compute_curves(generate_predictions(row_count=50), MetricSet("classification"), CLASSES)
    assert (
        EvaluationCurves.model_validate(report.model_dump(exclude={"positive_class"})).positive_class
        == "normal"
    )


@pytest.mark.parametrize("seed", range(5))
def test_cost_threshold_of_calibrated_probabilities_is_the_bayes_threshold(seed):
    assert choose_cost_threshold(1, 9, 0, out_of_sample=generate_predictions(seed)) == 0.1


def test_cost_threshold_is_corrected_for_class_weights():
    assert choose_cost_threshold(1, 9, 0, class_weights=(9, 1)) == 0.5


def test_cost_threshold_of_uncalibrated_probabilities_is_near_optimal_on_new_rows():
    def compute_cost(labeled, threshold):
        is_flagged, is_fraud = labeled.outputs[:, 0] >= threshold, labeled.target == 0
        return (is_flagged & ~is_fraud).sum() + 9 * (is_fraud & ~is_flagged).sum()

    threshold = choose_cost_threshold(1, 9, 0, out_of_sample=generate_predictions(logit_scale=0.2))
    new_rows, optimal_cost = (
        generate_predictions(1, logit_scale=0.2),
        compute_cost(generate_predictions(1), 0.1),
    )
    assert compute_cost(new_rows, threshold) < 1.05 * optimal_cost < 0.8 * compute_cost(new_rows, 0.1)


@pytest.mark.parametrize("coverage", [0.5, 0.99])
def test_class_set_holds_the_thresholded_prediction_and_keeps_its_coverage(coverage):
    schema = Schema((Column("x"),), "y", "classification", CLASSES)
    model = Model(schema, Ensemble("linear", (), np.zeros(1), "sigmoid"), 0.15, 0)
    new_rows = generate_predictions(1)
    sets, rows = (
        ConformalPredictor(model, generate_predictions()).predict_class_sets(new_rows.outputs, coverage),
        np.arange(len(new_rows)),
    )
    assert sets[rows, (new_rows.outputs[:, 0] < 0.15).astype(int)].all()
    assert sets[rows, new_rows.target.astype(int)].mean() >= coverage - 0.005
