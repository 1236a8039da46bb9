"""Assembling the diagnostics sections that apply to an ensemble."""

from collections.abc import Sequence

import numpy as np

from engine.inspection.diagnostics import out_of_sample
from engine.inspection.diagnostics import training_history as history
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions, is_score_average
from engine.inspection.diagnostics.schemas import Diagnostics
from engine.metrics.metric_set import MetricSet
from engine.model.ensemble import Ensemble, Member


def is_average(ensemble: Ensemble) -> bool:
    """Return whether the ensemble's output is the weighted mean of its members' outputs."""
    has_meta_model = any(isinstance(derived, Member) for derived in ensemble.derived)
    is_plain_sum = (ensemble.rule, ensemble.link) == ("sum", "identity")
    return is_score_average(ensemble) and is_plain_sum and not has_meta_model


def compute_diagnostics(folds: Sequence[EstimatorPredictions], metric_set: MetricSet) -> Diagnostics:
    """Return the sections that are measured on out-of-sample rows."""
    report = Diagnostics(
        error_measure=metric_set.error_name, n_rows=sum(len(fold.combined) for fold in folds)
    )
    if not folds or max(fold.member_outputs.shape[1] for fold in folds) == 1:
        return report
    ensemble = folds[0].votes.ensemble
    with np.errstate(all="ignore"):
        report.error_curve = out_of_sample.compute_error_curve(folds, metric_set)
        report.members = out_of_sample.compare_members(folds, metric_set)
        if is_average(ensemble) and metric_set.task != "ranking":
            report.averaging = out_of_sample.measure_averaging(folds, metric_set)
        if ensemble.independent and metric_set.task == "classification":
            report.majority = out_of_sample.measure_majority_vote(folds)
    return report


def add_training_sections(
    report: Diagnostics, ensemble: Ensemble, heaviest_rows: list[int] | None = None
) -> Diagnostics:
    """Return `report` with the sections that need only the model."""
    sections = {
        "adaboost": history.build_adaboost_section(ensemble, heaviest_rows)
        if "heaviest_rows" in ensemble.notes
        else None,
        "bag": history.build_bag_section(ensemble.bagging) if ensemble.bagging else None,
    }
    return report.model_copy(update=sections)
