"""No stored value is above 64 MB, and a job whose result cannot be stored fails."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sqlalchemy import func, select

from engine.formats import native
from engine.model.baselines import Neighbors
from engine.model.ensemble import Ensemble, Estimator, Member, Model
from engine.model.schema import Column, Schema
from service.database.tables import value_parts
from tests.service.database.sizes import MAX_VALUE_BYTES, find_oversized_columns
from tests.service.harness import (
    TIMEOUT_SECONDS,
    TREE,
    assert_problem_response,
    assert_status,
    make_unique_name,
)

# Raises an OperationalError, the class of error that an outage raises too.
REJECTING_TRIGGERS = {
    "sqlite": [
        "CREATE TRIGGER reject BEFORE INSERT ON estimators BEGIN SELECT abs(-9223372036854775808); END"
    ],
    "postgresql": [
        "CREATE FUNCTION reject() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN PERFORM pg_terminate_backend(pg_backend_pid()); RETURN NEW; END'",
        "CREATE TRIGGER reject BEFORE INSERT ON estimators FOR EACH ROW EXECUTE FUNCTION reject()",
    ],
}


@pytest.fixture(scope="module")
def deployment(deployment_factory):
    with deployment_factory() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def client(deployment):
    return deployment.start_server().client


def count_split_values(deployment):
    with deployment.connect() as connection:
        assert find_oversized_columns(connection) == []
        return connection.scalar(select(func.count(value_parts.c.value_id.distinct())))


def write_parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), compression="none")
    return file.getvalue()


def make_neighbors_file(row_count, member_name="neighbors"):
    """A native file with one member of 20 bytes a row, which predicts twice the nearest integer."""
    x = np.arange(row_count, dtype=np.float64)
    neighbors = Neighbors(
        features=np.zeros(1, np.int32),
        centres=np.zeros(1),
        scales=np.ones(1),
        is_category=np.zeros(1, bool),
        points=x.astype(np.float32)[:, None],
        targets=2 * x,
        weights=np.ones(row_count),
        n_neighbors=1,
        by_distance=False,
        n_classes=0,
    )
    member = Member(member_name, Ensemble("neighbors", (Estimator(neighbors),), np.zeros(1)))
    ensemble = Ensemble("voting", (Estimator(member),), np.zeros(1))
    return native.write_file(Model(Schema((Column("x"),), "y", "regression"), ensemble))


def test_member_above_limit_is_split_read_whole_and_deleted_with_its_version(deployment, client):
    name, file = make_unique_name(), make_neighbors_file(3_300_000)
    assert_status(client.post(f"/v1/models/import?name={name}", content=file), 201)
    assert count_split_values(deployment) == 1
    assert client.list_predictions(name, [{"x": 7}, {"x": 3_299_999}]) == [14, 6_599_998]
    assert assert_status(client.get(f"/v1/models/{name}/estimators/0"))["kind"] == "member"
    assert_status(client.delete(f"/v1/models/{name}/aliases/live"), 204)
    assert_status(client.delete(f"/v1/models/{name}:1"), 204)
    assert count_split_values(deployment) == 0


def test_dataset_chunk_above_limit_is_split_and_read_whole(deployment, client):
    """A chunk's row count follows from the mean cell size, so long cells that are adjacent share a chunk."""
    random = np.random.default_rng(0)
    cells = [random.bytes(500_000).hex() for _ in range(66)] + [f"short {index}" for index in range(2000)]
    dataset = client.upload(write_parquet({"text": cells}))
    assert count_split_values(deployment) == 1
    rows = assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows", params={"cursor": 65, "limit": 2}))[
        "items"
    ]
    assert [row["text"] for row in rows] == cells[65:67]
    assert_status(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
    assert count_split_values(deployment) == 0


def test_descriptions_header_report_and_job_result_above_limit_are_split_and_read_whole(deployment, client):
    """Each of these contains every column's name, which here is 1 MB of UTF-8."""
    names = [f"c{index}".ljust(250_000, "🌲") for index in range(65)]
    dataset = client.upload(write_parquet({name: [1.0, 2.0] for name in names} | {"y": [10.0, 20.0]}))
    model = client.train(dataset, **TREE)["model"]
    body = {"report": "importance", "method": "impurity"}
    job = assert_status(
        client.post(f"/v1/models/{model}/reports", params={"wait": TIMEOUT_SECONDS}, json=body), 202
    )
    assert count_split_values(deployment) == 5

    assert sorted(item["feature"] for item in job["result"]["items"]) == sorted(names)
    assert assert_status(client.get(f"/v1/models/{model}/importance?method=impurity")) == job["result"]
    assert client.list_versions(dataset["name"])[0]["model"] == model
    tensor = {"name": "rows", "datatype": "FP64", "shape": [1, 65], "data": [2.0] * 65}
    assert assert_status(client.post(f"/v2/models/{model}/infer", json={"inputs": [tensor]}))["outputs"][0][
        "data"
    ] == [20]
    for path in (
        f"jobs/{job['id']}",
        f"datasets/{dataset['id']}",
        f"models/{dataset['name']}/aliases/live",
        f"models/{model}",
    ):
        assert_status(client.delete(f"/v1/{path}"), 204)
    assert count_split_values(deployment) == 0


def test_value_that_cannot_be_split_returns_413_and_stores_nothing(client):
    name, file = make_unique_name(), make_neighbors_file(3, member_name="n" * (MAX_VALUE_BYTES + 1))
    assert "64,000,000 bytes" in assert_problem_response(
        client.post(f"/v1/models/import?name={name}", content=file), 413
    )
    assert client.list_versions(name) == []


def test_job_fails_when_available_database_rejects_every_save(deployment, client):
    dataset = client.upload("x,y / 1,10 / 2,20")
    with deployment.connect() as connection:
        for statement in REJECTING_TRIGGERS[connection.dialect.name]:
            connection.exec_driver_sql(statement)
    job = assert_status(client.submit(dataset, wait=60, **TREE), 202)
    with deployment.connect() as connection:
        is_sqlite = connection.dialect.name == "sqlite"
        connection.exec_driver_sql("DROP TRIGGER reject" if is_sqlite else "DROP FUNCTION reject CASCADE")
    assert job["status"] == "failed"
    assert "failed 5 times" in job["error"]
    assert client.train(dataset, **TREE)["model"] == f"{dataset['name']}:1"
