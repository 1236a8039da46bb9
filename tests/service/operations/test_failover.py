"""PostgreSQL, nginx on the shipped configuration, two replicas and two workers, under steady prediction load."""

import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.service.harness import (
    ENDLESS,
    ROOT,
    TIMEOUT_SECONDS,
    TREE,
    Client,
    Deployment,
    Server,
    assert_problem_response,
    assert_status,
    connect,
    find_free_port,
    make_regression_csv,
    wait_until,
)
from tests.service.postgres import Postgres, find_program

pytestmark = pytest.mark.own_database

ADMIN_KEY = "the-drills-own-admin-key"
LONG = ENDLESS | {"params": ENDLESS["params"] | {"n_estimators": 200}}
ROW = [{"x": 1}]


@contextmanager
def run_nginx(directory, replicas):
    """Only the addresses and the scratch directory differ from what is shipped."""
    port, shipped = find_free_port(), (ROOT / "deploy" / "nginx.conf").read_text()
    ours = shipped.replace("/tmp/", f"{directory}/").replace("/dev/stdout", f"{directory}/access.log")
    (directory / "nginx.conf").write_text(ours.replace("listen 8080", f"listen 127.0.0.1:{port}"))
    servers = (f"server 127.0.0.1:{replica.port} max_fails=1 fail_timeout=1s;" for replica in replicas)
    (directory / "replicas.conf").write_text("\n".join(servers))
    with subprocess.Popen(
        [find_program("nginx"), "-c", directory / "nginx.conf", "-g", "daemon off;"]
    ) as process:
        try:
            wait_until((directory / "nginx.pid").exists)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def send_steady_load(url, key, model):
    """Fails unless every prediction meanwhile was answered, and rightly."""
    done = threading.Event()
    body, headers = json.dumps({"rows": ROW}).encode(), {"Authorization": f"Bearer {key}"}

    def call():
        count = 0
        with connect(url) as connection:
            while not done.wait(0.02):
                connection.request("POST", f"/v1/models/{model}/predict", body, headers)
                reply = json.load(connection.getresponse())
                assert reply.get("predictions") == [{"prediction": 10}], reply
                count += 1
        return count

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(call) for _ in range(4)]
        try:
            yield
        finally:
            done.set()
        assert min(caller.result() for caller in callers) > 100


def kill_replicas(replicas, model):
    def back(replica):
        replica.start().wait_until_ready()
        # Longer than nginx shuns a replica that failed.
        time.sleep(2.5)

    replicas[0].kill()
    back(replicas[0])
    for replica in replicas:
        replica.stop()
        back(replica)
    assert [replica.client.list_predictions(model, ROW) for replica in replicas] == [[10], [10]]


def kill_worker(client, workers):
    dataset = client.upload(make_regression_csv(2000))
    job = client.start_job(dataset, **LONG)
    next(worker for worker in workers if worker.is_named(job["worker"])).kill()
    wait_until(lambda: client.get_job(job)["attempt"] == 2, timeout=30)
    assert "event: end" in client.get(f"/v1/jobs/{job['id']}/events").text
    assert [version["job"] for version in client.list_versions(dataset["name"])] == [job["id"]]


def stop_database(client, postgres, replicas):
    dataset = client.upload(make_regression_csv(2000))
    job = client.start_job(dataset, **LONG)
    postgres.stop()
    until = time.monotonic() + 10
    while time.monotonic() < until:
        for write in (client.post("/v1/datasets?name=a", content="x\n1"), client.submit(dataset, **TREE)):
            assert "database is unavailable" in assert_problem_response(write, 503)
            assert write.headers["retry-after"]
        assert all(replica.is_ready() for replica in replicas)
        assert "treevote_database_up 0.0" in client.get("/metrics").text
        time.sleep(1)
    postgres.start()
    job = client.get_job(job, wait=TIMEOUT_SECONDS)
    assert (job["status"], job["attempt"]) == ("succeeded", 1)


def train_one_name_concurrently(client):
    dataset = client.upload(make_regression_csv(50))
    with ThreadPoolExecutor(20) as pool:
        models = set(pool.map(lambda _: client.train(dataset, **TREE)["model"], range(20)))
    assert models == {f"{dataset['name']}:{n}" for n in range(1, 21)}


def test_failures_under_load_lose_no_prediction_or_job(tmp_path):
    find_program("nginx")
    with Postgres() as postgres, Deployment(postgres.create_database(), tmp_path).migrate() as deployment:
        replicas = [
            deployment.launch(Server, training_workers=0, admin_key=ADMIN_KEY, drain_seconds=2) for _ in "ab"
        ]
        workers = deployment.scale_workers(2)
        for replica in replicas:
            replica.wait_until_ready()
        with run_nginx(tmp_path, replicas) as url, Client(url, ADMIN_KEY) as client:
            key = assert_status(client.post("/v1/keys", json={"name": "load", "scope": "predict"}), 201)[
                "key"
            ]
            model = client.train(client.upload("x,y / 1,10 / 2,20"), **TREE)["name"]
            assert client.get("/v1/jobs", headers={"X-Request-ID": "mine"}).headers["x-request-id"] == "mine"
            time.sleep(1)
            with send_steady_load(url, key, model):
                kill_replicas(replicas, model)
                kill_worker(client, workers)
                deployment.start_worker()
                stop_database(client, postgres, replicas)
                train_one_name_concurrently(client)
            for replica in replicas:
                replica.kill()
            assert "No replica" in assert_problem_response(client.get("/v1/jobs"), 503)
