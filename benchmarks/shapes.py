"""Training on tables of other shapes than the usual one, and how time and memory grow with the rows."""

import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks import contenders
from benchmarks.contenders import Contender, wrap_treevote
from benchmarks.harness import (
    compute_test_loss,
    generate_dataset,
    print_heading,
    print_row,
    read_peak_bytes,
    split_train_test,
    time_call,
)
from benchmarks.training import (
    COLUMNS,
    TEST_ROWS,
    build_leafwise_contenders,
    compare_training,
    print_summary,
    wrap_sklearn_forest,
)
from engine.data.training_set import TrainingSet
from engine.learners.warm_up import warm_up
from engine.model.schema import Column

THREADS = 2


def generate_many_classes() -> TrainingSet:
    data, random = generate_dataset(20_000), np.random.default_rng(1)
    scores = data.values @ random.normal(0, 0.6, (28, 100)) + random.gumbel(size=(len(data), 100))
    schema = replace(data.schema, classes=tuple(range(100)))
    return replace(data, schema=schema, target=scores.argmax(axis=1).astype(float))


def generate_many_categories() -> TrainingSet:
    """The first column has 50,000 categories, a few of them common, and each with an effect of its own."""
    data, random = generate_dataset(200_000, task="regression"), np.random.default_rng(1)
    data.values[:, 0] = codes = (50_000 * random.random(len(data)) ** 3).astype(int)
    columns = Column("x0", "category", tuple(map(str, range(50_000)))), *data.schema.columns[1:]
    target = data.target + random.standard_normal(50_000)[codes]
    return replace(data, schema=replace(data.schema, columns=columns), target=target)


def generate_sparse(filler: float) -> TrainingSet:
    """One cell in twenty has a value."""
    data, random = generate_dataset(100_000, 200), np.random.default_rng(1)
    is_empty = random.random(data.values.shape, np.float32) > 0.05
    score = np.where(is_empty, 0, data.values) @ random.normal(0, 0.6, 200) + random.logistic(size=len(data))
    return replace(data, values=np.where(is_empty, np.float32(filler), data.values), target=(score > 0) * 1.0)


def generate_few_values() -> TrainingSet:
    data = generate_dataset(200_000)
    return replace(data, values=data.values.round().clip(-1, 2))


SHAPES: dict[str, Callable[[], TrainingSet]] = {
    "200 rows": lambda: generate_dataset(267),
    "2,000 columns": lambda: generate_dataset(10_000, 2000),
    "100 classes": generate_many_classes,
    "50,000 categories": generate_many_categories,
    "Mostly missing": lambda: generate_sparse(np.nan),
    "Mostly zero": lambda: generate_sparse(0),
    "Four distinct values": generate_few_values,
}


def _compare_shapes(title: str, ours: Contender, peers: dict[str, Contender]) -> None:
    print_heading(title, "Shape", *COLUMNS)
    print_summary(
        [
            compare_training(name, *split_train_test(make())[0], THREADS, ours, peers)
            for name, make in SHAPES.items()
        ]
    )


def benchmark_boosting() -> None:
    _compare_shapes("Boosting: 30 trees of 63 leaves", *build_leafwise_contenders(30))


def benchmark_forests() -> None:
    peers = {"scikit-learn": wrap_sklearn_forest(30), "YDF": contenders.wrap_ydf_forest(30)}
    _compare_shapes(
        "Random forest: 30 unpruned trees", wrap_treevote("random_forest", n_estimators=30), peers
    )


def benchmark_scaling() -> None:
    """Memory is the peak beyond the table itself, in a process of its own. It needs Linux."""
    print_heading(
        "Boosting: 100 trees of 63 leaves on 28 features", "Rows", "Library", "Seconds", "Peak, MB", "Loss"
    )
    for n_rows in (1_000_000, 10_000_000):
        for library in ("Treevote", "LightGBM", "LightGBM quantized"):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print_row(
                    f"{n_rows:,}", library, *process.submit(_measure_training, library, n_rows).result()
                )


def _measure_training(library: str, n_rows: int) -> tuple[float, int, float]:
    ours, peers = build_leafwise_contenders()
    contender = peers.get(library, ours)
    contender(generate_dataset(1000), THREADS)()
    train = contender(generate_dataset(n_rows), THREADS)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_peak_bytes()
    seconds, predict = time_call(train, max_runs=1)
    peak, test = (read_peak_bytes() - before) // 10**6, generate_dataset(TEST_ROWS, seed=1)
    return seconds, peak, compute_test_loss(test, predict(test))


PARTS = {"boosting": benchmark_boosting, "forests": benchmark_forests, "growth": benchmark_scaling}


def main(datasets: Path | None, parts: list[str] | None = None) -> None:
    warm_up()
    for name in parts or PARTS:
        PARTS[name]()


if __name__ == "__main__":
    main(None, sys.argv[1:])
