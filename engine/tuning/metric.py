"""The objective metric, by which trials are compared and pruned."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from engine.errors import InvalidParameterError, suggest_name
from engine.learners.registry import LearnerConfig
from engine.losses.registry import LOSSES
from engine.metrics.metric_set import LOWER_IS_BETTER, MetricSet, get_deviance_power, to_finite_or_none
from engine.metrics.predictions import LabeledPredictions
from engine.model.decision import DecisionRule
from engine.model.ensemble import find_median_output
from engine.model.schema import Schema
from engine.tuning.trials import TrialRecord

# A trial continues to its next step if it is in this best fraction of the trials that reached the same step.
KEEP_FRACTION = 0.3
MIN_OTHER_TRIALS = 2


@dataclass(frozen=True)
class ObjectiveMetric:
    name: str
    metric_set: MetricSet

    @classmethod
    def from_config(
        cls, name: str | None, untuned: LearnerConfig, schema: Schema, rule: DecisionRule
    ) -> Self:
        """Use the metric set of the untuned model, so that trials with different losses are comparable."""
        params = untuned.params.model_dump()
        loss = LOSSES.get(params["loss"]) if untuned.algorithm == "gradient_boosting" else None
        is_rate = schema.exposure or (loss and loss.link == "exp")
        power = get_deviance_power(params) if is_rate else None
        quantiles = tuple(params.get("quantiles") or ())
        metric_set = MetricSet(schema.task, quantiles, power, rule.threshold, rule.positive_class_index)
        if name is not None and name not in metric_set.metric_names:
            raise InvalidParameterError(
                f"In tune.metric: this {schema.task} model has no metric '{name:.80}'. "
                + suggest_name(name, metric_set.metric_names)
            )
        return cls(name or metric_set.main_metric, metric_set)

    @property
    def higher_is_better(self) -> bool:
        return self.name not in LOWER_IS_BETTER

    def compute_score(self, labeled: LabeledPredictions, quantiles: tuple[float, ...]) -> float | None:
        """Return the score, or None if it is undefined. `quantiles` are those of the trial's model."""
        if quantiles != self.metric_set.quantiles:
            labeled = replace(labeled, outputs=labeled.outputs[:, [find_median_output(quantiles)]])
        if self.name == self.metric_set.main_metric and not self.higher_is_better:
            return to_finite_or_none(self.metric_set.compute_loss(labeled))
        score: float | None = self.metric_set.compute_metrics(labeled)[self.name]
        return score

    def to_loss(self, score: float | None) -> float:
        """Return `score`, oriented so that lower is better."""
        return math.inf if score is None else -score if self.higher_is_better else score

    def find_best_trial(self, trials: Sequence[TrialRecord]) -> TrialRecord | None:
        """Return the best trial, or the one with the most steps if none succeeded. The earliest wins a tie."""
        candidates = [trial for trial in trials if trial.score is not None and trial.status != "failed"]
        return min(
            candidates,
            key=lambda trial: (trial.status != "succeeded", -len(trial.scores), self.to_loss(trial.score)),
            default=None,
        )

    def should_prune(self, step: int, score: float, trials: Sequence[TrialRecord]) -> bool:
        """Return True if `score` is outside the best `KEEP_FRACTION` of `trials` at the same pruning `step`."""
        losses = [self.to_loss(trial.scores[step]) for trial in trials if len(trial.scores) > step]
        n_better = sum(loss < self.to_loss(score) for loss in losses)
        return len(losses) >= MIN_OTHER_TRIALS and n_better > KEEP_FRACTION * (len(losses) + 2)
