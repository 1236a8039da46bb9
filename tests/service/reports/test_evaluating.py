import csv

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, log_loss

from tests.service.harness import TREE, assert_problem_response, assert_status
from tests.service.reports.tables import get_report, make_churn_table, run_job


def test_curves_agree_with_the_metrics(client, models_without_dataset):
    model = models_without_dataset["gradient_boosting"]

    found, metrics = (
        get_report(client, model, "curves"),
        assert_status(client.get(f"/v1/models/{model}"))["metrics"],
    )

    assert np.trace(found["confusion_matrix"]) / 299 == pytest.approx(metrics["accuracy"])
    assert [curves["label"] for curves in found["classes"]] == ["No", "Yes"]
    assert found["learning_curve"][0]["loss"] > found["learning_curve"][-1]["loss"]
    assert (
        get_report(client, models_without_dataset["adaboost"], "curves")["learning_curve"][0]["error"] < 0.5
    )


def test_evaluation_metrics_match_the_predictions(client, models_without_dataset):
    model, content = models_without_dataset["random_forest"], make_churn_table(seed=1)
    rows = [
        row | {"tenure": float(row["tenure"]), "noise": float(row["noise"])}
        for row in csv.DictReader(content.splitlines())
        if row["y"]
    ]

    job = run_job(client, f"/v1/models/{model}/evaluations", dataset=client.upload(content)["name"])

    answers, truth = client.predict(model, rows)["predictions"], [row["y"] for row in rows]
    metrics = job["result"]["metrics"]
    assert metrics["accuracy"] == pytest.approx(
        accuracy_score(truth, [answer["prediction"] for answer in answers])
    )
    assert metrics["log_loss"] == pytest.approx(
        log_loss(truth, [list(a["probabilities"].values()) for a in answers])
    )
    assert "1 row" in job["warnings"][0]


def test_invalid_evaluation_is_rejected_at_submission(client, models_without_dataset):
    def refused(content):
        body = {"dataset": client.upload(content)["id"]}
        return assert_problem_response(
            client.post(f"/v1/models/{models_without_dataset['adaboost']}/evaluations", json=body)
        )

    assert "plan" in refused("tenure,noise,joined,y / 1,1,2024-01-01,No")
    assert "Maybe" in refused("tenure,noise,plan,joined,y / 1,1,pro,2024-01-01,Maybe")


def test_threshold_creates_a_version_with_its_own_predictions_and_metrics(client):
    first = client.fit(make_churn_table(), algorithm="linear")
    name = first.split(":")[0]
    rows = [{"tenure": x, "noise": 0, "plan": "pro", "joined": "2024-03-05"} for x in np.linspace(0, 2, 50)]

    second = assert_status(client.post(f"/v1/models/{first}/threshold", json={"threshold": 0.1}), 201)

    assert (second["model"], client.predict(name, rows)["model"]) == (f"{name}:2", first)
    answers = client.predict(second["model"], rows)["predictions"]
    assert all(
        (answer["prediction"] == "Yes") == (answer["probabilities"]["Yes"] >= 0.1) for answer in answers
    )
    assert client.list_predictions(second["model"], rows) != client.list_predictions(first, rows)
    [row] = [row for row in get_report(client, first, "curves")["thresholds"] if row["threshold"] == 0.1]
    assert (second["metrics"]["precision"], second["metrics"]["recall"]) == pytest.approx(
        (row["precision"], row["recall"])
    )
    assert get_report(client, second["model"], "curves")["confusion_matrix"][1][1] == pytest.approx(
        row["true_positives"]
    )


def test_a_threshold_needs_two_classes_and_a_probability(client, models_without_dataset):
    numbers = client.fit("x,y / 1,10 / 2,20", **TREE)

    assert "two classes" in assert_problem_response(
        client.post(f"/v1/models/{numbers}/threshold", json={"threshold": 0.3})
    )
    assert "threshold" in assert_problem_response(
        client.post(f"/v1/models/{models_without_dataset['adaboost']}/threshold", json={"threshold": 2})
    )


def test_the_leaderboard_brings_models_onto_the_same_folds(client):
    dataset = client.upload(make_churn_table())
    path, forest = (
        f"/v1/datasets/{dataset['id']}/leaderboard",
        {"algorithm": "random_forest", "params": {"n_estimators": 30}},
    )
    assert assert_status(client.get(path))["items"] == []
    folded, bagged, unscored, line = (
        client.train(dataset, **fields)["model"]
        for fields in (
            {**forest, "validation": {"method": "cross_validation"}},
            forest,
            {"algorithm": "decision_tree", "validation": {"method": "none"}},
            {"algorithm": "linear"},
        )
    )

    before = assert_status(client.get(path, params={"target": "y"}))
    run_job(client, path, target="y")
    after = assert_status(client.get(path))

    assert {item["model"] for item in before["items"] if not item["same_folds"]} == {bagged, unscored}
    assert (before["items"][-1]["score"], len(before["warnings"]), after["warnings"]) == (None, 1, [])
    scores = {item["model"]: item["score"] for item in after["items"]}
    assert (scores[bagged], next(iter(scores)), list(scores.values())) == (
        scores[folded],
        line,
        sorted(scores.values()),
    )
    assert all(
        min(item["training_seconds"], item["n_bytes"], item["latency_microseconds"]) > 0
        for item in after["items"]
    )
    accuracies = [
        item["score"] for item in assert_status(client.get(path, params={"metric": "accuracy"}))["items"]
    ]
    assert accuracies == sorted(accuracies, reverse=True)
    assert "log_loss" in assert_problem_response(client.get(path, params={"metric": "logloss"}))
    assert "no such column" in assert_problem_response(client.get(path, params={"target": "z"}))
