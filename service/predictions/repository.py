"""Database queries for model serving."""

from collections.abc import Collection
from functools import partial

from sqlalchemy import func, select, tuple_

from engine.metrics.predictions import LabeledPredictions
from engine.training import artifacts
from service.database.connection import begin_poll_transaction, begin_read_transaction
from service.database.tables import aliases, versions
from service.models import repository as model_repository
from service.models.references import LATEST, LIVE
from service.predictions.cache import ModelCacheKey
from service.predictions.loaded_model import LoadedModel
from service.predictions.plan import get_plan


def resolve_model_key(reference: str) -> ModelCacheKey:
    with begin_read_transaction() as connection:
        version = model_repository.get_version(connection, reference)
    return ModelCacheKey(version.name, version.version)


def load_for_serving(key: ModelCacheKey) -> LoadedModel:
    """Load a version and build its default plan, so that it is ready for its first request."""
    with begin_read_transaction() as connection:
        version = model_repository.get_version(connection, str(key))
        model = model_repository.load_model(connection, version)
    loaded_model = LoadedModel(*key, model, partial(_read_out_of_sample, version))
    get_plan(loaded_model, b"")
    return loaded_model


def _read_out_of_sample(version: model_repository.ModelVersion) -> LabeledPredictions | None:
    with begin_read_transaction() as connection:
        artifact = model_repository.read_artifact(connection, version, artifacts.OUT_OF_SAMPLE)
    return None if artifact is None else artifacts.read_out_of_sample(artifact)


def resolve_references(keys: Collection[ModelCacheKey]) -> dict[str, ModelCacheKey]:
    """Map each alias of these models, and each of these versions that still exists, to its version."""
    name, version = versions.c.name, versions.c.version
    has_name = name.in_({key.name for key in keys})
    with begin_poll_transaction() as connection:
        existing = connection.execute(select(name, version).where(tuple_(name, version).in_(keys))).all()
        latest = connection.execute(select(name, func.max(version)).where(has_name).group_by(name)).all()
        aliased = connection.execute(
            select(aliases.c.alias, name, version).join_from(aliases, versions).where(has_name)
        ).all()
    known = {str(ModelCacheKey(*row)): ModelCacheKey(*row) for row in existing}
    for alias, *key in [*aliased, *((LATEST, *row) for row in latest)]:
        known[f"{key[0]}@{alias}"] = ModelCacheKey(*key)
        if alias == LIVE:
            known[key[0]] = ModelCacheKey(*key)
    return known


def list_version_numbers(name: str) -> list[int]:
    with begin_read_transaction() as connection:
        return list(connection.scalars(select(versions.c.version).filter_by(name=name).order_by("version")))
