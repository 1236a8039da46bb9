"""Mapping the features that an ensemble reads, including derived ones, back to its input features."""

from collections.abc import Iterator

import numpy as np

from engine.arrays import Bools, Floats
from engine.model.derived import CategoryTable, DatePart, NonZero
from engine.model.ensemble import Derived, Ensemble, Member


def count_all_features(ensemble: Ensemble, n_inputs: int) -> int:
    return n_inputs + sum(derived.width for derived in ensemble.derived)


def iterate_derived_reversed(ensemble: Ensemble, n_inputs: int) -> Iterator[tuple[Derived, slice]]:
    """Yield each derived feature block and its slice of the features, last block first."""
    stop = count_all_features(ensemble, n_inputs)
    for derived in reversed(ensemble.derived):
        yield derived, slice(stop - derived.width, stop)
        stop -= derived.width


def add_to_sources(derived: DatePart | NonZero | CategoryTable, columns: slice, attributions: Floats) -> None:
    """Add `attributions[columns]` to the sources of `derived` in equal parts. Axis 0 indexes the features."""
    sources = derived.sources if isinstance(derived, CategoryTable) else (derived.source,)
    for source in sources:
        attributions[source] += attributions[columns].sum(axis=0) / len(sources)


def find_directly_used(ensemble: Ensemble, n_inputs: int) -> Bools:
    """Return a mask of the input and derived features that the estimators read."""
    is_used = np.zeros(count_all_features(ensemble, n_inputs), bool)
    for estimator in ensemble.estimators:
        body = estimator.body
        if isinstance(body, Member):
            is_used |= find_used_features(body.ensemble, len(is_used))
        elif isinstance(body, tuple):
            for tree in body:
                is_used[tree.splits["feature"]] = True
        else:
            is_used[body.features] = True
    return is_used


def find_used_features(ensemble: Ensemble, n_inputs: int) -> Bools:
    """Return a mask of the input features that can change a prediction."""
    uses = find_directly_used(ensemble, n_inputs).astype(float)
    for derived, columns in iterate_derived_reversed(ensemble, n_inputs):
        if not isinstance(derived, Member):
            add_to_sources(derived, columns, uses)
        elif uses[columns].any():
            uses[: columns.start] += find_used_features(derived.ensemble, columns.start)
    return uses[:n_inputs] > 0
