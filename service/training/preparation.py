"""From a dataset and a job's request to the rows that the engine trains on, with their split strategy."""

from dataclasses import replace

import numpy as np

from engine.data.entities import encode_groups
from engine.data.folds import count_split_units
from engine.data.training_set import SplitStrategy
from engine.evaluation.split_strategy import apply_split_strategy
from engine.evaluation.validation import Validation
from engine.learners.context import Context, ProgressCallback
from engine.learners.registry import LearnerConfig, resolve
from service.core.settings import get_settings
from service.encoding.leaks import warn_of_leaks
from service.encoding.training import EncodingPlan, LabeledData, encode_planned, plan_encoding
from service.tables.formatting import format_count, format_value
from service.tables.schemas import TableSource
from service.training.class_weights import compute_class_weights
from service.training.entities import encode_keys, find_entity_column
from service.training.schemas import TrainingRequest
from service.training.times import list_time_columns, read_time_candidates, read_times


def plan_training(
    source: TableSource, request: TrainingRequest, entity_column: str | None = None
) -> EncodingPlan:
    """Return the labels with their groups and times. It reads no features but those that may be entity ids.

    `entity_column` replaces the search for one.
    """
    column_roles, validation = request.to_column_roles(), request.validation
    plan = plan_encoding(source, column_roles)
    labels, warnings = plan.labels, plan.warnings
    strategy = SplitStrategy(column_roles.group, column_roles.time)
    if validation.method == "time":
        times = (
            plan.rows.astype(np.float64)
            if column_roles.time is None
            else read_times(source, column_roles.time)[plan.rows]
        )
        labels = replace(labels, times=times)
        if missing_count := int(np.isnan(times).sum()):
            warnings = [
                *warnings,
                f"Validation omits {format_count(missing_count, 'row')} with no {format_value(column_roles.time)}.",
            ]
    requested = {*(column_roles.features or ()), *column_roles.categorical}
    if column_roles.group is None and entity_column is None and not validation.assume_independent:
        has_times = validation.method == "time" or bool(list_time_columns(source))
        roles = [*column_roles.names_by_role.values(), column_roles.time or ""]
        entity_column, entity_warnings = find_entity_column(source, plan, roles, requested, has_times)
        warnings = [*warnings, *entity_warnings]
    if column_roles.group is not None:
        reason = (
            f"Rows that share a value of {format_value(column_roles.group)} stay on one side of every split."
        )
        strategy = replace(strategy, reasons=(reason,))
    elif name := entity_column:
        reason = (
            f"Rows that share a value of {format_value(name)} have correlated labels, so they are grouped as one "
            "entity and never split between training and validation."
        )
        columns = tuple(each for each in plan.schema.columns if each.name != name or name in requested)
        if 0 < len(columns) < len(plan.schema.columns):
            labels = replace(labels, schema=replace(plan.schema, columns=columns))
            reason += " The column is not used as a feature."
        labels = replace(
            labels, groups=encode_groups(encode_keys(source.read_column(name).take(plan.rows), True))
        )
        strategy = replace(strategy, group_column=name, reasons=(reason,))
        warnings = [*warnings, f"{reason} To split them anyway, set `validation.assume_independent`."]
    if labels.groups is not None:
        labels = replace(labels, groups=encode_groups(labels.groups))
    return replace(plan, labels=replace(labels, strategy=strategy), warnings=warnings)


def resolve_config(request: TrainingRequest, plan: EncodingPlan, validation: Validation) -> LearnerConfig:
    """Resolve the request's parameters for the planned rows. Raise if `validation` cannot apply to them."""
    config = resolve(request.algorithm, request.params, plan.schema, plan.n_rows)
    validation.check_applicable(config, count_split_units(plan.labels), plan.labels.groups is not None)
    return config


def prepare_training(
    source: TableSource, plan: EncodingPlan, request: TrainingRequest, report: ProgressCallback
) -> tuple[LabeledData, Context]:
    """Encode the features, merge copied rows, and find the time order. The returned context has no warnings."""
    encoded = encode_planned(source, plan)
    times = read_time_candidates(source, plan.rows)
    threads = get_settings().threads
    split_context = Context(threads=threads, warnings=list(encoded.warnings))
    data, rows = apply_split_strategy(encoded.data, request.validation, times, split_context)
    labeled = LabeledData(data, encoded.rows[rows], split_context.warnings + warn_of_leaks(data))
    class_weights = compute_class_weights(request.class_weight, data)
    return labeled, Context(seed=request.seed, threads=threads, class_weights=class_weights, report=report)
