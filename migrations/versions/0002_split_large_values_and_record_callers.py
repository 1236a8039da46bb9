"""Store values above 64 MB in parts, and record which key made each dataset, version and job."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from typing import Any, cast

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

# The stored format of service.database.large_values at this revision.
MAX_VALUE_BYTES = 64_000_000
PART_BYTES = 16 * 2**20
REFERENCE_PREFIX = b"\0value_parts:"
REFERENCE_KEY = "$value_parts"

# Table: its key (the owner's id first), the owner's column in `value_parts`, and the columns to split.
SPLIT_COLUMNS = {
    "datasets": (["id"], "dataset_id", ["description"]),
    "dataset_chunks": (["dataset_id", "position"], "dataset_id", ["content"]),
    "versions": (["id"], "version_id", ["description", "header"]),
    "estimators": (["version_id", "position"], "version_id", ["content"]),
    "artifacts": (["version_id", "name"], "version_id", ["content"]),
    "jobs": (["id"], "job_id", ["result"]),
}
JSON_COLUMNS = {"description", "result"}


def upgrade() -> None:
    op.add_column("datasets", sa.Column("uploader", sa.JSON(none_as_null=True)))
    op.add_column("versions", sa.Column("uploader", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("submitter", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("request_digest", sa.Text()))
    owners = {"version_id": "versions.id", "dataset_id": "datasets.id", "job_id": "jobs.id"}
    value_parts = op.create_table(
        "value_parts",
        sa.Column("value_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Integer()),
        sa.Column("dataset_id", sa.Text()),
        sa.Column("job_id", sa.Text()),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("value_id", "position", name="value_parts_pkey"),
        *(
            sa.ForeignKeyConstraint([column], [owner], name=f"value_parts_{column}_fkey", ondelete="CASCADE")
            for column, owner in owners.items()
        ),
    )
    for column in owners:
        op.create_index(f"value_parts_{column}_index", "value_parts", [column])
    if not is_sqlite():
        op.execute("ALTER TABLE value_parts ALTER COLUMN content SET STORAGE EXTERNAL")
    for table in SPLIT_COLUMNS:
        split_table(table, value_parts)


def is_sqlite() -> bool:
    return op.get_context().dialect.name == "sqlite"


def split_table(table_name: str, value_parts: sa.Table) -> None:
    """Only one part at a time is in this process's memory."""
    key_names, owner_column, column_names = SPLIT_COLUMNS[table_name]
    table = sa.table(table_name, *map(sa.column, [*key_names, *column_names]))
    references: dict[tuple[Any, ...], dict[str, Any]] = {}
    for column in column_names:
        find_large_values = find_large_sqlite_values if is_sqlite() else find_large_postgresql_values
        for key, parts in find_large_values(table, key_names, column):
            value_id = f"value_{secrets.token_hex(10)}"
            for position, part in enumerate(parts):
                row = {"value_id": value_id, "position": position, owner_column: key[0], "content": part}
                op.get_bind().execute(sa.insert(value_parts), row)
            references.setdefault(key, {})[column] = (
                sa.literal_column(f"'{json.dumps({REFERENCE_KEY: value_id})}'")
                if column in JSON_COLUMNS
                else REFERENCE_PREFIX + value_id.encode()
            )
    # One UPDATE for each row, because SQLite loads the columns that an UPDATE leaves unchanged.
    for key, values in references.items():
        op.execute(sa.update(table).filter_by(**dict(zip(key_names, key, strict=True))).values(values))


def find_large_sqlite_values(
    table: sa.TableClause, key_names: list[str], column: str
) -> Iterator[tuple[tuple[Any, ...], Iterator[bytes]]]:
    """Yield each large value's key and parts. A blob handle reads text too, and never loads the whole value."""
    driver = cast(sqlite3.Connection, op.get_bind().connection.driver_connection)
    # `length` reads a blob's size from the row header, but would load a text.
    value = table.c[column]
    is_candidate = (
        sa.func.typeof(value) == "text" if column in JSON_COLUMNS else sa.func.length(value) > MAX_VALUE_BYTES
    )
    query = sa.select(sa.literal_column("rowid"), *table.c[*key_names]).where(is_candidate)
    for rowid, *key in op.get_bind().execute(query):
        with driver.blobopen(table.name, column, rowid, readonly=True) as blob:
            if len(blob) > MAX_VALUE_BYTES:
                yield tuple(key), (blob.read(PART_BYTES) for _ in range(0, len(blob), PART_BYTES))


def find_large_postgresql_values(
    table: sa.TableClause, key_names: list[str], column: str
) -> Iterator[tuple[tuple[Any, ...], Iterator[bytes]]]:
    """Yield each large value's key and parts."""
    value: sa.ColumnElement[Any] = table.c[column]
    if column in JSON_COLUMNS:
        value = sa.func.convert_to(sa.cast(value, sa.Text), "UTF8")

    def read_parts(key: list[Any], byte_count: int) -> Iterator[bytes]:
        for offset in range(0, byte_count, PART_BYTES):
            part = sa.select(sa.func.substr(value, offset + 1, PART_BYTES)).select_from(table)
            part = part.filter_by(**dict(zip(key_names, key, strict=True)))
            yield op.get_bind().execute(part, execution_options={"binary": True}).scalar_one()

    size = sa.func.octet_length(value)
    for byte_count, *key in op.get_bind().execute(
        sa.select(size, *table.c[*key_names]).where(size > MAX_VALUE_BYTES)
    ):
        yield tuple(key), read_parts(key, byte_count)
