"""Storing an imported model file as a new version."""

from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, Field, field_validator
from sqlalchemy import Connection

from engine.formats.importers.common import UNNAMED_TARGET, ImportedModel, ImportOptions
from engine.formats.importers.detection import import_model
from engine.model.ensemble import Model
from service.core.errors import InvalidInputError
from service.core.schemas import Name
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.models import repository as queries
from service.models.decisions import Decision, choose_default_positive_class, resolve_decision
from service.models.publishing import PendingVersion, VersionMetadata
from service.models.references import LATEST, ModelReference
from service.models.schemas import ModelDetail
from service.tables.formatting import format_value
from service.tables.names import normalize_name


class ImportQuery(BaseModel):
    name: Name
    classes: list[str] | None = Field(
        None, description="Names for classes 0, 1, ...: repeated, or separated by commas."
    )
    target: str | None = Field(
        None,
        min_length=1,
        max_length=1000,
        description="The target column's name. By default a native file's own, else that of the previous version.",
    )
    missing: float | None = Field(
        None,
        description="The number that the source model treats as missing: 0 for XGBoost trained on a sparse "
        "matrix, or `nan` for none.",
    )
    category_columns: list[str] | None = Field(
        None,
        description="For LightGBM: each column that had pandas' category type in training, ordered or not.",
    )
    positive_class: str | None = Field(
        None, description="Of two classes, the one that binary metrics and `threshold` refer to."
    )
    threshold: Annotated[float, Field(ge=0, le=1)] | Literal["null"] | None = Field(
        None,
        description="The probability from which the positive class is predicted, or `null` for the most probable "
        "class. By default a native file's own, else the live version's.",
    )
    promote: bool = Field(False, description="Make it live. Needs the scope `admin`.")

    @field_validator("classes")
    @classmethod
    def _split_classes(cls, classes: list[str] | None) -> list[str] | None:
        return classes[0].split(",") if classes and len(classes) == 1 else classes


def store_import(content: bytes, query: ImportQuery) -> ModelDetail:
    imported = import_model(content, query.classes, ImportOptions(query.missing, query.category_columns))
    with begin_read_transaction() as connection:
        model = _set_target_name(connection, imported.model, query)
        decision = _resolve_import_decision(connection, imported, query)
    rule = decision.build_rule(model.schema)
    warnings = [*imported.warnings, *decision.warnings]
    if rule.threshold is not None and query.threshold is None and model.threshold is None:
        warnings.append(
            f"The threshold {rule.threshold:g} for {format_value(decision.positive_class)} is inherited from the live "
            "version. To predict the most probable class, import the file with threshold=null."
        )
    model = replace(model, threshold=rule.threshold, positive_class_index=rule.positive_class_index)
    draft = PendingVersion(model, VersionMetadata(warnings=warnings))
    with begin_write_transaction() as connection:
        version, publishing_warnings = draft.publish(connection, query.name, query.promote)
        aliases = queries.list_aliases_by_version(connection, [version.id])[version.id]
    return ModelDetail.from_version(version, aliases, warnings=[*warnings, *publishing_warnings])


def _set_target_name(connection: Connection, model: Model, query: ImportQuery) -> Model:
    schema, target = model.schema, query.target and normalize_name(query.target)
    if target is None and schema.target == UNNAMED_TARGET:
        previous = queries.find_version(connection, ModelReference(query.name, None, LATEST))
        target = previous.target if previous else None
    if not target or target == schema.target:
        return model
    if target in (column.name for column in schema.columns):
        raise InvalidInputError(
            f"The target {format_value(target)} is also a feature of the model. Set another `target` or `name`."
        )
    return replace(model, schema=replace(schema, target=target))


def _resolve_import_decision(connection: Connection, imported: ImportedModel, query: ImportQuery) -> Decision:
    model = imported.model
    requested: dict[str, object] = {"positive_class": query.positive_class}
    if query.threshold is not None:
        requested["threshold"] = None if query.threshold == "null" else query.threshold
    if imported.format == "native":
        fallback = Decision(model.positive_class, model.threshold)
    else:
        fallback = Decision(choose_default_positive_class(model.schema.classes))
    return resolve_decision(connection, query.name, model.schema, requested, fallback)
