"""A generated table gets the same predictions from every route, however its cells and names are written."""

import json
import random
import struct
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta, timezone
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from tests.service.harness import assert_status
from tests.service.tables.files import WRITERS, to_csv, write_arrow, write_parquet, write_workbook

TRAINING_ROW_COUNT, TEST_ROW_COUNT = 150, 25
SENTINEL = -999
ALGORITHMS = [
    ("linear", {}),
    ("gradient_boosting", {"n_estimators": 30, "min_samples_leaf": 2}),
    (
        "voting",
        {
            "estimators": [
                {"algorithm": "linear"},
                {"algorithm": "extra_trees", "params": {"n_estimators": 5}},
            ]
        },
    ),
]


class GeneratedColumn(NamedTuple):
    generate: Callable  # a typed value, as JSON, Parquet and a workbook hold it
    to_text: Callable  # as the CSV files write it
    to_onnx: Callable = float


def generate_columns(rng, zone, writes_offsets):
    """Return the columns by their names in the training file's header."""
    point = rng.choice(".,")
    date_format = "%Y-%m-%dT%H:%M%z" if writes_offsets else rng.choice(["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M"])
    time_format, case = rng.choice(["%H:%M:%S", "%I:%M:%S %p"]), rng.choice([str, str.lower, str.upper])
    return {
        " net amount ": GeneratedColumn(
            lambda: rng.randrange(10**5) / 4, lambda value: f"{value:.2f}".replace(".", point)
        ),
        "reading": GeneratedColumn(lambda: rng.choice([SENTINEL, *range(8)]), str),
        "größe ": GeneratedColumn(lambda: rng.choice(["S", "NA", "a, b", "+", "-", "Zürich"]), str, str),
        "store": GeneratedColumn(lambda: rng.choice(["007", "012", "130"]), str, lambda code: str(int(code))),
        "member": GeneratedColumn(lambda: rng.random() < 0.5, lambda value: case(str(value))),
        " sold at": GeneratedColumn(
            lambda: datetime(
                2023, rng.randint(1, 12), rng.randint(1, 28), rng.randint(4, 23), rng.randrange(60)
            ),
            lambda value: value.replace(tzinfo=zone).strftime(date_format),
            lambda value: value.replace(tzinfo=zone).timestamp(),
        ),
        "opens": GeneratedColumn(
            lambda: time(rng.randrange(24), rng.randrange(60), rng.randrange(60)),
            lambda value: value.strftime(time_format),
            lambda value: value.hour * 3600 + value.minute * 60 + value.second,
        ),
    }


def generate_rows(rng, columns, row_count):
    return [
        [None if rng.random() < 0.08 else column.generate() for column in columns] for _ in range(row_count)
    ]


def compute_target(row):
    """Return a target that depends on every column, so that a misparsed cell changes the prediction."""
    amount, reading, size, store, member, sold_at, opens = row
    terms = [
        (amount or 0) / 5000,
        9 if reading in (None, SENTINEL) else reading,
        len(size or ""),
        int(store or 0) / 30,
    ]
    return (
        sum(terms)
        + 3 * bool(member)
        + (sold_at.hour / 3 if sold_at else 0)
        + (opens.hour / 4 if opens else 0)
    )


def write_csv(columns, rows, delimiter, targets):
    lines = (
        [
            *(
                None if cell is None else column.to_text(cell)
                for column, cell in zip(columns.values(), row, strict=True)
            ),
            y,
        ]
        for row, y in zip(rows, targets, strict=True)
    )
    return to_csv([*columns, "y "], lines, delimiter=delimiter)


def get_predictions(response):
    return [row["prediction"] for row in assert_status(response)["predictions"]]


def infer_v2(client, model, by_column, is_binary):
    inputs, payload = [], b""
    for name, cells in by_column.items():
        is_text = any(isinstance(cell, str) for cell in cells)
        tensor = {"name": name, "shape": [len(cells)], "datatype": "BYTES" if is_text else "FP64"}
        texts = [(cell or "").encode() for cell in cells if is_text]
        content = (
            b"".join(struct.pack("<I", len(text)) + text for text in texts)
            or np.array(cells, float).tobytes()
        )
        inputs.append(
            tensor | ({"parameters": {"binary_data_size": len(content)}} if is_binary else {"data": cells})
        )
        payload += content if is_binary else b""
    header = json.dumps({"inputs": inputs}).encode()
    headers = {"Inference-Header-Content-Length": str(len(header))}
    return assert_status(client.post(f"/v2/models/{model}/infer", content=header + payload, headers=headers))[
        "outputs"
    ][0]["data"]


def run_job(client, model, route, dataset):
    job = assert_status(
        client.post(f"/v1/models/{model}/{route}?wait=60", json={"dataset": dataset["id"]}), 202
    )
    assert job["status"] == "succeeded", job
    return job["result"]


def read_rows(client, dataset_id):
    return assert_status(client.get(f"/v1/datasets/{dataset_id}/rows"))["items"]


def run_onnx(client, model, columns, rows):
    session = onnxruntime.InferenceSession(client.get(f"/v1/models/{model}/export?format=onnx").content)
    inputs = {}
    for (name, column), cells in zip(columns.items(), zip(*rows, strict=True), strict=True):
        is_text = any(isinstance(cell, str) for cell in cells)
        values = [("" if is_text else np.nan) if cell is None else column.to_onnx(cell) for cell in cells]
        inputs[name.strip()] = np.array(values, object if is_text else float)[:, None]
    return session.run(None, inputs)[0]


@pytest.mark.parametrize("seed", range(6))
def test_every_route_gives_the_same_predictions(client, seed):
    rng = random.Random(seed)
    zone, options = [
        (UTC, {}),
        (timezone(timedelta(hours=9)), {}),
        (ZoneInfo("America/New_York"), {"timezone": "America/New_York"}),
    ][seed // 2]
    columns, delimiter = generate_columns(rng, zone, writes_offsets=seed // 2 == 1), rng.choice(",;\t")
    training_rows = generate_rows(rng, columns.values(), TRAINING_ROW_COUNT)
    content = write_csv(
        columns, training_rows, delimiter, [round(compute_target(row) * 10) for row in training_rows]
    )
    algorithm, params = ALGORITHMS[seed % len(ALGORITHMS)]
    dataset = client.upload(content, missing=SENTINEL, **options)
    model = client.train(dataset, "y ", algorithm=algorithm, params=params)["model"]

    rows = generate_rows(rng, columns.values(), TEST_ROW_COUNT)
    rows[0][:3], rows[1][2] = [1e12, SENTINEL, "unseen"], None
    targets = np.array([round(compute_target([None, *row[1:]]) * 10) for row in rows])
    expected = run_onnx(client, model, columns, rows)
    assert len(set(expected)) > TEST_ROW_COUNT // 2

    names = list(columns)
    json_rows = json.loads(json.dumps(rows, default=lambda value: value.isoformat()))
    records = [dict(zip(names, row, strict=True)) for row in json_rows]
    by_column = {name: [record[name] for record in records] for name in names}
    table = pa.table([*map(pa.array, zip(*rows, strict=True)), targets], [*names, "y"])
    files = {
        "csv": write_csv(columns, rows, delimiter, targets),
        "parquet": write_parquet(table),
        "arrow": write_arrow(table),
        "xlsx": write_workbook(data=[table.column_names, *(row.values() for row in table.to_pylist())]),
        "jsonl": WRITERS["jsonl"](
            table.column_names, [[*row, int(y)] for row, y in zip(json_rows, targets, strict=True)]
        ),
    }
    actual = {
        "rows": client.list_predictions(model, records),
        "single rows": [client.list_predictions(model, [record])[0] for record in records],
        "columns": get_predictions(
            client.post(f"/v1/models/{model}/predict", json={"columns": names, "data": json_rows})
        ),
        "v2": infer_v2(client, model, by_column, is_binary=False),
        "v2 binary": infer_v2(client, model, by_column, is_binary=True),
    }
    for file_format, content in files.items():
        actual[file_format] = get_predictions(client.score(model, content))
        # Uploaded without `missing` or `timezone`, which the model must supply.
        dataset = client.upload(content)
        actual[f"rows of {file_format} upload"] = client.list_predictions(
            model, read_rows(client, dataset["id"])
        )
        if file_format in ("csv", ("parquet", "xlsx", "jsonl")[seed % 3]):
            scored = read_rows(client, run_job(client, model, "scorings", dataset)["dataset"])
            actual[f"scoring of {file_format}"] = [row["prediction"] for row in scored]
            rmse = run_job(client, model, "evaluations", dataset)["metrics"]["rmse"]
            assert rmse == pytest.approx(np.sqrt(np.mean((expected - targets) ** 2)), rel=1e-9), file_format
    for route, predictions in actual.items():
        assert_allclose(predictions, expected, rtol=1e-9, err_msg=route)
