"""Detection of repeated entities: rows that share a key, such as a customer id, and so share their label."""

from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Bools, Floats, Ints
from engine.data.row_hashes import hash_columns
from engine.data.training_set import TrainingSet

MIN_ENTITY_COUNT = 20
# A key with more rows for each value is usually a category whose values recur in new rows, such as a store.
MAX_SMALL_GROUP_SIZE = 12
CONSTANT_LABEL_CORRELATION = 0.95
# Several entities can share a value of one feature by chance, which lowers the correlations within that value.
MIN_PARTIAL_CORRELATION = 0.1
MIN_ROUGHNESS = 0.1
# A correlation is measured only if independent rows would give at least this many disagreeing pairs.
MIN_EXPECTED_DISAGREEMENTS = 10
MAX_SAMPLE_CELLS, MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS = 1_000_000, 2_000, 50_000


class KeyStatistics(NamedTuple):
    """How the values of a candidate key divide the rows."""

    # The intraclass correlation: 1 if the label is constant within each key, 0 if the key does not matter.
    label_correlation: float
    has_constant_label: bool  # equal, and not only close, so that a strong effect on a number does not count
    has_small_groups: bool


def sample_row_indices(row_count: int, column_count: int = 1) -> Ints:
    """Return a seeded sample in random order, so that a sorted table does not pair equal labels."""
    size = int(np.clip(MAX_SAMPLE_CELLS // max(column_count, 1), MIN_SAMPLE_ROWS, MAX_SAMPLE_ROWS))
    return np.random.default_rng(0).choice(row_count, min(row_count, size), replace=False)


def measure_distances(values: Array, is_nominal: bool) -> Floats:
    """Return the distance of each value from the next: a mismatch, or a squared difference of ranks."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_nominal:
        return (codes[1:] != codes[:-1]).astype(np.float64)
    return np.square(np.diff(((counts.cumsum() - counts / 2) / len(values))[codes]))


def _measure_correlation(values: Array, is_nominal: bool, has_same_key: Bools) -> float:
    """Compare neighbors within a key to neighbors across keys. `values` are sorted by key."""
    distances = measure_distances(values, is_nominal)
    within, across = distances[has_same_key], distances[~has_same_key]
    if not across.any() or len(within) * np.count_nonzero(across) < MIN_EXPECTED_DISAGREEMENTS * len(across):
        return 0.0
    # Values that follow a numeric key smoothly differ far less across adjacent keys than between any two rows.
    if (
        across.mean()
        < MIN_ROUGHNESS * measure_distances(np.random.default_rng(0).permutation(values), is_nominal).mean()
    ):
        return 0.0
    # Three standard errors are subtracted, so that a few pairs cannot show a correlation by chance.
    return float(1 - (within.mean() + 3 * within.std() / len(within) ** 0.5) / across.mean())


def _sort_by_key(keys: Array, is_nominal: bool) -> tuple[Ints, Bools]:
    """Return the order of the rows that have a key, and whether each shares it with the next.

    Numbers keep their order, so a smooth effect of the number does not count as an entity's effect.
    """
    rows = np.flatnonzero(~np.isnan(keys))
    distinct, codes = np.unique(keys[rows], return_inverse=True)
    if is_nominal:
        codes = np.random.default_rng(0).permutation(len(distinct))[codes]
    order = np.argsort(codes, kind="stable")
    return rows[order], np.diff(codes[order]) == 0


def _has_small_groups(keys: Array, row_count: int) -> bool:
    """Return whether most of `row_count` rows are in small groups that repeat. `keys` is a sample of them."""
    counts = np.unique(keys[~np.isnan(keys)], return_counts=True)[1]
    sampling_rate = len(keys) / row_count
    counts = counts[counts <= MAX_SMALL_GROUP_SIZE]
    if len(counts) < MIN_ENTITY_COUNT or 2 * counts.sum() < len(keys):
        return False
    other_rows_in_group = (counts * (counts - 1)).sum() / counts.sum() / sampling_rate
    return bool(0.2 <= other_rows_in_group <= MAX_SMALL_GROUP_SIZE)


def measure_key(keys: Array, is_nominal: bool, labels: TrainingSet, rows: Ints) -> KeyStatistics:
    """`keys` holds a number, or NaN, for each of `rows`, which come from `sample_row_indices`."""
    order, has_same_key = _sort_by_key(keys, is_nominal)
    if len(order) - has_same_key.sum() < MIN_ENTITY_COUNT:
        return KeyStatistics(0.0, False, False)
    target = labels.target[rows[order]]
    correlation = _measure_correlation(target, labels.n_classes > 0, has_same_key)
    is_constant = (
        min(correlation, _measure_correlation(target, True, has_same_key)) >= CONSTANT_LABEL_CORRELATION
    )
    return KeyStatistics(correlation, is_constant, _has_small_groups(keys, len(labels)))


def find_entity_feature(data: TrainingSet) -> int | None:
    """Return the index of a feature whose values identify entities, whatever its name.

    Other features must tend to be constant within each of its values, and the label must be constant where they
    all are. A constant label alone is also what a predictive category looks like.
    """
    columns = data.schema.columns
    rows = sample_row_indices(len(data), len(columns))
    sample, is_nominal = data.values[rows], [column.kind == "category" for column in columns]
    tie_counts = (np.diff(np.sort(sample, axis=0), axis=0) == 0).sum(axis=0)
    may_be_key = (tie_counts >= MIN_EXPECTED_DISAGREEMENTS) & (
        len(rows) <= MAX_SMALL_GROUP_SIZE * (len(rows) - tie_counts)
    )
    for key in sorted(np.flatnonzero(may_be_key).tolist(), key=lambda index: not is_nominal[index]):
        if columns[key].kind == "datetime" or not _has_small_groups(sample[:, key], len(data)):
            continue
        if (
            measure_key(sample[:, key], is_nominal[key], data, rows).label_correlation
            < MIN_PARTIAL_CORRELATION
        ):
            continue
        order, has_same_key = _sort_by_key(sample[:, key], is_nominal[key])
        static = [
            column
            for column in sample.T
            if _measure_correlation(column[order], True, has_same_key) >= MIN_PARTIAL_CORRELATION
        ]
        # The top 52 bits, which a float holds exactly.
        fingerprints = (hash_columns(static) >> np.uint64(12)).astype(np.float64)
        if len(static) > 1 and measure_key(fingerprints, True, data, rows).has_constant_label:
            return key
    return None


def encode_groups(keys: Array) -> Ints:
    """Return a group index from 0 for each row. A row whose key is NaN is a group of its own."""
    return np.unique(keys, return_inverse=True, equal_nan=False)[1]
