"""Listing and deleting versions, and moving aliases."""

from typing import Annotated

from fastapi import Query

from engine.errors import InvalidModelError
from service.api.dependencies import Paging, Ref
from service.api.routing import create_router, require_scope
from service.core.callers import Caller, current_caller
from service.core.errors import ConflictError, InvalidInputError
from service.core.pagination import Page
from service.core.schemas import Name
from service.database.connection import begin_read_transaction, begin_write_transaction
from service.database.sqlite_file import begin_delete_transaction
from service.models import repository
from service.models.aliases import describe_breaking_change, lock_name, set_alias
from service.models.references import LATEST, parse_reference
from service.models.schemas import Alias, AliasMove, ModelDetail, ModelSummary
from service.predictions.resolver import model_resolver

router = create_router("/v1/models", "Models")


@router.get("", dependencies=[require_scope("train")])
def list_models(
    page: Paging,
    name: Annotated[str | None, Query(description="Only this model's versions.")] = None,
    dataset: Annotated[str | None, Query(description="Only those trained on the dataset of this id.")] = None,
) -> Page[ModelSummary]:
    """List models.

    Every version, newest first.
    """
    with begin_read_transaction() as connection:
        found = repository.fetch_version_page(connection, page, name, dataset)
        aliases = repository.list_aliases_by_version(connection, [version.id for version in found.items])
    items = [ModelSummary.from_version(version, aliases[version.id]) for version in found.items]
    return Page(items=items, next=found.next)


@router.get("/{ref}", dependencies=[require_scope("predict")])
def get_model(ref: Ref) -> ModelDetail:
    """Describe a model.

    A `predict` key is shown names, types and classes, but no category values, members, parameters or metrics.
    """
    with begin_read_transaction() as connection:
        version = repository.get_version(connection, ref)
        version_aliases = repository.list_aliases_by_version(connection, [version.id])[version.id]
    detail, caller = ModelDetail.from_version(version, version_aliases), current_caller.get()
    return detail.redact_training_details() if caller and caller.scope == "predict" else detail


@router.delete("/{ref}", status_code=204, dependencies=[require_scope("admin")])
def delete_model(ref: Ref) -> None:
    """Delete a version.

    Deletes one version, unless an alias points at it. Its number is never used again.

    409: An alias points at it, or the reference is `name@latest` and the name has other versions.
    """
    reference = parse_reference(ref)
    with begin_delete_transaction() as connection:
        lock_name(connection, reference.name)
        version = repository.get_version(connection, ref)
        for alias in repository.list_aliases_by_version(connection, [version.id])[version.id]:
            raise ConflictError(
                f"The alias {alias!r} points at {version.ref}. Move it first, or remove it: "
                f"DELETE /v1/models/{version.name}/aliases/{alias}."
            )
        if reference.version is None and repository.has_other_versions(connection, version):
            raise ConflictError(
                f"{ref!r} would mean another version if a proxy or client retried this request. "
                f"Delete by number: DELETE /v1/models/{version.ref}."
            )
        repository.delete_version(connection, version)
    model_resolver.refresh_model(version.name)


@router.get("/{name}/aliases", dependencies=[require_scope("train")])
def list_aliases(name: Name, page: Paging) -> Page[Alias]:
    """List a model's aliases."""
    with begin_read_transaction() as connection:
        repository.get_version(connection, f"{name}@{LATEST}")
        rows = repository.list_aliases(connection, name)
    indices, cursor = page.get_index_range(len(rows))
    return Page(items=[_build_alias(name, *rows[index]) for index in indices], next=cursor)


@router.put("/{name}/aliases/{alias}", dependencies=[require_scope("admin")])
def move_alias(name: Name, alias: Name, move: AliasMove) -> Alias:
    """Point an alias at a version.

    Creates or moves an alias. The version is loaded first, and rejected if it is damaged.

    Every replica follows within a second, plus the time to load it.

    404: There is no such `version`.
    409: The version cannot be loaded, or would break the alias's callers and `force` is not set.
    """
    _reject_built_in_alias(alias)
    ref = f"{name}:{move.version}"
    with begin_read_transaction() as connection:
        repository.get_version(connection, ref)
    try:
        model_resolver.preload_version(name, move.version)
    except InvalidModelError as error:
        raise ConflictError(f"{ref} cannot be loaded, so the alias stays where it is. {error}") from error
    with begin_write_transaction() as connection:
        lock_name(connection, name)
        version = repository.get_version(connection, ref)
        if not move.force and (
            change := describe_breaking_change(connection, name, alias, version.description)
        ):
            raise ConflictError(f'{ref} {change}. If the callers are ready for that, send "force": true.')
        set_alias(connection, alias, version)
    model_resolver.refresh_model(name)
    return _build_alias(name, alias, move.version, version.uploader)


@router.delete("/{name}/aliases/{alias}", status_code=204, dependencies=[require_scope("admin")])
def delete_alias(name: Name, alias: Name) -> None:
    """Delete an alias.

    Without `live`, the bare name resolves to no version, and the last version can be deleted.
    """
    _reject_built_in_alias(alias)
    with begin_write_transaction() as connection:
        lock_name(connection, name)
        repository.get_version(connection, f"{name}@{alias}")
        repository.delete_alias(connection, name, alias)
    model_resolver.refresh_model(name)


def _build_alias(name: str, alias: str, version: int, uploader: Caller | None) -> Alias:
    return Alias(name=name, alias=alias, version=version, model=f"{name}:{version}", uploader=uploader)


def _reject_built_in_alias(alias: str) -> None:
    if alias == LATEST:
        raise InvalidInputError(
            f"The alias {LATEST!r} is built in, and always means the newest version. Use another."
        )
