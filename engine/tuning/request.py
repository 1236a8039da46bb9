"""The `tune` field of a training request."""

import math
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

DEFAULT_TRIALS = 30
MAX_TRIALS = 1000
MAX_DIMENSIONS = 32


class Tune(BaseModel):
    """A search for the best parameters. Those in `params` stay fixed."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    trials: int | None = Field(
        None,
        ge=1,
        le=MAX_TRIALS,
        description=f"The maximum number of trials. By default {DEFAULT_TRIALS}, or as many as fit in `seconds`.",
    )
    seconds: float | None = Field(None, gt=0, description="A time budget for the search and the final model.")
    metric: str | None = Field(
        None, description="Any of the model's metrics. By default log_loss, rmse or ndcg, or the loss's own."
    )
    space: dict[str, Any] | None = Field(
        None,
        description="For each parameter to search, a range or a list of choices. By default the algorithm's own.",
        examples=[{"learning_rate": {"low": 0.01, "high": 0.3, "log": True}, "max_leaves": [8, 32]}],
    )
    grid: dict[str, Any] | None = Field(
        None,
        description=f"For each parameter, a list of values. Every combination is tried, up to {MAX_TRIALS:,}.",
        examples=[{"max_depth": [1, 2, 4, 8]}],
    )

    @model_validator(mode="after")
    def _validate_search(self) -> Self:
        if self.space is not None and self.grid is not None:
            raise ValueError("Give a 'space' to search or a 'grid' to try in full, not both.")
        for field, paths in (("space", self.space), ("grid", self.grid)):
            if paths is not None and not 1 <= len(paths) <= MAX_DIMENSIONS:
                raise ValueError(f"The {field} names {len(paths)} parameters. Name 1 to {MAX_DIMENSIONS}.")
        if self.grid is None:
            return self
        for name, values in self.grid.items():
            if not isinstance(values, list) or not values:
                raise ValueError(
                    f"In the grid, '{name:.80}' needs a list of values. For a range, use 'space' instead."
                )
        if self.n_trials > MAX_TRIALS:
            raise ValueError(
                f"The grid has {self.n_trials:,} combinations, and the limit is {MAX_TRIALS:,}. "
                "List fewer values, or search them as a 'space'."
            )
        if self.trials is not None and self.trials < self.n_trials:
            raise ValueError(
                f"The grid has {self.n_trials} combinations, and 'trials' is {self.trials}. "
                "Leave 'trials' out, or search the values as a 'space'."
            )
        return self

    @property
    def n_trials(self) -> int:
        """The number of trials, unless the time budget ends the search earlier."""
        if self.grid is not None:
            return math.prod(map(len, self.grid.values()))
        return self.trials or (DEFAULT_TRIALS if self.seconds is None else MAX_TRIALS)
