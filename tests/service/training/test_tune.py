"""Searches through the API."""

import time

import pytest

from tests.service.harness import (
    ENDLESS,
    assert_problem_response,
    assert_status,
    make_regression_csv,
    make_unique_name,
    wait_until,
)

TREE = {"algorithm": "decision_tree"}
BOOSTING = {"algorithm": "gradient_boosting", "params": {"learning_rate": 0.3}}


def list_trials(client, path, **query):
    return assert_status(client.get(f"/v1/{path}/trials", params=query))


def test_trials_are_listed_by_job_and_stored_with_the_model(client, penguins):
    tune = {"metric": "accuracy", "grid": {"max_depth": [1, 2, 4]}}
    job = client.train(penguins, "sex", name=make_unique_name(), tune=tune, **TREE)
    listed = list_trials(client, f"jobs/{job['id']}")["items"]
    assert [(each["number"], each["status"], each["params"], each["error"]) for each in listed] == [
        (number, "succeeded", {"max_depth": depth}, None) for number, depth in enumerate([1, 2, 4])
    ]
    best = max(listed, key=lambda trial: trial["score"])
    model = assert_status(client.get(f"/v1/models/{job['model']}"))
    summary = {"metric": "accuracy", "higher_is_better": True, "best_trial": best["number"], "n_trials": 3}
    assert model["tuning"] == summary
    assert model["params"]["max_depth"] == best["params"]["max_depth"]
    assert (model["metrics"]["method"], model["metrics"]["n_rows"]) == ("holdout", 67)
    assert model["training_metrics"]["n_rows"] == 333

    assert_status(client.delete(f"/v1/jobs/{job['id']}"), 204)
    first = list_trials(client, f"models/{job['model']}", limit=2)
    assert (
        first["items"] + list_trials(client, f"models/{job['model']}", cursor=first["next"])["items"]
        == listed
    )
    moved = assert_status(client.post(f"/v1/models/{job['model']}/threshold", json={"threshold": 0.3}), 201)
    assert moved["tuning"] == summary
    assert list_trials(client, f"models/{moved['model']}")["items"] == listed


def test_leaderboard_warns_of_a_model_tuned_on_its_folds(client):
    dataset = client.upload(make_regression_csv(100))
    client.train(dataset, **TREE)
    tuned = client.train(dataset, tune={"trials": 2}, **TREE)
    board = f"/v1/datasets/{dataset['id']}/leaderboard"
    assert "optimistic" not in str(assert_status(client.get(board))["warnings"])
    assert_status(client.post(board, json={}, params={"wait": 60}), 202)
    [warning] = assert_status(client.get(board))["warnings"]
    assert f"optimistic: '{tuned['model']}'" in warning


def test_a_tuned_models_parameters_replay(client, penguins):
    tuned = client.train(
        penguins, "body_mass_g", name=make_unique_name(), seed=3, tune={"trials": 9}, **BOOSTING
    )
    params = assert_status(client.get(f"/v1/models/{tuned['model']}"))["params"]
    plain = client.train(
        penguins, "body_mass_g", name=make_unique_name(), seed=3, **BOOSTING | {"params": params}
    )
    rows = assert_status(client.get(f"/v1/datasets/{penguins['id']}/rows"))["items"]
    assert client.list_predictions(tuned["model"], rows) == client.list_predictions(plain["model"], rows)
    assert assert_status(client.get(f"/v1/models/{plain['model']}"))["tuning"] is None
    assert list_trials(client, f"models/{plain['model']}") == {"items": [], "next": None}
    for trial in list_trials(client, f"models/{tuned['model']}")["items"]:
        assert (
            (trial["score"] is None) == (trial["status"] == "pruned") == (trial["partial_score"] is not None)
        )


@pytest.mark.parametrize(
    ("fields", "metric"),
    [
        ({"task": "ranking", "group": "query"}, "ndcg"),
        (
            {"exposure": "years", "weight": "query", "validation": {"method": "time", "column": "day"}},
            "deviance",
        ),
        ({"task": "classification", "class_weight": "balanced", "group": "query"}, "log_loss"),
        ({"task": "regression", "validation": {"method": "dataset"}}, "rmse"),
    ],
)
def test_every_kind_of_job_can_be_tuned(client, fields, metric):
    lines = [f"{n % 7},{n // 10 + 1},{1 + n % 3},{n},{n % 7 // 3}" for n in range(200)]
    table = "\n".join(["x,query,years,day,y", *lines])
    if fields.get("validation") == {"method": "dataset"}:
        fields = fields | {"validation": {"method": "dataset", "dataset": client.upload(table)["id"]}}
    job = client.train(client.upload(table), tune={"trials": 2}, **BOOSTING, **fields)
    model = assert_status(client.get(f"/v1/models/{job['model']}"))
    assert model["tuning"]["metric"] == metric
    assert model["metrics"][metric] != model["metrics"]["baseline"][metric]
    assert model["metrics"]["method"] == fields.get("validation", {"method": "holdout"})["method"]
    assert {trial["error"] for trial in list_trials(client, f"jobs/{job['id']}")["items"]} == {None}


@pytest.mark.parametrize(
    ("tune", "words"),
    [
        ({"trials": 1001}, "1000"),
        ({"trials": 0}, "tune.trials"),
        ({"seconds": 1e9}, "TREEVOTE_MAX_JOB_SECONDS"),
        ({"metric": "auc"}, "roc_auc"),
        ({"space": {}}, "1 to 32"),
        ({"space": {"depth": [1]}}, "'max_depth'"),
        ({"space": {"max_depth": [1]}, "grid": {"max_depth": [1]}}, "not both"),
        ({"grid": {"max_depth": {"low": 1, "high": 3}}}, "use 'space'"),
        ({"grid": {"max_depth": [1, 2]}, "trials": 1}, "2 combinations"),
        ({"grid": dict.fromkeys(["max_depth", "max_leaves"], tuple(range(2, 42)))}, "1,600 combinations"),
    ],
)
def test_invalid_search_is_rejected_at_submission(client, penguins, tune, words):
    assert words in assert_problem_response(client.submit(penguins, "species", tune=tune, **TREE))


def test_a_running_search_shows_its_trials_and_can_be_cancelled(client):
    dataset, fixed = client.upload(make_regression_csv(2000)), dict(ENDLESS["params"])
    tune = {"grid": {"n_estimators": [2, fixed.pop("n_estimators")]}}
    job = assert_status(client.submit(dataset, algorithm="gradient_boosting", params=fixed, tune=tune), 202)

    def statuses():
        return [trial["status"] for trial in list_trials(client, f"jobs/{job['id']}")["items"]]

    wait_until(lambda: statuses() == ["succeeded", "running"])
    wait_until(lambda: client.get_job(job)["progress"]["fraction"] > 0.4)
    assert client.get_job(job)["progress"]["stage"] == "tuning"
    client.cancel(job)
    assert statuses() == ["succeeded", "pruned"]
    client.train(dataset, name=make_unique_name(), **TREE)
    assert client.list_versions(dataset["name"]) == []


def test_time_budget_ends_a_long_search(client):
    dataset, started = client.upload(make_regression_csv(2000)), time.monotonic()
    fixed = {"early_stopping_rounds": None, "max_leaves": 4}
    tune = {"seconds": 1.5, "grid": {"n_estimators": [2, 100_000]}}
    job = client.train(dataset, algorithm="gradient_boosting", params=fixed, tune=tune)
    assert time.monotonic() - started < 5
    assert "The time ran out after 1 of 2 trials." in job["warnings"]
