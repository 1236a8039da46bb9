"""Alias changes and deletions take effect while predictions are being served."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select, update

from service.database.tables import aliases, estimators, versions
from tests.service.harness import (
    TREE,
    Client,
    assert_problem_response,
    assert_status,
    make_unique_name,
    wait_until,
)
from tests.service.predictions.support import (
    get_model_name,
    import_model,
    make_constant_model,
    read_metric,
    set_alias,
)

ROWS = [{"x": 0}, {"x": 1}, {"x": 2}]
# The documented bound is 1 s. The margin is for a machine that runs other tests too.
PROPAGATION_TIMEOUT_SECONDS = 2


@pytest.fixture(scope="module")
def replica(shared_database_deployment):
    return shared_database_deployment.start_server(training_workers=0).client


@pytest.fixture
def name(client):
    """A model whose version 1 always predicts 10, and version 2 always 20."""
    name = make_unique_name()
    for value in (10, 20):
        import_model(client, make_constant_model(value), name)
    return name


def get_serving_version(client, reference):
    """Return the version that serves `reference`, after checking every row's prediction."""
    response = client.predict(reference, ROWS)
    version = int(response["model"].partition(":")[2])
    assert response["predictions"] == [{"prediction": 10 * version}] * len(ROWS)
    return version


def select_version_id(name, version):
    return select(versions.c.id).filter_by(name=name, version=version).scalar_subquery()


def corrupt_version(deployment, name, version):
    with deployment.connect() as connection:
        connection.execute(
            update(estimators).filter_by(version_id=select_version_id(name, version)).values(content=b"cut")
        )


def test_switching_an_alias_under_load_fails_no_request(server, client, name):
    done = threading.Event()

    def collect_versions():
        seen = set()
        with Client(server.url) as thread_client:
            while not done.wait(0.01):
                seen.add(get_serving_version(thread_client, name))
        return seen

    with ThreadPoolExecutor(8) as threads:
        callers = [threads.submit(collect_versions) for _ in range(8)]
        try:
            for version in [2, 1] * 25:
                assert_status(set_alias(client, name, version))
                assert get_serving_version(client, name) == version
        finally:
            done.set()
    assert set().union(*(caller.result() for caller in callers)) == {1, 2}


def test_alias_switch_to_corrupt_version_is_rejected_even_if_cached(client, shared_database_deployment, name):
    assert (get_serving_version(client, name), get_serving_version(client, f"{name}:2")) == (1, 2)
    corrupt_version(shared_database_deployment, name, 2)
    assert 400 <= set_alias(client, name, 2).status_code < 500
    assert get_serving_version(client, name) == 1


def test_previous_version_keeps_serving_if_new_one_fails_to_load(
    server, client, shared_database_deployment, name
):
    assert get_serving_version(client, name) == 1
    corrupt_version(shared_database_deployment, name, 2)
    with shared_database_deployment.connect() as connection:
        connection.execute(update(aliases).filter_by(name=name).values(version_id=select_version_id(name, 2)))

    wait_until(lambda: get_serving_version(client, name) == 1 and f"{name}:2 cannot be loaded" in server.log)

    assert get_serving_version(client, name) == 1
    assert 400 <= client.post(f"/v1/models/{name}:2/predict", json={"rows": ROWS}).status_code < 500


def test_replicas_follow_a_promotion_and_a_rollback(client, replica, name):
    assert get_serving_version(client, name) == get_serving_version(replica, name) == 1
    for version in (2, 1):
        assert_status(set_alias(client, name, version))
        wait_until(
            lambda expected=version: get_serving_version(replica, name) == expected,
            PROPAGATION_TIMEOUT_SECONDS,
        )
        for target in (client, replica):
            assert {get_serving_version(target, name) for _ in range(50)} == {version}
            assert get_serving_version(target, f"{name}:1") == 1


def test_deleted_version_returns_404_on_all_replicas_and_is_evicted(client, replica, name):
    def request_version_2(target):
        return target.post(f"/v1/models/{name}:2/predict", json={"rows": ROWS})

    assert get_serving_version(replica, f"{name}:1") == 1
    assert (
        get_serving_version(client, f"{name}@latest") == get_serving_version(replica, f"{name}@latest") == 2
    )
    loaded = read_metric(replica, "treevote_loaded_models")

    assert_status(client.delete(f"/v1/models/{name}:2"), 204)

    assert_problem_response(request_version_2(client), 404)
    assert get_serving_version(client, f"{name}@latest") == 1
    wait_until(lambda: request_version_2(replica).status_code == 404, PROPAGATION_TIMEOUT_SECONDS)
    assert get_serving_version(replica, f"{name}@latest") == 1
    wait_until(
        lambda: read_metric(replica, "treevote_loaded_models") == loaded - 1, PROPAGATION_TIMEOUT_SECONDS
    )


def test_new_version_is_served_immediately_by_every_reference(client):
    name = make_unique_name()
    assert_problem_response(client.post(f"/v1/models/{name}/predict", json={"rows": ROWS}), 404)
    for version in (1, 2, 3):
        table = f"x,y / 0,{10 * version} / 1,{10 * version}"
        reference = client.fit(table, name=name, promote=True, **TREE)
        assert [get_serving_version(client, ref) for ref in (name, f"{name}@latest", reference)] == [
            version
        ] * 3


def test_a_loaded_model_is_not_read_again(client, shared_database_deployment):
    reference = import_model(client, make_constant_model(10))
    name = get_model_name(reference)
    assert get_serving_version(client, name) == 1
    corrupt_version(shared_database_deployment, name, 1)
    time.sleep(0.6)
    assert [get_serving_version(client, ref) for ref in (name, reference, f"{name}@live")] == [1, 1, 1]
