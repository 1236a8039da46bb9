"""Trial records and their storage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Status = Literal["running", "succeeded", "pruned", "failed"]
# A value for each searched parameter, by its path.
TrialParams = Mapping[str, Any]


@dataclass(frozen=True)
class TrialRecord:
    number: int
    status: Status = "running"
    # Empty until they have been chosen.
    params: TrialParams = field(default_factory=dict)
    # The metric after each completed pruning step; None where that is undefined.
    scores: Sequence[float | None] = ()
    seconds: float = 0.0
    error: str | None = None
    # In boosting with early stopping, the round that was best over its folds.
    rounds: int | None = None
    # About how long one model with these parameters takes to train.
    fit_seconds: float = 0.0

    @property
    def score(self) -> float | None:
        return self.scores[-1] if self.scores else None


class TrialStorage(Protocol):
    """The trials of one search. Several workers may share one storage."""

    def list_trials(self) -> list[TrialRecord]:
        """Return all trials, ordered by number."""

    def claim_trial(self, max_trials: int) -> TrialRecord | None:
        """Claim an abandoned trial, or a new one if there are fewer than `max_trials`. Otherwise return None."""

    def save_trial(self, trial: TrialRecord) -> None: ...


class InMemoryTrialStorage:
    """Storage for a search with one worker."""

    def __init__(self) -> None:
        self._trials: list[TrialRecord] = []

    def list_trials(self) -> list[TrialRecord]:
        return list(self._trials)

    def claim_trial(self, max_trials: int) -> TrialRecord | None:
        if len(self._trials) >= max_trials:
            return None
        self._trials.append(TrialRecord(len(self._trials)))
        return self._trials[-1]

    def save_trial(self, trial: TrialRecord) -> None:
        self._trials[trial.number] = trial
