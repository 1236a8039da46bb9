"""Binned features as uint8 columns, the input of the histogram grower."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from engine.arrays import Array, Floats
from engine.data.binning import BinMapper, fit_bins
from engine.data.bundling import find_bundles
from engine.data.layout import encode_columns, limit_threads, to_row_major
from engine.kernels.threads import map_parallel

MAX_BYTE_BINS = 255

# A segment is the range of one column's codes that belongs to one input. Bundled inputs share a column.
# An input with more than MAX_BYTE_BINS bins is divided into n segments, each with every n-th edge, or with a
# range of the categories.
SEGMENT = np.dtype(
    [
        ("input", np.int32),
        ("feature", np.int32),
        ("is_category", np.bool_),
        ("monotone", np.int8),
        ("n_bins", np.int32),
        ("n_codes", np.int32),  # n_bins, plus one if any value is missing
        ("first_edge", np.int32),
        ("first_code", np.int32),
        ("max_subset_size", np.int32),  # this segment's part of the input's limit
        ("column", np.int32),
        ("bin_offset", np.int32),  # the column's code for bin 0
        ("common_bin", np.int32),  # in a bundle, the most frequent bin, which is implicit; otherwise -1
    ],
    align=True,
)


class BinningInput(NamedTuple):
    feature: int
    values: Array
    n_categories: int = 0
    monotone: int = 0
    max_bins: int = MAX_BYTE_BINS
    max_subset_size: int | None = None  # of categories, on the smaller side of a split


class BinnedMatrix(NamedTuple):
    by_column: Array
    by_row: Array
    n_codes: Array  # of each column
    segments: Array  # in the order of their columns
    first_segments: Array  # [columns + 1]
    edges: Floats


def build_binned_matrix(
    inputs: Sequence[BinningInput], bin_weights: Floats | None, bundle: bool, threads: int
) -> BinnedMatrix:
    n_rows = len(inputs[0].values)
    fitted = map_parallel(
        lambda item: (
            BinMapper(item.n_categories)
            if item.n_categories
            else fit_bins(item.values, item.max_bins, bin_weights)
        ),
        inputs,
        limit_threads(threads, n_rows * len(inputs)),
    )
    parts = [(index, part) for index, bins in enumerate(fitted) for part in _split_into_segments(bins)]
    codes = encode_columns(
        [inputs[index].values for index, _ in parts], [bins for _, bins in parts], n_rows, threads
    )
    edges = [np.empty(0) if bins.edges is None else bins.edges for _, bins in parts]

    segments = np.zeros(len(parts), SEGMENT)
    segments["input"] = [index for index, _ in parts]
    segments["feature"] = [inputs[index].feature for index, _ in parts]
    segments["monotone"] = [inputs[index].monotone for index, _ in parts]
    segments["is_category"] = [bins.edges is None for _, bins in parts]
    segments["n_bins"] = [bins.n_bins for _, bins in parts]
    segments["n_codes"] = segments["n_bins"] + (codes.max(axis=1) == segments["n_bins"])
    segments["first_edge"] = np.cumsum([0, *map(len, edges)])[:-1]
    segments["first_code"] = [bins.first_code for _, bins in parts]
    limits = np.array([item.max_subset_size or item.n_categories for item in inputs])
    segments["max_subset_size"] = np.ceil(limits / np.bincount(segments["input"]))[segments["input"]]
    segments["column"], segments["common_bin"] = np.arange(len(parts)), -1
    by_column = _bundle_columns(codes, segments) if bundle else codes

    segments = segments[np.argsort(segments["column"], kind="stable")]
    first_segments = np.searchsorted(segments["column"], np.arange(len(by_column) + 1))
    n_codes = np.maximum.reduceat(segments["bin_offset"] + segments["n_codes"], first_segments[:-1])
    by_row = to_row_major(by_column, threads)
    return BinnedMatrix(
        by_column, by_row, n_codes.astype(np.int64), segments, first_segments, np.concatenate(edges)
    )


def _split_into_segments(bins: BinMapper) -> list[BinMapper]:
    if bins.n_bins <= MAX_BYTE_BINS:
        return [bins]
    if bins.edges is None:
        starts = range(0, bins.n_bins, MAX_BYTE_BINS)
        return [BinMapper(min(MAX_BYTE_BINS, bins.n_bins - first), first_code=first) for first in starts]
    n_parts = -(-len(bins.edges) // (MAX_BYTE_BINS - 1))
    strided = [bins.edges[part::n_parts].copy() for part in range(n_parts)]
    return [BinMapper(len(edges) + 1, edges) for edges in strided]


def _bundle_columns(codes: Array, segments: Array) -> Array:
    """Return the columns after exclusive feature bundling, and update the locations in `segments`."""
    bundles = find_bundles(codes, segments["n_codes"])
    if not bundles:
        return codes
    single = np.setdiff1d(np.arange(len(codes)), np.concatenate([bundle.members for bundle in bundles]))
    segments["column"][single] = np.arange(len(single))
    for column, bundle in enumerate(bundles, len(single)):
        segments["column"][bundle.members] = column
        segments["bin_offset"][bundle.members] = bundle.bin_offsets
        segments["common_bin"][bundle.members] = bundle.common_bins
    return np.array([*(codes[column] for column in single), *(bundle.to_codes(codes) for bundle in bundles)])
