"""A job scores a stored dataset into a new one."""

import json

import pytest

from tests.service.harness import TIMEOUT_SECONDS, TREE, assert_problem_response, assert_status
from tests.service.predictions.support import assert_close, import_model, make_constant_model


def submit_scoring(client, model, dataset, **fields):
    body = {"dataset": dataset["id"], **fields}
    return client.post(f"/v1/models/{model}/scorings", params={"wait": TIMEOUT_SECONDS}, json=body)


def get_result_rows(client, job):
    assert job["status"] == "succeeded", job
    return assert_status(client.get(f"/v1/datasets/{job['result']['dataset']}/rows"))["items"]


def test_scored_dataset_matches_predict_route(client, forest, penguins):
    options = {"keep": ["island", "year"], "votes": "summary", "contributions": True, "interval": 0.9}

    job = assert_status(submit_scoring(client, forest, penguins, **options), 202)

    first_page = assert_status(client.get(f"/v1/datasets/{penguins['id']}/rows"))["items"]
    expected = client.predict(forest, first_page, **options)["predictions"]
    for row, prediction in zip(get_result_rows(client, job), expected, strict=True):
        assert [row[name] for name in ("island", "year", "prediction")] == list(prediction.values())[:3]
        assert row["probability_Adelie"] == prediction["probabilities"]["Adelie"]
        assert (json.loads(row["votes"]), json.loads(row["classes"])) == (
            prediction["votes"],
            prediction["classes"],
        )
        assert_close(row["contribution_island_Adelie"], prediction["contributions"]["features"]["island"][0])
    assert (
        assert_status(client.get(f"/v1/datasets/{penguins['name']}-scored"))["n_rows"] == penguins["n_rows"]
    )


def test_scoring_returns_422_for_column_type_mismatch(client):
    model = client.fit("version,y / 1.1,10.5 / 1.10,20.5 / beta,30.5 / rc,40.5", algorithm="decision_tree")
    content, path = "version,n / 1.10,1 / 1.10,2", f"/v1/models/{model}/scorings?wait=60"
    inferred, declared = client.upload(content), client.upload(content, categorical="version")
    assert "`categorical=version`" in assert_problem_response(
        client.post(path, json={"dataset": inferred["id"]})
    )
    job = assert_status(client.post(path, json={"dataset": declared["id"]}), 202)
    rows = assert_status(client.get(f"/v1/datasets/{job['result']['dataset']}/rows"))["items"]
    assert [row["prediction"] for row in rows] == client.list_predictions(model, [{"version": "1.10"}] * 2)


def test_time_column_and_timezone_survive_in_metadata_and_passthrough(client):
    content = "at,day,y / 08:00,2024-01-10 12:00,1.5 / 17:30,2024-01-11 12:00,2.5"
    dataset = client.upload(content, timezone="Asia/Tokyo")
    model = client.train(dataset, algorithm="linear")["model"]
    assert [tensor["datatype"] for tensor in assert_status(client.get(f"/v2/models/{model}"))["inputs"]] == [
        "BYTES"
    ] * 2
    body = {"dataset": dataset["id"], "keep": ["at", "day"]}
    scored = assert_status(client.post(f"/v1/models/{model}/scorings?wait=60", json=body), 202)["result"][
        "dataset"
    ]
    assert assert_status(client.get(f"/v1/datasets/{scored}"))["columns"][1]["timezone"] == "Asia/Tokyo"
    row = assert_status(client.get(f"/v1/datasets/{scored}/rows"))["items"][0]
    assert (row["at"], row["day"]) == ("08:00:00", "2024-01-10T03:00:00Z")


def test_labels_keep_their_type_and_unseen_values_are_reported(client):
    model = client.fit(
        "fruit,y / apple,-5 / pear,4000000001 / pear,4000000001", **TREE | {"task": "classification"}
    )

    job = assert_status(
        submit_scoring(client, model, client.upload("fruit,z / apple,1 / kiwi,2"), name="fruit scores"), 202
    )

    assert repr([row["prediction"] for row in get_result_rows(client, job)]) == "[-5, 4000000001]"
    assert job["result"]["name"] == "fruit scores"
    assert "'fruit' has 1 value not seen" in job["warnings"][0]
    assert "See row 1" in job["warnings"][0]


@pytest.mark.parametrize(
    ("table", "fields", "status", "cause"),
    [
        ("a,b / 1,2", {}, 422, "absent"),
        ("x,b / red,2", {}, 422, "red"),
        ("x,b / 1,2", {"keep": ["id"]}, 422, "absent"),
        ("x,base / 1,2", {"keep": ["base"], "contributions": True}, 422, "cannot be kept"),
        ("x,b / 1,2", {"interval": 0.9}, 409, "out-of-sample"),
        ("x,b / 1,2", {"vote": True}, 422, "Did you mean 'votes'?"),
    ],
)
def test_invalid_scoring_request_is_rejected_at_submission(client, table, fields, status, cause):
    assert cause in assert_problem_response(
        submit_scoring(client, import_model(client, make_constant_model(1)), client.upload(table), **fields),
        status,
    )


def test_invalid_later_row_fails_job_and_stores_nothing(client):
    dataset = client.upload("x,b / 1,2 / red,3 / blue,4")

    job = assert_status(submit_scoring(client, import_model(client, make_constant_model(1)), dataset), 202)

    assert job["status"] == "failed"
    assert "line 3" in job["error"]
    assert_problem_response(client.get(f"/v1/datasets/{dataset['name']}-scored"), 404)
