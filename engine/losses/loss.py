"""The base classes of the losses."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.model.ensemble import Link
from engine.model.schema import Task


class Targets(NamedTuple):
    target: Floats
    weights: Floats
    n_classes: int = 0
    groups: Ints | None = None
    offset: Floats | None = None

    def take(self, rows: Ints) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        offset = None if self.offset is None else self.offset[rows]
        return type(self)(self.target[rows], self.weights[rows], self.n_classes, groups, offset)


@dataclass(frozen=True)
class LossOptions:
    quantiles: tuple[float, ...] = (0.5,)
    huber_quantile: float = 0.9
    tweedie_power: float = 1.5
    softmax_hessian_scale: float | None = None


class Loss(ABC):
    """A loss on fixed rows. `raw_prediction` is [scores, rows], before the link and including any offset."""

    task: ClassVar[Task] = "regression"
    link: Link = "identity"
    scale = 1.0
    n_scores = 1

    def __init__(self, targets: Targets, options: LossOptions) -> None:
        self.targets, self.options = targets, options
        self.target = np.require(targets.target, np.float64, ["C", "W"])

    @classmethod  # noqa: B027
    def check_range(cls, target: Floats) -> None:
        """Raise InvalidDataError if `target` contains a value for which the loss is undefined."""

    @classmethod  # noqa: B027
    def check_signal(cls, targets: Targets) -> None:
        """Raise InvalidDataError if `targets` have no signal. Only for full sets: a subset may lack it by chance."""

    @abstractmethod
    def start(self) -> Floats:
        """Return the constant initial scores that minimize the loss."""

    @abstractmethod
    def row_losses(self, raw_prediction: Floats) -> Floats: ...

    @abstractmethod
    def gradients(self, raw_prediction: Floats, gradient: Floats, hessian: Floats, rows: slice) -> None:
        """Write the unweighted first and second derivatives for `rows`. Threads call it on disjoint rows."""

    def begin_round(self, raw_prediction: Floats) -> None:  # noqa: B027
        """Update the loss before a boosting round, if it adapts to the residuals."""

    def compute_mean(self, raw_prediction: Floats) -> float:
        return float(self._average_rows(self.row_losses(raw_prediction)))

    def compute_means(self, raw_predictions: Floats) -> list[float]:
        """Return the weighted mean loss of each round of `raw_predictions` [scores, rounds, rows]."""
        return [self.compute_mean(raw) for raw in raw_predictions.swapaxes(0, 1)]

    def _average_rows(self, losses: Floats) -> Floats:
        return np.einsum("...r,r", losses, self.targets.weights) / self.targets.weights.sum()


class SmoothLoss(Loss):
    """A loss whose derivatives are one kernel, so boosting can run many rounds without returning to Python.

    The kernel takes (raw_prediction, target, gradient, hessian, start, stop, option).
    `row_losses` also takes [scores, rounds, rows].
    """

    derivatives: Callable[[Floats, Floats, Floats, Floats, int, int, float], None]
    option = 0.0

    def gradients(self, raw_prediction: Floats, gradient: Floats, hessian: Floats, rows: slice) -> None:
        self.derivatives(raw_prediction, self.target, gradient, hessian, rows.start, rows.stop, self.option)

    def compute_means(self, raw_predictions: Floats) -> list[float]:
        return self._average_rows(self.row_losses(raw_predictions)).tolist()


class LineSearchLoss(Loss):
    """A loss whose hessian gives no usable Newton step, so it computes its leaf values by line search."""

    @abstractmethod
    def compute_leaf_values(
        self, n_leaves: int, leaf_of_row: Array, raw: Floats, weights: Floats, output: int
    ) -> Floats:
        """Return the value of each leaf. `raw` is row `output` of the raw prediction, which the tree adds to."""
