"""Queries for stored versions, their estimators and their artifacts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from functools import partial
from typing import Any, Self

from sqlalchemy import ColumnElement, Connection, RowMapping, delete, select

from engine.errors import InvalidModelError
from engine.formats import native
from engine.model.ensemble import Estimator, Model
from service.core.callers import Caller
from service.core.errors import ConflictError, NotFoundError, suggest_similar_name
from service.core.pagination import Page, PageRequest
from service.database.connection import BINARY_RESULTS, build_upsert
from service.database.large_values import ValueSplitter, join_bytes, join_json
from service.database.tables import aliases, artifacts, estimators, versions
from service.models.description import VersionDescription
from service.models.references import LATEST, ModelReference, parse_reference

MAX_SUGGESTION_CANDIDATES = 1000


@dataclass(frozen=True)
class ModelVersion:
    """A version's row, without the model."""

    id: int
    name: str
    version: int
    job_id: str | None
    dataset_id: str | None
    algorithm: str
    task: str
    target: str
    n_estimators: int
    n_bytes: int
    created: datetime
    description: VersionDescription
    uploader: Caller | None

    @classmethod
    def from_row(cls, connection: Connection, row: RowMapping) -> Self:
        """`row` is from SELECT_VERSIONS."""
        decoded = {
            "description": VersionDescription.from_stored(join_json(connection, row["description"])),
            "uploader": row["uploader"] and Caller.model_validate(row["uploader"]),
        }
        return cls(**{**row, **decoded})

    @property
    def ref(self) -> str:
        return f"{self.name}:{self.version}"


SELECT_VERSIONS = select(*(versions.c[field.name] for field in fields(ModelVersion)))


def list_versions(
    connection: Connection, condition: ColumnElement[bool], limit: int | None = None
) -> list[ModelVersion]:
    """Return the versions that meet `condition`, newest first."""
    query = SELECT_VERSIONS.where(condition).order_by(versions.c.id.desc()).limit(limit)
    return [ModelVersion.from_row(connection, row) for row in connection.execute(query).mappings().all()]


def fetch_version_page(
    connection: Connection, page: PageRequest, name: str | None, dataset_id: str | None
) -> Page[ModelVersion]:
    query = SELECT_VERSIONS if name is None else SELECT_VERSIONS.where(versions.c.name == name)
    if dataset_id is not None:
        query = query.where(versions.c.dataset_id == dataset_id)
    return page.fetch_newest_first(
        connection, query, versions.c.id, partial(ModelVersion.from_row, connection)
    )


def has_other_versions(connection: Connection, version: ModelVersion) -> bool:
    others = select(versions.c.id).where(versions.c.name == version.name, versions.c.id != version.id)
    return connection.scalar(others.limit(1)) is not None


def delete_version(connection: Connection, version: ModelVersion) -> None:
    connection.execute(delete(versions).filter_by(id=version.id))


def find_version(connection: Connection, reference: ModelReference) -> ModelVersion | None:
    condition = versions.c.name == reference.name
    if reference.version is not None:
        condition &= versions.c.version == reference.version
    elif reference.alias != LATEST:
        condition &= versions.c.id.in_(
            select(aliases.c.version_id).filter_by(name=reference.name, alias=reference.alias)
        )
    return next(iter(list_versions(connection, condition, limit=1)), None)


def get_version(connection: Connection, text: str) -> ModelVersion:
    reference = name, number, alias = parse_reference(text)
    if version := find_version(connection, reference):
        return version
    newest = find_version(connection, ModelReference(name, None, LATEST))
    if newest is None:
        names = connection.scalars(select(versions.c.name).distinct().limit(MAX_SUGGESTION_CANDIDATES))
        raise NotFoundError(f"There is no model {name[:200]!r}. {suggest_similar_name(name, names)}")
    if alias is None:
        raise NotFoundError(f"Model {name!r} has no version {number}. Its newest is {newest.ref}.")
    known = [*connection.scalars(select(aliases.c.alias).filter_by(name=name)), LATEST]
    raise NotFoundError(f"Model {name!r} has no alias {alias[:200]!r}. {suggest_similar_name(alias, known)}")


def list_aliases_by_version(
    connection: Connection, version_ids: Iterable[int]
) -> defaultdict[int, list[str]]:
    by_version = defaultdict(list)
    query = select(aliases).where(aliases.c.version_id.in_(version_ids)).order_by(aliases.c.alias)
    for row in connection.execute(query):
        by_version[row.version_id].append(row.alias)
    return by_version


def list_aliases(connection: Connection, name: str) -> Sequence[Sequence[Any]]:
    """Return each alias of `name` in order, with its version's number and uploader."""
    query = select(aliases.c.alias, versions.c.version, versions.c.uploader).join(versions)
    return connection.execute(query.where(aliases.c.name == name).order_by(aliases.c.alias)).all()


def delete_alias(connection: Connection, name: str, alias: str) -> None:
    connection.execute(delete(aliases).filter_by(name=name, alias=alias))


def list_estimator_rows(
    connection: Connection, version: ModelVersion, indices: range
) -> Sequence[RowMapping]:
    """Return the rows of the estimators at `indices`, without their content."""
    query = select(*(column for column in estimators.c if column.name != "content")).where(
        estimators.c.version_id == version.id, estimators.c.position.between(indices.start, indices.stop - 1)
    )
    return connection.execute(query.order_by(estimators.c.position)).mappings().all()


def load_model(connection: Connection, version: ModelVersion) -> Model:
    """Return the validated model. Raise ConflictError if it is damaged or has a later format."""
    query = select(estimators.c.content).filter_by(version_id=version.id).order_by(estimators.c.position)
    header = _read_header(connection, version)
    blobs = (
        join_bytes(connection, stored)
        for stored in connection.scalars(query, execution_options=BINARY_RESULTS)
    )
    with _convert_load_errors(version):
        return native.load_model(header, blobs)


def load_model_header(connection: Connection, version: ModelVersion) -> Model:
    """Return the model without its estimators."""
    with _convert_load_errors(version):
        return native.load_header(_read_header(connection, version)).model


def load_estimator(connection: Connection, version: ModelVersion, index: int) -> Estimator:
    query = select(estimators.c.content).filter_by(version_id=version.id, position=index)
    stored = connection.scalar(query, execution_options=BINARY_RESULTS) or b""
    with _convert_load_errors(version):
        return native.load_estimator(join_bytes(connection, stored))


def read_artifact(connection: Connection, version: ModelVersion, name: str) -> bytes | None:
    content: bytes | None = connection.scalar(
        select(artifacts.c.content).filter_by(version_id=version.id, name=name),
        execution_options=BINARY_RESULTS,
    )
    return content and join_bytes(connection, content)


def save_artifact(connection: Connection, version: ModelVersion, name: str, content: bytes) -> None:
    """Store an artifact, unless the version has one of that `name` or has been deleted."""
    if connection.scalar(select(versions.c.id).filter_by(id=version.id).with_for_update(read=True)):
        splitter = ValueSplitter()
        row = build_upsert(artifacts).values(
            version_id=version.id, name=name, content=splitter.split_bytes(content)
        )
        if connection.scalar(row.on_conflict_do_nothing().returning(artifacts.c.version_id)):
            splitter.insert_parts(connection, version_id=version.id)


def replace_artifact(connection: Connection, version: ModelVersion, name: str, content: bytes) -> None:
    connection.execute(delete(artifacts).filter_by(version_id=version.id, name=name))
    save_artifact(connection, version, name, content)


def _read_header(connection: Connection, version: ModelVersion) -> bytes:
    header: bytes | None = connection.scalar(
        select(versions.c.header).filter_by(id=version.id), execution_options=BINARY_RESULTS
    )
    if header is None:
        raise NotFoundError(f"Model {version.ref} has been deleted.")
    return join_bytes(connection, header)


@contextmanager
def _convert_load_errors(version: ModelVersion) -> Iterator[None]:
    try:
        yield
    except InvalidModelError as error:
        raise ConflictError(f"Model {version.ref} cannot be loaded. {error}") from error
