"""The learning curve, and early stopping on it."""

import math

import numpy as np

from engine.arrays import Floats, Ints
from engine.errors import TrainingFailedError
from engine.losses.loss import Loss

# The training loss is computed on a sample of about this many rows, so that its cost is negligible.
TRAINING_LOSS_ROWS = 1000


class LearningCurve:
    """Loss per round. The zero-weight rows of `loss` are the validation rows, and are weighted by `weights` here."""

    def __init__(self, loss: Loss, weights: Floats, stopping_rounds: int | None) -> None:
        self.points: list[dict[str, float]] = []
        self.best_round, self._best_loss, self._stopping_rounds = 1, np.inf, stopping_rounds
        is_training = loss.targets.weights > 0
        subsets = {
            "loss": _sample_loss_rows(loss, np.flatnonzero(is_training)),
            "validation_loss": np.flatnonzero(~is_training),
        }
        targets = loss.targets._replace(weights=weights)
        self.rows = np.concatenate(list(subsets.values()))
        n_training = len(subsets["loss"])
        slices = slice(n_training), slice(n_training, None)
        self._losses = {
            name: (span, type(loss)(targets.take(rows), loss.options))
            for (name, rows), span in zip(subsets.items(), slices, strict=True)
            if len(rows)
        }

    def add_points(self, scores: Floats) -> list[dict[str, float]]:
        """Append and return a point per round. `scores` are the raw predictions of `rows`: [scores, rounds, rows]."""
        first = len(self.points)
        with np.errstate(invalid="ignore", over="ignore"):
            losses = [loss.compute_means(scores[:, :, span]) for span, loss in self._losses.values()]
        for values in zip(*losses, strict=True):
            point = dict(zip(self._losses, values, strict=True))
            self.points.append({"round": len(self.points) + 1, **point})
            if not math.isfinite(point["loss"]):
                raise TrainingFailedError(
                    f"The loss overflowed in round {len(self.points)}. Lower 'learning_rate'."
                )
            if point.get("validation_loss", -np.inf) < self._best_loss:
                self.best_round, self._best_loss = len(self.points), point.get("validation_loss", np.inf)
        return self.points[first:]

    def count_remaining_rounds(self, max_rounds: int) -> int:
        """Return the number of rounds until training stops, if the validation loss does not improve."""
        return min(max_rounds, self.best_round + (self._stopping_rounds or max_rounds)) - len(self.points)


def _sample_loss_rows(loss: Loss, rows: Ints) -> Ints:
    if len(rows) <= TRAINING_LOSS_ROWS:
        return rows
    sampled = np.sort(np.random.default_rng(0).choice(rows, TRAINING_LOSS_ROWS, replace=False))
    groups = loss.targets.groups
    if loss.task != "ranking" or groups is None:
        return sampled
    n_queries = max(1, TRAINING_LOSS_ROWS * len(np.unique(groups[rows])) // len(rows))
    return rows[np.isin(groups[rows], groups[sampled[:: max(1, TRAINING_LOSS_ROWS // n_queries)]])]
