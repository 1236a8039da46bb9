"""Training through the API, from request to stored model, against a library that only reads the Parquet file and fits.

Memory is the peak of the whole process that trains, libraries included, as Linux reports it. Each side has its own.
"""

import argparse
import importlib
import multiprocessing
import pickle
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pandas as pd

from benchmarks.harness import (
    generate_dataset,
    print_heading,
    print_row,
    read_peak_bytes,
    time_call,
    time_interleaved,
)
from service.core.resources import count_usable_cpus
from tests.service.harness import Client, Deployment, assert_status, make_unique_name

THREADS = count_usable_cpus()
N_FOREST_TREES = 30
BOOSTING = {
    "preset": "lightgbm",
    "n_estimators": 100,
    "max_leaves": 63,
    "min_samples_leaf": 1,
    "reg_lambda": 1,
    "min_child_weight": 1,
}
NO_VALIDATION = {"method": "none"}
Peer = Callable[[pd.DataFrame], Any]


def fit_lightgbm(frame: pd.DataFrame) -> Any:
    import lightgbm as library

    settings = {"objective": "binary", "num_leaves": 63, "min_data_in_leaf": 1, "num_threads": THREADS}
    settings |= {"reg_lambda": 1, "min_child_weight": 1, "verbose": -1}
    target = frame.pop("y")
    return library.train(settings, library.Dataset(frame, target), BOOSTING["n_estimators"])


def fit_sklearn(frame: pd.DataFrame) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    target = frame.pop("y")
    return RandomForestClassifier(N_FOREST_TREES, n_jobs=THREADS, random_state=0).fit(frame, target)


def fit_ydf(frame: pd.DataFrame) -> Any:
    import ydf as library

    library.verbose(0)
    unpruned = {"max_depth": -1, "min_examples": 1, "winner_take_all": False}
    return library.RandomForestLearner(
        label="y",
        num_trees=N_FOREST_TREES,
        num_candidate_attributes=int((frame.shape[1] - 1) ** 0.5),
        compute_oob_performances=False,
        num_threads=THREADS,
        **unpruned,
    ).train(frame)


class Comparison(NamedTuple):
    name: str
    n_rows: int
    algorithm: str
    params: dict[str, Any]
    peers: dict[str, Peer]
    target: str


def write_table(path: Path, n_rows: int) -> None:
    data = generate_dataset(n_rows)
    pd.DataFrame(data.values).add_prefix("x").assign(y=data.target.astype(int)).to_parquet(path)


def read_and_fit(peer: Peer, path: Path) -> Any:
    return peer(pd.read_parquet(path))


def upload_dataset(client: Client, path: Path) -> str:
    with path.open("rb") as file:
        return assert_status(
            client.post("/v1/datasets", params={"name": make_unique_name()}, content=file), 201
        )["id"]


def run_comparison(case: Comparison, client: Client, path: Path) -> tuple[int, dict[str, Any]]:
    """Print the comparison's row. Return the size of the stored Treevote model, and the other libraries' models."""
    write_table(path, case.n_rows)
    train = partial(client.train, upload_dataset(client, path), algorithm=case.algorithm, params=case.params)
    calls = {name: partial(read_and_fit, peer, path) for name, peer in case.peers.items()}
    results = time_interleaved({"": partial(train, validation=NO_VALIDATION), **calls}, budget=30, max_runs=3)
    seconds, job = results.pop("")
    fastest = min(results, key=lambda peer: results[peer][0])
    peer_seconds, validated = results[fastest][0], time_call(train, budget=10, max_runs=3)[0]
    print_row(
        f"{case.name}, {case.n_rows:,} rows",
        seconds,
        fastest,
        peer_seconds,
        f"{peer_seconds / seconds:.1f}x",
        case.target,
        f"{validated:.3g} ({validated / seconds:.2f}x)",
    )
    n_bytes = assert_status(client.get(f"/v1/models/{job['model']}"))["n_bytes"]
    return n_bytes, {name: model for name, (_, model) in results.items()}


def measure_lightgbm_peak(path: Path) -> int:
    read_and_fit(fit_lightgbm, path)
    return read_peak_bytes()


def compare_memory(deployment: Deployment, client: Client, path: Path, n_rows: int) -> None:
    write_table(path, n_rows)
    dataset, worker = upload_dataset(client, path), deployment.start_worker(threads=THREADS)
    idle = max(read_peak_bytes(process.pid) for process in worker.list_descendants())
    client.train(dataset, algorithm="gradient_boosting", params=BOOSTING, validation=NO_VALIDATION)
    our_bytes = max(read_peak_bytes(process.pid) for process in worker.list_descendants())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        peer_bytes = pool.submit(measure_lightgbm_peak, path).result()
    print_heading(
        "Peak memory of boosting", "Rows", "Treevote, MB", "Of that, when idle", "LightGBM, MB", "Ratio"
    )
    print_row(
        f"{n_rows:,}", *(round(size / 1e6) for size in (our_bytes, idle, peer_bytes)), our_bytes / peer_bytes
    )


def main(
    datasets: Path | None = None, database: str | None = None, scale: float = 1, memory_rows: int = 1_000_000
) -> None:
    """The tables are generated, so `datasets` is not used."""
    for library in ("lightgbm", "sklearn.ensemble", "ydf"):
        importlib.import_module(library)  # here, so that no peer's time includes it
    boosting = Comparison(
        "Boosting, 100 trees of 63 leaves",
        int(1_000_000 * scale),
        "gradient_boosting",
        BOOSTING,
        {"LightGBM": fit_lightgbm},
        "2x",
    )
    forest = Comparison(
        f"Random forest, {N_FOREST_TREES} trees",
        int(100_000 * scale),
        "random_forest",
        {"n_estimators": N_FOREST_TREES},
        {"scikit-learn": fit_sklearn, "YDF": fit_ydf},
        "5x",
    )
    with (
        TemporaryDirectory() as name,
        Deployment(database or f"sqlite:///{name}/treevote.db", Path(name)) as deployment,
    ):
        client, path = (
            deployment.migrate().start_server(training_workers=0).client,
            Path(name) / "table.parquet",
        )
        worker = deployment.start_worker(threads=THREADS)
        print_heading(
            f"From request to stored model: 28 features, {THREADS} threads",
            *("Job", "Treevote, s", "Fastest peer", "Its time, s", "Speed-up", "Target"),
            "With default validation, s",
        )
        run_comparison(boosting, client, path)
        our_bytes, models = run_comparison(forest, client, path)
        peer_bytes = len(pickle.dumps(models["scikit-learn"]))
        print_heading("That forest, stored", "Treevote, MB", "scikit-learn's pickle, MB", "Ratio", "Target")
        print_row(our_bytes / 1e6, peer_bytes / 1e6, our_bytes / peer_bytes, "a third")
        worker.stop()
        compare_memory(deployment, client, path, memory_rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", metavar="URL", help="a database to fill; by default a new SQLite file")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the rows of the timed jobs")
    parser.add_argument("--memory-rows", type=int, default=1_000_000)
    main(**vars(parser.parse_args()))
