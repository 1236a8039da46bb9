"""Moving aliases, without breaking the clients that call them."""

from sqlalchemy import Connection, select

from service.database.connection import build_upsert
from service.database.tables import aliases, models
from service.models.description import VersionDescription
from service.models.references import ModelReference
from service.models.repository import ModelVersion, find_version
from service.tables.formatting import format_names


def lock_name(connection: Connection, name: str) -> None:
    """Lock the model's name, so that changes to its versions and aliases are serialized."""
    connection.execute(select(models).filter_by(name=name).with_for_update())


def set_alias(connection: Connection, alias: str, version: ModelVersion) -> None:
    row = build_upsert(aliases).values(name=version.name, alias=alias, version_id=version.id)
    connection.execute(
        row.on_conflict_do_update(index_elements=["name", "alias"], set_={"version_id": version.id})
    )


def describe_breaking_change(
    connection: Connection, name: str, alias: str, new: VersionDescription
) -> str | None:
    """Return, as a verb phrase, how a version with the description `new` would break the alias's callers."""
    current = find_version(connection, ModelReference(name, None, alias))
    if current is None:
        return None
    before, after = current.description.input_types, new.input_types
    if added := [column for column in after if column not in before]:
        return f"needs columns that {current.ref} does not: {format_names(added, 20)}"
    if retyped := [column for column in after if after[column] != before[column]]:
        return f"reads columns as other types than {current.ref} does: {format_names(retyped, 20)}"
    # A V2 tensor of rows identifies its columns by position.
    if list(after) != (expected := [column for column in before if column in after]):
        moved = [column for column, other in zip(after, expected, strict=True) if column != other]
        return f"takes columns in another order than {current.ref}: {format_names(moved, 20)}"
    # By their text, since True == 1.
    if repr(list(new.classes)) != repr(current.description.classes):
        return f"has other classes than {current.ref}"
    return None
