"""64-bit hashes of encoded rows."""

from collections.abc import Iterable

import numpy as np

from engine.arrays import Array


def hash_column(column: Array, index: int) -> Array:
    """Return a uint64 for each value. A row's hash is the sum over its columns, so one can be subtracted."""
    # Adding zero maps -0.0 to 0.0, and every NaN gets one bit pattern.
    canonical = np.where(np.isnan(column), np.nan, column.astype(np.float64) + 0.0)
    # The finalizer of SplitMix64 (Steele, Lea and Flood, 2014).
    hashes = canonical.view(np.uint64) + np.uint64((index + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        hashes ^= hashes >> np.uint64(shift)
        hashes *= np.uint64(multiplier)
    return hashes ^ (hashes >> np.uint64(31))


def hash_columns(columns: Iterable[Array]) -> Array:
    return np.asarray(sum(hash_column(column, index) for index, column in enumerate(columns)))


def hash_labeled_rows(values: Array, target: Array) -> Array:
    return hash_columns([*values.T, target])
