"""Encoding of a dataset and its column roles as a schema and a training set."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Array, Floats, Ints
from engine.data.training_set import TrainingSet
from engine.errors import InvalidDataError
from engine.model.missing import parse_sentinels
from engine.model.schema import Column, Schema
from service.encoding.categories import UNSEEN
from service.encoding.columns import CellSource, encode_values, to_floats
from service.encoding.compatibility import check_compatibility
from service.encoding.encoder import FeatureEncoder, compute_log_exposure
from service.encoding.matrices import DowncastMatrixBuilder
from service.encoding.roles import ColumnRoles, choose_features, list_missing_tokens, validate_roles
from service.encoding.targets import (
    choose_task,
    encode_classes,
    get_distinct_values,
    list_classes,
    sample_distinct_values,
)
from service.encoding.warning_log import WarningLog
from service.tables.cells.arrow_types import to_encoded_numbers
from service.tables.cells.text import is_number, set_null, to_mask, to_text
from service.tables.cells.tokens import find_missing_tokens
from service.tables.formatting import format_count, format_value
from service.tables.names import NameIndex, require_columns
from service.tables.schemas import TableSource

RANGED_KINDS = ("number", "datetime")


@dataclass(frozen=True)
class LabeledData:
    data: TrainingSet
    rows: Ints  # each row's index in the dataset
    warnings: list[str]


@dataclass(frozen=True)
class EncodingPlan:
    """A validated training set without feature values. Its schema has no categories yet."""

    labels: TrainingSet
    rows: Ints
    warnings: list[str]

    @property
    def schema(self) -> Schema:
        return self.labels.schema

    @property
    def n_rows(self) -> int:
        return len(self.rows)


def plan_encoding(source: TableSource, roles: ColumnRoles) -> EncodingPlan:
    """Validate `roles` and encode the labels without reading any feature. Raise what `encode_dataset` would."""
    profiles = {profile.name: profile for profile in source.columns}
    validate_roles(roles, list(profiles))
    warnings: list[str] = []
    target = source.read_column(roles.target)
    columns = choose_features(roles, source.columns, len(target), warnings)
    rows, weights = _select_rows(source, roles, target, warnings)
    if profiles[roles.target].type == "number":
        _encode_finite(source, "target", roles.target, target, rows)
    distinct = sample_distinct_values(roles, profiles[roles.target], _take_rows(target, rows))
    task = choose_task(roles, profiles[roles.target], distinct)
    classes = list_classes(profiles[roles.target], distinct) if task == "classification" else ()
    warnings += [
        f"The target has a class {format_value(label)}. If that means no value, upload with `missing={label}`."
        for label in find_missing_tokens(classes)
    ]
    schema = Schema(
        columns, roles.target, task, classes, roles.exposure, list_missing_tokens(profiles[roles.target])
    )
    return EncodingPlan(_encode_labels(source, roles, schema, target, rows, weights), rows, warnings)


def encode_dataset(source: TableSource, roles: ColumnRoles) -> LabeledData:
    return encode_planned(source, plan_encoding(source, roles))


def encode_planned(source: TableSource, plan: EncodingPlan) -> LabeledData:
    """Read and encode the features of `plan`, and add their categories and ranges to its schema."""
    # Filled a column at a time, so that the dataset is never in memory twice.
    matrix, columns = DowncastMatrixBuilder(plan.n_rows, len(plan.schema.columns)), list[Column]()
    for column, cells in _read_features(source, plan):
        categories: tuple[str, ...] = ()
        if column.kind == "category":
            cells, categories = _encode_categories(cells)
        matrix.append(map(to_floats, cells.chunks))
        value_range = _compute_range(matrix.values[:, len(columns)]) if column.kind in RANGED_KINDS else None
        columns.append(
            replace(column, categories=categories, had_missing=cells.null_count > 0, range=value_range)
        )
    data = replace(plan.labels, schema=replace(plan.schema, columns=tuple(columns)), values=matrix.values)
    return LabeledData(data, plan.rows, list(plan.warnings))


def plan_with_schema(source: TableSource, schema: Schema, roles: ColumnRoles | None = None) -> EncodingPlan:
    """Plan the encoding of a dataset for an existing model. Only the weight and group of `roles` are used."""
    roles = roles or ColumnRoles(schema.target)
    known = [profile.name for profile in source.columns]
    warnings: list[str] = []
    resolve = NameIndex(known).resolve_name
    weight, group = (name and resolve(name) for name in (roles.weight, roles.group))
    if weight is not None and weight not in known:
        warnings.append(f"The dataset has no column {format_value(weight)}, so its rows weigh the same.")
    roles = ColumnRoles(
        schema.target,
        weight=weight if weight in known else None,
        group=group if schema.task == "ranking" or group in known else None,
        exposure=schema.exposure,
    )
    for role, name in roles.names_by_role.items():
        require_columns([name], role, known)
    require_columns([column.name for column in schema.columns], "features", known)
    warnings += check_compatibility(source.columns, schema.columns)
    target = _read_target(source, schema)
    rows, weights = _select_rows(source, roles, target, warnings)
    return EncodingPlan(_encode_labels(source, roles, schema, target, rows, weights), rows, warnings)


def encode_with_schema(source: TableSource, schema: Schema, roles: ColumnRoles | None = None) -> LabeledData:
    """Encode a labeled dataset with an existing model's `schema`, for evaluation."""
    plan = plan_with_schema(source, schema, roles)
    table = pa.table({column.name: cells for column, cells in _read_features(source, plan)})
    encoded = FeatureEncoder(replace(schema, exposure=None)).encode_table(
        table, source=_build_source(source, plan.rows)
    )
    log = WarningLog()
    log.add_batch(encoded)
    warnings = plan.warnings + log.format_sentences(_build_source(source, plan.rows).locate_row)
    return LabeledData(replace(plan.labels, values=encoded.values), plan.rows, warnings)


def _compute_range(values: Array) -> tuple[float, float] | None:
    """Return the smallest and the largest finite value, or None if there is none."""
    minimum, maximum = np.fmin.reduce(values), np.fmax.reduce(values)
    if np.isfinite(minimum) and np.isfinite(maximum):
        return float(minimum), float(maximum)
    finite = values[np.isfinite(values)]
    return _compute_range(finite) if len(finite) else None


def _read_features(source: TableSource, plan: EncodingPlan) -> Iterator[tuple[Column, pa.ChunkedArray]]:
    columns = plan.schema.columns
    for column, cells in zip(columns, source.iter_columns([column.name for column in columns]), strict=True):
        yield column, _take_rows(cells, plan.rows)


def _encode_categories(cells: pa.ChunkedArray) -> tuple[pa.ChunkedArray, tuple[str, ...]]:
    """Return the codes of `cells` and the sorted categories. Only distinct values are converted to text."""
    dictionary = cells.dictionary_encode()
    variants = to_text(dictionary.chunks[-1].dictionary)
    categories = get_distinct_values(variants).sort()
    codes = pc.index_in(variants, value_set=categories)
    chunks = [codes.take(chunk.indices) for chunk in dictionary.chunks]
    return pa.chunked_array(chunks), tuple(categories.to_pylist())


def _read_target(source: TableSource, schema: Schema) -> pa.ChunkedArray:
    """Read an evaluation dataset's target, applying the model's classes and missing-value tokens."""
    target = source.read_column(schema.target)
    if schema.classes and isinstance(schema.classes[0], str):
        check_compatibility(
            source.columns, [Column(schema.target, "category", tuple(map(str, schema.classes)))]
        )
    elif is_number(target.type) and (sentinels := parse_sentinels(schema.target_missing)):
        target = set_null(target, pc.is_in(to_encoded_numbers(target), value_set=pa.array(sentinels)))
    return target


def _select_rows(
    source: TableSource, roles: ColumnRoles, target: pa.ChunkedArray, warnings: list[str]
) -> tuple[Ints, Floats]:
    """Return the indices and the weights of the rows that have a target and a positive weight."""
    rows = np.flatnonzero(to_mask(pc.is_valid(target)))
    if not len(rows):
        raise InvalidDataError(f"The target {format_value(roles.target)} has no values.")
    if target.null_count:
        warnings.append(
            f"Left out {format_count(target.null_count, 'row')} with no {format_value(roles.target)}."
        )
    if roles.weight is None:
        return rows, np.ones(len(rows))
    weights = _encode_finite(source, "weight", roles.weight, source.read_column(roles.weight), rows)
    for n in np.flatnonzero(weights < 0)[:1]:
        raise InvalidDataError(
            f"The weight {format_value(roles.weight)} is negative, {weights[n]:g}, in "
            f"{source.locate_row(int(rows[n]))}. Weights must be 0 or more."
        )
    if not weights.any():
        raise InvalidDataError(
            f"The weight {format_value(roles.weight)} is zero in every row. Some must be above 0."
        )
    if not weights.all():
        warnings.append(f"Left out {format_count(int((weights == 0).sum()), 'row')} of weight 0.")
    return rows[weights > 0], weights[weights > 0]


def _encode_labels(
    source: TableSource,
    roles: ColumnRoles,
    schema: Schema,
    target: pa.ChunkedArray,
    rows: Ints,
    weights: Floats,
) -> TrainingSet:
    if schema.classes:
        encoded = encode_classes(_take_rows(target, rows), schema)
        for n in np.flatnonzero((encoded == UNSEEN) | np.isnan(encoded))[:1]:
            raise InvalidDataError(
                f"The target {format_value(schema.target)} is {format_value(target[rows[n]].as_py())} in "
                f"{source.locate_row(int(rows[n]))}, which is not one of the model's classes."
            )
    else:
        encoded = _encode_finite(source, "target", schema.target, target, rows)
    labels = TrainingSet(schema, np.empty((len(rows), 0)), encoded, weights)
    if name := roles.group:
        groups = _take_rows(source.read_column(name), rows)
        codes = pc.index_in(groups, value_set=pc.unique(groups).drop_null())
        labels = replace(labels, groups=_encode_finite(source, "group", name, codes, rows).astype(np.int64))
    if name := roles.exposure:
        exposure = _encode_finite(source, "exposure", name, source.read_column(name), rows)
        labels = replace(labels, offset=compute_log_exposure(exposure, name, _build_source(source, rows)))
    return labels


def _encode_finite(source: TableSource, role: str, name: str, values: pa.ChunkedArray, rows: Ints) -> Floats:
    """Return `values` at `rows` as floats. Raise InvalidDataError for a missing or infinite one."""
    numbers = encode_values(
        Column(name), _take_rows(values, rows), _build_source(source, rows), lambda warning: None
    )
    for n in np.flatnonzero(~np.isfinite(numbers))[:1]:
        raise InvalidDataError(
            f"The {role} {format_value(name)} is {'missing' if np.isnan(numbers[n]) else 'infinite'} in "
            f"{source.locate_row(int(rows[n]))}. Correct that row or remove it."
        )
    return numbers.copy()


def _take_rows(values: pa.ChunkedArray, rows: Ints) -> pa.ChunkedArray:
    """Return `values` at `rows`, or unchanged if they already have that length."""
    return values if len(values) == len(rows) else values.take(rows)


def _build_source(source: TableSource, rows: Ints) -> CellSource:
    return CellSource(locate_row=lambda n: source.locate_row(int(rows[n])), decimal=None)
