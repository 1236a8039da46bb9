"""Sampling parameters with Optuna's tree-structured Parzen estimator (TPE), fitted to the finished trials."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.trial import FrozenTrial, TrialState

from engine.tuning.distributions import ChoiceDistribution, Dimension
from engine.tuning.metric import ObjectiveMetric
from engine.tuning.space import SearchSpace
from engine.tuning.trials import TrialParams, TrialRecord

# Until this many trials have finished, parameters are sampled at random.
N_STARTUP_TRIALS = 6

optuna.logging.set_verbosity(optuna.logging.ERROR)


class TpeSampler:
    """Optuna's choices must be scalars and a space's may be objects, so Optuna receives their indices."""

    def __init__(self, space: SearchSpace, metric: ObjectiveMetric) -> None:
        self._space, self._metric = space, metric
        self._distributions = {path: _to_distribution(dim) for path, dim in space.dimensions.items()}
        self._study = optuna.create_study(direction="minimize")
        self._added_numbers: set[int] = set()

    def add_trials(self, trials: Sequence[TrialRecord]) -> None:
        for trial in trials:
            if trial.status != "running" and trial.number not in self._added_numbers:
                self._added_numbers.add(trial.number)
                self._study.add_trial(self._to_optuna_trial(trial))

    def sample_params(self, seed: int, at_random: bool) -> TrialParams:
        seed %= 2**32
        self._study.sampler = (
            RandomSampler(seed) if at_random else TPESampler(seed=seed, n_startup_trials=N_STARTUP_TRIALS)
        )
        trial = self._study.ask(self._distributions)
        sampled = trial.params
        # Optuna ignores a failed trial. `add_trials` adds the real result once it is in the trial storage.
        self._study.tell(trial, state=TrialState.FAIL)
        return {
            path: dimension.values[sampled[path]]
            if isinstance(dimension, ChoiceDistribution)
            else dimension.find_nearest(sampled[path])
            for path, dimension in self._space.dimensions.items()
        }

    def _to_optuna_trial(self, trial: TrialRecord) -> FrozenTrial:
        """Convert `trial`. A failed one has no scores, so it ranks below every pruned one and the sampler avoids it."""
        is_complete = trial.status == "succeeded"
        losses = {step: self._metric.to_loss(score) for step, score in enumerate(trial.scores)}
        return optuna.trial.create_trial(
            state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
            value=self._metric.to_loss(trial.score) if is_complete else None,
            intermediate_values={} if trial.status == "failed" else losses,
            params=self._encode_params(trial.params),
            distributions=self._distributions,
        )

    def _encode_params(self, params: TrialParams) -> dict[str, Any]:
        clipped = self._space.find_nearest(params)
        return {
            path: dimension.find_index(clipped[path])
            if isinstance(dimension, ChoiceDistribution)
            else clipped[path]
            for path, dimension in self._space.dimensions.items()
        }


def _to_distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, ChoiceDistribution):
        return CategoricalDistribution(range(len(dimension.values)))
    if dimension.is_integer:
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)
