"""Builds a node's entries (nonempty histogram bins, sorted by key) for one feature.

A key is a row's code, shifted left by `class_bits`, plus its class. Depending on the density of the keys, the
entries come from a dense histogram, from a histogram with an occupancy bitmap, or from sorting the rows.
"""

from engine.arrays import Array
from engine.growing.cart.state import PADDING, BinnedCodes, CartConfig, NodeSamples, SplitSearchBuffers
from engine.growing.cart.vectors import add_masked, is_within, splat_key
from engine.kernels import simd
from engine.kernels.intrinsics import add_pair, i32, i64, load_four_bytes, trailing_zeros, u64
from engine.kernels.jit import inline_kernel, internal_kernel
from engine.kernels.simd_float64 import LANES, reduce_add, splat
from engine.kernels.sorting import INDEX_MASK, sort_items

# Rows are gathered in groups of this size, since the exit of a short loop is a mispredicted branch.
GATHER_WIDTH = 8
# A node with under 1/64 of the rows reads the row-major matrix, where a row's features share a cache line.
SPARSE_NODE_RATIO = 64
# The cheapest way to sort rows depends on the size of the key range per row.
DENSE_KEYS_PER_ROW = 2
BITMAP_KEYS_PER_ROW = 256
# Additions to one bin form a dependency chain, so many rows with few keys rotate over copies of the histogram.
N_COPIES, COPY_SIZE, MIN_ROWS_PER_KEY = 4, 260, 16


@inline_kernel
def gather_codes(codes: BinnedCodes, column: int, rows: Array, out: Array) -> None:
    """Write the code of each of `rows` in `column` to `out`."""
    mask = (1 << 8 * codes.width) - 1
    if len(rows) * SPARSE_NODE_RATIO < len(codes.by_row):
        _gather_strided(codes.by_row, column * codes.width, codes.by_row.shape[1], mask, rows, out)
    elif codes.width == 1:
        # With constant arguments, the most common case needs neither a multiplication nor a mask.
        _gather_strided(codes.by_column, column * codes.by_column.shape[1], 1, 0xFF, rows, out)
    else:
        _gather_strided(codes.by_column, column * codes.by_column.shape[1], codes.width, mask, rows, out)


@inline_kernel
def _gather_strided(matrix: Array, first: int, step: int, mask: int, rows: Array, out: Array) -> None:
    for start in range(u64(0), u64(len(rows)), u64(GATHER_WIDTH)):
        for offset in range(GATHER_WIDTH):
            index = start + u64(offset)
            out[index] = load_four_bytes(matrix, u64(first) + u64(rows[index]) * u64(step)) & u64(mask)


@inline_kernel
def find_key_range(keys: Array) -> tuple[int, int]:
    low = high = first = simd.splat(keys[0], PADDING)
    for start in range(0, len(keys), PADDING):
        is_row = simd.is_greater(simd.splat(i32(len(keys) - start), PADDING), simd.make_steps(PADDING))
        block = simd.select(is_row, simd.load(keys, start, PADDING), first)
        low, high = simd.select_min(low, block), simd.select_max(high, block)
    return i64(simd.reduce_min(low)), i64(simd.reduce_max(high))


@inline_kernel
def build_entries(
    keys: Array,
    min_key: int,
    max_key: int,
    node: NodeSamples,
    config: CartConfig,
    buffers: SplitSearchBuffers,
) -> int:
    """Fill `buffers.entries` in key order, and return their count. `keys` holds codes on entry."""
    if config.class_bits:
        for index in range(len(keys)):
            keys[index] = keys[index] << config.class_bits | i64(node.sums[index].value)
    first, span = min_key << config.class_bits, (max_key + 1 - min_key) << config.class_bits
    if span > min(len(buffers.bins), BITMAP_KEYS_PER_ROW * len(keys)):
        return _sort_rows(keys, node.sums, buffers)
    if span > DENSE_KEYS_PER_ROW * len(keys):
        n_entries = _build_sparse(keys, first, span, node.sums, buffers)
    else:
        n_entries = _build_dense(keys, first, span, node.sums, buffers)
    if config.min_samples_leaf > 1:
        _count_rows(keys, first, buffers.entries[:n_entries], buffers.counts)
    return n_entries


@inline_kernel
def _flush_bin(buffers: SplitSearchBuffers, offset: int, first: int, index: int) -> None:
    bin_, entry = buffers.bins[offset], buffers.entries[index]
    entry.weight, entry.value, entry.key, entry.count = bin_.weight, bin_.value, first + i64(offset), 1
    bin_.weight = bin_.value = 0.0


@inline_kernel
def fill_bins(keys: Array, first: int, span: int, sums: Array, buffers: SplitSearchBuffers) -> None:
    if keys[0] == keys[len(keys) >> 1] == keys[len(keys) - 1]:
        _fill_skewed(keys[0], keys, first, sums, buffers.bins)
        return
    n_spread = u64(len(keys) & -N_COPIES if span <= COPY_SIZE and len(keys) >= MIN_ROWS_PER_KEY * span else 0)
    for index in range(u64(0), n_spread, u64(N_COPIES)):
        for copy in range(N_COPIES):
            add_pair(
                buffers.bins, keys[index + u64(copy)] - first + copy * COPY_SIZE, sums, index + u64(copy)
            )
    for copy in range(1, N_COPIES if n_spread else 0):
        for offset in range(span):
            add_pair(buffers.bins, offset, buffers.bins, copy * COPY_SIZE + offset)
            replica = buffers.bins[u64(copy * COPY_SIZE + offset)]
            replica.weight = replica.value = 0.0
    for index in range(n_spread, u64(len(keys))):
        add_pair(buffers.bins, keys[index] - first, sums, index)


@inline_kernel
def _fill_skewed(common: int, keys: Array, first: int, sums: Array, bins: Array) -> None:
    """Fill `bins` when most rows may have the key `common`, as in a sparse column. It is summed in registers."""
    weight, value = splat(0.0), splat(0.0)
    for block in range(0, len(keys), 64):
        others = u64(0)
        for start in range(block, min(block + 64, len(keys)), LANES):
            is_row = is_within(len(keys) - start)
            is_common = simd.bit_and(is_row, simd.is_equal(simd.load(keys, start, LANES), splat_key(common)))
            weight, value = add_masked(is_common, sums, start, weight, value)
            others |= (simd.to_bitmask(is_row) ^ simd.to_bitmask(is_common)) << u64(start - block)
        while others:
            index = u64(block) + trailing_zeros(others)
            add_pair(bins, keys[index] - first, sums, index)
            others &= others - u64(1)
    bin_ = bins[u64(common - first)]
    bin_.weight, bin_.value = reduce_add(weight), reduce_add(value)


@inline_kernel
def _build_dense(keys: Array, first: int, span: int, sums: Array, buffers: SplitSearchBuffers) -> int:
    fill_bins(keys, first, span, sums, buffers)
    n_entries = u64(0)
    for offset in range(u64(span)):
        is_filled = buffers.bins[offset].weight > 0
        _flush_bin(buffers, offset, first, n_entries)
        n_entries += u64(is_filled)
    return i64(n_entries)


@inline_kernel
def _build_sparse(keys: Array, first: int, span: int, sums: Array, buffers: SplitSearchBuffers) -> int:
    for index in range(len(keys)):
        offset = u64(keys[index] - first)
        add_pair(buffers.bins, offset, sums, index)
        buffers.occupied[offset >> u64(6)] |= u64(1) << (offset & u64(63))
    n_entries = u64(0)
    for word in range(u64((span + 63) >> 6)):
        bits, buffers.occupied[word] = buffers.occupied[word], 0
        while bits:
            _flush_bin(buffers, (word << u64(6)) + trailing_zeros(bits), first, n_entries)
            n_entries += u64(1)
            bits &= bits - u64(1)
    return i64(n_entries)


@internal_kernel
def _count_rows(keys: Array, first: int, entries: Array, counts: Array) -> None:
    for index in range(len(keys)):
        counts[u64(keys[index] - first)] += 1
    for index in range(len(entries)):
        offset = u64(entries[index].key - first)
        entries[index].count, counts[offset] = counts[offset], 0


@inline_kernel
def _sort_rows(keys: Array, sums: Array, buffers: SplitSearchBuffers) -> int:
    """Write one entry per row, sorted by key, and return their count."""
    items = buffers.items[: len(keys)]
    for index in range(len(keys)):
        items[index] = i64(keys[index]) << 32 | index
    sort_items(items, buffers.scratch_items)
    for index in range(len(items)):
        row, entry = sums[u64(items[index] & INDEX_MASK)], buffers.entries[index]
        entry.weight, entry.value, entry.key, entry.count = row.weight, row.value, items[index] >> 32, 1
    return len(items)
