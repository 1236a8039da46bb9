"""Running a search's trials, and training the final model with the best parameters."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from time import monotonic
from typing import Any

from engine.errors import EngineError, InvalidParameterError, TrainingFailedError
from engine.learners.context import Context
from engine.learners.registry import LearnerConfig, check_labels
from engine.training.pipeline import TrainingResult, train
from engine.tuning.budget import SearchBudget
from engine.tuning.distributions import to_json_key
from engine.tuning.evaluators import TrialEvaluator, TrialTimeoutError
from engine.tuning.plan import SearchPlan
from engine.tuning.suggester import TrialSuggester
from engine.tuning.trials import TrialRecord, TrialStorage

SEARCH_FRACTION = 0.95
# The expected remaining improvement of boosting, as a multiple of that from the last doubling of its rounds.
TREND_FACTOR = 1.5
TIMEOUT_MESSAGE = "The time ran out."


@dataclass(frozen=True)
class ResourceLimits:
    """The worker's limits, which override the request."""

    seconds: float = inf
    n_bytes: float = inf


@dataclass(frozen=True, eq=False)
class SearchResult:
    config: LearnerConfig
    trained: TrainingResult
    trials: list[TrialRecord]
    summary: dict[str, Any]


class HyperparameterSearch:
    """One worker's part of a search. `elapsed` is the seconds of the budget that are already spent."""

    def __init__(
        self,
        plan: SearchPlan,
        storage: TrialStorage,
        context: Context,
        limits: ResourceLimits | None = None,
        elapsed: float = 0.0,
    ) -> None:
        self._plan, self._storage, self._context = plan, storage, context
        self._limits = limits or ResourceLimits()
        self._metric, self._suggester = plan.metric, TrialSuggester(plan.space, plan.metric, context)
        self._budget = SearchBudget(
            min(plan.tune.seconds or inf, self._limits.seconds), elapsed, plan.final_fits
        )
        self._trials: list[TrialRecord] = []
        self._best_fit_seconds = self._fraction_done = 0.0

    def run_trials(self) -> None:
        """Run trials until none remains for this worker."""
        while True:
            self._refresh_trials()
            trial = self._storage.claim_trial(self._plan.tune.n_trials if self._has_time_for_trial() else 0)
            if trial is None:
                return
            if not trial.params:
                trial = replace(trial, params=self._suggester.suggest_params(trial.number, self._trials))
            self._storage.save_trial(trial)
            self._storage.save_trial(self._find_duplicate(trial) or self._run_trial(trial))

    def train_final_model(self) -> SearchResult:
        """Train the final model. The last worker calls this once every trial has finished."""
        plan, trials = self._plan, self._storage.list_trials()
        best = self._metric.find_best_trial(trials) or next((t for t in trials if t.status != "failed"), None)
        if best is None:
            raise TrainingFailedError(
                f"Every trial failed, {len(trials)} in all. The first said: {trials[0].error}"
            )
        config = plan.build_final_config(best)
        context = self._context.scale_progress(SEARCH_FRACTION, 1, with_curve=True)
        trained = train(config, plan.data, plan.validation, context, plan.requested_validation)
        self._add_warnings(trials, best)
        summary = {
            "metric": self._metric.name,
            "higher_is_better": self._metric.higher_is_better,
            "best_trial": best.number,
            "n_trials": len(trials),
        }
        return SearchResult(config, trained, trials, summary)

    @cached_property
    def _evaluator(self) -> TrialEvaluator:
        return self._plan.create_evaluator(self._context)

    def _run_trial(self, trial: TrialRecord) -> TrialRecord:
        start = monotonic()
        try:
            for latest in self._run_steps(trial):
                trial = latest
        except TrialTimeoutError:
            trial = replace(trial, status="pruned", error=TIMEOUT_MESSAGE)
        except EngineError as error:
            trial = replace(trial, status="failed", error=str(error), scores=())
        return replace(trial, seconds=monotonic() - start)

    def _run_steps(self, trial: TrialRecord) -> Iterator[TrialRecord]:
        """Yield the updated trial after each pruning step, and when it finishes."""
        previous = None
        for step in self._evaluator.evaluate_steps(
            self._resolve_trial(trial), replace(self._context, warnings=[]), self._check_timeout
        ):
            score = self._metric.compute_score(step.predictions, step.quantiles)
            latest = replace(
                trial, scores=[*trial.scores, score], rounds=step.rounds, fit_seconds=step.fit_seconds
            )
            if step.is_last and score is None:
                raise TrainingFailedError(f"The metric {self._metric.name} is undefined for its predictions.")
            trend = score
            if step.is_checkpoint:
                # Trials that improve slowly often end best, so pruning uses an extrapolated score.
                trend = (
                    None if score is None or previous is None else score + TREND_FACTOR * (score - previous)
                )
                previous = score
            if step.is_last or (trend is not None and self._should_prune(len(trial.scores), trend)):
                yield replace(latest, status="succeeded" if step.is_last else "pruned")
                return
            if not step.is_checkpoint:
                yield (trial := latest)

    def _resolve_trial(self, trial: TrialRecord) -> LearnerConfig:
        config = self._plan.space.build_config(trial.params)
        check_labels(config, self._plan.data)
        if (required := self._plan.estimate_memory(config)) > self._limits.n_bytes:
            raise InvalidParameterError(
                f"It needs about {required / 1e9:,.2f} GB of memory, and a worker has "
                f"{self._limits.n_bytes / 1e9:,.2f} GB. Search fewer or smaller estimators."
            )
        return config

    def _find_duplicate(self, trial: TrialRecord) -> TrialRecord | None:
        """Return a copy of the result of a finished trial with the same parameters, or None."""
        key = to_json_key(trial.params)
        for other in self._trials:
            if (
                other.status != "running"
                and other.params == trial.params
                and to_json_key(other.params) == key
            ):
                return replace(other, number=trial.number, seconds=0.0)
        return None

    def _should_prune(self, step: int, score: float) -> bool:
        """Return whether to prune. A grid is always scored in full, and nothing is pruned until a trial succeeds."""
        has_success = any(other.status == "succeeded" for other in self._trials)
        is_prunable = has_success and not self._plan.space.is_grid
        return is_prunable and self._metric.should_prune(step, score, self._trials)

    def _refresh_trials(self) -> None:
        self._trials = self._storage.list_trials()
        if best := self._metric.find_best_trial(self._trials):
            self._best_fit_seconds = best.fit_seconds
        n_finished = sum(trial.status != "running" for trial in self._trials)
        self._fraction_done = n_finished / self._plan.tune.n_trials
        self._report_progress()

    def _has_time_for_trial(self) -> bool:
        """Return whether to start a trial. After a timeout with no success, the final model gets the remaining time."""
        if any(trial.status == "succeeded" for trial in self._trials):
            return self._budget.get_remaining_seconds(self._best_fit_seconds) > 0
        return not any(trial.error == TIMEOUT_MESSAGE for trial in self._trials)

    def _check_timeout(self, fit_seconds: float) -> None:
        """Raise unless enough time remains to train the final model, from either the best trial or this one."""
        self._report_progress()
        if self._budget.get_remaining_seconds(max(fit_seconds, self._best_fit_seconds)) < 0:
            raise TrialTimeoutError

    def _report_progress(self) -> None:
        by_time = self._budget.elapsed / self._budget.seconds
        self._context.report(min(SEARCH_FRACTION, max(SEARCH_FRACTION * self._fraction_done, by_time)), None)

    def _add_warnings(self, trials: Sequence[TrialRecord], best: TrialRecord) -> None:
        tune, budget, warn = self._plan.tune, self._budget.seconds, self._context.warn
        if failed := [trial for trial in trials if trial.status == "failed"]:
            warn(
                f"{len(failed)} of {len(trials)} trials failed. Trial {failed[0].number} said: {failed[0].error}"
            )
        n_finished = sum(trial.error != TIMEOUT_MESSAGE for trial in trials)
        if best.status != "succeeded":
            caveat = "" if best.rounds is None else ", which may have needed more rounds"
            warn(
                f"No trial could finish in {budget:g} s, so nothing was compared. The model has the "
                f"parameters of trial {best.number}{caveat}. Give `tune` more 'seconds'."
            )
        elif n_finished < tune.n_trials and (tune.trials or tune.grid or not tune.seconds):
            warn(f"The time ran out after {n_finished} of {tune.n_trials} trials.")
        if self._plan.validation.method == "none" and self._plan.has_requested_metrics:
            warn(
                "There are too few rows or groups to hide some from the search, so the model has no metrics."
            )
        if (elapsed := self._budget.elapsed) > budget:
            warn(
                f"With the final model's training, the search took {elapsed:.1f} s of the {budget:g} s given."
            )
