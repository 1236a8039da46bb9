"""Requests that a release with other fields or limits stored."""

import pytest
from pydantic import ValidationError
from sqlalchemy import select, update

from service.core.schemas import load_stored
from service.database.tables import versions
from service.training.schemas import TrainingRequest
from tests.service.harness import assert_problem_response, assert_status, make_regression_csv

REQUEST = {"dataset": "d", "target": "y"}
COSTS = {"false_positive_cost": 1.0, "false_negative_cost": 10.0}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"removed": 1}, {}),
        ({"seed": 2**40}, None),
        ({"validation": {"method": "holdout", "removed": 1}}, {"validation": {"method": "holdout"}}),
        ({"validation": {"method": "cross_validation", "folds": 500}}, None),
        ({"tune": {"trials": 5000, "removed": 1}}, {"tune": {"trials": 5000}}),
        ({"threshold": COSTS | {"removed": 1}}, {"threshold": COSTS}),
        ({"threshold": COSTS | {"false_negative_cost": 1e15}}, None),
        ({"class_weight": {"yes": 1e15}}, None),
    ],
)
def test_stored_request_loads_where_an_incoming_one_is_rejected(fields, expected):
    with pytest.raises(ValidationError):
        TrainingRequest.model_validate(REQUEST | fields)
    request = load_stored(TrainingRequest, REQUEST | fields)
    assert request.model_dump(exclude_unset=True) == REQUEST | (fields if expected is None else expected)
    assert request.to_column_roles().target == "y"


def test_version_with_an_outdated_request_is_refitted(client, shared_database_deployment):
    outdated = {"removed": 1, "seed": 2**40}
    dataset = client.upload(make_regression_csv(200))["id"]
    body = {"dataset": dataset, "target": "y", "algorithm": "linear"}
    for name, value in outdated.items():
        assert name in assert_problem_response(client.post("/v1/jobs", json=body | {name: value}))
    model = assert_status(client.post("/v1/jobs?wait=60", json=body), 202)["model"]
    with shared_database_deployment.connect() as connection:
        is_stored = versions.c.dataset_id == dataset
        description = connection.scalar(select(versions.c.description).where(is_stored))
        description["request"] |= outdated
        connection.execute(update(versions).where(is_stored).values(description=description))

    assert_status(client.get(f"/v1/datasets/{dataset}/leaderboard"))
    response = client.post(
        f"/v1/models/{model}/reports?wait=60", json={"report": "bias_variance", "refits": 2}
    )
    job = assert_status(response, 202)
    assert job["status"] == "succeeded", job["error"]
