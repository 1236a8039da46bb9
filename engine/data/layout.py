"""Column-major and row-major memory layouts of binned columns."""

from collections.abc import Sequence

import numpy as np

from engine.arrays import Array
from engine.data.binning import BinMapper
from engine.kernels.arguments import CACHE_LINE, allocate_aligned
from engine.kernels.threads import map_parallel

# A block of a row-major matrix must stay in cache while its columns are read one by one.
BLOCK_ROWS = 16_384
MIN_VALUES_PER_THREAD = 100_000
MAX_PADDING_BYTES = 16 << 20


def limit_threads(threads: int, n_values: int) -> int:
    return max(1, min(threads, n_values // MIN_VALUES_PER_THREAD))


def encode_columns(columns: Sequence[Array], bins: Sequence[BinMapper], n_rows: int, threads: int) -> Array:
    """Return the codes as [columns, rows], in the narrowest dtype that fits every code."""
    dtype = np.min_scalar_type(max((mapper.n_bins for mapper in bins), default=0)).type
    by_column = allocate_aligned((len(columns), n_rows), dtype)

    def encode_block(block: slice) -> None:
        for codes, column, column_bins in zip(by_column, columns, bins, strict=True):
            codes[block] = column_bins.encode(column[block])

    map_parallel(encode_block, _list_blocks(n_rows), limit_threads(threads, by_column.size))
    return by_column


def to_row_major(by_column: Array, threads: int) -> Array:
    """Return [rows, padded columns]. Within MAX_PADDING_BYTES, pad short rows to not straddle cache lines."""
    n_columns, n_rows = by_column.shape
    padded = 1 << max(n_columns - 1, 0).bit_length()
    is_short = n_columns * by_column.itemsize <= CACHE_LINE
    width = padded if is_short and (padded - n_columns) * n_rows <= MAX_PADDING_BYTES else n_columns
    by_row = allocate_aligned((n_rows, width), by_column.dtype.type)

    def copy_block(block: slice) -> None:
        by_row[block, :n_columns] = by_column[:, block].T

    map_parallel(copy_block, _list_blocks(n_rows), limit_threads(threads, by_column.size))
    return by_row


def _list_blocks(n_rows: int) -> list[slice]:
    return [slice(start, start + BLOCK_ROWS) for start in range(0, n_rows, BLOCK_ROWS)]
