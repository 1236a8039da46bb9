"""Per-replica resource limits for predictions."""

from functools import cache

from pydantic import Field, PositiveFloat, PositiveInt

from service.core.resources import count_usable_cpus, get_usable_memory
from service.core.settings import EnvironmentSettings


class PredictionLimits(EnvironmentSettings):
    model_cache_bytes: PositiveInt = Field(default_factory=lambda: get_usable_memory() // 4)
    model_cache_count: PositiveInt = 1000
    # More than the CPU count, so that a long batch on each CPU does not block short ones.
    prediction_threads: PositiveInt = Field(default_factory=lambda: count_usable_cpus() + 2)
    # These count only the requests that are too large to handle on the event loop.
    max_open_predictions: PositiveInt = 128
    max_open_prediction_files: PositiveInt = 8
    prediction_wait_seconds: PositiveFloat = 10
    max_prediction_bytes: PositiveInt = 32 * 2**20
    max_prediction_file_bytes: PositiveInt = 2**30
    max_reply_bytes: PositiveInt = 4 * 2**30
    max_tensor_reply_bytes: PositiveInt = 128 * 2**20
    # Rows times estimators, for votes and contributions.
    max_votes: PositiveInt = 5_000_000
    # Applies to an estimate made in advance. SHAP visits every node, so cost depends on tree size too.
    max_contribution_seconds: PositiveFloat = 60


@cache
def get_limits() -> PredictionLimits:
    return PredictionLimits()
