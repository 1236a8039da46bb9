"""Each hot loop against a lower bound: a loop of only its essential instructions. One thread."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numba
import numpy as np

from benchmarks.harness import generate_dataset, print_heading, print_row, time_interleaved
from benchmarks.scoring import prepare_predictor, train_model
from engine.data.binned_matrix import BinningInput, build_binned_matrix
from engine.growing.histogram.gains import GainTerms, score_splits
from engine.growing.histogram.histograms import TILE_ROWS, _add_tile
from engine.growing.histogram.splitting import _partition
from engine.growing.histogram.state import NODE, STRIDE, GrowerConfig
from engine.inference.parts import trace_path
from engine.inference.sweep_layout import TILE
from engine.kernels import simd
from engine.kernels.arguments import allocate_aligned
from engine.kernels.intrinsics import u64
from engine.kernels.simd_float64 import LANES, load, splat

N_ROWS = 100_000
REPEATS = 20_000
compile_loop = numba.njit(_nrt=False, error_model="numpy")


def compare_with_bound(
    loop: str, unit: str, ours: Callable, n_ours: float, limit: str, bare: Callable, n_bare: float
) -> None:
    times = time_interleaved({"ours": ours, "bare": bare}, budget=60, max_runs=10)
    actual, bound = 1e9 * times["ours"][0] / n_ours, 1e9 * times["bare"][0] / n_bare
    print_row(loop, unit, actual, limit, bound, f"{actual / bound:.1f}x")


@compile_loop
def _build_histogram(cells, columns, by_row, packed, rows):
    for start in range(0, len(rows), TILE_ROWS):
        _add_tile(cells, columns, by_row, packed, rows[start:])


@compile_loop
def _add_scattered(cells, indices):
    for repeat in range(REPEATS):
        for start in range(u64(0), u64(len(indices)), u64(8)):
            for step in range(8):
                cells[indices[start + u64(step)]] += repeat


@compile_loop
def _split_rows(column, goes_right, rows, scratch):
    _partition(column, goes_right, rows, scratch, 0, len(rows))


@compile_loop
def _score_splits(left, nodes, segments, config, scores):
    for repeat in range(REPEATS):
        score_splits(left, nodes[0], GainTerms(1.0, 0.5, 1.0 * repeat, 0.0), segments[0], config, scores)


@compile_loop
def _divide_vectors(numbers, quotients):
    for repeat in range(REPEATS):
        for start in range(0, len(numbers), LANES):
            simd.store(quotients, start, load(numbers, start) / splat(repeat + 1.0))


@compile_loop
def _compare_vectors(columns, thresholds):
    leaf = simd.splat(np.int8(0), TILE)
    for _ in range(REPEATS):
        for test in range(len(thresholds)):
            threshold = simd.splat(thresholds[test], TILE)
            leaf = simd.select(
                simd.is_greater(simd.load(columns, test * TILE, TILE), threshold), threshold, leaf
            )
    simd.store(columns, 0, leaf)


@compile_loop
def _chase_pointers(successors, indices):
    for _ in range(REPEATS):
        for lane in range(len(indices)):
            indices[lane] = successors[indices[lane]]


def benchmark_growing() -> None:
    data, random = generate_dataset(N_ROWS), np.random.default_rng(0)
    table = build_binned_matrix(
        [BinningInput(*actual) for actual in enumerate(data.values.T)], None, False, 1
    )
    columns, rows = np.arange(len(table.n_codes)), np.arange(N_ROWS, dtype=np.uint32)
    cells, packed = allocate_aligned((len(columns), STRIDE), np.int64), np.ones(N_ROWS, np.int64)
    indices = random.permutation(256).astype(np.uint8)
    additions = "additions to the first-level cache", lambda: _add_scattered(cells[0], indices)
    ours = partial(_build_histogram, cells, columns, table.by_row, packed, rows)
    compare_with_bound("Histogram", "cell", ours, data.values.size, *additions, 256 * REPEATS)

    goes_right, scratch = (np.arange(STRIDE) > 127).astype(np.uint8), rows.copy()
    ours = partial(_split_rows, table.by_column[0], goes_right, rows, scratch)
    compare_with_bound("Partition", "row", ours, N_ROWS, "two such stores", additions[1], 128 * REPEATS)

    left, scores = (
        np.cumsum(random.integers(1, 2**36, 256) & ~(2**32 - 64)),
        allocate_aligned((256,), np.float64),
    )
    nodes, numbers = np.zeros(1, NODE), random.random(256)
    nodes["total"], nodes["grad_unit"], nodes["hess_unit"] = left[-1], 1, 1
    config = GrowerConfig(0, 9, 9, False, 1, 0.0, 1.0, 0.0, 0.0, 0.0, 1, False, False)
    ours = partial(_score_splits, left, nodes, table.segments, config, scores)
    compare_with_bound(
        "Gains",
        "cut",
        ours,
        256 * REPEATS,
        "a division",
        lambda: _divide_vectors(numbers, scores),
        256 * REPEATS,
    )


def benchmark_scoring() -> None:
    """The whole call is timed, with its copying, ranking and adding of values."""
    data, random = generate_dataset(N_ROWS), np.random.default_rng(0)
    boosted = prepare_predictor(
        train_model("gradient_boosting", data, preset="lightgbm", n_estimators=300, max_leaves=63)
    )
    n_tests = sum(len(estimator.body[0].splits) for estimator in boosted.ensemble.estimators)
    columns, thresholds = allocate_aligned((64 * TILE,), np.int8), random.integers(-9, 9, 64, np.int8)
    bare = "a comparison and a choice", lambda: _compare_vectors(columns, thresholds), 64 * TILE * REPEATS
    compare_with_bound("Sweep", "test and row", lambda: boosted.predict(data.values), n_tests * N_ROWS, *bare)

    forest = prepare_predictor(train_model("random_forest", data, n_estimators=30))
    trees = [estimator.body[0] for estimator in forest.ensemble.estimators]
    n_steps = np.mean([sum(len(trace_path(tree, one)) - 1 for tree in trees) for one in data.values[:100]])
    successors = random.permutation(4 * len(trees[0].splits)).astype(np.uint32)
    indices = successors[:128].copy()
    bare = (
        "a load from as many bytes as a tree has",
        lambda: _chase_pointers(successors, indices),
        128 * REPEATS,
    )
    compare_with_bound("Walk", "step", lambda: forest.predict(data.values), n_steps * N_ROWS, *bare)


def main(datasets: Path | None) -> None:
    print_heading("Hot loops", "Loop", "For each", "Ours, ns", "Limit", "Its ns", "Ours over the limit")
    benchmark_growing()
    benchmark_scoring()


if __name__ == "__main__":
    main(None)
