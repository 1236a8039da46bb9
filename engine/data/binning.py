"""Quantile binning: maps a column to small integer codes that preserve its order."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from engine.arrays import Array, Floats
from engine.kernels.intrinsics import i64, u64
from engine.kernels.jit import allocating_kernel, fastmath_kernel, kernel
from engine.kernels.math import compute_midpoint

SAMPLE_ROWS = 50_000
SAMPLE_ROWS_PER_BIN = 100
SEARCH_LANES = 256


@dataclass(frozen=True, eq=False)
class BinMapper:
    """Bin b contains edges[b - 1] < x <= edges[b]. Missing values get the code `n_bins`.

    A category's bin is its code minus `first_code`, and one outside the bins counts as missing.
    For numbers, `minimums` and `maximums` are the extreme values observed in each bin.
    """

    n_bins: int
    edges: Floats | None = None
    minimums: Floats | None = None
    maximums: Floats | None = None
    first_code: int = 0

    def encode(self, column: Array) -> Array:
        codes = np.empty(len(column), np.uint32)
        values = np.array(column, np.float64)
        if self.edges is None:
            values -= self.first_code
            codes[:] = np.where((values >= 0) & (values < self.n_bins), values, self.n_bins)
        else:
            _search_bins(values, self.edges, codes)
        return codes


def fit_bins(column: Array, max_bins: int | None, weights: Floats | None = None) -> BinMapper:
    """Fit one bin per distinct value if there are at most `max_bins`, otherwise bins of about equal weight."""
    n_sampled = len(column) if max_bins is None else max(SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * max_bins)
    if len(column) > n_sampled:
        rows = _sample_rows(len(column), n_sampled)
        bins = fit_bins(column[rows], max_bins, None if weights is None else weights[rows])
        # If many bins are unused, refit on all rows, so that a rare value outside the sample gets a bin.
        if max_bins is not None and bins.n_bins > max_bins // 2:
            return bins
    if weights is None:
        ordered, weights = np.sort(column), np.empty(0)
    else:
        order = np.argsort(column)
        ordered, weights = column[order], weights[order]
    n_present = np.searchsorted(ordered, ordered.dtype.type(np.nan))
    if not n_present:
        return BinMapper(1, np.empty(0), np.zeros(1), np.zeros(1))
    edges, lowest, highest = _find_edges(
        ordered[:n_present].astype(np.float64), weights, max_bins or len(column)
    )
    return BinMapper(len(lowest), edges, lowest, highest)


@lru_cache(maxsize=1)
def _sample_rows(n_rows: int, n_sampled: int) -> Array:
    """Sample one row from each of `n_sampled` equal ranges, which avoids aliasing with periodic data."""
    jitter = np.random.default_rng(0).random(n_sampled)
    return np.minimum((np.arange(n_sampled) + jitter) * (n_rows / n_sampled), n_rows - 1).astype(np.int64)


@allocating_kernel
def _find_edges(ordered: Floats, weights: Floats, max_bins: int) -> tuple[Floats, Floats, Floats]:
    """Return the edges, minimums and maximums. Overwrite `ordered`. Empty `weights` means equal weights."""
    mass = np.empty(len(ordered))
    distinct, previous, run = u64(0), ordered[0], 0.0
    for index in range(len(ordered)):
        value, is_new = ordered[index], ordered[index] != previous
        distinct += u64(is_new)
        run = (0.0 if is_new else run) + (weights[index] if len(weights) else 1.0)
        ordered[distinct], mass[distinct], previous = value, run, value
    last = i64(distinct)
    bin_weight = _compute_bin_weight(mass[: last + 1], max_bins) if last >= max_bins else 0.0

    minimums, maximums = np.empty(min(max_bins, last + 1)), np.empty(min(max_bins, last + 1))
    current, filled = 0, min(mass[0], bin_weight)
    minimums[0] = maximums[0] = ordered[0]
    for index in range(1, last + 1):
        added = min(mass[index], bin_weight)
        if current + 1 < len(minimums) and filled + added / 2 >= (current + 1) * bin_weight:
            current += 1
            minimums[current] = ordered[index]
        maximums[current] = ordered[index]
        filled += added
    edges = np.empty(current)
    for index in range(current):
        edges[index] = compute_midpoint(maximums[index], minimums[index + 1])
    return edges, minimums[: current + 1], maximums[: current + 1]


@fastmath_kernel
def _compute_bin_weight(mass: Floats, n_bins: int) -> float:
    """Return the target weight per bin, after each value heavier than that has been given its own bin."""
    bin_weight, n_heavy_before = np.inf, -1
    while True:
        n_heavy, light_weight = 0, 0.0
        for index in range(len(mass)):
            n_heavy += mass[index] > bin_weight
            light_weight += 0.0 if mass[index] > bin_weight else mass[index]
        if n_heavy <= n_heavy_before or n_heavy >= n_bins:
            return bin_weight
        bin_weight, n_heavy_before = light_weight / (n_bins - n_heavy), n_heavy


@kernel
def _search_bins(values: Floats, edges: Floats, codes: Array) -> None:
    """Fill `codes` by branchless binary search, on many values at once so that their loads overlap."""
    for start in range(0, len(values), SEARCH_LANES):
        lanes, bins = values[start : start + SEARCH_LANES], codes[start : start + SEARCH_LANES]
        for lane in range(len(lanes)):
            bins[lane] = 0
        n_candidates = u64(len(edges) + 1)
        while n_candidates > 1:
            half = n_candidates >> u64(1)
            for lane in range(len(lanes)):
                bins[lane] += half * u64(edges[bins[lane] + half - u64(1)] < lanes[lane])
            n_candidates -= half
        for lane in range(len(lanes)):
            bins[lane] = len(edges) + 1 if np.isnan(lanes[lane]) else bins[lane]
