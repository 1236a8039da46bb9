"""Finding a column that identifies repeated entities, such as a customer id, before a model is trained."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.arrays import Floats
from engine.data.entities import MAX_SMALL_GROUP_SIZE, MIN_ENTITY_COUNT, measure_key, sample_row_indices
from service.encoding.columns import to_floats
from service.encoding.training import EncodingPlan
from service.tables.formatting import format_value
from service.tables.names import split_words
from service.tables.schemas import Profile, TableSource

ID_SUFFIX = r"(id|uuid|guid|key)"
# Things that a model is typically asked about for the first time, unlike stores or products.
ENTITY_NAME = re.compile(
    rf"{ID_SUFFIX}|(account|applicant|borrower|client|cust|customer|device|email|employee|household|loan|member"
    rf"|order|participant|patient|person|policy|session|student|subject|subscriber|user|visitor)"
    rf"_?({ID_SUFFIX}|code|name|no|nr|num|number)?"
)
ID_NAME = re.compile(rf".*_{ID_SUFFIX}|{ID_SUFFIX}_.*")
MIN_ENTITY_CORRELATION, MIN_UNUSED_COLUMN_CORRELATION = 0.5, 0.25


class EntitySearch(NamedTuple):
    column: str | None
    warnings: list[str]  # about ids that new rows may or may not repeat


def find_entity_column(
    source: TableSource,
    plan: EncodingPlan,
    roles: Collection[str],
    requested: Collection[str],
    has_times: bool,
) -> EntitySearch:
    """Find the column whose rows must stay together. `requested` are the columns that a job lists as features.

    A feature needs an identifier's name, since a predictive category correlates with the label too. If the rows
    have times and an entity's label varies, new rows are probably later rows of the same entities.
    """
    features = {column.name for column in plan.schema.columns}
    candidates = [
        profile
        for profile in source.columns
        if profile.name not in roles
        and profile.type in ("category", "number")
        and MIN_ENTITY_COUNT <= profile.distinct < plan.n_rows
        and (_has_id_name(profile) or (profile.name not in features and _has_many_values(profile, plan)))
    ]
    rows, correlations, warnings = sample_row_indices(plan.n_rows if candidates else 0), {}, []
    for profile, values in zip(
        candidates, source.iter_columns([candidate.name for candidate in candidates]), strict=True
    ):
        is_nominal = profile.type == "category" or _has_id_name(profile)
        key = measure_key(
            encode_keys(values.take(plan.rows[rows]), is_nominal), is_nominal, plan.labels, rows
        )
        names_entity = ENTITY_NAME.fullmatch(_normalize_name(profile)) is not None
        if profile.name not in features:
            is_correlated = key.label_correlation >= MIN_UNUSED_COLUMN_CORRELATION and not has_times
            is_entity = (_has_id_name(profile) or key.has_small_groups) and (
                key.has_constant_label or is_correlated
            )
        elif key.has_constant_label:
            is_entity = names_entity or key.has_small_groups
        else:
            may_recur = has_times or profile.name in requested
            is_entity = names_entity and not may_recur and key.label_correlation >= MIN_ENTITY_CORRELATION
        if is_entity:
            correlations[profile.name] = key.label_correlation
        elif key.label_correlation >= MIN_ENTITY_CORRELATION and _has_id_name(profile):
            warnings.append(
                f"Rows that share a value of {format_value(profile.name)} have correlated labels. The metrics hold "
                "for new rows with the same values. If new rows have other values, set `group` to that column."
            )
    column = max(correlations, key=correlations.__getitem__, default=None)
    return EntitySearch(column, [] if column else warnings)


def encode_keys(values: pa.ChunkedArray, is_nominal: bool) -> Floats:
    """Return a number for each value, and NaN where it is missing."""
    return to_floats(pc.index_in(values, value_set=pc.unique(values).drop_null()) if is_nominal else values)


def _normalize_name(profile: Profile) -> str:
    return "_".join(split_words(profile.name))


def _has_id_name(profile: Profile) -> bool:
    return any(pattern.fullmatch(_normalize_name(profile)) for pattern in (ENTITY_NAME, ID_NAME))


def _has_many_values(profile: Profile, plan: EncodingPlan) -> bool:
    return MAX_SMALL_GROUP_SIZE * profile.distinct >= plan.n_rows
