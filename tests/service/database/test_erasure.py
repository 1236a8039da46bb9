"""What is deleted leaves no trace in the SQLite file, which only its owner can read."""

import sqlite3
import stat
from contextlib import closing

import numpy as np
import pytest

from tests.service.harness import TREE, assert_status, wait_until

pytestmark = pytest.mark.own_database


@pytest.fixture(scope="module")
def deployment(deployment_factory):
    with deployment_factory("sqlite") as deployment:
        yield deployment


@pytest.fixture(scope="module")
def client(deployment):
    return deployment.start_server().client


def list_database_files(deployment):
    return [deployment.log_directory / f"treevote.db{suffix}" for suffix in ("", "-wal", "-shm")]


def read_database_files(deployment):
    return b"".join(file.read_bytes() for file in list_database_files(deployment))


def make_table(marker, row_count):
    """CSV in which every row has the marker, as a category and as the bytes of a number."""
    number = float(np.frombuffer(marker.encode(), np.float64)[0])
    noise = np.random.default_rng(0).random(row_count).tolist()
    rows = (f"{marker}{index % 2},{number if index % 2 else x!r},{x!r}" for index, x in enumerate(noise))
    return "\n".join(["category,number,y", *rows])


def test_database_files_have_mode_0600(deployment, client):
    assert [stat.S_IMODE(file.stat().st_mode) for file in list_database_files(deployment)] == [0o600] * 3


@pytest.mark.parametrize("row_count", [4, 200_000])
def test_delete_dataset_erases_values_and_returns_space(deployment, client, row_count):
    client.upload(make_table("earlierB", 4))
    deleted = client.upload(make_table("secret_A", row_count))
    later = client.upload(make_table("retain_A", 50_000))
    before = read_database_files(deployment)
    assert b"secret_A" in before
    assert_status(client.delete(f"/v1/datasets/{deleted['id']}"), 204)
    after = read_database_files(deployment)
    assert b"secret_A" not in after
    assert len(after) < len(before) - 8 * row_count
    rows = assert_status(client.get(f"/v1/datasets/{later['id']}/rows", params={"cursor": 49_999}))["items"]
    assert [row["category"] for row in rows] == ["retain_A1"]


def test_delete_model_and_job_erase_training_sample_and_request(deployment, client):
    dataset = client.upload(make_table("secret_B", 100).replace("category", "secret_B"))
    job = client.train(dataset, features=["secret_B", "number"], **TREE)
    assert_status(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
    assert_status(client.delete(f"/v1/models/{job['name']}/aliases/live"), 204)
    assert_status(client.delete(f"/v1/models/{job['model']}"), 204)
    assert b"secret_B0" not in read_database_files(deployment)
    assert b"secret_B" in read_database_files(deployment)
    assert_status(client.delete(f"/v1/jobs/{job['id']}"), 204)
    assert b"secret_B" not in read_database_files(deployment)


def test_erasure_blocked_by_reader_completes_after_reader_ends(deployment, client):
    dataset = client.upload(make_table("secret_C", 1000))
    with closing(sqlite3.connect(deployment.log_directory / "treevote.db")) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM datasets").fetchall()
        assert_status(client.delete(f"/v1/datasets/{dataset['id']}"), 204)
        assert backup.execute("SELECT id FROM datasets WHERE id = ?", [dataset["id"]]).fetchall()
    wait_until(lambda: b"secret_C" not in read_database_files(deployment), timeout=20)
