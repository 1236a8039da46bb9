"""Builds a node's histograms from its rows.

A histogram stores each segment's prefix sums, which the split search needs, and which subtract like the bins.
"""

from engine.arrays import Array
from engine.data.binned_matrix import BinnedMatrix
from engine.growing.histogram.state import STRIDE, GrowerThreadState, SharedBuffers, TreeInputs
from engine.kernels import simd
from engine.kernels.arguments import CACHE_LINE
from engine.kernels.intrinsics import fetch_add, prefetch, u64
from engine.kernels.jit import inline_kernel, internal_kernel, ir_inline_kernel
from engine.kernels.simd_float64 import LANES
from engine.kernels.team import SPACING, wait_at_barrier

PREFETCH_ROWS = 24
# A wide matrix is accumulated one tile at a time, so that the active bins stay in the L1 cache.
TILE_COLUMNS = 32
TILE_ROWS = 1024
# For a smaller node, threads divide the columns instead of the rows, which avoids merging histograms.
MIN_SHARDED_ROWS = 2048
NO_NODE = -1


@ir_inline_kernel
def get_thread_columns(round: TreeInputs, shared: SharedBuffers, thread: int) -> Array:
    n_columns, n_threads = len(round.columns), len(shared.nodes)
    return round.columns[thread * n_columns // n_threads : (thread + 1) * n_columns // n_threads]


@internal_kernel
def fill_histograms(
    small: int,
    large: int,
    matrix: BinnedMatrix,
    round: TreeInputs,
    shared: SharedBuffers,
    state: GrowerThreadState,
) -> None:
    """Build node `small`'s histogram in this thread's columns, and derive its sibling's by subtraction.

    The slot of `large` holds the parent's histogram on entry. `large` may be NO_NODE.
    """
    node, columns = state.nodes[small], get_thread_columns(round, shared, state.thread)
    sums = shared.partial[state.thread]
    is_sharded = len(shared.nodes) > 1 and node.count >= MIN_SHARDED_ROWS
    summed = round.columns if is_sharded else columns
    _clear_bins(sums, summed, matrix.n_codes)
    _add_shards(sums, summed, small, is_sharded, matrix, shared, state.thread)
    if is_sharded:
        wait_at_barrier(shared.barrier, state.thread)
        shared.claims[state.thread, 0] = 0
        for step in range(1, len(shared.nodes)):
            _add_bins(
                sums, shared.partial[(state.thread + step) % len(shared.nodes)], columns, matrix.n_codes
            )
    if len(matrix.segments) > len(matrix.n_codes):
        _unbundle_bins(sums, columns, node.total, matrix)
    histogram, has_sibling = shared.histograms[node.slot], large != NO_NODE
    sibling = shared.histograms[state.nodes[large if has_sibling else small].slot]
    for column in columns:
        before = simd.splat(0, LANES)
        for code in range(column * STRIDE, column * STRIDE + matrix.n_codes[u64(column)], LANES):
            within = simd.compute_prefix_sum(simd.load(sums, code, LANES))
            running = simd.add(before, within)
            before = simd.add(before, simd.splat(simd.extract_last(within), LANES))
            simd.store(histogram, code, running)
            if has_sibling:
                simd.store(sibling, code, simd.subtract(simd.load(sibling, code, LANES), running))


@inline_kernel
def _clear_bins(sums: Array, columns: Array, n_codes: Array) -> None:
    for column in columns:
        for code in range(column * STRIDE, column * STRIDE + n_codes[u64(column)], LANES):
            simd.store(sums, code, simd.splat(0, LANES))


@inline_kernel
def _add_bins(sums: Array, others: Array, columns: Array, n_codes: Array) -> None:
    for column in columns:
        for code in range(column * STRIDE, column * STRIDE + n_codes[u64(column)], LANES):
            simd.store(sums, code, simd.add(simd.load(sums, code, LANES), simd.load(others, code, LANES)))


@inline_kernel
def _unbundle_bins(sums: Array, columns: Array, total: int, matrix: BinnedMatrix) -> None:
    """Fill each bundle member's common bin, and make its prefix sums restart from zero."""
    for column in columns:
        bins = sums[column]
        for index in range(matrix.first_segments[column], matrix.first_segments[column + 1]):
            segment = matrix.segments[index]
            if segment.common_bin >= 0:
                rest = total
                for code in range(u64(segment.bin_offset), u64(segment.bin_offset + segment.n_codes)):
                    rest -= bins[code]
                bins[u64(segment.bin_offset + segment.common_bin)] = rest
                # Each member's bins sum to `total`, and so does bin 0, which precedes them all.
                bins[0] = total
                bins[u64(segment.bin_offset)] -= total


@inline_kernel
def _add_shards(
    histogram: Array,
    columns: Array,
    index: int,
    is_shared: bool,
    matrix: BinnedMatrix,
    shared: SharedBuffers,
    thread: int,
) -> None:
    """Accumulate every shard, this thread's first. If `is_shared`, threads claim tiles by work stealing."""
    n_shards = len(shared.nodes)
    for step in range(n_shards):
        shard = (thread + step) % n_shards
        rows = shared.rows[shared.nodes[shard, index].start : shared.nodes[shard, index].stop]
        start = fetch_add(shared.claims, shard * SPACING, TILE_ROWS) if is_shared else 0
        while start < len(rows):
            for first in range(0, len(columns), TILE_COLUMNS):
                _add_tile(
                    histogram,
                    columns[first : first + TILE_COLUMNS],
                    matrix.by_row,
                    shared.packed,
                    rows[start:],
                )
            start = fetch_add(shared.claims, shard * SPACING, TILE_ROWS) if is_shared else start + TILE_ROWS


@inline_kernel
def _add_tile(histogram: Array, columns: Array, by_row: Array, packed: Array, rows: Array) -> None:
    """Accumulate two rows per iteration, which halves the overhead of the loop over the columns."""
    width, n_columns, n_rows = u64(by_row.shape[1]), u64(len(columns)), u64(len(rows))
    first, last = u64(columns[0]), u64(columns[len(columns) - 1])
    n_unrolled = n_columns & ~u64(3) if last + u64(1) - first == n_columns else u64(0)
    bins, index, may_straddle = histogram.flat, u64(0), u64(CACHE_LINE) % width != 0
    while index < min(n_rows, u64(TILE_ROWS)):
        if index + u64(PREFETCH_ROWS + 2) <= n_rows:
            for step in range(2):
                ahead = u64(rows[index + u64(PREFETCH_ROWS + step)])
                prefetch(by_row, ahead * width + first)
                prefetch(packed, ahead)
                if may_straddle:
                    prefetch(by_row, ahead * width + last)
        has_pair = index + u64(1) < n_rows
        row, other = rows[index], rows[index + u64(has_pair)]
        codes, value = by_row[row], packed[row]
        other_codes, other_value = by_row[other], packed[other] if has_pair else 0
        column = first
        while column < first + n_unrolled:
            for step in range(4):
                bins[(column + u64(step)) * u64(STRIDE) + codes[column + u64(step)]] += value
            for step in range(4):
                bins[(column + u64(step)) * u64(STRIDE) + other_codes[column + u64(step)]] += other_value
            column += u64(4)
        for i in range(n_unrolled, n_columns):
            selected = u64(columns[i])
            bins[selected * u64(STRIDE) + codes[selected]] += value
            bins[selected * u64(STRIDE) + other_codes[selected]] += other_value
        index += u64(2)
