"""The handler of training jobs."""

from dataclasses import replace

import pyarrow as pa
from sqlalchemy import Connection

from engine.learners.registry import estimate_memory, resolve
from engine.model.ensemble import Model
from engine.model.validation import validate_model
from engine.training.decision_metrics import apply_decision_rule
from engine.training.pipeline import train
from service.core.schemas import load_stored
from service.datasets.repository import DatasetReader
from service.encoding.training import encode_with_schema
from service.jobs import repository
from service.jobs.context import CommitCallback, JobContext, JobResult
from service.jobs.limits import get_job_limits, validate_memory_estimate
from service.models.column_order import inherit_column_order
from service.models.publishing import PendingVersion, VersionMetadata
from service.training.class_weights import CLASS_WEIGHT_WARNING
from service.training.preparation import plan_training, prepare_training
from service.training.schemas import TrainingRequest
from service.training.search import build_search_artifacts, run_search


def run_training(job_context: JobContext) -> CommitCallback:
    request = load_stored(TrainingRequest, job_context.plan)
    source, name = DatasetReader.from_reference(request.dataset), job_context.plan["name"]
    job_context.begin_stage("reading")
    submission_warnings = repository.get_job(job_context.job_id).warnings
    plan = inherit_column_order(plan_training(source, request), name)
    config = resolve(request.algorithm, request.params, plan.schema, plan.n_rows)
    validate_memory_estimate(
        estimate_memory(config, plan.n_rows, plan.schema), get_job_limits().max_job_bytes
    )
    labeled, context = prepare_training(source, plan, request, job_context.report)
    pa.default_memory_pool().release_unused()
    data, warnings = labeled.data, context.warnings
    warnings += labeled.warnings
    if request.validation.dataset:
        validation_source = DatasetReader.from_reference(request.validation.dataset)
        validation_set = encode_with_schema(validation_source, data.schema, request.to_column_roles())
        warnings += [f"In the validation dataset: {warning}" for warning in validation_set.warnings]
        context = replace(context, early_stopping_set=validation_set.data)
    if context.class_weights:
        warnings.append(CLASS_WEIGHT_WARNING)

    tuning, artifacts = None, {}
    if request.tune:
        search_result = run_search(job_context, request, data, context)
        result, tuning = search_result.trained, search_result.summary
        artifacts = build_search_artifacts(search_result)
    else:
        job_context.begin_stage("training")
        config = resolve(request.algorithm, request.params, data.schema, len(data))  # copies are now merged
        result = train(config, data, request.validation, context)

    job_context.begin_stage("saving")
    rule = request.decision.build_rule(data.schema, context.class_weights, result.out_of_sample)
    model = Model(data.schema, result.ensemble, rule.threshold, rule.positive_class_index)
    result = apply_decision_rule(result, model, data, context.threads)
    validate_model(model)
    warnings += [warning for warning in submission_warnings if warning not in warnings]
    metadata = VersionMetadata(
        params=result.params.model_dump(mode="json"),
        metrics=result.metrics,
        training_metrics=result.training_metrics,
        request=job_context.plan,
        warnings=warnings,
        dataset_id=request.dataset,
        job_id=job_context.job_id,
        tuning=tuning,
        artifacts=result.build_artifacts(labeled.rows) | artifacts,
    )
    pending_version = PendingVersion(model, metadata)

    def commit(connection: Connection) -> JobResult:
        version, publishing_warnings = pending_version.publish(connection, name, request.promote)
        return JobResult(model=version.ref, warnings=warnings + publishing_warnings)

    return commit
