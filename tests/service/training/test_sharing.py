"""Searches shared by real workers, which die and leave."""

from contextlib import ExitStack
from functools import cache

import pytest
from sqlalchemy import delete, select

from service.database.tables import shifts, trials
from tests.service.harness import (
    TIMEOUT_SECONDS,
    Server,
    assert_status,
    make_regression_csv,
    make_unique_name,
    wait_until,
)

SETTINGS = {"heartbeat_timeout": 3}
ENDLESS_ROUNDS = 100_000


def build_grid_search(rounds):
    params = {"early_stopping_rounds": None, "max_leaves": 64, "learning_rate": 1e-3}
    return {"algorithm": "gradient_boosting", "params": params, "tune": {"grid": {"n_estimators": rounds}}}


class WorkerCluster:
    def __init__(self, deployment):
        self.site, self.workers = deployment, []
        server = deployment.launch(Server, training_workers=0, **SETTINGS)
        self.scale_workers(2)
        self.client = server.wait_until_ready().client
        self.dataset = self.client.upload(make_regression_csv(5000))

    def scale_workers(self, count):
        self.workers = self.site.scale_workers(count, **SETTINGS)
        return self

    def submit(self, **fields):
        return assert_status(self.client.submit(self.dataset, name=make_unique_name(), **fields), 202)

    def list_trials(self, job, status=None):
        items = assert_status(self.client.get(f"/v1/jobs/{job['id']}/trials", params={"limit": 1000}))[
            "items"
        ]
        return [trial for trial in items if status in (None, trial["status"])]

    def list_busy_workers(self, job):
        """The worker of each shift that has one."""
        with self.site.connect() as connection:
            rows = connection.execute(select(shifts).filter_by(job_id=job["id"])).all()
        return {row.id: each for row in rows for each in self.workers if each.is_named(row.worker)}

    def list_trial_attempts(self, job):
        with self.site.connect() as connection:
            return list(
                connection.scalars(select(trials.c.shift_id).filter_by(job_id=job["id"]).order_by("number"))
            )


@pytest.fixture(scope="module")
def clusters(deployment_factory):
    """Gives a database's one farm, with two workers."""
    with ExitStack() as sites:
        of_kind = cache(lambda database: WorkerCluster(sites.enter_context(deployment_factory(database))))
        yield lambda database: of_kind(database).scale_workers(2)


@pytest.fixture
def cluster(clusters, request):
    return clusters(request.config.getoption("--database"))


def test_a_short_search_stays_with_one_worker(cluster):
    job = cluster.client.get_job(cluster.submit(**build_grid_search([1, 2, 3, 4])), wait=TIMEOUT_SECONDS)
    assert job["status"] == "succeeded"
    assert cluster.list_trial_attempts(job) == [job["id"]] * 4


def test_search_releases_a_worker_for_another_job_and_survives_a_killed_trial(cluster):
    client = cluster.client
    job = cluster.submit(**build_grid_search([ENDLESS_ROUNDS, *range(50, 900)]))
    wait_until(lambda: len(cluster.list_busy_workers(job)) == 2 and cluster.list_trials(job, "succeeded"))
    client.train(cluster.dataset, name=make_unique_name(), algorithm="linear")
    wait_until(lambda: len(cluster.list_busy_workers(job)) == 2)

    cluster.list_busy_workers(job)[job["id"]].get_job_process().kill()
    [failed] = wait_until(lambda: cluster.list_trials(job, "failed"))
    assert (failed["number"], client.get_job(job)["status"]) == (0, "running")
    assert "killed" in failed["error"]
    wait_until(lambda: cluster.list_trial_attempts(job).count(job["id"]) > 1)
    client.cancel(job)
    assert_status(client.delete(f"/v1/jobs/{job['id']}"), 204)


def test_idle_worker_is_released_and_a_stopped_worker_requeues_its_trial(cluster):
    job = cluster.submit(**build_grid_search([ENDLESS_ROUNDS, *range(1, 9)]))
    wait_until(
        lambda: len(cluster.list_trials(job, "succeeded")) == 8 and len(cluster.list_busy_workers(job)) == 1
    )
    leaving = cluster.list_busy_workers(job)[job["id"]]
    leaving.stop()
    wait_until(lambda: cluster.list_busy_workers(job).get(job["id"]) not in (None, leaving))
    assert [trial["number"] for trial in cluster.list_trials(job, "running")] == [0]
    assert cluster.client.get_job(job)["status"] == "running"

    cluster.list_busy_workers(job)[job["id"]].stop()
    assert cluster.client.get_job(job)["status"] == "queued"

    # A workflow that was recovered can still call for help, once there is work and a worker for it.
    with cluster.scale_workers(2).site.connect() as connection:
        connection.execute(delete(trials).where(trials.c.job_id == job["id"], trials.c.number > 0))
    wait_until(lambda: len(cluster.list_trials(job, "succeeded")) == 8)
    assert cluster.client.get_job(job)["status"] == "running"
    cluster.client.cancel(job)


@pytest.mark.own_database
@pytest.mark.parametrize("is_first", [True, False], ids=["the first worker", "a helper"])
@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_search_survives_a_dead_worker_without_repeating_finished_trials(clusters, database, is_first):
    # The long trials make it worth sharing, and leave time for a death.
    cluster, rounds = clusters(database), [*range(400, 406), *range(1, 35)]
    job = cluster.submit(**build_grid_search(rounds) | {"validation": {"method": "none"}})
    wait_until(
        lambda: len(cluster.list_busy_workers(job)) == 2 and len(cluster.list_trials(job, "succeeded")) >= 2
    )
    [victim] = [
        worker for shift, worker in cluster.list_busy_workers(job).items() if (shift == job["id"]) == is_first
    ]
    victim.kill()
    finished = cluster.list_trials(job, "succeeded")
    assert 2 <= len(finished) < len(rounds)

    job = cluster.client.get_job(job, wait=TIMEOUT_SECONDS)
    assert job["status"] == "succeeded"
    trials = cluster.list_trials(job, "succeeded")
    assert [trial["params"]["n_estimators"] for trial in trials] == rounds
    # Their seconds too, which a second run would change.
    assert all(trial in trials for trial in finished)
    assert len(cluster.client.list_versions(job["name"])) == 1
