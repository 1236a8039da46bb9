"""A model's outputs with the targets and weights of the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.training_set import TrainingSet


@dataclass(frozen=True, eq=False)
class LabeledPredictions:
    outputs: Floats  # [rows, outputs]
    target: Floats
    weights: Floats
    groups: Ints | None = None
    offset: Floats | None = None

    def __len__(self) -> int:
        return len(self.target)

    @classmethod
    def from_data(cls, data: TrainingSet, outputs: Floats) -> Self:
        return cls(outputs, data.target, data.weights, data.groups, data.offset)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        names = [name for name, array in vars(parts[0]).items() if array is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})

    def take(self, rows: Ints) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items() if array is not None})

    @property
    def unit_weights(self) -> Floats:
        """The weights, normalized to sum to 1."""
        relative: Floats = self.weights / self.weights.max()
        return relative / float(relative.sum())
