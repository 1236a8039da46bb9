"""A version that differs from another only in its threshold and its positive class."""

from dataclasses import replace

import numpy as np

from engine.data.training_set import TrainingSet
from engine.metrics.predictions import LabeledPredictions
from engine.training import artifacts
from engine.training.decision_metrics import compute_training_metrics, recompute_validation_metrics
from service.core.errors import InvalidInputError
from service.database.connection import begin_write_transaction
from service.models import repository
from service.models.decisions import Decision, ErrorCosts, describe_classes
from service.models.publishing import PendingVersion, VersionMetadata
from service.models.schemas import ModelDetail
from service.reports.context import ReportContext
from service.reports.schemas import ThresholdRequest
from service.training.class_weights import compute_class_weights
from service.training.schemas import TRIALS_ARTIFACT

COPIED_ARTIFACTS = (
    artifacts.SUMMARY,
    artifacts.SAMPLE,
    artifacts.OUT_OF_SAMPLE,
    artifacts.FINDINGS,
    TRIALS_ARTIFACT,
)


def publish_with_threshold(report_context: ReportContext, request: ThresholdRequest) -> ModelDetail:
    schema, description = report_context.header.schema, report_context.version.description
    if len(schema.classes) != 2:
        raise InvalidInputError(
            f"A threshold chooses between two classes, and {report_context.name} {describe_classes(schema)}."
        )
    copied = {name: content for name in COPIED_ARTIFACTS if (content := report_context.read_artifact(name))}
    out_of_sample = (
        artifacts.read_out_of_sample(copied[artifacts.OUT_OF_SAMPLE]) if report_context.metrics else None
    )
    positive_class = (
        report_context.header.positive_class if request.positive_class is None else request.positive_class
    )
    factors = (
        _compute_class_weights(report_context, out_of_sample)
        if isinstance(request.threshold, ErrorCosts)
        else None
    )
    rule = Decision(positive_class, request.threshold).build_rule(schema, factors, out_of_sample)
    model = replace(
        report_context.model, threshold=rule.threshold, positive_class_index=rule.positive_class_index
    )
    metrics = training_metrics = None
    if report_context.metrics and out_of_sample is not None:
        metrics = recompute_validation_metrics(
            model, report_context.metrics, out_of_sample, report_context.summary.fold_sizes
        )
    if artifacts.SAMPLE in copied:
        training_metrics = compute_training_metrics(
            model, artifacts.read_sample(copied[artifacts.SAMPLE], schema).data
        )
    # The job request that would train this version. Later versions inherit costs from it.
    decision_fields = request.model_dump(include={"threshold"}) | {"positive_class": model.positive_class}
    metadata = VersionMetadata(
        params=description.params,
        metrics=metrics,
        training_metrics=training_metrics,
        tuning=description.tuning,
        request=description.request and {**description.request, **decision_fields},
        warnings=description.warnings,
        dataset_id=report_context.version.dataset_id,
        artifacts=copied,
        source_version=report_context.version,
    )
    pending_version = PendingVersion(model, metadata)
    with begin_write_transaction() as connection:
        version, publishing_warnings = pending_version.publish(
            connection, report_context.version.name, request.promote
        )
        aliases = repository.list_aliases_by_version(connection, [version.id])[version.id]
    return ModelDetail.from_version(version, aliases, warnings=[*metadata.warnings, *publishing_warnings])


def _compute_class_weights(
    report_context: ReportContext, out_of_sample: LabeledPredictions | None
) -> tuple[float, ...] | None:
    """Return the factors that the model was trained with. Those of `balanced` follow from the out-of-sample labels."""
    if report_context.request.class_weight is None:
        return None
    if out_of_sample is None or np.ptp(out_of_sample.target) == 0:
        raise InvalidInputError(
            f"{report_context.name} was trained with `class_weight` and has no out-of-sample predictions of both "
            "classes, so costs cannot be converted to a threshold. Set `threshold` to a probability."
        )
    labels = TrainingSet(
        report_context.header.schema, out_of_sample.outputs, out_of_sample.target, out_of_sample.weights
    )
    return compute_class_weights(report_context.request.class_weight, labels)
