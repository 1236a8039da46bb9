"""The training data that a learner receives: encoded and derived features, target and weights."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self, get_args

import numpy as np

from engine.arrays import Array, Floats, Ints
from engine.model.derived import DatePart, Part
from engine.model.schema import Schema
from engine.model.timezones import get_offset_table


@dataclass(frozen=True, eq=False)
class Problem:
    values: Array  # [rows, features]: the schema's columns, then derived features
    names: tuple[str, ...]  # of the schema's columns
    n_categories: Ints  # for each feature; 0 for a number
    usable: Ints  # the indices of the features that a learner may use
    target: Floats
    weights: Floats  # positive, with a mean of 1
    n_classes: int  # 0 unless the task is classification
    groups: Ints | None = None
    offset: Floats | None = None
    times: Floats | None = None
    # Maps the feature index of each date part to the index of its datetime column.
    part_sources: Mapping[int, int] = field(default_factory=dict)
    # Separate rows for early stopping, used instead of an inner split. None in a subset.
    early_stopping_set: Problem | None = None
    # CART's latest binning of these rows by `max_bins`, cached for the next fit. Empty in a modified copy.
    bin_cache: dict[int | None, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def n_outputs(self) -> int:
        return self.n_classes or 1

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            values=self.values[rows],
            target=self.target[rows],
            weights=normalize_weights(self.weights[rows]),
            groups=None if self.groups is None else self.groups[rows],
            offset=None if self.offset is None else self.offset[rows],
            times=None if self.times is None else self.times[rows],
            early_stopping_set=None,
        )

    def append_rows(self, other: Problem) -> Self:
        """Return a copy with the rows of `other` appended, in separate groups and with no times."""
        groups = offset = None
        if self.groups is not None:
            added = np.arange(len(other)) if other.groups is None else other.groups - other.groups.min()
            groups = np.append(self.groups, added + self.groups.max() + 1)
        if self.offset is not None and other.offset is not None:
            offset = np.append(self.offset, other.offset)
        return replace(
            self,
            values=np.vstack([self.values, other.values]),
            target=np.append(self.target, other.target),
            weights=np.append(self.weights, other.weights),
            groups=groups,
            offset=offset,
            times=None if self.times is None else np.append(self.times, np.full(len(other), np.nan)),
            early_stopping_set=None,
        )

    def append_features(self, numbers: Floats) -> Self:
        """Return a copy with `numbers` appended as features, which are not added to `usable`."""
        n_categories = np.append(self.n_categories, np.zeros(numbers.shape[1], np.int64))
        return replace(
            self, values=np.hstack([self.values, numbers]), n_categories=n_categories, early_stopping_set=None
        )

    def replace_weights(self, weights: Floats) -> Self:
        """Return a copy with the normalized `weights`, without the rows of weight zero."""
        problem = replace(self, weights=normalize_weights(weights))
        return problem if problem.weights.all() else problem.take(problem.weights.nonzero()[0])


def normalize_weights(weights: Floats) -> Floats:
    """Scale `weights` to a mean of 1. Equal weights become exactly 1."""
    ratios: Floats = weights / weights.max()
    return ratios / ratios.mean()


def list_date_parts(schema: Schema) -> tuple[DatePart, ...]:
    parts: list[DatePart] = []
    for index, column in enumerate(schema.columns):
        if column.kind == "datetime":
            table = get_offset_table(column.timezone)
            transitions, offsets = tuple(table.transitions.tolist()), tuple(table.offsets.tolist())
            parts += (DatePart(index, part, transitions, offsets) for part in get_args(Part))
    return tuple(parts)


def count_model_features(schema: Schema) -> int:
    return len(schema.columns) + len(list_date_parts(schema))
