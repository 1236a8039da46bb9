"""An Idempotency-Key stands for one request, on every route that takes one."""

import json

import pytest

from tests.service.harness import (
    TIMEOUT_SECONDS,
    assert_problem_response,
    assert_status,
    make_regression_csv,
    make_unique_name,
)

# Each route's body and another one. DATASET stands for a dataset's id.
BODIES = {
    "/v1/jobs": [
        {"dataset": "DATASET", "target": "y", "algorithm": "linear", "seed": seed} for seed in (0, 1)
    ],
    "/v1/models/{ref}/scorings": [{"dataset": "DATASET"}, {"dataset": "DATASET", "keep": ["x"]}],
    "/v1/models/{ref}/evaluations": [{"dataset": "DATASET"}, {"dataset": "DATASET", "target": "y"}],
    "/v1/models/{ref}/reports": [{"report": "importance"}, {"report": "diagnostics"}],
    "/v1/datasets/{dataset}/leaderboard": [{}, {"target": "y"}],
}


@pytest.fixture(scope="module")
def dataset(client):
    dataset = client.upload(make_regression_csv(40))
    for _ in range(2):
        client.train(dataset, algorithm="decision_tree")
    return dataset


def submit_job(client, dataset, route, body, key, version=1, wait=TIMEOUT_SECONDS, **json_options):
    return client.post(
        route.format(ref=f"{dataset['name']}:{version}", dataset=dataset["id"]),
        content=json.dumps(body, **json_options).replace("DATASET", dataset["id"]),
        params={"wait": wait},
        headers={"Idempotency-Key": key},
    )


def test_every_route_with_idempotency_key_is_covered(client):
    routes = {
        path
        for path, operations in assert_status(client.get("/openapi.json"))["paths"].items()
        for parameter in operations.get("post", {}).get("parameters", ())
        if parameter["name"] == "idempotency-key"
    }
    assert routes == set(BODIES)


@pytest.mark.parametrize("route", BODIES)
def test_repeat_returns_first_job_and_other_body_returns_422(client, dataset, route):
    key, (body, other_body) = make_unique_name(), BODIES[route]
    job = assert_status(submit_job(client, dataset, route, body, key), 202)
    repeated = assert_status(
        submit_job(client, dataset, route, body, key, wait=0, sort_keys=True, indent=2), 202
    )
    assert (repeated["id"], repeated["status"]) == (job["id"], "succeeded")
    assert job["id"] in assert_problem_response(submit_job(client, dataset, route, other_body, key))


def test_same_body_on_other_route_or_model_returns_422(client, dataset):
    key, body = make_unique_name(), {"dataset": "DATASET"}
    assert_status(submit_job(client, dataset, "/v1/models/{ref}/evaluations", body, key), 202)
    assert_problem_response(submit_job(client, dataset, "/v1/models/{ref}/scorings", body, key))
    assert_problem_response(submit_job(client, dataset, "/v1/models/{ref}/evaluations", body, key, version=2))
