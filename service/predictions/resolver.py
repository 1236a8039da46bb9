"""Resolution of model references to loaded versions. A background refresh keeps requests off the database."""

import asyncio
import logging
import threading
from concurrent.futures import Future, wait
from time import monotonic

from service.core.errors import ConflictError
from service.predictions import repository
from service.predictions.cache import ModelCache, ModelCacheKey
from service.predictions.executor import BoundedExecutor
from service.predictions.loaded_model import LoadedModel

ALIAS_REFRESH_INTERVAL_SECONDS = 0.25
FAILED_LOAD_RETRY_SECONDS = 30
LOOKUP_THREADS = 4
MAX_OPEN_LOOKUPS = 1024

log = logging.getLogger(__name__)


class ModelResolver:
    def __init__(self) -> None:
        self._cache = ModelCache(repository.load_for_serving)
        # The version serving each reference in use. After an alias moves, it changes once the new one loads.
        self._targets: dict[str, ModelCacheKey] = {}
        # The version of every reference to a loaded model's name, as of the last database read.
        self._known: dict[str, ModelCacheKey] = {}
        self._retry_times: dict[ModelCacheKey, float] = {}
        self._n_changes = 0
        # Serializes refreshes, so that a slow read cannot overwrite the result of a later one.
        self._refresh_lock = threading.Lock()
        self._lookup_pool = BoundedExecutor("looking up models", LOOKUP_THREADS, MAX_OPEN_LOOKUPS)

    def find_loaded(self, reference: str) -> LoadedModel | None:
        """Return the loaded version for `reference` without blocking, or None."""
        key = self._targets.get(reference)
        return self._cache.models.get(key) if key else None

    async def get_model(self, reference: str) -> LoadedModel:
        """Return the version for `reference`, resolving and loading it if necessary."""
        if loaded_model := self.find_loaded(reference):
            return loaded_model
        if (key := self._known.get(reference)) and (loaded_model := self._cache.models.get(key)):
            self._targets[reference] = key
            return loaded_model
        n_changes = self._n_changes
        with self._lookup_pool.limiter:
            key = await self._lookup_pool.run(lambda: repository.resolve_model_key(reference))
        loading = self._cache.submit_load(key)
        if n_changes == self._n_changes:
            self._targets[reference] = self._known[str(key)] = key
        return await asyncio.wrap_future(loading)

    def preload_version(self, name: str, version: int) -> None:
        """Load a version before it receives traffic, or raise if it cannot be loaded.

        It is read from the database even if it is cached here, since other replicas will have to read it.
        """
        key = ModelCacheKey(name, version)
        self._cache.add_model(key, repository.load_for_serving(key))

    def refresh_model(self, name: str) -> None:
        """Apply a change to the versions or aliases of model `name`. Return once this process serves it."""
        self._n_changes += 1
        if any(key.name == name for key in self._cache.get_keys()):
            loads = [load for key, load in self.refresh_references().items() if key.name == name]
            if loads:
                wait(loads)
                self.refresh_references()

    def refresh_references(self) -> dict[ModelCacheKey, Future[LoadedModel]]:
        """Resolve the references in use again. Return the loads that any of them is still waiting for."""
        with self._refresh_lock:
            targets, cached = dict(self._targets), self._cache.get_keys()
            known = self._known = repository.resolve_references(cached) if cached else {}
            now, loads = monotonic(), {}
            self._retry_times = {key: end for key, end in list(self._retry_times.items()) if end > now}
            for reference, key in targets.items():
                target = known.get(reference)
                if target is None or key not in cached:
                    del self._targets[reference]
                elif target == key:
                    continue
                elif target in self._cache.models:
                    self._targets[reference] = target
                elif target not in self._retry_times:
                    loads[target] = self._start_load(target)
            deleted = {key for key in cached if str(key) not in known}
            self._cache.evict_models(obsolete=deleted.difference(list(self._targets.values())))
            return loads

    def _start_load(self, key: ModelCacheKey) -> Future[LoadedModel]:
        def record_failure(load: Future[LoadedModel]) -> None:
            if isinstance(error := load.exception(), ConflictError) and key not in self._retry_times:
                self._retry_times[key] = monotonic() + FAILED_LOAD_RETRY_SECONDS
                log.error("%s The previous version continues to serve requests.", error)

        load = self._cache.submit_load(key)
        load.add_done_callback(record_failure)
        return load


model_resolver = ModelResolver()
