"""Workers that die, pause, leave, or are given too much."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.service.harness import (
    ENDLESS,
    TIMEOUT_SECONDS,
    TREE,
    assert_problem_response,
    assert_status,
    has_ended,
    make_regression_csv,
    make_unique_name,
    wait_until,
)

SETTINGS = {"heartbeat_timeout": 5, "max_job_attempts": 2}


@pytest.fixture(scope="module")
def shared_deployment(deployment_factory):
    with deployment_factory() as deployment:
        yield deployment


@pytest.fixture(scope="module")
def client(shared_deployment):
    """Of a replica with no worker of its own."""
    return shared_deployment.start_server(training_workers=0, max_queued_jobs=20, **SETTINGS).client


@pytest.fixture
def set_workers(shared_deployment):
    health_file = shared_deployment.log_directory / "healthy"
    return partial(shared_deployment.scale_workers, health_file=health_file, **SETTINGS)


def find_job_worker(client, job, workers):
    [worker] = [worker for worker in workers if worker.is_named(client.get_job(job)["worker"])]
    return worker


def test_concurrent_jobs_get_distinct_versions_and_a_full_queue_returns_429(client, set_workers):
    set_workers(0)
    dataset, name = client.upload(make_regression_csv(50)), make_unique_name()
    with ThreadPoolExecutor(20) as pool:
        jobs = list(
            pool.map(lambda _: assert_status(client.submit(dataset, name=name, **TREE), 202), range(20))
        )
    assert "treevote_queue_depth 20.0" in client.get("/metrics").text
    refused = client.submit(dataset, **TREE)
    assert "TREEVOTE_MAX_QUEUED_JOBS" in assert_problem_response(refused, 429)
    assert refused.headers["retry-after"]
    set_workers(2)
    assert {client.get_job(job, wait=120)["model"] for job in jobs} == {f"{name}:{n}" for n in range(1, 21)}


def test_job_of_a_dead_worker_is_retried_up_to_the_limit(client, set_workers):
    workers, dataset = set_workers(3), client.upload(make_regression_csv(2000))
    job = client.start_job(dataset, **ENDLESS)
    first = find_job_worker(client, job, workers)
    child = first.get_job_process()
    first.kill()
    wait_until(lambda: client.get_job(job)["attempt"] == 2, timeout=10)
    assert client.get_job(job)["status"] == "running"
    assert has_ended(child)

    find_job_worker(client, job, workers).kill()
    job = client.get_job(job, wait=60)
    assert job["status"] == "failed"
    assert "died each of the 2 times" in job["error"]
    assert client.list_versions(dataset["name"]) == []


def test_paused_worker_cannot_publish_after_its_job_is_reassigned(shared_deployment, client, set_workers):
    workers, dataset = set_workers(2), client.upload(make_regression_csv(2000))
    job = client.start_job(dataset, **ENDLESS | {"params": ENDLESS["params"] | {"n_estimators": 200}})
    paused = find_job_worker(client, job, workers)
    [other] = [worker for worker in workers if worker is not paused]
    child = paused.get_job_process()
    # Holding the write lock, so that neither is paused while it has it.
    with shared_deployment.connect() as connection:
        connection.exec_driver_sql("UPDATE jobs SET stage = stage")
        child.suspend()
        paused.process.send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: client.get_job(job)["attempt"] == 2, timeout=10)
    finally:
        child.resume()
        paused.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "left this worker" in paused.log)
    assert client.get_job(job, wait=TIMEOUT_SECONDS)["status"] == "succeeded"
    assert find_job_worker(client, job, workers) is other
    assert len(client.list_versions(dataset["name"])) == 1
    other.stop()
    client.train(dataset, **TREE)


def test_a_worker_keeps_its_health_file_fresh(set_workers):
    [worker] = set_workers(1)
    file = worker.settings["health_file"]
    file.unlink(missing_ok=True)
    wait_until(file.exists)
    first = file.stat().st_mtime
    wait_until(lambda: file.stat().st_mtime > first)


def test_sigterm_requeues_the_job_without_counting_a_lost_attempt(client, set_workers):
    workers = set_workers(2, heartbeat_timeout=600, max_job_attempts=1)
    job = client.start_job(client.upload(make_regression_csv(2000)), **ENDLESS)
    leaving = find_job_worker(client, job, workers)
    leaving.stop()
    assert leaving.wait() == 0
    wait_until(lambda: client.get_job(job)["attempt"] == 2, timeout=20)
    assert client.cancel(job)["status"] == "cancelled"


def test_limits_and_crashes_fail_the_job_but_not_the_worker(client, set_workers):
    dataset, huge = (
        client.upload(make_regression_csv(5000)),
        {"algorithm": "random_forest", "params": {"n_estimators": 100_000}},
    )
    set_workers(0)
    unchecked = assert_status(client.submit(dataset, **huge), 202)
    [worker] = set_workers(1, max_job_seconds=3, max_job_bytes=10**9)
    assert "TREEVOTE_MAX_JOB_BYTES" in client.get_job(unchecked, wait=60)["error"]
    assert "TREEVOTE_MAX_JOB_BYTES" in assert_problem_response(client.submit(dataset, **huge))

    job = client.start_job(dataset, **ENDLESS)
    worker.get_job_process().kill()
    assert "was killed" in client.get_job(job, wait=60)["error"]
    assert "time limit of 3 s" in assert_status(client.submit(dataset, wait=120, **ENDLESS), 202)["error"]
    assert client.train(dataset, **TREE)["model"] == f"{dataset['name']}:1"


def test_worker_exits_after_burst_of_sigterm(set_workers):
    """A signal handler can interrupt another, and must not wait for a lock that the other holds."""
    [worker] = set_workers(1)
    deadline = time.monotonic() + 0.2
    while time.monotonic() < deadline:
        worker.process.terminate()
    assert worker.process.wait(30) == 0
