"""Suggesting the next trial's parameters. They depend only on the seed and earlier trials, so any worker can resume."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from engine.learners.context import Context
from engine.tuning.default_spaces import list_boosting_moves
from engine.tuning.distributions import to_json_key
from engine.tuning.metric import ObjectiveMetric
from engine.tuning.space import SearchSpace
from engine.tuning.trials import TrialParams, TrialRecord

if TYPE_CHECKING:
    from engine.tuning.sampling import TpeSampler

MAX_SAMPLE_ATTEMPTS = 10


class TrialSuggester:
    def __init__(self, space: SearchSpace, metric: ObjectiveMetric, context: Context) -> None:
        self._space, self._metric, self._context = space, metric, context
        self._n_moves = len(self._list_moves({}))

    def suggest_params(self, number: int, trials: Sequence[TrialRecord]) -> TrialParams:
        """Return the parameters of trial `number`. They repeat only if the space is nearly exhausted."""
        if self._space.is_grid:
            return self._get_grid_point(number)
        if number == 0:
            return self._space.initial_params
        tried = {to_json_key(trial.params) for trial in trials}
        if (
            number <= self._n_moves
            and to_json_key(point := self._apply_move(number - 1, trials)) not in tried
        ):
            return point
        self._sampler.add_trials(trials)
        for attempt in range(MAX_SAMPLE_ATTEMPTS):
            seed = self._context.seed_for(number * MAX_SAMPLE_ATTEMPTS + attempt)
            point = self._space.drop_inapplicable(self._sampler.sample_params(seed, at_random=attempt > 1))
            if to_json_key(point) not in tried:
                break
        return point

    @cached_property
    def _sampler(self) -> TpeSampler:
        from engine.tuning.sampling import TpeSampler  # slow to import, and a grid has no use for it

        return TpeSampler(self._space, self._metric)

    def _get_grid_point(self, number: int) -> TrialParams:
        lists = {path: dimension.extremes for path, dimension in self._space.dimensions.items()}
        indices = np.unravel_index(number, [len(values) for values in lists.values()])
        return {path: values[index] for (path, values), index in zip(lists.items(), indices, strict=True)}

    def _list_moves(self, best: TrialParams) -> list[TrialParams]:
        if not self._space.is_default or self._space.algorithm != "gradient_boosting":
            return []
        return [move for move in list_boosting_moves(best) if move.keys() & self._space.dimensions.keys()]

    def _apply_move(self, index: int, trials: Sequence[TrialRecord]) -> TrialParams:
        best_trial = self._metric.find_best_trial(trials)
        best = best_trial.params if best_trial else self._space.initial_params
        moves = self._list_moves(best)
        return self._space.drop_inapplicable(self._space.find_nearest({**best, **moves[index % len(moves)]}))
