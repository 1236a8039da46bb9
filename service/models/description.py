"""The JSON document in `versions.description`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self, TypedDict

from engine.model.schema import Kind, Label, Schema

MAX_LISTED_CATEGORIES = 1000


class ColumnDescription(TypedDict):
    name: str
    type: Kind
    n_categories: int
    categories: Sequence[str]


@dataclass(frozen=True)
class VersionDescription:
    """The field names are the stored keys. A new field needs a default, for the versions stored without it."""

    classes: Sequence[Label]
    columns: Sequence[ColumnDescription]
    exposure: str | None
    positive_class: Label | None = None
    threshold: float | None = None
    stop_reason: str | None = None
    members: Sequence[Mapping[str, Any]] | None = None
    holds_training_rows: bool = False
    params: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    training_metrics: dict[str, Any] | None = None
    tuning: Mapping[str, Any] | None = None
    # The training job's request, with its datasets named by id.
    request: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Unknown keys are ignored. A two-class version without `positive_class` has the last class."""
        values = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        if len(stored["classes"]) == 2:
            values.setdefault("positive_class", stored["classes"][-1])
        return cls(**values)

    @property
    def input_types(self) -> dict[str, str]:
        """The type of each column that a prediction needs, in tensor order."""
        exposure = {self.exposure: "number"} if self.exposure else {}
        return {column["name"]: column["type"] for column in self.columns} | exposure


def describe_schema(schema: Schema) -> VersionDescription:
    columns = [
        ColumnDescription(
            name=column.name,
            type=column.kind,
            n_categories=len(column.categories),
            categories=column.categories[:MAX_LISTED_CATEGORIES],
        )
        for column in schema.columns
    ]
    return VersionDescription(schema.classes, columns, schema.exposure)
