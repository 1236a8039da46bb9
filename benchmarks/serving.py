"""Predictions over HTTP, against MLServer in the same run: the same LightGBM model, and one core each.

Our key check and metrics are on. MLServer runs as fast as it can be set: in one process, with no logs, metrics or
compression. wrk drives both over loopback, from another core. MLServer pins other versions of our dependencies, so
it lives in an environment of its own: `pip install mlserver mlserver-lightgbm` there, and name its directory with
--mlserver or MLSERVER_ENVIRONMENT.
"""

import argparse
import io
import json
import os
import secrets
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from benchmarks import harness
from service.predictions.media import ARROW_STREAM, JSON
from tests.service.harness import Client, Deployment, Server, assert_status, find_free_port, wait_until

NAMES = [f"f{n}" for n in range(28)]
BATCH = 1000
ROUNDS = 3
PREDICT, INFER = "/v1/models/boosted/predict", "/v2/models/boosted/infer"
# The body comes from a file, since it may be binary.
WRK_SCRIPT = """
wrk.method = "POST"
wrk.body = io.open(os.getenv("BODY"), "rb"):read("*a")
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


@dataclass(frozen=True)
class Call:
    path: str
    body: bytes
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": JSON})

    def send(self, client: httpx.Client) -> httpx.Response:
        return client.post(self.path, content=self.body, headers=self.headers).raise_for_status()


@dataclass(frozen=True)
class LoadGenerator:
    seconds: int
    directory: Path

    def run_wrk(self, client: httpx.Client, call: Call, connections: int) -> tuple[float, float]:
        """Return requests per second, and the 99th percentile latency in milliseconds."""
        (self.directory / "body").write_bytes(call.body)
        (self.directory / "post.lua").write_text(WRK_SCRIPT)
        headers = call.headers | {"Authorization": client.headers.get("Authorization", "none")}
        command = ["wrk", "-t1", f"-c{connections}", f"-d{self.seconds}s", "--timeout=30s", "-spost.lua"]
        command += [f"-H{name}: {value}" for name, value in headers.items()]
        with pin_to_core(-1):
            report = subprocess.check_output(
                [*command, str(client.base_url.join(call.path))],
                cwd=self.directory,
                env=os.environ | {"BODY": "body"},
            )
        rate, p99, failures = map(float, report.splitlines()[-1].split())
        if failures:
            raise RuntimeError(f"{failures:.0f} requests to {call.path} failed")
        return rate, p99


@contextmanager
def pin_to_core(index: int) -> Iterator[None]:
    """Pin the processes that are started within the block to the core at `index`."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [sorted(cores)[index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def generate_rows(n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return features rounded to four decimals, which is typical of clients, and the target."""
    data = harness.generate_dataset(n_rows, len(NAMES))
    return data.values.astype(float).round(4), data.target.astype(int)


def to_compact_json(body: object) -> bytes:
    return json.dumps(body, separators=(",", ":")).encode()


def build_rows_call(values: np.ndarray, query: str = "") -> Call:
    return Call(
        PREDICT + query,
        to_compact_json({"rows": [dict(zip(NAMES, row, strict=True)) for row in values.tolist()]}),
    )


def build_columns_call(values: np.ndarray) -> Call:
    return Call(PREDICT, to_compact_json({"columns": NAMES, "data": values.tolist()}))


def build_json_tensor_call(values: np.ndarray) -> Call:
    tensor = {"name": "x", "shape": values.shape, "datatype": "FP64", "data": values.ravel().tolist()}
    return Call(INFER, to_compact_json({"inputs": [tensor]}))


def build_binary_tensor_call(values: np.ndarray) -> Call:
    size = {"binary_data_size": values.nbytes}
    tensor = {"name": "x", "shape": values.shape, "datatype": "FP64", "parameters": size}
    head = to_compact_json({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    return Call(INFER, head + values.tobytes(), {"Inference-Header-Content-Length": str(len(head))})


def build_arrow_call(values: np.ndarray) -> Call:
    table, file = pa.table(list(values.T), NAMES), io.BytesIO()
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)
    return Call(PREDICT, file.getvalue(), {"Content-Type": ARROW_STREAM, "Accept": ARROW_STREAM})


def parse_probabilities(response: httpx.Response, n_rows: int) -> np.ndarray:
    """Return the probabilities of class 1, from either server in any format."""
    if response.headers["content-type"] == ARROW_STREAM:
        return np.asarray(pa.ipc.open_stream(response.content).read_all()["probability_1"])
    if "inference-header-content-length" in response.headers:
        return np.frombuffer(response.content[-16 * n_rows :])[1::2]
    if "outputs" in (body := response.json()):
        return np.reshape(body["outputs"][-1]["data"], (n_rows, -1))[:, -1]
    return np.array([prediction["probabilities"]["1"] for prediction in body["predictions"]])


@contextmanager
def run_mlserver(environment: Path, booster: lightgbm.Booster, directory: Path) -> Iterator[httpx.Client]:
    port = find_free_port()
    server = {"host": "127.0.0.1", "http_port": port, "grpc_port": find_free_port(), "metrics_endpoint": None}
    server |= {"parallel_workers": 0, "debug": False, "gzip_enabled": False, "tracing_server": None}
    model = {"name": "boosted", "implementation": "mlserver_lightgbm.LightGBMModel"}
    booster.save_model(directory / "model.bst")
    (directory / "settings.json").write_bytes(to_compact_json(server))
    (directory / "model-settings.json").write_bytes(
        to_compact_json(model | {"parameters": {"uri": "./model.bst"}})
    )
    quiet = os.environ | {"OMP_NUM_THREADS": "1", "OTEL_SDK_DISABLED": "true"}
    with pin_to_core(0), (directory / "mlserver.log").open("wb") as log:
        command = [environment.absolute() / "bin" / "mlserver", "start", "."]
        process = subprocess.Popen(command, cwd=directory, env=quiet, stdout=log, stderr=log)

    def is_ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError((directory / "mlserver.log").read_text())
        try:
            return client.get("/v2/models/boosted/ready").is_success
        except httpx.TransportError:
            return False

    try:
        with Client(f"http://127.0.0.1:{port}") as client:
            wait_until(is_ready, timeout=180)
            yield client
    finally:
        process.terminate()
        process.wait()


def compare_servers(
    ours: Client, peer: httpx.Client, booster: lightgbm.Booster, load: LoadGenerator, rounds: int
) -> None:
    batch = generate_rows(BATCH)[0]
    one = batch[:1]
    groups = [
        (
            one,
            16,
            {"JSON": (build_rows_call(one), 5), "JSON, all votes": (build_rows_call(one, "?votes=true"), 2)},
        ),
        (
            batch,
            4,
            {
                "JSON rows": (build_rows_call(batch), 3),
                "JSON columns and data": (build_columns_call(batch), 3),
                "V2 JSON": (build_json_tensor_call(batch), 3),
                "V2 binary": (build_binary_tensor_call(batch), 15),
                "Arrow": (build_arrow_call(batch), 15),
            },
        ),
    ]
    title = f"HTTP, one core each: 100 boosted trees of 63 leaves on {len(NAMES)} features"
    harness.print_heading(title, "rows", "request", "requests/s", "p99 ms", "times MLServer", "target")
    for values, connections, cases in groups:
        runs = {"MLServer, V2 JSON": (peer, build_json_tensor_call(values), None)}
        runs |= {f"Treevote, {name}": (ours, call, target) for name, (call, target) in cases.items()}
        for client, call, _ in runs.values():
            predictions = parse_probabilities(call.send(client), len(values))
            np.testing.assert_allclose(predictions, booster.predict(values), atol=1e-6)
        # Interleaved, so that a slowdown of the machine affects all cases.
        samples = [
            [load.run_wrk(client, call, connections) for client, call, _ in runs.values()]
            for _ in range(rounds)
        ]
        medians = np.median(samples, axis=0)
        for (name, (*_, target)), (rate, p99) in zip(runs.items(), medians, strict=True):
            harness.print_row(len(values), name, round(rate), p99, rate / medians[0, 0], target or "")


def train_forest(client: Client, n_rows: int, n_trees: int) -> None:
    values, target = generate_rows(n_rows)
    file = io.BytesIO()
    pyarrow.parquet.write_table(pa.table([*values.T, target], [*NAMES, "y"]), file)
    dataset = client.upload(file.getvalue(), "forest")
    client.train(
        dataset, algorithm="random_forest", params={"n_estimators": n_trees}, validation={"method": "none"}
    )


def load_cold_forest(server: Server, key: str) -> tuple[float, float, float]:
    """Return the seconds to its first prediction, and the median and maximum latency of another model meanwhile."""
    warm = build_rows_call(generate_rows(1)[0])
    warm.send(server.client)

    def time_request(call: Call, client: httpx.Client) -> float:
        started = time.perf_counter()
        call.send(client)
        return time.perf_counter() - started

    with Client(server.url, key) as other, ThreadPoolExecutor(1) as thread:
        cold = thread.submit(time_request, Call("/v1/models/forest/predict", warm.body), other)
        waits = [time_request(warm, server.client)]
        while not cold.done():
            time.sleep(0.005)
            waits.append(time_request(warm, server.client))
        return cold.result(), median(waits), max(waits)


def main(datasets: Path | None = None, environment: Path | None = None, quick: bool = False) -> None:
    """The model is made here, so `datasets` is not used."""
    if environment is None and "MLSERVER_ENVIRONMENT" in os.environ:
        environment = Path(os.environ["MLSERVER_ENVIRONMENT"])
    n_rows, n_trees = (2000, 10) if quick else (100_000, 500)
    params = {"objective": "binary", "num_leaves": 63, "verbose": -1, "num_threads": 1}
    booster = lightgbm.train(params, lightgbm.Dataset(*generate_rows(n_rows), feature_name=NAMES), 100)
    key = secrets.token_hex(16)

    with (
        TemporaryDirectory() as name,
        Deployment(f"sqlite:///{name}/treevote.db", directory := Path(name)) as deployment,
    ):
        trainer = deployment.start_server(admin_key=key, threads=1 if quick else len(os.sched_getaffinity(0)))
        assert_status(
            trainer.client.post("/v1/models/import?name=boosted", content=booster.model_to_string()), 201
        )
        train_forest(trainer.client, n_rows, n_trees)
        trainer.stop()
        with pin_to_core(0):
            server = deployment.start_server(admin_key=key, training_workers=0)

        if environment is None:
            print("MLServer was not compared: name its environment with MLSERVER_ENVIRONMENT.")
        else:
            with run_mlserver(environment, booster, directory) as peer:
                compare_servers(
                    server.client,
                    peer,
                    booster,
                    LoadGenerator(1 if quick else 4, directory),
                    1 if quick else ROUNDS,
                )
        first, typical, longest = load_cold_forest(server, key)
        title = f"A cold forest of {n_trees} trees on {n_rows:,} rows"
        harness.print_heading(
            title, "first answer, s", "target, s", "another model meanwhile, median ms", "worst ms"
        )
        harness.print_row(first, 2, typical * 1e3, longest * 1e3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mlserver", type=Path, help="the directory of MLServer's virtual environment")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that it runs")
    arguments = parser.parse_args()
    main(environment=arguments.mlserver, quick=arguments.quick)
