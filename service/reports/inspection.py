"""Importance, diagnostics, partial dependence and curves. Each is computed once and stored with the version."""

from dataclasses import replace
from typing import Any

import numpy as np

from engine.evaluation.sampling import COST_BUDGET
from engine.inference.cost import estimate_row_cost
from engine.inspection import importance as measures
from engine.inspection import partial_dependence as dependence
from engine.inspection.diagnostics.estimator_predictions import EstimatorPredictions
from engine.inspection.diagnostics.report import add_training_sections, compute_diagnostics
from engine.inspection.diagnostics.schemas import BiasVariance
from engine.inspection.shap.explainer import ShapExplainer
from engine.inspection.summary import InspectionSummary
from engine.metrics.curves import EvaluationCurves, compute_curves
from engine.metrics.metric_set import to_finite_or_none
from engine.training import artifacts
from service.core.errors import InvalidInputError, suggest_similar_name
from service.encoding.decoding import decode_cell
from service.reports.context import ReportContext
from service.reports.rows import select_labeled_rows, select_unlabeled_rows
from service.reports.schemas import (
    CurvesReport,
    DatasetOptions,
    Dependence,
    DependenceOptions,
    DependencePoint,
    DiagnosticsReport,
    FeatureImportance,
    Importance,
    ImportanceOptions,
)
from service.tables.names import NameIndex

BIAS_VARIANCE = "bias_variance"


def get_importance_report(report_context: ReportContext, options: ImportanceOptions) -> Importance:
    method = {
        "impurity": _compute_impurity_importance,
        "permutation": _compute_permutation_importance,
        "shap": _compute_shap_importance,
    }[options.method]
    return report_context.get_or_compute_report(Importance, options, method)


def _compute_impurity_importance(report_context: ReportContext, _: DatasetOptions) -> Importance:
    model = report_context.model
    fractions = measures.compute_impurity_importance(model.ensemble, len(model.schema.columns))
    warnings = [] if fractions.any() else ["The model has no splits with a gain. Use the method permutation."]
    return _build_importance_report(
        report_context, fractions, method="impurity", unit="share of the split gains", warnings=warnings
    )


def _compute_permutation_importance(report_context: ReportContext, options: DatasetOptions) -> Importance:
    attributes = {"method": "permutation", "unit": f"worsening of {report_context.metric_set.main_metric}"}
    if summary := _read_inspection_summary(report_context, options):
        estimates = summary.importances, summary.standard_errors
        return _build_importance_report(
            report_context, *estimates, rows=summary.rows, n_rows=summary.n_shuffled_rows, **attributes
        )
    evaluation_set, rows, warnings = select_labeled_rows(report_context, options)
    model = report_context.model
    cost_per_row = measures.estimate_permutation_cost(model.ensemble, len(model.schema.columns))
    report_context.check_cost(min(measures.MIN_ROWS, len(evaluation_set.data)) * cost_per_row)
    n_rows, losses = measures.sample_permutation_losses(evaluation_set, report_context.metric_set)
    measured = measures.compute_mean_and_error([losses])
    return _build_importance_report(
        report_context, *measured, rows=rows, n_rows=n_rows, warnings=warnings, **attributes
    )


def _compute_shap_importance(report_context: ReportContext, options: DatasetOptions) -> Importance:
    evaluation_set, rows, _ = select_unlabeled_rows(report_context, options)
    explainer = ShapExplainer(report_context.model.ensemble, len(report_context.model.schema.columns))
    report_context.check_cost(min(measures.MIN_ROWS, len(evaluation_set.data)) * explainer.cost_per_row)
    n_rows, importances = measures.compute_shap_importance(explainer, evaluation_set.data)
    attributes = {"method": "shap", "unit": "mean absolute contribution"}
    return _build_importance_report(report_context, importances, rows=rows, n_rows=n_rows, **attributes)


def _build_importance_report(
    report_context: ReportContext, importances: Any, errors: Any = None, **attributes: Any
) -> Importance:
    importances = np.array(importances, float)
    errors = np.full(len(importances), np.nan) if errors is None else np.array(errors, float)
    columns = report_context.model.schema.columns
    items = [
        FeatureImportance(
            feature=columns[j].name,
            importance=to_finite_or_none(importances[j]),
            standard_error=to_finite_or_none(errors[j]),
        )
        for j in np.argsort(-importances, kind="stable")
    ]
    return Importance(model=report_context.name, items=items, **attributes)


def _read_inspection_summary(
    report_context: ReportContext, options: DatasetOptions
) -> InspectionSummary | None:
    content = None if options.dataset else report_context.read_artifact(artifacts.FINDINGS)
    return InspectionSummary.model_validate_json(content) if content else None


def get_diagnostics_report(report_context: ReportContext, options: DatasetOptions) -> DiagnosticsReport:
    report = report_context.get_or_compute_report(DiagnosticsReport, options, _compute_diagnostics)
    refitted = report_context.read_artifact(BIAS_VARIANCE)
    report.bias_variance = BiasVariance.model_validate_json(refitted) if refitted else None
    return report


def _compute_diagnostics(report_context: ReportContext, options: DatasetOptions) -> DiagnosticsReport:
    ensemble, metric_set = report_context.model.ensemble, replace(report_context.metric_set, threshold=None)
    report, rows, warnings = compute_diagnostics([], metric_set), None, []
    if summary := _read_inspection_summary(report_context, options):
        report, rows = summary.diagnostics, summary.rows
    elif options.dataset is None and report_context.is_imported:
        warnings = [
            "The model was imported, so it came with no rows to measure it on. Name some with `dataset`."
        ]
    else:
        evaluation_set, rows, warnings = select_labeled_rows(report_context, options)
        if rows == "training":
            rows = None
        else:
            report_context.check_cost(len(evaluation_set.data) * estimate_row_cost(ensemble))
            report = compute_diagnostics([EstimatorPredictions.from_eval_set(evaluation_set)], metric_set)
    if rows and report.members is None:
        warnings.append("The model is one estimator, so there are no members to compare.")
    report = add_training_sections(
        report, ensemble, None if report_context.is_imported else report_context.summary.heaviest_rows
    )
    return DiagnosticsReport(model=report_context.name, rows=rows, warnings=warnings, **dict(report))


def get_dependence_report(report_context: ReportContext, options: DependenceOptions) -> Dependence:
    return report_context.get_or_compute_report(Dependence, options, _compute_partial_dependence)


def get_feature_index(report_context: ReportContext, feature: str) -> int:
    names = [column.name for column in report_context.header.schema.columns]
    if (index := NameIndex(names).find_index(feature)) is None:
        raise InvalidInputError(
            f"The model has no feature {feature[:200]!r}. {suggest_similar_name(feature, names)}"
        )
    return index


def _compute_partial_dependence(report_context: ReportContext, options: DependenceOptions) -> Dependence:
    index = get_feature_index(report_context, options.feature)
    schema, ensemble = report_context.model.schema, report_context.model.ensemble
    evaluation_set, rows, _ = select_unlabeled_rows(report_context, options)
    points = dependence.build_grid(evaluation_set, index, options.points)
    cost_per_row = max(len(points), 1) * (estimate_row_cost(ensemble) + len(schema.columns))
    evaluation_set = evaluation_set.sample_rows(max(COST_BUDGET // cost_per_row, measures.MIN_ROWS))
    report_context.check_cost(len(evaluation_set.data) * cost_per_row)
    column, means = (
        schema.columns[index],
        dependence.compute_partial_dependence(evaluation_set, index, points),
    )
    items = [
        DependencePoint(value=decode_cell(column, float(point)), outputs=list(map(to_finite_or_none, mean)))
        for point, mean in zip(points, means, strict=True)
    ]
    return Dependence(
        model=report_context.name,
        rows=rows,
        feature=options.feature,
        n_rows=len(evaluation_set.data),
        outputs=list(schema.classes or ensemble.quantiles or [schema.target]),
        items=items,
    )


def get_curves_report(report_context: ReportContext) -> CurvesReport:
    return report_context.get_or_compute_report(CurvesReport, DatasetOptions(), _compute_curves)


def _compute_curves(report_context: ReportContext, _: DatasetOptions) -> CurvesReport:
    content, header = report_context.read_artifact(artifacts.OUT_OF_SAMPLE), report_context.header
    notes = header.ensemble.notes
    attributes: dict[str, Any] = {}
    if content is None:
        tables = EvaluationCurves(n_rows=0)
        attributes["warnings"] = [
            "The model has no out-of-sample predictions. An evaluation on a dataset has these curves."
        ]
    else:
        predictions = artifacts.read_out_of_sample(content)
        tables = compute_curves(predictions, report_context.metric_set, header.schema.classes)
        attributes["rows"] = "out_of_bag" if "coverage" in (report_context.metrics or ()) else "held_out"
    learning_curve = notes.get("learning_curve", [])
    if report_context.version.algorithm == "adaboost":
        rounds = enumerate(report_context.model.ensemble.estimators, 1)
        learning_curve = [{"round": number, **estimator.facts} for number, estimator in rounds]
    return CurvesReport(
        model=report_context.name,
        learning_curve=learning_curve,
        stop_reason=notes.get("stop_reason"),
        **dict(tables),
        **attributes,
    )
