"""Uploading a CSV file to a real server, against pandas reading it and writing it as Parquet.

python -m benchmarks.upload [--rows 500000] [--decimals 6] [--repeats 3]
"""

import argparse
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv

from tests.service.harness import Deployment

COLUMNS = 28
LARGE_FILE_FACTOR = 10
POLL_INTERVAL_SECONDS = 0.1


class Upload(NamedTuple):
    seconds: float
    peak_bytes: int  # the server's resident memory, sampled at each poll
    slowest_poll: float


def write_csv(path: Path, n_rows: int, decimals: int) -> None:
    rng = np.random.default_rng(0)
    names = [f"f{n}" for n in range(COLUMNS)]
    with pyarrow.csv.CSVWriter(path, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
        for start in range(0, n_rows, 100_000):
            values = rng.normal(size=(COLUMNS, min(100_000, n_rows - start))).round(decimals)
            writer.write(pa.table(list(values), names))


def time_pandas(path: Path) -> float:
    started = time.perf_counter()
    pd.read_csv(path).to_parquet(path.with_suffix(".parquet"))
    return time.perf_counter() - started


def time_upload(url: str, server: psutil.Process, path: Path, n_rows: int) -> Upload:
    polls: list[float] = []
    sizes: list[int] = []
    done = threading.Event()

    def poll_health() -> None:
        with httpx.Client(trust_env=False, timeout=None, verify=False) as client:
            while not polls or not done.wait(POLL_INTERVAL_SECONDS):
                started = time.perf_counter()
                is_live = False
                with suppress(httpx.TransportError):
                    is_live = client.get(f"{url}/health/live").is_success
                polls.append(time.perf_counter() - started if is_live else float("inf"))
                sizes.append(sum(process.memory_info().rss for process in [server, *server.children(True)]))

    poller = threading.Thread(target=poll_health)
    poller.start()
    try:
        with path.open("rb") as file, httpx.Client(trust_env=False, timeout=None, verify=False) as client:
            started = time.perf_counter()
            response = client.post(f"{url}/v1/datasets", files={"file": file})
            seconds = time.perf_counter() - started
    finally:
        done.set()
        poller.join()
    dataset = response.raise_for_status().json()
    if (dataset["n_rows"], [column["type"] for column in dataset["columns"]]) != (
        n_rows,
        ["number"] * COLUMNS,
    ):
        raise RuntimeError(f"The file was misread: {response.text[:500]}")
    return Upload(seconds, max(sizes), max(polls))


def main(datasets: Path | None = None, rows: int = 500_000, decimals: int = 6, repeats: int = 3) -> None:
    """The table is generated, so `datasets` is not used."""
    with (
        tempfile.TemporaryDirectory() as name,
        Deployment(f"sqlite:///{name}/treevote.db", Path(name)) as deployment,
    ):
        started = deployment.start_server(training_workers=0)
        url, server = started.url, psutil.Process(started.pid)
        path = Path(name) / "table.csv"
        write_csv(path, rows, decimals)
        megabytes = path.stat().st_size / 1e6
        pairs = [(time_pandas(path), time_upload(url, server, path, rows)) for _ in range(repeats)]
        write_csv(path, LARGE_FILE_FACTOR * rows, decimals)
        large = time_upload(url, server, path, LARGE_FILE_FACTOR * rows)
    peer = float(np.median([seconds for seconds, _ in pairs]))
    small = float(np.median([upload.seconds for _, upload in pairs]))
    slowest = max(large.slowest_poll, *(upload.slowest_poll for _, upload in pairs))
    print(f"{rows:,} x {COLUMNS}, {megabytes:,.0f} MB, median of {repeats}")
    print(f"  upload {small:.2f} s, pandas {peer:.2f} s: {small / peer:.2f}x its time (target: at most 1.5x)")
    print(f"{LARGE_FILE_FACTOR * rows:,} x {COLUMNS}")
    print(
        f"  upload {large.seconds:.2f} s: {large.seconds / small:.1f}x the smaller file's (target: at most 12x)"
    )
    print(f"  peak memory {large.peak_bytes / 1e9:.2f} GB (target: under 1.5 GB)")
    print(f"Slowest /health/live: {slowest:.3f} s (target: under 1 s)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--decimals", type=int, default=6)
    parser.add_argument("--repeats", type=int, default=3)
    main(**vars(parser.parse_args()))
