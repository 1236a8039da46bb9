"""Choosing how a table's rows may be split, from its copied rows, its repeated entities and its time order.

The result is the training set's `groups` and `times`. Every split, bag and target statistic follows them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from engine.arrays import Floats, Ints
from engine.data.copies import find_copies, merge_copies
from engine.data.entities import encode_groups, find_entity_feature
from engine.data.folds import split_by_time
from engine.data.training_set import TrainingSet
from engine.evaluation.time_dependence import has_drifting_target, is_sorted, probe_time_dependence
from engine.evaluation.validation import RANDOM_METHODS, Validation
from engine.learners.context import Context


class TimeCandidate(NamedTuple):
    name: str
    times: Floats
    # Whether it is the time of the observation, and not an attribute such as a hire date. None if unknown.
    is_event_time: bool | None = True


class PreparedRows(NamedTuple):
    data: TrainingSet
    rows: Ints  # the index of each row in the set that was passed in


def apply_split_strategy(
    data: TrainingSet, validation: Validation, time_candidates: Sequence[TimeCandidate], context: Context
) -> PreparedRows:
    """Return the rows to train on. `time_candidates` has the table's date columns, features or not."""
    rows: Ints = np.arange(len(data))
    if validation.assume_independent:
        return PreparedRows(data, rows)
    # A query's rows are already one group, and a ranking needs each of them.
    if data.schema.task != "ranking" and (originals := find_copies(data)) is not None:
        copy_count = int(np.count_nonzero(originals != rows))
        data, rows = merge_copies(data, originals)
        reason = (
            f"{copy_count:,} of {len(originals):,} rows are copies of other rows. A row and its copies count as "
            "one weighted row, and are never split between training and validation."
        )
        data = _add_finding(data, reason, context, copy_count=copy_count)
    if data.groups is None and (feature := find_entity_feature(data)) is not None:
        name = data.schema.columns[feature].name
        reason = (
            f"Rows that share a value of '{name}' share their label and other features, so they are treated as "
            "one entity and never split between training and validation."
        )
        data = replace(data, groups=encode_groups(data.values[:, feature]))
        data = _add_finding(data, reason, context, group_column=name)
    if data.times is None:
        candidates = [candidate._replace(times=candidate.times[rows]) for candidate in time_candidates]
        data = _apply_time_order(data, validation, candidates, context)
    return PreparedRows(data, rows)


def _apply_time_order(
    data: TrainingSet, validation: Validation, candidates: Sequence[TimeCandidate], context: Context
) -> TrainingSet:
    warnings, features = [], {column.name for column in data.schema.columns}
    for name, times, is_event_time in candidates:
        timed = replace(data, times=times)
        if (probe := probe_time_dependence(data, times, context)) is None or not split_by_time(timed, 1, 0.2):
            continue
        # A smooth effect of a date looks the same whether the date is an attribute or the time of the row.
        if is_event_time is None:
            is_event_time = is_sorted(times) or (probe.has_correlated_errors and name in features)
        if not (any(probe) or (is_event_time and has_drifting_target(data, times))):
            continue
        finding = f"Rows that are close in '{name}' are correlated, so random splits overstate accuracy on later rows."
        if is_event_time and validation.method not in RANDOM_METHODS:
            reason = f"{finding} Every split trains on earlier rows and is scored on later ones."
            return _add_finding(timed, reason, context, time_column=name)
        warnings.append(
            f"{finding} If new rows are later in that column, use validation: time, as "
            f'{{"method": "time", "column": "{name}"}}.'
        )
    context.warnings.extend(warnings)
    return data


def _add_finding(data: TrainingSet, reason: str, context: Context, **changes: object) -> TrainingSet:
    context.warn(reason)
    strategy = replace(data.strategy, reasons=(*data.strategy.reasons, reason), **changes)  # type: ignore[arg-type]
    return replace(data, strategy=strategy)
