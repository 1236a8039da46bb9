import json

import numpy as np
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve

from engine.metrics.curves import compute_curves
from engine.metrics.metric_set import MetricSet
from engine.metrics.predictions import LabeledPredictions

N_ROWS = 300


@pytest.fixture(params=["unweighted", "weighted"])
def weights(request):
    return (
        np.ones(N_ROWS) if request.param == "unweighted" else np.random.default_rng(1).lognormal(size=N_ROWS)
    )


def make_class_predictions(n_classes, weights):
    """Return the votes of a few trees, so that there are ties and zeros."""
    random = np.random.default_rng(0)
    probabilities = random.multinomial(8, random.dirichlet(np.ones(n_classes), N_ROWS)) / 8
    return LabeledPredictions(
        probabilities,
        random.multinomial(1, (probabilities + 0.1) / (1 + 0.1 * n_classes)).argmax(axis=1) * 1.0,
        weights,
    )


def make_regression_predictions(weights, width=1):
    random = np.random.default_rng(0)
    mean = random.lognormal(size=N_ROWS)
    return LabeledPredictions(np.outer(mean, np.arange(1, width + 1)), random.gamma(2, mean), weights)


@pytest.mark.parametrize("n_classes", [2, 4])
def test_classification_metrics_equal_scikit_learns(n_classes, weights):
    labeled = make_class_predictions(n_classes, weights)
    target, predictions, options = (
        labeled.target.astype(int),
        labeled.outputs.argmax(axis=1),
        {"sample_weight": weights},
    )
    scores, average = (labeled.outputs[:, 1], "binary") if n_classes == 2 else (labeled.outputs, "macro")

    assert MetricSet("classification").compute_metrics(labeled) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(target, predictions, **options),
            "balanced_accuracy": metrics.balanced_accuracy_score(target, predictions, **options),
            "log_loss": metrics.log_loss(target, scores, **options),
            "brier_score": metrics.brier_score_loss(target, scores, **options),
            "roc_auc": metrics.roc_auc_score(target, scores, multi_class="ovr", **options),
            "average_precision": metrics.average_precision_score(target, scores, **options),
            "precision": metrics.precision_score(target, predictions, average=average, **options),
            "recall": metrics.recall_score(target, predictions, average=average, **options),
            "f1": metrics.f1_score(target, predictions, average=average, **options),
        },
        rel=1e-11,
    )


@pytest.mark.parametrize("power", [1, 1.3, 2])
def test_regression_metrics_equal_scikit_learns(power, weights):
    labeled = make_regression_predictions(weights)
    labeled.target[:20] *= power == 2
    pair, options = (labeled.target, labeled.outputs[:, 0]), {"sample_weight": weights}

    assert MetricSet("regression", deviance_power=power).compute_metrics(labeled) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*pair, **options),
            "mae": metrics.mean_absolute_error(*pair, **options),
            "r2": metrics.r2_score(*pair, **options),
            "deviance": metrics.mean_tweedie_deviance(*pair, power=power, **options),
        },
        rel=1e-11,
    )


def test_quantiles_are_measured_by_pinball_loss_and_their_median(weights):
    labeled, levels = make_regression_predictions(weights, 3), (0.1, 0.6, 0.9)

    actual = MetricSet("regression", levels).compute_metrics(labeled)

    losses = [
        metrics.mean_pinball_loss(labeled.target, column, alpha=level, sample_weight=weights)
        for level, column in zip(levels, labeled.outputs.T, strict=True)
    ]
    assert actual["pinball_loss"] == pytest.approx(np.mean(losses), rel=1e-11)
    assert actual["mae"] == pytest.approx(
        np.average(abs(labeled.target - labeled.outputs[:, 1]), weights=weights)
    )


def test_ndcg_equals_scikit_learns(weights):
    random = np.random.default_rng(0)
    grades, scores = random.integers(4, size=(20, 15)) * 1.0, random.normal(size=(20, 15)).round(1)
    grades[3] = 0
    labeled = LabeledPredictions(
        scores.reshape(N_ROWS, 1), grades.ravel(), weights[:20].repeat(15), np.arange(20).repeat(15) * 7
    )

    actual = MetricSet("ranking").compute_metrics(labeled.take(random.permutation(N_ROWS)))

    expected = [
        metrics.ndcg_score(gain, scores, k=10, sample_weight=weights[:20]) for gain in (grades, 2**grades - 1)
    ]
    assert [actual["ndcg"], actual["ndcg_exponential"]] == pytest.approx(expected, rel=1e-11)


def test_undefined_metrics_are_null():
    constant = LabeledPredictions(np.full((4, 1), 0.1), np.full(4, 0.1), np.array([1, 2, 3, 4.0]))
    one_class = LabeledPredictions(np.tile([0.9, 0.1], (4, 1)), np.zeros(4), np.ones(4))

    constant_report = MetricSet("regression").build_report(constant, (2, 2))
    one_class_report = MetricSet("classification").build_report(one_class, (2, 2))

    assert (constant_report["r2"], constant_report["rmse"], constant_report["fold_spread"]["r2"]) == (
        None,
        0,
        None,
    )
    assert (one_class_report["roc_auc"], one_class_report["precision"], one_class_report["accuracy"]) == (
        None,
        None,
        1,
    )
    tables = (
        compute_curves(constant, MetricSet("regression"), ()),
        compute_curves(one_class, MetricSet("classification"), (0, 1)),
    )
    json.dumps([constant_report, one_class_report, [table.model_dump() for table in tables]], allow_nan=False)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_metrics_follow_the_scale_of_the_target_and_ignore_that_of_the_weights(scale, weights):
    labeled = make_regression_predictions(weights)
    unscaled = MetricSet("regression").compute_metrics(labeled)

    scaled = MetricSet("regression").compute_metrics(
        LabeledPredictions(labeled.outputs * scale, labeled.target * scale, weights * scale)
    )

    assert (scaled["rmse"] / scale, scaled["r2"]) == pytest.approx((unscaled["rmse"], unscaled["r2"]))


def test_a_report_has_the_spread_over_folds_and_a_baseline(weights):
    labeled = make_regression_predictions(weights)

    report = MetricSet("regression").build_report(labeled, (100, 200))

    errors = np.abs(labeled.target - labeled.outputs[:, 0])
    by_fold = [np.average(errors[rows], weights=weights[rows]) for rows in (slice(100), slice(100, None))]
    assert report["fold_spread"]["mae"] == pytest.approx(np.std(by_fold, ddof=1))
    assert report["baseline"]["r2"] == pytest.approx(0, abs=1e-12)
    assert MetricSet("classification").build_report(make_class_predictions(3, weights))["baseline"][
        "roc_auc"
    ] == pytest.approx(0.5)


def test_class_curves_and_tables_equal_scikit_learns(weights):
    labeled, counts = make_class_predictions(2, weights), {"sample_weight": weights / weights.mean()}
    target, probability = labeled.target, labeled.outputs[:, 1]

    actual = compute_curves(labeled, MetricSet("classification", threshold=0.25), ("no", "yes"))

    matrix = metrics.confusion_matrix(target, probability >= 0.25, **counts)
    np.testing.assert_allclose(actual.confusion_matrix, matrix)
    row = next(row for row in actual.thresholds if row.threshold == 0.25)
    np.testing.assert_allclose(
        [row.true_negatives, row.false_positives, row.false_negatives, row.true_positives], matrix.ravel()
    )
    roc = metrics.roc_curve(target, probability, drop_intermediate=False, **counts)[:2]
    np.testing.assert_allclose(
        [(p.false_positive_rate, p.true_positive_rate) for p in actual.classes[1].roc], np.transpose(roc)
    )
    precision_recall = np.transpose(metrics.precision_recall_curve(target, probability, **counts)[:2])[-2::-1]
    np.testing.assert_allclose(
        [(p.precision, p.recall) for p in actual.classes[1].precision_recall], precision_recall
    )


def test_the_calibration_curve_equals_scikit_learns():
    labeled = make_class_predictions(2, np.ones(N_ROWS))

    actual = compute_curves(labeled, MetricSet("classification"), (0, 1)).classes[1].calibration

    expected = calibration_curve(labeled.target, labeled.outputs[:, 1], n_bins=10, strategy="uniform")
    np.testing.assert_allclose([(bin.observed, bin.predicted) for bin in actual], np.transpose(expected))


def test_residual_tables_hold_every_row(weights):
    labeled = make_regression_predictions(weights)

    actual = compute_curves(labeled, MetricSet("regression"), ()).residuals

    residuals = labeled.target - labeled.outputs[:, 0]
    heights = np.histogram(residuals, 20, weights=weights / weights.mean())[0]
    np.testing.assert_allclose([bin.count for bin in actual.histogram], heights, atol=1e-9)
    assert sum(
        bin.count * (bin.observed - bin.predicted) for bin in actual.by_prediction
    ) / N_ROWS == pytest.approx(actual.mean)
    assert (actual.quantiles["0"], actual.quantiles["1"]) == (residuals.min(), residuals.max())
