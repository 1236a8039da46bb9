"""The part of a search that can be resolved and validated from the labels, before any trial."""

import math
from collections.abc import Mapping
from typing import Any

from engine.data.training_set import TrainingSet
from engine.evaluation.validation import Validation
from engine.learners.context import Context
from engine.learners.registry import LearnerConfig, estimate_memory, resolve
from engine.model.decision import DecisionRule
from engine.tuning.boosting import BoostingEvaluator
from engine.tuning.evaluators import CrossValidationEvaluator, OutOfBagEvaluator, TrialEvaluator
from engine.tuning.folds import build_search_splits, choose_final_validation, select_search_rows
from engine.tuning.metric import ObjectiveMetric
from engine.tuning.request import Tune
from engine.tuning.space import SearchSpace
from engine.tuning.trials import TrialRecord

STOPPING_PARAMS = ("n_estimators", "early_stopping_rounds", "validation_fraction")
# The approximate cost of predicting and inspecting the held-out rows, in fits of one fold.
VALIDATION_COST_IN_FITS = 0.7
# The bytes that a fold caches between trials: per matrix cell, and per row and output.
FOLD_BYTES_PER_CELL, FOLD_BYTES_PER_OUTPUT = 10, 130


class SearchPlan:
    def __init__(
        self,
        algorithm: str,
        params: Mapping[str, Any],
        tune: Tune,
        validation: Validation,
        data: TrainingSet,
        decision_rule: DecisionRule | None = None,
    ) -> None:
        self.tune, self.data, self.requested_validation = tune, data, validation
        self.space = SearchSpace(algorithm, params, tune, data.schema, len(data))
        self.metric = ObjectiveMetric.from_config(
            tune.metric, self.space.untuned, data.schema, decision_rule or DecisionRule()
        )
        self.validation = choose_final_validation(validation, data)
        self.has_requested_metrics = validation.method != "none"
        rows = select_search_rows(validation, data)
        self._searched = data if len(rows) == len(data) else data.take(rows)
        self._splits = build_search_splits(validation, self._searched)
        # Lockstep folds stop early on their own held-out rows, so `validation_fraction` would have no effect.
        self._is_lockstep = (
            algorithm == "gradient_boosting" and "validation_fraction" not in self.space.dimensions
        )
        self._fixes_rounds = not any(map(self.space.has_parameter, STOPPING_PARAMS))

    def create_evaluator(self, context: Context) -> TrialEvaluator:
        if self.requested_validation.method == "out_of_bag":
            return OutOfBagEvaluator(self._searched, context)
        evaluator_class = BoostingEvaluator if self._is_lockstep else CrossValidationEvaluator
        return evaluator_class(self._searched, self._splits, context)

    def estimate_memory(self, config: LearnerConfig) -> int:
        """Return the bytes of an untuned job, plus what the folds cache during the search."""
        schema, n_rows = self.data.schema, len(self._searched)
        n_outputs = len(schema.classes) or 1
        per_fold = n_rows * (FOLD_BYTES_PER_CELL * len(schema.columns) + FOLD_BYTES_PER_OUTPUT * n_outputs)
        per_fold += config.params.estimate_bytes(n_rows, schema) if self._is_lockstep else 0
        return estimate_memory(config, len(self.data), schema) + len(self._splits) * per_fold

    def build_final_config(self, best_trial: TrialRecord) -> LearnerConfig:
        """Return the final model's config. It reuses the folds' best round, which beats one more inner split."""
        config = self.space.build_config(best_trial.params)
        if best_trial.rounds is None or not self._fixes_rounds:
            return config
        params = config.params.model_dump(mode="json")
        n_rounds = min(round(best_trial.rounds * self._rounds_factor), params["n_estimators"])
        overrides = {"n_estimators": n_rounds, "early_stopping_rounds": None, "validation_fraction": None}
        return resolve(config.algorithm, params | overrides, self.data.schema, len(self.data))

    @property
    def final_fits(self) -> float:
        """The cost of the final model and its validation, in fits of one fold."""
        n_rows = len(self.data) + (0 if self._searched is self.data else len(self._searched))
        validation_cost = 0 if self.validation.method == "none" else VALIDATION_COST_IN_FITS
        if not self._is_lockstep:
            return n_rows / len(self._splits[0][0]) + validation_cost
        stops_again = not self._fixes_rounds and self.space.get_default("early_stopping_rounds")
        return (
            n_rows / len(self._searched) * self._rounds_factor * (2 if stops_again else 1) + validation_cost
        )

    @property
    def _rounds_factor(self) -> float:
        """The factor on the folds' best round: the final model has more rows, which support more rounds."""
        n_training = sum(len(training) for training, _ in self._splits) / len(self._splits)
        return math.sqrt(len(self.data) / n_training)
