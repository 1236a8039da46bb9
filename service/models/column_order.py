"""A name keeps its column order across versions, because a V2 tensor identifies columns by position."""

from collections.abc import Iterable
from dataclasses import replace

from service.database.connection import begin_read_transaction
from service.encoding.training import EncodingPlan
from service.models.references import LATEST, LIVE, ModelReference
from service.models.repository import ModelVersion, find_version


def inherit_column_order(plan: EncodingPlan, name: str) -> EncodingPlan:
    """Order the features as the live version of `name` does, then as its newest version does."""
    with begin_read_transaction() as connection:
        versions = [find_version(connection, ModelReference(name, None, alias)) for alias in (LIVE, LATEST)]
    return apply_column_order(plan, filter(None, versions))


def apply_column_order(plan: EncodingPlan, versions: Iterable[ModelVersion]) -> EncodingPlan:
    """Order the features as `versions` do. Those that no version has come last, in the dataset's order."""
    ranks: dict[str, int] = {}
    for version in versions:
        for column in version.description.columns:
            ranks.setdefault(column["name"], len(ranks))
    columns = sorted(plan.schema.columns, key=lambda column: ranks.get(column.name, len(ranks)))
    return replace(plan, labels=replace(plan.labels, schema=replace(plan.schema, columns=tuple(columns))))
