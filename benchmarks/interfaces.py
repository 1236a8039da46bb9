"""The latency of each API call on a real server, for datasets of extreme shapes.

A call whose result is cached, such as a report, shows its first time. Others show their best.
"""

import argparse
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import httpx
import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.harness import print_heading, print_row, time_call
from service.core.resources import count_usable_cpus
from service.predictions.media import ARROW_STREAM, CSV, JSON
from tests.service.harness import TIMEOUT_SECONDS, Deployment, make_unique_name

BATCH, EXPLAINED_BATCH = 1000, 100
N_ESTIMATORS = 20
Matrix = np.ndarray


def generate_numeric_table(
    n_rows: int, n_columns: int, reshape: Callable[[Matrix], Matrix] = np.asarray, n_classes: int = 2
) -> pa.Table:
    """Return normal values with four decimals, after `reshape`, and classes that follow the first few."""
    random = np.random.default_rng(0)
    values = reshape(random.normal(size=(n_columns, n_rows)).round(4))
    score = np.nan_to_num(values[:10]).sum(axis=0) + random.normal(0, 0.5, n_rows)
    columns = {f"x{n}": pa.array(column, from_pandas=True) for n, column in enumerate(values)}
    return pa.table(columns | {"y": score.argsort().argsort() * n_classes // n_rows})


def make_sparsifier(filler: float) -> Callable[[Matrix], Matrix]:
    return lambda values: np.where(np.random.default_rng(1).random(values.shape) < 0.95, filler, values)


def generate_many_categories() -> pa.Table:
    table = generate_numeric_table(200_000, 10)
    codes = np.asarray(table["x0"]).argsort().argsort() // 4
    return table.set_column(0, "x0", pa.array([f"shop-{code}" for code in codes]))


SHAPES: dict[str, Callable[[], pa.Table]] = {
    "200 rows": partial(generate_numeric_table, 200, 10),
    "2,000 columns": partial(generate_numeric_table, 2000, 2000),
    "100 classes": partial(generate_numeric_table, 20_000, 20, n_classes=100),
    "50,000 categories": generate_many_categories,
    "mostly missing": partial(generate_numeric_table, 100_000, 50, make_sparsifier(np.nan)),
    "mostly zero": partial(generate_numeric_table, 100_000, 50, make_sparsifier(0)),
    "few values": partial(generate_numeric_table, 100_000, 50, np.round),
}


class Call(NamedTuple):
    name: str
    path: str
    body: bytes | None = None
    media_type: str = JSON
    is_repeatable: bool = True

    def send(self, client: httpx.Client) -> None:
        headers = {"Content-Type": self.media_type, "Accept": self.media_type}
        response = client.request(
            "GET" if self.body is None else "POST", self.path, content=self.body, headers=headers
        )
        if response.is_error or (response.status_code == 202 and response.json()["status"] != "succeeded"):
            raise RuntimeError(f"{self.name}: {response.text[:500]}")


def serialize_table(write: Callable[[pa.Table, io.BytesIO], object], table: pa.Table) -> bytes:
    write(table, file := io.BytesIO())
    return file.getvalue()


def write_stream(table: pa.Table, file: io.BytesIO) -> None:
    with pa.ipc.new_stream(file, table.schema) as writer:
        writer.write_table(table)


def to_json_rows(table: pa.Table) -> bytes:
    return orjson.dumps({"rows": table.to_pylist()})


def to_json_columns(table: pa.Table) -> bytes:
    data = list(zip(*table.to_pydict().values(), strict=True))
    return orjson.dumps({"columns": table.column_names, "data": data})


def to_json_tensors(table: pa.Table) -> bytes:
    types = ["BYTES" if pa.types.is_string(datatype) else "FP64" for datatype in table.schema.types]
    inputs = [
        {"name": name, "shape": [len(cells)], "datatype": datatype, "data": cells}
        for (name, cells), datatype in zip(table.to_pydict().items(), types, strict=True)
    ]
    return orjson.dumps({"inputs": inputs})


def build_job_call(label: str, path: str, **fields: Any) -> Call:
    return Call(label, f"{path}?wait={TIMEOUT_SECONDS}", orjson.dumps(fields), is_repeatable=False)


def iterate_calls(table: pa.Table, algorithm: str) -> Iterator[Call]:
    """Yield the calls in dependency order."""
    name = make_unique_name()
    dataset, model = f"/v1/datasets/{name}", f"/v1/models/{name}"
    for file_format, write in (("CSV", pyarrow.csv.write_csv), ("Parquet", pyarrow.parquet.write_table)):
        yield Call(
            f"Upload {file_format}",
            f"/v1/datasets?name={name}",
            serialize_table(write, table),
            is_repeatable=False,
        )
    yield Call("Dataset", dataset)
    yield Call("100 of its rows", f"{dataset}/rows")
    learner = {"task": "classification", "algorithm": algorithm, "params": {"n_estimators": N_ESTIMATORS}}
    for label, method in (("Job, no validation", "none"), ("Job, default validation", "auto")):
        fields = {"dataset": name, "target": "y", "promote": True, "validation": {"method": method}}
        yield build_job_call(label, "/v1/jobs", **fields, **learner)
    yield Call("Model", model)
    yield Call("List of models", "/v1/models")
    yield Call("Estimators", f"{model}/estimators")
    yield Call("One estimator, 4 levels", f"{model}/estimators/0?max_depth=4")
    for method in ("impurity", "permutation", "shap"):
        yield Call(f"Importance, {method}", f"{model}/importance?method={method}", is_repeatable=False)
    yield Call("Diagnostics", f"{model}/diagnostics", is_repeatable=False)
    yield Call("Curves", f"{model}/curves", is_repeatable=False)
    yield Call("Partial dependence", f"{model}/partial-dependence?feature=x0", is_repeatable=False)
    yield Call("Leaderboard", f"{dataset}/leaderboard")
    yield build_job_call("Evaluation job", f"{model}/evaluations", dataset=name)
    yield build_job_call("Scoring job", f"{model}/scorings", dataset=name)
    yield from iterate_prediction_calls(table.drop_columns("y"), name)
    for file_format in ("native", "onnx"):
        yield Call(f"Export, {file_format}", f"{model}/export?format={file_format}")


def iterate_prediction_calls(features: pa.Table, name: str) -> Iterator[Call]:
    predict, infer = f"/v1/models/{name}/predict", f"/v2/models/{name}/infer"
    one, batch, few = (features.take(np.arange(n) % len(features)) for n in (1, BATCH, EXPLAINED_BATCH))
    yield Call("First prediction", predict, to_json_rows(one), is_repeatable=False)
    for label, rows in (("1 row", one), (f"{BATCH:,} rows", batch)):
        yield Call(f"{label}, JSON rows", predict, to_json_rows(rows))
        yield Call(f"{label}, JSON columns and data", predict, to_json_columns(rows))
        yield Call(f"{label}, CSV", predict, serialize_table(pyarrow.csv.write_csv, rows), CSV)
        yield Call(f"{label}, Arrow", predict, serialize_table(write_stream, rows), ARROW_STREAM)
        yield Call(f"{label}, V2 JSON", infer, to_json_tensors(rows))
    for label, rows in (("1 row", one), (f"{EXPLAINED_BATCH} rows", few)):
        for option in ("votes", "contributions"):
            yield Call(f"{label}, {option}", f"{predict}?{option}=true", to_json_rows(rows))


def measure_milliseconds(call: Call, client: httpx.Client) -> str:
    seconds, _ = time_call(partial(call.send, client), budget=0.3, max_runs=5 if call.is_repeatable else 1)
    return f"{1000 * seconds:,.{int(seconds < 0.01)}f}"


def main(
    datasets: Path | None = None,
    database: str | None = None,
    algorithm: str = "gradient_boosting",
    shapes: Sequence[str] = tuple(SHAPES),
) -> None:
    """The tables are generated, so `datasets` is not used."""
    with (
        TemporaryDirectory() as name,
        Deployment(database or f"sqlite:///{name}/treevote.db", Path(name)) as deployment,
    ):
        server = deployment.migrate().start_server(threads=count_usable_cpus())
        times: dict[str, list[str]] = {"Rows x features": []}
        with httpx.Client(base_url=server.url, timeout=TIMEOUT_SECONDS, trust_env=False) as client:
            for table in (SHAPES[shape]() for shape in shapes):
                times["Rows x features"].append(f"{table.num_rows:,} x {table.num_columns - 1:,}")
                for call in iterate_calls(table, algorithm):
                    times.setdefault(call.name, []).append(measure_milliseconds(call, client))
    print_heading(f"Milliseconds a call: {algorithm}, {N_ESTIMATORS} estimators", "Call", *shapes)
    for call_name, cells in times.items():
        print_row(call_name, *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", metavar="URL", help="a database to fill; by default a new SQLite file")
    parser.add_argument("--algorithm", default="gradient_boosting", help="one that has `n_estimators`")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=tuple(SHAPES))
    main(**vars(parser.parse_args()))
