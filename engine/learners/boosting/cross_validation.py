"""Boosting on cross-validation folds, which advance in lockstep and stop at the same round.

Validation rows have weight 0, so training updates their raw predictions and no separate inference pass is needed.
"""

from collections.abc import Callable

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.folds import zero_held_out_weights
from engine.data.problem import Problem
from engine.errors import TrainingFailedError
from engine.inference.links import apply_link
from engine.learners.boosting.booster import Booster
from engine.learners.boosting.features import BinnedFeatures
from engine.learners.boosting.learner import build_loss
from engine.learners.boosting.params import BoostingParams
from engine.learners.context import Context


class FoldBooster(Booster):
    def __init__(
        self,
        problem: Problem,
        held_out: Ints,
        features: BinnedFeatures,
        params: BoostingParams,
        context: Context,
    ) -> None:
        loss = build_loss(problem, zero_held_out_weights(problem, held_out), params)
        super().__init__(features, loss, params, np.empty(0, np.int64), context)
        self.held_out, self.held_out_weight = held_out, float(problem.weights[held_out].sum())
        targets = loss.targets._replace(weights=problem.weights).take(held_out)
        self._eval_loss = type(loss)(targets, loss.options)

    def advance_to_round(self, n_rounds: int, callback: Callable[[], object]) -> tuple[float, Floats]:
        """Train up to round `n_rounds`, and return the held-out rows' summed loss and raw predictions.

        `callback` is called before each batch of rounds, and may raise.
        """
        while self.n_rounds < n_rounds:
            callback()
            self.add_rounds(n_rounds - self.n_rounds)
        scores = self.raw_prediction.take(self.held_out, axis=1)
        with np.errstate(all="ignore"):
            loss = self._eval_loss.compute_mean(scores) * self.held_out_weight
        if not np.isfinite(loss):
            raise TrainingFailedError(f"The loss overflowed by round {n_rounds}. Lower 'learning_rate'.")
        return loss, scores

    def to_outputs(self, scores: Floats) -> Floats:
        return apply_link(self._eval_loss.link, scores.T, self._eval_loss.scale)


class PooledEarlyStopping:
    """Early stopping on the pooled loss of all folds, which is less noisy than one fold's."""

    def __init__(self, params: BoostingParams) -> None:
        self._stopping_rounds, self._learning_rate = params.early_stopping_rounds, params.learning_rate or 1
        self.best_round, self._best_loss = 0, np.inf  # without early stopping, the latest round
        self._gain_round, self._gain_loss = 0, np.inf  # the latest improvement above the minimum gain

    def record_loss(self, n_rounds: int, loss: float, min_gain: float) -> bool:
        """Return whether to stop. An improvement counts only above `min_gain` per round, times the learning rate."""
        if loss < self._best_loss or not self._stopping_rounds:
            self.best_round, self._best_loss = n_rounds, loss
        if self._gain_loss - loss > min_gain * self._learning_rate * (n_rounds - self._gain_round):
            self._gain_round, self._gain_loss = n_rounds, loss
        return n_rounds - self._gain_round >= (self._stopping_rounds or np.inf)
