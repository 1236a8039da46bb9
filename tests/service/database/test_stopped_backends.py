"""A replica whose PostgreSQL backends hang reconnects, and so sees what other replicas change."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from sqlalchemy import text

from tests.service.harness import TREE, Client, Server, assert_status, wait_until
from tests.service.predictions.support import set_alias

pytestmark = pytest.mark.own_database

ADMIN_KEY = "the-stopped-backend-tests-admin-key"
ROW = [{"x": 1}]
REPLICA_BACKENDS = (
    "SELECT pid FROM pg_stat_activity WHERE application_name = 'a' AND datname = current_database()"
)


@pytest.fixture(scope="module")
def deployment(deployment_factory):
    with deployment_factory("postgresql") as deployment:
        yield deployment


@pytest.fixture(scope="module")
def replicas(deployment):
    """Replica A, whose backends the tests stop, and replica B."""
    url = f"{deployment.database_url}?application_name=a"
    replicas = [
        deployment.launch(
            Server, admin_key=ADMIN_KEY, training_workers=0, database_url=url, database_connections=2
        ),
        deployment.launch(Server, admin_key=ADMIN_KEY),
    ]
    return [replica.wait_until_ready() for replica in replicas]


def list_backends(deployment, condition="TRUE"):
    with deployment.connect() as connection:
        return connection.scalars(text(f"{REPLICA_BACKENDS} AND {condition}")).all()


@contextmanager
def stop_backends(deployment):
    backends = [psutil.Process(pid) for pid in list_backends(deployment)]
    assert backends
    try:
        for backend in backends:
            backend.suspend()
        yield
    finally:
        for backend in backends:
            backend.resume()


@contextmanager
def issue_revocable_key(admin, replica):
    """Yield a function that revokes a key through `admin`, and waits until `replica` refuses it."""
    key = assert_status(admin.post("/v1/keys", json={"name": "revoked", "scope": "predict"}), 201)
    with Client(replica.url, key["key"]) as client:
        wait_until(lambda: client.get("/v2").status_code == 200)

        def revoke_key():
            assert_status(admin.delete(f"/v1/keys/{key['id']}"), 204)
            wait_until(lambda: client.get("/v2").status_code == 401, timeout=10)

        yield revoke_key


def test_replica_with_stopped_backends_refuses_revoked_key_and_follows_alias(deployment, replicas):
    replica, admin = replicas[0], replicas[1].client
    name = admin.train(admin.upload("x,y / 1,10 / 2,10"), **TREE)["name"]
    admin.fit("x,y / 1,20 / 2,20", name=name, **TREE)
    assert replica.client.list_predictions(name, ROW) == [10]
    with issue_revocable_key(admin, replica) as revoke_key, stop_backends(deployment):
        revoke_key()
        assert_status(set_alias(admin, name, 2))
        wait_until(lambda: replica.client.list_predictions(name, ROW) == [20], timeout=10)
        assert "treevote_database_up 1.0" in replica.client.get("/metrics", timeout=10).text
        assert_status(replica.client.get("/v1/jobs", timeout=10))


def test_replica_refuses_revoked_key_while_requests_hold_every_pooled_connection(deployment, replicas):
    replica, admin = replicas[0], replicas[1].client
    with issue_revocable_key(admin, replica) as revoke_key, ThreadPoolExecutor(2) as pool:
        with deployment.connect() as connection:
            connection.execute(text("LOCK TABLE datasets"))
            requests = [pool.submit(replica.client.get, "/v1/datasets") for _ in range(2)]
            wait_until(lambda: len(list_backends(deployment, "wait_event_type = 'Lock'")) == 2)
            with stop_backends(deployment):
                revoke_key()
        # These waited longer than the reply timeout, which applies only to polls and pings.
        assert [request.result().status_code for request in requests] == [200, 200]
