"""Every table. A change here needs a revision in migrations/versions.

Every `content`, `header`, `description` and `result` is written and read through service.database.large_values.
"""

import secrets
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from service.database.size_limit import BoundedBinary, BoundedText

metadata = MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "ix": "%(table_name)s_%(column_0_N_name)s_index",
    }
)


def generate_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(10)}"


def get_utc_now() -> datetime:
    return datetime.now(UTC)


class UtcDateTime(TypeDecorator[datetime]):
    """A timestamp in UTC. SQLite stores no time zone, and PostgreSQL returns the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def _build_serial_column() -> Column[int]:
    """Return the insertion order, by which lists are paginated."""
    return Column("serial", Integer, primary_key=True)


def _build_created_column() -> Column[datetime]:
    return Column("created", UtcDateTime, nullable=False, default=get_utc_now)


def _build_parent_key(name: str, parent_column: str) -> Column[int]:
    return Column(name, ForeignKey(parent_column, ondelete="CASCADE"), primary_key=True)


def _build_caller_column(name: str) -> Column[Any]:
    """A `Caller`, copied so that it outlives its key. Null in rows from revision 0001."""
    return Column(name, JSON(none_as_null=True))


datasets = Table(
    "datasets",
    metadata,
    _build_serial_column(),
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, index=True),
    Column("n_rows", BigInteger, nullable=False),
    _build_created_column(),
    # Columns, profile, warnings, and how the file was read.
    Column("description", JSON, nullable=False),
    _build_caller_column("uploader"),
)

dataset_chunks = Table(
    "dataset_chunks",
    metadata,
    _build_parent_key("dataset_id", "datasets.id"),
    Column("position", Integer, primary_key=True),
    Column("n_rows", Integer, nullable=False),
    Column("content", BoundedBinary, nullable=False),  # Parquet
)

# A name's row outlives its versions, so that no number is used twice. Writers to a name lock it first.
models = Table(
    "models",
    metadata,
    Column("name", Text, primary_key=True),
    Column("last_version", Integer, nullable=False),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", ForeignKey("models.name"), nullable=False),
    Column("version", Integer, nullable=False),
    # Not foreign keys: a model outlives its job and its dataset.
    Column("job_id", Text, unique=True),
    Column("dataset_id", Text, index=True),
    Column("algorithm", BoundedText, nullable=False),
    Column("task", Text, nullable=False),
    Column("target", BoundedText, nullable=False),
    Column("n_estimators", Integer, nullable=False),
    Column("n_bytes", BigInteger, nullable=False),
    Column("format_version", Integer, nullable=False),
    _build_created_column(),
    # Classes, columns, parameters, metrics, warnings, and the request that trained it.
    Column("description", JSON, nullable=False),
    # The model without its estimators, in the native format.
    Column("header", BoundedBinary, nullable=False),
    # Of its dataset, or of the imported file.
    _build_caller_column("uploader"),
    UniqueConstraint("name", "version"),
    sqlite_autoincrement=True,
)

estimators = Table(
    "estimators",
    metadata,
    _build_parent_key("version_id", "versions.id"),
    Column("position", Integer, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("name", BoundedText),
    Column("weight", Double, nullable=False),
    Column("n_trees", Integer, nullable=False),
    Column("n_leaves", BigInteger, nullable=False),
    Column("facts", JSON, nullable=False),
    Column("content", BoundedBinary, nullable=False),
)

# Other data stored with a version, such as its out-of-sample predictions and its reports.
artifacts = Table(
    "artifacts",
    metadata,
    _build_parent_key("version_id", "versions.id"),
    Column("name", Text, primary_key=True),
    Column("content", BoundedBinary, nullable=False),
)

aliases = Table(
    "aliases",
    metadata,
    Column("name", ForeignKey("models.name"), primary_key=True),
    Column("alias", Text, primary_key=True),
    Column("version_id", ForeignKey("versions.id"), nullable=False, index=True),
)

jobs = Table(
    "jobs",
    metadata,
    _build_serial_column(),
    Column("id", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False, index=True),
    _build_caller_column("submitter"),
    # See service.jobs.idempotency.
    Column("idempotency_key", Text, unique=True),
    Column("request_digest", Text),
    # The request as it was sent, and the worker's plan, with names resolved to ids.
    Column("request", JSON, nullable=False),
    Column("plan", JSON, nullable=False),
    # Counts the starts. Only the newest attempt may write.
    Column("attempt", Integer, nullable=False, default=0),
    # Attempts that ended with their worker's death.
    Column("lost_attempts", Integer, nullable=False, default=0),
    Column("worker", Text),
    Column("stage", Text, nullable=False),
    Column("fraction", Double, nullable=False, default=0),
    Column("seconds_left", Double),
    Column("model", Text),
    Column("result", JSON(none_as_null=True)),
    Column("error", Text),
    Column("warnings", JSON, nullable=False),
    _build_created_column(),
    Column("started", UtcDateTime),
    Column("finished", UtcDateTime),
)

# The parts of a value that is too large for its column. Exactly one owner is set.
value_parts = Table(
    "value_parts",
    metadata,
    Column("value_id", Text, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("version_id", ForeignKey("versions.id", ondelete="CASCADE"), index=True),
    Column("dataset_id", ForeignKey("datasets.id", ondelete="CASCADE"), index=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    Column("content", BoundedBinary, nullable=False),
)

# The learning curve, in the batches in which it was reported. `position` counts the points to a batch's end.
curve_batches = Table(
    "curve_batches",
    metadata,
    _build_parent_key("job_id", "jobs.id"),
    Column("attempt", Integer, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("points", JSON, nullable=False),
)

# One worker's attempt at a search, under the id of its DBOS workflow. The row is deleted when the attempt ends.
shifts = Table(
    "shifts",
    metadata,
    _build_parent_key("job_id", "jobs.id"),
    Column("id", Text, primary_key=True),
    # Null while it waits in the queue.
    Column("worker", Text),
    # The number of workers that died during this attempt.
    Column("n_lost", Integer, nullable=False, default=0),
    # Whether it is training the final model.
    Column("is_last", Boolean, nullable=False, default=False),
)

trials = Table(
    "trials",
    metadata,
    _build_parent_key("job_id", "jobs.id"),
    Column("number", Integer, primary_key=True),
    Column("status", Text, nullable=False),
    # The search attempt that runs or ran it. A running trial with none can be claimed.
    Column("shift_id", Text),
    Column("started", UtcDateTime),
    # Its parameters, scores, seconds and error.
    Column("facts", JSON, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    # The `serve` that started it, if one did.
    Column("server", Text),
    # Seconds since 1970 by the database's clock, since machines' clocks differ.
    Column("heartbeat", Double, nullable=False),
    Column("memory", BigInteger, nullable=False),
)

keys = Table(
    "keys",
    metadata,
    _build_serial_column(),
    Column("id", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("scope", Text, nullable=False),
    Column("digest", BoundedBinary, nullable=False, unique=True),
    _build_created_column(),
)
