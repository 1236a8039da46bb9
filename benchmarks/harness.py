"""Shared by the benchmarks: datasets, losses, timers and Markdown tables."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import ndcg_score

from engine.data.training_set import TrainingSet
from engine.model.schema import Column, Schema

MAX_SMALL_SET_ROWS = 5000
QUERY_ROWS = 50


def generate_dataset(n_rows: int, n_features: int = 28, task: str = "binary", seed: int = 0) -> TrainingSet:
    """Generate normal features, and a target with a linear part, interactions and noise."""
    random = np.random.default_rng(seed)
    values = random.standard_normal((n_rows, n_features), dtype=np.float32)
    slopes = np.random.default_rng(1234).normal(0, 1.3 / n_features**0.5, n_features).astype(np.float32)
    first, second, third, fourth = values[:, :4].T
    score = values @ slopes + first * second + np.cos(2 * third) - np.maximum(fourth, 0)
    target = score + random.logistic(size=n_rows)
    classes = {"binary": (0, 1), "multiclass": tuple(range(5))}.get(task, ())
    if classes:
        target = np.digitize(target, [0] if task == "binary" else [-2, -0.7, 0.3, 1.6]).astype(float)
    elif task == "counts":
        target = random.poisson(np.exp(score.clip(-6, 6) / 2)).astype(float)
    columns = tuple(Column(f"x{index}") for index in range(n_features))
    if task == "ranking":
        grades, queries = np.digitize(target, [0, 1.5, 3, 4.5]).astype(float), np.arange(n_rows) // QUERY_ROWS
        return TrainingSet(Schema(columns, "y", "ranking"), values, grades, np.ones(n_rows), queries)
    schema = Schema(columns, "y", "classification" if classes else "regression", classes)
    return TrainingSet(schema, values, target, np.ones(n_rows))


def load_datasets(
    directory: Path | None, names: Iterable[str] | None = None
) -> Iterator[tuple[str, TrainingSet]]:
    """Yield the datasets in `directory`/index.json; ranking ones only by name. Without a directory, generate some."""
    if directory is None:
        if names is None:
            yield from (
                (task, generate_dataset(10_000, task=task)) for task in ("binary", "multiclass", "regression")
            )
        return
    for entry in json.loads((directory / "index.json").read_text()):
        if entry["task"] != "ranking" if names is None else entry["name"] in names:
            yield entry["name"], _load_dataset(directory, entry)


def _load_dataset(directory: Path, entry: dict) -> TrainingSet:
    as_text = dict.fromkeys(entry["categorical"], "category")
    frame = pd.read_csv(
        directory / f"{entry['name']}.csv.gz", keep_default_na=False, na_values=[""], dtype=as_text
    )
    target, classes = frame.pop(entry["target"]).to_numpy(), ()
    groups = frame.pop(entry["query"]).to_numpy() if "query" in entry else None
    task = entry["task"] if entry["task"] in ("regression", "ranking") else "classification"
    if task == "classification":
        labels, target = np.unique(target, return_inverse=True)
        classes = tuple(range(len(labels)))
    columns = tuple(
        Column(name, "category", tuple(frame[name].cat.categories)) if name in as_text else Column(name)
        for name in frame
    )
    for name in as_text:
        frame[name] = frame[name].cat.codes.replace(-1, np.nan)
    schema = Schema(columns, entry["target"], task, classes)
    return TrainingSet(schema, frame.to_numpy(float), target.astype(float), np.ones(len(frame)), groups)


def use_as_exposure(data: TrainingSet, name: str) -> TrainingSet:
    """Return `data` with the feature `name` as its exposure."""
    index = [column.name for column in data.schema.columns].index(name)
    columns = data.schema.columns[:index] + data.schema.columns[index + 1 :]
    schema = replace(data.schema, columns=columns, exposure=name)
    return replace(
        data, schema=schema, values=np.delete(data.values, index, 1), offset=np.log(data.values[:, index])
    )


def split_train_test(data: TrainingSet) -> list[tuple[TrainingSet, TrainingSet]]:
    """Return four (training, test) folds of one fixed permutation; for a large dataset, only the first."""
    rank = np.argsort(np.random.RandomState(0).permutation(len(data)))
    folds = range(4 if len(data) <= MAX_SMALL_SET_ROWS else 1)
    return [
        (data.take(np.flatnonzero(rank % 4 != f)), data.take(np.flatnonzero(rank % 4 == f))) for f in folds
    ]


def compute_test_loss(test: TrainingSet, outputs: np.ndarray) -> float:
    """Return the log loss (probabilities clipped at 1e-6), the RMSE, or 1 - NDCG@10."""
    if test.schema.task == "ranking":
        return 1 - ndcg_score(
            2 ** test.target.reshape(-1, QUERY_ROWS) - 1, outputs.reshape(-1, QUERY_ROWS), k=10
        )
    if test.n_classes:
        return float(-np.log(np.clip(outputs[np.arange(len(test)), test.target.astype(int)], 1e-6, 1)).mean())
    return float(np.sqrt(np.mean((outputs.ravel() - test.target) ** 2)))


def time_interleaved[Result](
    calls: dict[str, Callable[[], Result]], budget: float = 6.0, max_runs: int = 5
) -> dict[str, tuple[float, Result]]:
    """Return each call's minimum wall time and last result, over the runs that start within `budget` seconds.

    The calls are interleaved, so that a slowdown of the machine affects all of them.
    """
    best: dict[str, tuple[float, Result]] = {}
    end = time.perf_counter() + budget
    for _ in range(max_runs):
        for name, call in calls.items():
            start, result = time.perf_counter(), call()
            seconds = time.perf_counter() - start
            best[name] = min(seconds, best.get(name, (seconds,))[0]), result
        if time.perf_counter() > end:
            break
    return best


def time_call[Result](
    call: Callable[[], Result], budget: float = 2.0, max_runs: int = 5
) -> tuple[float, Result]:
    return time_interleaved({"": call}, budget, max_runs)[""]


def read_peak_bytes(pid: int | str = "self") -> int:
    """Return the peak resident memory of a process. It needs Linux."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0])


def compute_geometric_mean(numbers: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(numbers)))))


def print_heading(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
