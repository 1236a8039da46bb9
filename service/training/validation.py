"""Validation of a training request at submission, so that it fails before it is queued."""

from sqlalchemy import Connection, select

from engine.learners.registry import check_labels, estimate_memory, infer_task
from engine.model.schema import Schema
from service.core.errors import ConflictError, InvalidInputError
from service.core.schemas import validate_name
from service.database.connection import begin_read_transaction
from service.database.tables import jobs
from service.datasets import repository as datasets
from service.encoding.training import plan_with_schema
from service.jobs.heartbeats import get_max_worker_memory
from service.jobs.limits import validate_memory_estimate
from service.jobs.schemas import ACTIVE_STATUSES, JobSpec
from service.models.aliases import describe_breaking_change
from service.models.column_order import inherit_column_order
from service.models.description import describe_schema
from service.models.publishing import describe_rejected_promotion, validate_target_and_task
from service.models.references import LIVE
from service.training.class_weights import CLASS_WEIGHT_WARNING, compute_class_weights
from service.training.decisions import resolve_job_decision
from service.training.names import resolve_column_names
from service.training.preparation import plan_training, resolve_config
from service.training.schemas import TrainingRequest
from service.training.search import plan_search


def validate_training_request(request: TrainingRequest) -> JobSpec:
    """Return the job's spec. Its plan is the request with its defaults applied and its datasets named by id."""
    validation_name = request.validation.dataset
    with begin_read_transaction() as connection:
        dataset = datasets.get_by_reference(connection, request.dataset)
        validation_dataset = (
            None if validation_name is None else datasets.get_by_reference(connection, validation_name)
        )
    submitted = request.model_dump(mode="json", exclude_unset=True)
    request = resolve_column_names(request, [column.name for column in dataset.columns])
    validation = request.validation
    task = request.task or infer_task(request.algorithm, request.params)
    request = request.model_copy(update={"task": task or ("regression" if request.exposure else None)})
    plan = plan_training(datasets.DatasetReader(dataset), request)
    config = resolve_config(request, plan, validation)
    validation_labels = None
    if validation_dataset:
        if validation_dataset.id == dataset.id:
            raise InvalidInputError(
                "The validation dataset is the training dataset. Use other rows, or another method."
            )
        source = datasets.DatasetReader(validation_dataset)
        validation_labels = plan_with_schema(source, plan.schema, request.to_column_roles()).labels
        validation = validation.model_copy(update={"dataset": validation_dataset.id})
    check_labels(config, plan.labels, validation_labels)
    if validation.method == "time":
        validation.build_splits(plan.labels)  # rejects a column that does not divide the rows
    weight_warnings = (
        [CLASS_WEIGHT_WARNING] if compute_class_weights(request.class_weight, plan.labels) else []
    )
    name = request.name or _validate_default_name(dataset.name)
    plan = inherit_column_order(plan, name)
    required_bytes = estimate_memory(config, plan.n_rows, plan.schema)
    if request.tune:
        required_bytes = plan_search(request, plan.labels).estimate_memory(config)
    with begin_read_transaction() as connection:
        validate_memory_estimate(required_bytes, get_max_worker_memory(connection))
        validate_target_and_task(connection, name, plan.schema)
        _reject_conflicting_job(connection, name, plan.schema)
        decision = resolve_job_decision(connection, name, request, plan.labels)
        if request.promote and (
            change := describe_breaking_change(connection, name, LIVE, describe_schema(plan.schema))
        ):
            raise ConflictError(describe_rejected_promotion(change))
    resolved: dict[str, object] = {"validation": validation}
    resolved |= {"dataset": dataset.id, "name": name, "task": plan.schema.task}
    resolved |= {"positive_class": decision.positive_class, "threshold": decision.threshold}
    return JobSpec(
        kind="training",
        request=submitted,
        plan=request.model_copy(update=resolved).model_dump(mode="json"),
        warnings=[*plan.warnings, *weight_warnings, *decision.warnings],
    )


def _validate_default_name(dataset_name: str) -> str:
    try:
        return validate_name(dataset_name)
    except ValueError as error:
        raise InvalidInputError(
            f"The dataset's name cannot be the model's, so give a `name`. {error}"
        ) from None


def _reject_conflicting_job(connection: Connection, name: str, schema: Schema) -> None:
    active = select(jobs.c.id, jobs.c.plan).where(
        jobs.c.kind == "training", jobs.c.status.in_(ACTIVE_STATUSES)
    )
    for job_id, plan in connection.execute(active).all():
        if plan["name"] == name and (plan["target"], plan["task"]) != (schema.target, schema.task):
            raise ConflictError(
                f"Job {job_id} is making {name!r} a {plan['task']} of {plan['target']!r}. "
                "Give this model another `name`."
            )
