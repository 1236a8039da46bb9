"""Storing a model as a new version, atomically."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import Connection, insert, select

from engine.formats import native
from engine.formats.importers.common import UNNAMED_TARGET
from engine.model.baselines import Linear
from engine.model.ensemble import Estimator, Member, Model, contains_training_rows, iter_trees
from engine.model.schema import Schema
from service.core.callers import current_caller, dump_current_caller, get_restricted_caller
from service.core.errors import ConflictError
from service.database.connection import build_upsert
from service.database.large_values import ValueSplitter
from service.database.tables import artifacts, datasets, estimators, models, versions
from service.models.aliases import describe_breaking_change, set_alias
from service.models.description import describe_schema
from service.models.references import LATEST, LIVE, ModelReference
from service.models.repository import ModelVersion, find_version, list_versions


@dataclass(frozen=True)
class VersionMetadata:
    """A model's origin, parameters and metrics."""

    params: dict[str, Any] | None = None
    metrics: dict[str, Any] | None = None
    training_metrics: dict[str, Any] | None = None
    tuning: Mapping[str, Any] | None = None
    request: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()
    dataset_id: str | None = None
    job_id: str | None = None
    artifacts: Mapping[str, bytes] = field(default_factory=dict)
    # The version whose estimators it reuses, as a new threshold does.
    source_version: ModelVersion | None = None


class PendingVersion:
    """A model serialized to rows. Create it before the transaction, which then only writes."""

    def __init__(self, model: Model, metadata: VersionMetadata) -> None:
        self._schema, self._metadata = model.schema, metadata
        self._splitter = splitter = ValueSplitter()
        self._artifacts = {name: splitter.split_bytes(blob) for name, blob in metadata.artifacts.items()}
        header, blobs = native.dump_model(model)
        self._estimators = [
            {"position": index, "content": splitter.split_bytes(blob), **summarize_estimator(estimator)}
            for index, (estimator, blob) in enumerate(zip(model.ensemble.estimators, blobs, strict=True))
        ]
        self._description = replace(
            describe_schema(model.schema),
            positive_class=model.positive_class,
            threshold=model.threshold,
            stop_reason=model.ensemble.notes.get("stop_reason"),
            members=model.ensemble.notes.get("members"),
            holds_training_rows=contains_training_rows(model.ensemble),
            params=metadata.params,
            metrics=metadata.metrics,
            training_metrics=metadata.training_metrics,
            tuning=metadata.tuning,
            request=metadata.request,
            warnings=metadata.warnings,
        )
        self._row = {
            "job_id": metadata.job_id,
            "dataset_id": metadata.dataset_id,
            "algorithm": model.ensemble.algorithm,
            "task": model.schema.task,
            "target": model.schema.target,
            "n_estimators": len(blobs),
            "n_bytes": len(header) + sum(map(len, blobs)),
            "format_version": native.FORMAT_VERSION,
            "description": splitter.split_json(vars(self._description)),
            "header": splitter.split_bytes(header),
        }

    def publish(
        self, connection: Connection, name: str, promote: bool = False
    ) -> tuple[ModelVersion, list[str]]:
        """Return the new version, and warnings if it is not live or is live on another key's data."""
        number = _allocate_version_number(connection, name)
        newest = validate_target_and_task(connection, name, self._schema)
        uploader = self._find_uploader(connection)
        row = insert(versions).values(name=name, version=number, uploader=uploader, **self._row)
        version_id = connection.execute(row.returning(versions.c.id)).scalar_one()
        self._splitter.insert_parts(connection, version_id=version_id)
        if self._estimators:
            connection.execute(insert(estimators).values(version_id=version_id), self._estimators)
        for artifact, content in self._artifacts.items():
            connection.execute(
                insert(artifacts).values(version_id=version_id, name=artifact, content=content)
            )
        [version] = list_versions(connection, versions.c.id == version_id)
        change = describe_breaking_change(connection, name, LIVE, self._description)
        if promote and change and self._metadata.job_id is None:
            # A job keeps the version that it trained. It was checked in the same way when it was submitted.
            raise ConflictError(describe_rejected_promotion(change))
        # A name whose versions were deleted may still have callers, so only an admin puts it back in service.
        is_first = number == 1 or (newest is None and get_restricted_caller() is None)
        if is_first or (promote and not change):
            set_alias(connection, LIVE, version)
            if version.uploader in (None, current_caller.get()):
                return version, []
            return version, [f"{version.ref} is live, and its data was uploaded by {version.uploader}."]
        body = f'{{"version": {number}, "force": true}}' if change else f'{{"version": {number}}}'
        return version, [
            f"{version.ref} is not live{f', and {change}' if change else ''}. Call it as {version.ref}, "
            f"or make it live: PUT /v1/models/{name}/aliases/{LIVE} with {body}."
        ]

    def _find_uploader(self, connection: Connection) -> Mapping[str, Any] | None:
        """Return the key that uploaded the training dataset, or the imported file."""
        if source := self._metadata.source_version:
            return None if source.uploader is None else source.uploader.model_dump()
        if dataset_id := self._metadata.dataset_id:
            uploader: Mapping[str, Any] | None = connection.scalar(
                select(datasets.c.uploader).filter_by(id=dataset_id)
            )
            return uploader
        return dump_current_caller()


def describe_rejected_promotion(change: str) -> str:
    """`change` is a result of `describe_breaking_change`."""
    return (
        f"The new version {change}, so `promote` would break the callers of {LIVE!r}. Store it without "
        '`promote`, then move the alias with "force": true.'
    )


def validate_target_and_task(connection: Connection, name: str, schema: Schema) -> ModelVersion | None:
    """Raise if the name's newest version has another target or task, and return that version.

    Any target may follow an import that did not name its own.
    """
    newest = find_version(connection, ModelReference(name, None, LATEST))
    if newest is None:
        return None
    is_target_unnamed = newest.description.request is None and newest.target == UNNAMED_TARGET
    if newest.task != schema.task or (newest.target != schema.target and not is_target_unnamed):
        raise ConflictError(
            f"The model {name!r} is a {newest.task} of {newest.target!r}, and this is a {schema.task} of "
            f"{schema.target!r}. Give it another `name`."
        )
    return newest


def summarize_estimator(estimator: Estimator) -> dict[str, Any]:
    """Return the columns of the estimator's row other than its content."""
    body, trees = estimator.body, list(iter_trees(estimator))
    if isinstance(body, Member):
        kind = "member"
    elif isinstance(body, tuple):
        kind = "trees"
    else:
        kind = "linear" if isinstance(body, Linear) else "neighbors"
    return {
        "kind": kind,
        "name": body.name if isinstance(body, Member) else None,
        "weight": float(estimator.weight),
        "n_trees": len(trees),
        "n_leaves": sum(len(tree.leaves) for tree in trees),
        "facts": dict(estimator.facts),
    }


def _allocate_version_number(connection: Connection, name: str) -> int:
    """Increment the name's version counter, which also locks the name until the transaction ends."""
    statement = (
        build_upsert(models)
        .values(name=name, last_version=1)
        .on_conflict_do_update(index_elements=["name"], set_={"last_version": models.c.last_version + 1})
    )
    return int(connection.execute(statement.returning(models.c.last_version)).scalar_one())
