"""An LRU cache of loaded model versions, bounded by size and count."""

import logging
import threading
from collections.abc import Callable, Set
from concurrent.futures import Future, ThreadPoolExecutor
from time import perf_counter
from typing import NamedTuple

from service.predictions.limits import get_limits
from service.predictions.loaded_model import LoadedModel
from service.predictions.metrics import LOADED_BYTES, LOADED_MODELS

# More than one, so that loading a large model does not block other loads.
LOADING_THREADS = 4

log = logging.getLogger(__name__)


class ModelCacheKey(NamedTuple):
    name: str
    version: int

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


class ModelCache:
    """Thread-safe. `models` may be read without a lock."""

    def __init__(self, load_model: Callable[[ModelCacheKey], LoadedModel]) -> None:
        self.models: dict[ModelCacheKey, LoadedModel] = {}
        self._load_model = load_model
        self._loads: dict[ModelCacheKey, Future[LoadedModel]] = {}
        self._threads = ThreadPoolExecutor(LOADING_THREADS, "loading")
        self._lock = threading.RLock()

    def get_keys(self) -> set[ModelCacheKey]:
        """Return the keys of the versions that are loaded or loading."""
        with self._lock:
            return {*self.models, *self._loads}

    def submit_load(self, key: ModelCacheKey) -> Future[LoadedModel]:
        """Return a future of the loaded version. Concurrent callers share one load."""
        with self._lock:
            if key in self.models:
                future = Future[LoadedModel]()
                future.set_result(self.models[key])
                return future
            if key not in self._loads:
                self._loads[key] = self._threads.submit(self._load_and_add, key)
            return self._loads[key]

    def add_model(self, key: ModelCacheKey, loaded_model: LoadedModel) -> LoadedModel:
        with self._lock:
            loaded_model = self.models.setdefault(key, loaded_model)
            loaded_model.last_used = perf_counter()
            self.evict_models()
        if loaded_model.nbytes > get_limits().model_cache_bytes:
            log.warning("%s is larger than TREEVOTE_MODEL_CACHE_BYTES, so no other model fits beside it", key)
        return loaded_model

    def evict_models(self, obsolete: Set[ModelCacheKey] = frozenset()) -> None:
        """Evict `obsolete` versions, then the least recently used until the cache is within its limits.

        The most recently used stays, however large. A request in progress keeps its evicted model alive.
        """
        with self._lock:
            for key in obsolete & self.models.keys():
                self._evict_model(key)
            sizes = {key: loaded_model.nbytes for key, loaded_model in self.models.items()}
            total = sum(sizes.values())
            for key in sorted(sizes, key=lambda key: self.models[key].last_used)[:-1]:
                if (
                    total <= get_limits().model_cache_bytes
                    and len(self.models) <= get_limits().model_cache_count
                ):
                    break
                total -= sizes[key]
                self._evict_model(key)
            LOADED_MODELS.set(len(self.models))
            LOADED_BYTES.set(total)

    def _evict_model(self, key: ModelCacheKey) -> None:
        # Plans reference their model, and the cycle would hold its memory until the next GC pass.
        self.models.pop(key).plans = {}

    def _load_and_add(self, key: ModelCacheKey) -> LoadedModel:
        try:
            return self.add_model(key, self._load_model(key))
        finally:
            with self._lock:
                del self._loads[key]
