"""Detection and merging of copied rows, as oversampling, a repeated export or a join leaves them.

Rows with equal features are copies only if chance does not explain them. In a table of a few yes/no columns
they are independent observations, and new rows will coincide with them too.
"""

from dataclasses import replace

import numpy as np

from engine.arrays import Array, Bools, Floats, Ints
from engine.data.entities import MIN_ENTITY_COUNT, measure_distances
from engine.data.row_hashes import hash_column, hash_columns
from engine.data.training_set import TrainingSet

# Fewer copies, as a count or as a fraction of a class, do not move a metric.
MIN_COPY_COUNT, MIN_COPY_FRACTION = 3, 0.01
MAX_EXPECTED_COINCIDENCES = 0.01
MIN_LABEL_CORRELATION = 0.8
MIN_ISOLATED_FRACTION = 0.5
# Of the distinct rows of a class, the fraction that occurs once. Rows that coincide by chance leave many.
MAX_REPLICATED_UNIQUE_FRACTION, MIN_ORIGINAL_UNIQUE_FRACTION = 0.35, 0.8
# How much less likely a number with many digits is to recur than its frequency in the table suggests.
PRECISE_VALUE_FACTOR = 1e-4
CARDINALITY_SAMPLE_ROWS = 1_000
MAX_NEIGHBOR_SEARCH_CELLS = 5_000_000


def find_copies(data: TrainingSet) -> Ints | None:
    """Return for each row the index of the first row that it copies, or its own. None if there are no copies."""
    rows, hashes = _find_repeated_rows(data.values)
    if len(rows) <= MIN_COPY_COUNT:
        return None
    _, first, cluster = np.unique(hashes, return_index=True, return_inverse=True)
    originals = np.arange(len(data))
    originals[rows] = rows[first][cluster]
    if not _has_enough_copies(data, originals):
        return None
    distinct_rows = np.flatnonzero(originals == np.arange(len(data)))
    if len(distinct_rows) < MIN_ENTITY_COUNT:
        return None
    strata = _get_strata(data)
    unique_fractions = _measure_unique_fractions(strata, originals)
    is_replicated = unique_fractions < MAX_REPLICATED_UNIQUE_FRACTION
    is_copied = _is_improbable(data.values, rows[first], distinct_rows)
    # Chance would repeat the rows of every class, so this one was oversampled.
    if (unique_fractions > MIN_ORIGINAL_UNIQUE_FRACTION).any():
        is_copied[cluster[is_replicated[strata[rows]]]] = True
    originals[rows] = np.where(is_copied[cluster], originals[rows], rows)
    if not _has_enough_copies(data, originals) or not _has_equal_labels(
        data, originals, rows[is_copied[cluster]]
    ):
        return None
    isolation = _measure_isolation(data.values, rows[first][is_copied], distinct_rows)
    is_isolated = isolation >= MIN_ISOLATED_FRACTION
    return originals if is_replicated.any() or is_isolated else None


def _is_improbable(values: Array, rows: Ints, distinct_rows: Ints) -> Bools:
    """Return whether each of `rows` is unlikely to occur twice by chance, if the columns were independent."""
    log_expected = np.full(len(rows), np.log(len(distinct_rows)))
    for column in values.T:
        population = np.sort(column[distinct_rows])
        counts = population.searchsorted(column[rows], "right") - population.searchsorted(column[rows])
        fractions = np.modf(column[rows])[0]
        is_precise = (counts == 1) & (np.abs(fractions - fractions.round(4)) > 1e-6)
        log_expected += np.log(counts / len(population) * np.where(is_precise, PRECISE_VALUE_FACTOR, 1))
    return log_expected < np.log(MAX_EXPECTED_COINCIDENCES)


def merge_copies(data: TrainingSet, originals: Ints) -> tuple[TrainingSet, Ints]:
    """Return the set with each row's copies added to its weight, and the indices of the rows that remain.

    Copies that differ in their label, group, exposure or time stay separate rows of one group.
    """
    attributes = [array for array in (data.groups, data.offset, data.times) if array is not None]
    row_hashes = hash_columns([originals, data.target, *attributes])
    _, first, merged_index = np.unique(row_hashes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    rows, weights = first[order], data.weights / data.weights.max()
    linked = originals if data.groups is None else _merge_linked_groups(data.groups, originals)
    groups = np.unique(linked, return_inverse=True)[1]
    merged = replace(
        data.take(rows),
        weights=np.bincount(merged_index, weights)[order],
        copy_counts=np.bincount(merged_index)[order],
        groups=groups[rows] if groups.max() + 1 < len(rows) else None,
    )
    return merged, rows


def _merge_linked_groups(groups: Ints, originals: Ints) -> Ints:
    """Join the groups that share a copied row, unless that leaves too few groups to split."""
    from scipy.sparse import coo_array, csgraph  # SciPy is slow to import, and only training needs it

    edges = coo_array((np.ones(len(groups)), (groups, groups[originals])), shape=(groups.max() + 1,) * 2)
    linked = csgraph.connected_components(edges, directed=False)[1][groups]
    return linked if 5 * np.bincount(linked).max() <= len(linked) else groups


def _find_repeated_rows(values: Array) -> tuple[Ints, Array]:
    """Return the rows that equal another, and their hashes. High-cardinality columns are hashed first."""
    sample = np.sort(values[:: max(1, len(values) // CARDINALITY_SAMPLE_ROWS)], axis=0)
    order = np.argsort(-np.count_nonzero(sample[1:] > sample[:-1], axis=0), kind="stable").tolist()
    rows, hashes = np.arange(len(values)), np.zeros(len(values), np.uint64)
    start, stop = 0, 2
    while start < len(order) and len(rows):
        for index in order[start:stop]:
            hashes += hash_column(
                values[:, index] if len(rows) == len(values) else values[rows, index], index
            )
        ordered = np.sort(hashes)
        repeated = ordered[1:][ordered[1:] == ordered[:-1]]
        if 4 * len(repeated) < len(rows) or stop >= len(order):
            is_repeated = np.isin(hashes, repeated)
            rows, hashes = rows[is_repeated], hashes[is_repeated]
        start, stop = stop, 4 * stop
    return rows, hashes


def _get_strata(data: TrainingSet) -> Ints:
    return data.target.astype(np.int64) if data.n_classes else np.zeros(len(data), np.int64)


def _measure_unique_fractions(strata: Ints, originals: Ints) -> Floats:
    """Return for each class the fraction of its distinct rows that occur once, or NaN if it has few."""
    stratum_count = strata.max() + 1
    keys, counts = np.unique(originals * stratum_count + strata, return_counts=True)
    distinct_counts = np.bincount(keys % stratum_count)
    unique_counts = np.bincount(keys % stratum_count, counts == 1)
    return np.where(
        distinct_counts >= MIN_ENTITY_COUNT, unique_counts / np.maximum(distinct_counts, 1), np.nan
    )


def _has_enough_copies(data: TrainingSet, originals: Ints) -> bool:
    strata = _get_strata(data)
    copy_counts = np.bincount(strata, originals != np.arange(len(data)))
    return bool((copy_counts >= np.maximum(MIN_COPY_COUNT, MIN_COPY_FRACTION * np.bincount(strata))).any())


def _has_equal_labels(data: TrainingSet, originals: Ints, rows: Ints) -> bool:
    """Independent observations of one product or site have equal features too, but their labels vary."""
    shuffled = np.random.default_rng(0).permutation(len(data))
    rows = shuffled[np.isin(shuffled, rows)]
    rows = rows[np.argsort(originals[rows], kind="stable")]
    distances = measure_distances(data.target[np.append(rows, shuffled)], data.n_classes > 0)
    within = distances[: len(rows) - 1][np.diff(originals[rows]) == 0]
    return bool(within.mean() <= (1 - MIN_LABEL_CORRELATION) * distances[len(rows) :].mean())


def _measure_isolation(values: Array, rows: Ints, distinct_rows: Ints) -> float:
    """Return the fraction of `rows` from which no other row differs in exactly one column.

    Correlated columns coincide far more often than independent ones, but then they also nearly coincide.
    """
    hashes = hash_columns(column[distinct_rows] for column in values.T)
    indices = distinct_rows.searchsorted(rows)
    is_isolated = np.ones(len(rows), bool)
    column_count = max(1, MAX_NEIGHBOR_SEARCH_CELLS // len(distinct_rows))
    for index in np.random.default_rng(0).permutation(values.shape[1])[:column_count].tolist():
        others = hashes - hash_column(values[distinct_rows, index], index)
        ordered = np.sort(others)
        is_isolated &= (
            ordered.searchsorted(others[indices], "right") - ordered.searchsorted(others[indices]) == 1
        )
    return float(is_isolated.mean())
