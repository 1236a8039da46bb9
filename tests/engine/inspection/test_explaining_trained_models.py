import numpy as np
import pytest

from engine.inference.predictor import Predictor
from engine.inspection.shap.explainer import ShapExplainer
from engine.learners.context import Context
from engine.learners.registry import LEARNERS
from tests.engine.helpers import get_small_params, make_signal_data, train_with_validation
from tests.engine.learners.training import make_training_set


@pytest.mark.parametrize(
    ("algorithm", "n_classes", "params"),
    [
        ("random_forest", 3, {"n_estimators": 8}),
        ("gradient_boosting", 0, {"n_estimators": 40, "max_leaves": 63}),
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning:shap")
def test_contributions_equal_the_shap_library_on_large_models(algorithm, n_classes, params):
    import shap

    from benchmarks.explaining import to_shap_model

    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 25)).astype(np.float32)
    target = np.sin(values[:, :12]).sum(axis=1) * values[:, 12]
    values[random.random(values.shape) < 0.05] = np.nan
    data = (
        make_training_set(values, np.digitize(target, [-1, 1]), "classification")
        if n_classes
        else make_training_set(values, target)
    )
    ensemble = train_with_validation(data, algorithm, params, method="none").ensemble

    actual = ShapExplainer(ensemble, 25).explain(data.values[:70])

    expected = shap.TreeExplainer(to_shap_model(ensemble)).shap_values(data.values[:70])
    np.testing.assert_allclose(actual.features, expected.reshape(actual.features.shape), atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
@pytest.mark.parametrize("algorithm", LEARNERS)
def test_contributions_add_up_for_every_algorithm(algorithm, n_classes):
    data = make_signal_data(120, n_classes)
    ensemble = train_with_validation(data, algorithm, get_small_params(algorithm), method="none").ensemble

    actual = ShapExplainer(ensemble, 4).explain(data.values)

    scores = Predictor(ensemble, 4).predict_scores(data.values)
    np.testing.assert_allclose(actual.base + actual.features.sum(axis=1), scores, rtol=0, atol=1e-9)
    assert np.abs(actual.features).sum(axis=(0, 2)).argmax() == 0


def test_contributions_come_from_the_rounds_that_early_stopping_kept():
    eval_set = make_training_set([0, 1], [2, 14])
    params = {"max_depth": 1, "learning_rate": 0.5, "reg_lambda": 0.0, "min_samples_leaf": 1}
    params |= {"preset": "xgboost", "early_stopping_rounds": 3}

    result = train_with_validation(
        make_training_set([0, 0, 1, 1], [0, 0, 16, 16]),
        "gradient_boosting",
        params,
        Context(early_stopping_set=eval_set),
        method="dataset",
        dataset="watched",
    )

    actual = ShapExplainer(result.ensemble, 1).explain(eval_set.values)
    np.testing.assert_allclose([actual.base.ravel(), actual.features.ravel()], [[8, 8], [-6, 6]])
    assert result.metrics["drove_early_stopping"]
    assert result.metrics["rmse"] == pytest.approx(0)


def test_contributions_follow_quantiles_that_were_sorted():
    random = np.random.default_rng(0)
    x = random.random(200)
    params = {"loss": "quantile", "quantiles": [0.4, 0.5, 0.6], "n_estimators": 100, "max_depth": 4}
    params |= {"learning_rate": 0.1, "early_stopping_rounds": None}
    data, rows = (
        make_training_set(x, np.sin(6 * x) + random.normal(0, 0.5, 200)),
        np.linspace(0, 1, 501)[:, None],
    )
    ensemble = train_with_validation(data, "gradient_boosting", params, method="none").ensemble

    actual, votes = ShapExplainer(ensemble, 1).explain(rows), Predictor(ensemble, 1).predict_votes(rows)

    assert (votes.order != [0, 1, 2]).any()
    np.testing.assert_allclose(actual.base + actual.features[:, 0], votes.score, atol=1e-9)
    np.testing.assert_array_equal(actual.base.argsort().argsort(), votes.order)
