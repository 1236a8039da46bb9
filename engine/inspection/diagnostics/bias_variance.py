"""Bias-variance decomposition, from refits on bootstrap samples that all predict the same held-out rows."""

from dataclasses import replace

import numpy as np

from engine.arrays import Floats
from engine.data.training_set import TrainingSet
from engine.evaluation.evaluation_set import EvaluationSet
from engine.evaluation.sampling import sample_dataset
from engine.evaluation.validation import Validation
from engine.inference.predictor import Predictor
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions
from engine.inspection.diagnostics.report import is_average
from engine.inspection.diagnostics.schemas import BiasVariance
from engine.learners.context import Context
from engine.learners.registry import LearnerConfig, fit
from engine.metrics.metric_set import MetricSet, to_finite_or_none
from engine.metrics.predictions import LabeledPredictions

MAX_TEST_ROWS = 1_000
HIGH_VARIANCE_FRACTION = 0.25


def estimate_bias_variance(
    config: LearnerConfig, data: TrainingSet, refits: int, context: Context
) -> BiasVariance:
    (train_rows, test_rows), *_ = Validation(method="holdout").build_splits(data)
    pool, test = data.take(train_rows), data.take(test_rows)
    test = test.take(sample_dataset(test, MAX_TEST_ROWS))
    random = np.random.default_rng(context.seed)
    refit_outputs, variances = [], []
    for refit in range(refits):
        step = replace(
            context.scale_progress(refit / refits, (refit + 1) / refits), seed=int(random.integers(2**31))
        )
        ensemble = fit(config, _resample_rows(pool, random), step)
        predictor = Predictor(ensemble, data.values.shape[1])
        outputs = predictor.predict(test.values, test.offset, context.threads)
        refit_outputs.append(
            outputs
            if data.n_classes
            else MetricSet("regression", ensemble.quantiles).select_point(outputs)[:, None]
        )
        if (
            ensemble.bagging
            and is_average(ensemble)
            and len(ensemble.estimators) > 1
            and not ensemble.quantiles
        ):
            members = EstimatorPredictions.from_eval_set(EvaluationSet(predictor, test))
            variances.append(_average_squares(members.member_outputs.var(axis=1, ddof=1), members.combined))

    labeled = LabeledPredictions.from_data(test, outputs)
    target = test.target[:, None] == np.arange(data.n_classes) if data.n_classes else test.target[:, None]
    error = _average_squares(np.mean((np.array(refit_outputs) - target) ** 2, axis=0), labeled)
    variance = _average_squares(np.var(refit_outputs, axis=0, ddof=1), labeled)
    # The members' covariance is the ensemble's variance minus the independent part that averaging leaves.
    within = np.mean(variances) if variances else np.nan
    covariance = max(variance - within / len(ensemble.estimators), 0.0)
    return BiasVariance(
        refits=refits,
        n_rows=len(test),
        error=error,
        bias_squared=max(error - variance, 0.0),
        variance=variance,
        member_variance=to_finite_or_none(covariance + within),
        correlation=to_finite_or_none(covariance / (covariance + within)) if covariance + within else None,
        advice=_format_advice(variance / error if error else 0.0),
    )


def _resample_rows(data: TrainingSet, random: np.random.Generator) -> TrainingSet:
    """Return a bootstrap sample. Repeats become weights, so that an inner split never has a row on both sides."""
    unit = np.arange(len(data)) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    n_units = int(unit.max()) + 1
    counts = np.bincount(random.integers(n_units, size=n_units), minlength=n_units)[unit]
    return replace(data, weights=data.weights * counts).take(np.flatnonzero(counts))


def _average_squares(squares: Floats, labeled: LabeledPredictions) -> float:
    return float(np.average(squares.sum(axis=1), weights=labeled.unit_weights))


def _format_advice(fraction: float) -> str:
    if fraction >= HIGH_VARIANCE_FRACTION:
        return (
            f"Variance is {fraction:.0%} of the error, so averaging, smaller trees or more rows would help."
        )
    return (
        f"Variance is only {fraction:.0%} of the error: the rest is bias and noise, which only a more "
        "flexible model or better columns can reduce."
    )
