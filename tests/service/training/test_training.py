"""Training jobs, from the request to the stored version."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.harness import (
    ENDLESS,
    PENGUINS,
    TREE,
    assert_problem_response,
    assert_status,
    make_regression_csv,
    make_unique_name,
    wait_until,
)

FOREST = {"algorithm": "random_forest", "params": {"n_estimators": 10}}


@pytest.fixture(scope="module")
def penguins(client):
    return client.upload(PENGUINS)


def get_model(client, job):
    return assert_status(client.get(f"/v1/models/{job['model']}"))


def test_succeeded_job_names_its_model(client):
    dataset = client.upload(PENGUINS, missing="NA")
    job = client.train(dataset["name"], "sex", **FOREST)
    assert (job["model"], job["task"], job["error"]) == (f"{dataset['name']}:1", "classification", None)
    assert job["progress"] == {"fraction": 1, "stage": "done", "seconds_left": 0}
    assert "Left out 11 rows with no" in job["warnings"][0]
    model = get_model(client, job)
    assert (model["classes"], model["n_estimators"], model["aliases"]) == (["female", "male"], 10, ["live"])
    assert model["metrics"]["method"] == "out_of_bag"
    assert 0.75 < model["metrics"]["accuracy"] < model["training_metrics"]["accuracy"]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"target": "specie"}, 422, "species"),
        ({"dataset": "absent"}, 404, "absent"),
        ({"algorithm": "random_forrest"}, 422, "random_forest"),
        ({"algorithm": "gradient_boosting", "params": {"num_leaves": 3}}, 422, "max_leaves"),
        ({"algorithm": "random_forest", "params": {"n_estimators": 0}}, 422, "n_estimators"),
        ({"sed": 1}, 422, "Did you mean 'seed'?"),
        ({"validation": {"method": "cross_validation", "fold": 3}}, 422, "Did you mean 'folds'?"),
        ({"validation": {"method": "out_of_bag"}, "algorithm": "decision_tree"}, 422, "out-of-bag"),
        ({"validation": {"method": "dataset", "dataset": "absent"}}, 404, "absent"),
        ({"target": "year"}, 422, "task"),
        ({"task": "regression"}, 422, "species"),
        ({"weight": "island"}, 422, "island"),
        ({"ignore": ["beak"]}, 422, "beak"),
        ({"class_weight": {"Adele": 2}}, 422, "Did you mean 'Adelie'?"),
        ({"target": "body_mass_g", "class_weight": "balanced"}, 422, "regression"),
        ({"tune": {"trails": 3}}, 422, "trials"),
        ({"class_weight": {"Adelie": 0}}, 422, 'class_weight: Give "balanced", or a factor'),
        ({"name": "a:1"}, 422, "part of a URL"),
    ],
)
def test_invalid_request_is_rejected_at_submission_and_stores_nothing(
    client, penguins, fields, status, cause
):
    newest = assert_status(client.get("/v1/jobs?limit=1"))["items"]
    body = {"dataset": penguins["id"], "target": "species", **fields}
    assert cause in assert_problem_response(client.post("/v1/jobs", json=body), status)
    assert assert_status(client.get("/v1/jobs?limit=1"))["items"] == newest
    assert client.list_versions(penguins["name"]) == []


def build_boosting_fields(**params):
    return {"algorithm": "gradient_boosting", "params": params}


@pytest.mark.parametrize(
    ("rows", "fields", "cause"),
    [
        ("1,1,-1 / 2,1,3", build_boosting_fields(loss="poisson"), "contains -1"),
        ("1,1,-1 / 2,1,3", {"exposure": "q"}, "contains -1"),
        ("1,1,0 / 2,1,0", build_boosting_fields(loss="tweedie"), "all are zero"),
        ("1,1,0 / 2,1,3", build_boosting_fields(loss="gamma"), "Use 'tweedie'"),
        (
            "1,1,0 / 2,1,3",
            {
                "algorithm": "bagging",
                "task": "regression",
                "params": {"estimator": build_boosting_fields(loss="gamma")},
            },
            "Use 'tweedie'",
        ),
        ("1,1,0 / 2,1,40", {"task": "ranking", "group": "q"}, "from 0 to 31"),
        ("1,1,0 / 2,2,1", {"task": "ranking", "group": "q"}, "differ within some query"),
        ("1,1,0 / 2,1,1e200", TREE, "Rescale"),
        ("1,1,a / 2,1,b", {"algorithm": "stacking", "group": "q"}, "only one group"),
        ("1,1,a / 2,1,b", {"validation": {"method": "time", "column": "q"}}, "earlier and later"),
    ],
)
def test_invalid_target_is_rejected_at_submission(client, rows, fields, cause):
    assert cause in assert_problem_response(client.submit(client.upload(f"x,q,y / {rows}"), **fields))


def test_the_validation_datasets_target_must_suit_the_loss(client):
    validation = {"method": "dataset", "dataset": client.upload("x,y / 1,-2")["id"]}
    reply = client.submit(
        client.upload("x,y / 1,0 / 2,3"), validation=validation, **build_boosting_fields(loss="poisson")
    )
    assert "of the validation dataset" in assert_problem_response(reply)


def test_model_has_a_stop_reason(client):
    job = client.train(client.upload("x,y / 1,a / 2,a / 3,b / 4,b"), algorithm="adaboost")
    assert get_model(client, job)["stop_reason"] == "Round 1 made no error."
    held_out = {"method": "dataset", "dataset": client.upload("x,y / 0,2 / 1,14")["id"]}
    params = {"learning_rate": 0.5, "reg_lambda": 0, "early_stopping_rounds": 3}
    dataset = client.upload("x,y / 0,0 / 0,0 / 1,16 / 1,16")
    job = client.train(dataset, task="regression", validation=held_out, **build_boosting_fields(**params))
    assert get_model(client, job)["stop_reason"] == "The held-out loss was least in round 2."
    assert client.list_predictions(job["model"], [{"x": 0}, {"x": 1}]) == pytest.approx([2, 14])


def test_the_resolved_parameters_replay(client, penguins):
    def tree(job):
        return assert_status(client.get(f"/v1/models/{job['model']}/estimators/3"))["nodes"]

    fields = {"target": "species", "name": make_unique_name(), "algorithm": "random_forest"}
    first = client.train(penguins, params={"n_estimators": 5}, seed=7, **fields)
    params = get_model(client, first)["params"]
    assert tree(client.train(penguins, params=params, seed=7, **fields)) == tree(first)
    assert tree(client.train(penguins, params=params, seed=8, **fields)) != tree(first)


@pytest.mark.parametrize(
    "validation",
    [
        {"method": "holdout", "fraction": 0.3},
        {"method": "cross_validation"},
        {"method": "time", "column": "year"},
    ],
)
def test_the_validation_method_is_followed(client, penguins, validation):
    job = client.train(penguins, "species", name=make_unique_name(), validation=validation, **FOREST)
    assert get_model(client, job)["metrics"]["method"] == validation["method"]


def test_a_validation_dataset_is_scored(client):
    train, held_out = client.upload("x,y / 0,0 / 1,16"), client.upload("x,y / 0,2 / 1,14")
    job = client.train(train, **TREE | {"validation": {"method": "dataset", "dataset": held_out["name"]}})
    assert get_model(client, job)["metrics"]["rmse"] == pytest.approx(2)


@pytest.mark.parametrize(("class_weight", "share"), [("balanced", 1 / 2), ({"true": 6}, 2 / 3)])
def test_class_weights_shift_probabilities_with_a_warning(client, class_weight, share):
    dataset = client.upload(json.dumps([{"x": 1, "y": i == 0} for i in range(4)]).encode())
    job = client.train(dataset, algorithm="decision_tree", class_weight=class_weight)
    assert any("shifts the probabilities" in warning for warning in job["warnings"])
    [row] = client.predict(job["model"], [{"x": 1}])["predictions"]
    assert row["probabilities"]["true"] == pytest.approx(share)


def test_column_that_leaks_the_target_gets_a_warning(client):
    rows = " / ".join(f"{i % 7},{'ab'[i % 2]},{'np'[i % 2]}" for i in range(200))
    job = client.train(client.upload(f"x,giveaway,y / {rows}"), **FOREST)
    assert any("giveaway" in warning for warning in job["warnings"])


def test_a_failed_job_gives_its_reason_and_stores_nothing(client):
    dataset = client.upload("a,b,y / 0,0,n / 0,1,p / 1,0,p / 1,1,n")
    job = assert_status(client.submit(dataset, wait=60, algorithm="adaboost"), 202)
    assert (job["status"], job["model"]) == ("failed", None)
    assert "deeper" in job["error"]
    assert client.list_versions(dataset["name"]) == []


def test_an_idempotency_key_gives_the_first_job_back(client):
    dataset, headers = client.upload(make_regression_csv(20)), {"Idempotency-Key": make_unique_name()}

    def submit(_):
        body = {"dataset": dataset["id"], "target": "y", **TREE}
        return assert_status(client.post("/v1/jobs?wait=60", json=body, headers=headers), 202)["id"]

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(submit, range(12)))) == 1
    assert len(client.list_versions(dataset["name"])) == 1


def test_events_carry_progress_and_the_whole_curve(client):
    params = {"n_estimators": 300, "early_stopping_rounds": None}
    job = assert_status(
        client.submit(client.upload(make_regression_csv(500)), algorithm="gradient_boosting", params=params),
        202,
    )
    lines = client.get(f"/v1/jobs/{job['id']}/events").text.splitlines()
    names = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    data = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    assert (names[-1], data[-1]["status"]) == ("end", "succeeded")
    rounds = [point["round"] for name, point in zip(names, data, strict=True) if name == "curve"]
    assert rounds == sorted(set(rounds))
    assert rounds[-1] == 300
    assert_problem_response(client.get("/v1/jobs/absent/events"), 404)


def test_cancelling_stops_the_work_and_frees_the_worker(client):
    dataset = client.upload(make_regression_csv(2000))
    members = [{"name": name, "algorithm": "gradient_boosting", "params": ENDLESS["params"]} for name in "ab"]
    long = client.start_job(
        dataset, algorithm="stacking", params={"estimators": members}, name=make_unique_name()
    )
    dropped = assert_status(client.submit(dataset, name=make_unique_name(), **TREE), 202)
    small = assert_status(client.submit(dataset, **TREE), 202)
    assert "another `name`" in assert_problem_response(
        client.submit(dataset, "x", name=long["name"], **TREE), 409
    )
    assert "Cancel it first" in assert_problem_response(client.delete(f"/v1/jobs/{long['id']}"), 409)
    assert [client.cancel(job)["status"] for job in (dropped, long, long)] == ["cancelled"] * 3
    wait_until(lambda: client.get_job(small)["status"] != "queued", timeout=5)

    assert client.get_job(small, wait=60)["status"] == "succeeded"
    assert client.get_job(dropped)["attempt"] == 0
    assert client.list_versions(long["name"]) == client.list_versions(dropped["name"]) == []
    assert client.cancel(small)["status"] == "succeeded"
    assert_status(client.delete(f"/v1/jobs/{small['id']}"), 204)
    assert_problem_response(client.get(f"/v1/jobs/{small['id']}"), 404)
    assert len(client.list_versions(dataset["name"])) == 1


def test_algorithms_are_listed_with_their_defaults(client):
    algorithms = {item["name"]: item for item in assert_status(client.get("/v1/algorithms"))["items"]}
    assert sum(item["is_default"] for item in algorithms.values()) == 1
    assert algorithms["random_forest"]["params"]["n_estimators"]["default"] >= 100
