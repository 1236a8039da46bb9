"""Encoded rows with their targets."""

from dataclasses import dataclass, replace
from typing import Self

from engine.arrays import Array, Floats, Ints
from engine.model.schema import Schema


@dataclass(frozen=True)
class SplitStrategy:
    """Where a training set's groups and times came from. The defaults describe independent rows."""

    group_column: str | None = None
    time_column: str | None = None  # None also if the times are the row order
    copy_count: int = 0  # rows whose features copy an earlier row's
    reasons: tuple[str, ...] = ()  # a sentence for each finding


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows that all have a finite target and a positive weight: the others are dropped before encoding.

    A subset keeps the schema, so it may lack some of the classes and categories.
    """

    schema: Schema
    values: Array  # [rows, columns], float64 or float32, in either order
    target: Floats  # a number, or an index into `schema.classes`
    weights: Floats  # the user's, at any scale, without class weights
    groups: Ints | None = None  # the query in ranking; otherwise rows that belong in one fold
    offset: Floats | None = None  # the log of the exposure
    times: Floats | None = None  # if present, every split trains on earlier rows and holds out later ones
    copy_counts: Ints | None = None  # how many rows of the dataset each row stands for
    strategy: SplitStrategy = SplitStrategy()

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_classes(self) -> int:
        """0 unless the task is classification."""
        return len(self.schema.classes)

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            values=self.values[rows],
            target=self.target[rows],
            weights=self.weights[rows],
            groups=None if self.groups is None else self.groups[rows],
            offset=None if self.offset is None else self.offset[rows],
            times=None if self.times is None else self.times[rows],
            copy_counts=None if self.copy_counts is None else self.copy_counts[rows],
        )
