"""The model cache, on real models but with no database behind it."""

import gc
import threading
import weakref

import pytest

from engine.errors import InvalidModelError
from service.predictions.cache import ModelCache, ModelCacheKey
from service.predictions.limits import get_limits
from service.predictions.loaded_model import LoadedModel
from service.predictions.plan import get_plan
from tests.service.predictions.support import make_constant_model


def load_model(key):
    """Build a model whose leaf count is `key.version`."""
    loaded_model = LoadedModel(*key, make_constant_model(0, n_leaves=key.version), lambda: None)
    get_plan(loaded_model, b"")
    return loaded_model


def test_cache_evicts_least_recently_used_over_byte_limit(monkeypatch):
    monkeypatch.setattr(
        get_limits(), "model_cache_bytes", int(3.5 * load_model(ModelCacheKey("a", 1000)).nbytes)
    )
    cache = ModelCache(load_model)

    def use_model(name, n_leaves=1000):
        cache.add_model(
            ModelCacheKey(name, n_leaves), cache.submit_load(ModelCacheKey(name, n_leaves)).result()
        )
        return "".join(sorted(key.name for key in cache.models))

    assert [use_model(name) for name in "abcad"] == ["a", "ab", "abc", "abc", "acd"]
    assert use_model("e", 2000) == "de"
    assert use_model("f", 9000) == "f"
    assert use_model("a") == "a"


def test_evicted_model_is_freed_without_garbage_collection():
    cache, key = ModelCache(load_model), ModelCacheKey("a", 1)
    get_plan(cache.add_model(key, load_model(key)), b"votes=true&contributions=true")
    alive = weakref.ref(cache.models[key].model)
    gc.disable()
    try:
        cache.evict_models(obsolete={key})
        assert alive() is None
    finally:
        gc.enable()


def test_slow_load_is_shared_and_does_not_block_others():
    release, reads = threading.Event(), []

    def read_slowly(key):
        reads.append(key.name)
        assert key.name != "slow" or release.wait(30)
        return load_model(key)

    cache = ModelCache(read_slowly)
    waiting = [cache.submit_load(ModelCacheKey("slow", 1)) for _ in range(10)]
    assert cache.submit_load(ModelCacheKey("quick", 1)).result(30).name == "quick"
    release.set()
    assert len({load.result(30) for load in waiting}) == 1
    assert sorted(reads) == ["quick", "slow"]


def test_failed_load_is_retried():
    errors = [InvalidModelError("broken")]

    def fail_once(key):
        if errors:
            raise errors.pop()
        return load_model(key)

    cache = ModelCache(fail_once)
    with pytest.raises(InvalidModelError):
        cache.submit_load(ModelCacheKey("a", 1)).result()
    assert cache.submit_load(ModelCacheKey("a", 1)).result().reference == "a:1"
