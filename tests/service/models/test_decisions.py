"""`positive_class` and `threshold`: their defaults, their inheritance, and every route that uses them."""

import io
import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sqlalchemy import select, update

from service.database.tables import versions
from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name

LINEAR = {"algorithm": "linear"}
COSTS = {"false_positive_cost": 1, "false_negative_cost": 3}
ROWS = [{"x": x} for x in np.linspace(-3, 3, 41)]


def generate_table(rare="fraud", common="normal", noise=1.0):
    """20 rows of the rare class in 400."""
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    score = x + noise * random.normal(size=400)
    return pd.DataFrame({"x": x, "y": np.where(score >= np.sort(score)[-20], rare, common)}).to_csv(
        index=False
    )


@pytest.fixture(scope="module")
def fraud(client):
    return client.upload(generate_table())


@pytest.fixture(scope="module")
def thresholded(client, fraud):
    return train_model(
        client, fraud, algorithm="random_forest", params={"min_samples_leaf": 40}, threshold=0.15
    )


def train_model(client, dataset, **fields):
    job = client.train(dataset, **{**LINEAR, "name": make_unique_name(), **fields})
    return assert_status(client.get(f"/v1/models/{job['model']}"))


def set_threshold(client, model, **body):
    return assert_status(client.post(f"/v1/models/{model['model']}/threshold", json=body), 201)


def get_decision(model):
    return model["positive_class"], model["threshold"]


def test_recall_on_noise_is_that_of_the_rarer_class(client):
    model = train_model(client, client.upload(generate_table(noise=1e6)))
    assert (model["classes"], model["positive_class"]) == (["fraud", "normal"], "fraud")
    assert model["metrics"]["recall"] == model["training_metrics"]["recall"] == 0
    assert model["metrics"]["baseline"]["average_precision"] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("rare", "common", "expected"),
    [(0, 1, 1), ("false", "true", True), ("N", "Y", "Y"), ("No", "Yes", "Yes"), ("z", "a", "z")],
)
def test_default_positive_class_is_the_conventional_one_before_the_rarer(client, rare, common, expected):
    model = train_model(client, client.upload(generate_table(rare, common)))
    assert repr(model["positive_class"]) == repr(expected)


def test_positive_class_of_the_previous_version_comes_before_the_default(client, fraud):
    first = train_model(client, fraud, positive_class="normal")
    second = train_model(client, fraud, name=first["name"])
    assert second["positive_class"] == "normal"
    assert second["metrics"]["recall"] > 0.9


def test_version_stored_without_a_positive_class_keeps_the_last_class(
    client, fraud, shared_database_deployment
):
    stored = train_model(client, fraud, positive_class="normal", threshold=0.9)
    with shared_database_deployment.connect() as connection:
        is_stored = versions.c.name == stored["name"]
        description = connection.scalar(select(versions.c.description).where(is_stored))
        del (
            description["positive_class"],
            description["request"]["positive_class"],
            description["request"]["threshold"],
        )
        connection.execute(update(versions).where(is_stored).values(description=description))
    assert get_decision(assert_status(client.get(f"/v1/models/{stored['model']}"))) == ("normal", 0.9)
    assert get_decision(train_model(client, fraud, name=stored["name"])) == ("normal", 0.9)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"positive_class": "frad"}, "'frad', but the classes are 'fraud', 'normal'"),
        ({"threshold": 1.5}, "probability from 0 to 1"),
        ({"threshold": {"false_positive_cost": 1}}, "false_negative_cost"),
        ({"threshold": COSTS | {"false_positive_cost": 0}}, "two costs"),
        ({"target": "x", "threshold": 0.5}, "`threshold` needs two classes"),
        ({"target": "x", "positive_class": 1}, "`positive_class` needs two classes"),
    ],
)
def test_invalid_decision_is_rejected_at_submission(client, fraud, fields, message):
    assert message in assert_problem_response(client.submit(fraud, **LINEAR, **fields))


def test_threshold_is_inherited_from_the_live_version_until_it_is_null(client, fraud):
    first = train_model(client, fraud)
    name, unthresholded = first["name"], client.list_predictions(first["name"], ROWS)
    second = set_threshold(client, first, threshold=0.15, promote=True)
    flagged = client.list_predictions(name, ROWS)
    assert flagged.count("fraud") > unthresholded.count("fraud")
    set_threshold(client, first, threshold=0.9)  # the newest version, but not the live one

    retrained = train_model(client, fraud, name=name, promote=True)
    assert get_decision(retrained) == ("fraud", 0.15)
    assert client.list_predictions(name, ROWS) == flagged
    assert retrained["metrics"] == second["metrics"]
    assert retrained["training_metrics"] == pytest.approx(second["training_metrics"])
    assert retrained["metrics"]["recall"] > first["metrics"]["recall"]

    train_model(client, fraud, name=name, promote=True, threshold=None)
    assert client.list_predictions(name, ROWS) == unthresholded


@pytest.mark.parametrize(("threshold", "expected"), [(0.15, 0.85), (COSTS, 0.75)])
def test_inherited_threshold_keeps_its_boundary_under_the_other_positive_class(
    client, fraud, threshold, expected
):
    first = train_model(client, fraud, threshold=threshold)
    second = train_model(client, fraud, name=first["name"], positive_class="normal")
    assert get_decision(second) == ("normal", expected)
    assert client.list_predictions(second["model"], ROWS) == client.list_predictions(first["model"], ROWS)
    assert any("same decision boundary" in warning for warning in second["warnings"])


def test_threshold_is_not_inherited_by_other_classes(client, fraud):
    first = train_model(client, fraud, threshold=0.15)
    job = client.train(client.upload(generate_table("fraud", "ok")), name=first["name"], **LINEAR)
    assert get_decision(assert_status(client.get(f"/v1/models/{job['model']}"))) == ("fraud", None)
    assert sum("is not inherited" in warning for warning in job["warnings"]) == 1


def test_costs_are_inherited_as_costs_and_follow_class_weights(client, fraud):
    first = set_threshold(client, train_model(client, fraud), threshold=COSTS, promote=True)
    weighted = train_model(client, fraud, name=first["name"], class_weight={"fraud": 3})
    assert (first["threshold"], weighted["threshold"]) == (0.25, 0.5)
    assert set_threshold(client, weighted, threshold=COSTS)["threshold"] == 0.5


def test_threshold_route_changes_the_positive_class_and_the_metrics(client, fraud):
    first = train_model(client, fraud, threshold=0.15)
    changed = set_threshold(client, first, threshold=None, positive_class="normal")
    assert get_decision(changed) == ("normal", None)
    assert changed["metrics"] == train_model(client, fraud, positive_class="normal")["metrics"]
    assert "'ok'" in assert_problem_response(
        client.post(f"/v1/models/{first['model']}/threshold", json={"threshold": 0.5, "positive_class": "ok"})
    )


def test_every_prediction_route_applies_the_threshold_to_the_positive_class(client, thresholded):
    reference, frame = thresholded["model"], pd.DataFrame(ROWS)
    rows = client.predict(reference, ROWS)["predictions"]
    expected = ["fraud" if row["probabilities"]["fraud"] >= 0.15 else "normal" for row in rows]
    assert set(expected) == {"fraud", "normal"}
    assert [row["prediction"] for row in rows] == expected

    csv = client.score(reference, frame.to_csv(index=False), accept="text/csv").text
    assert pd.read_csv(io.StringIO(csv))["prediction"].tolist() == expected
    tensor = {"name": "x", "shape": [len(ROWS)], "datatype": "FP64", "data": frame.x.tolist()}
    v2_response = assert_status(
        client.post(f"/v2/models/{thresholded['name']}/infer", json={"inputs": [tensor]})
    )
    assert v2_response["outputs"][0]["data"] == expected
    session = onnxruntime.InferenceSession(client.get(f"/v1/models/{reference}/export?format=onnx").content)
    assert session.run(None, {"features": frame.to_numpy()})[0].tolist() == expected
    assert json.loads(session.get_modelmeta().custom_metadata_map["positive_class"]) == "fraud"

    file = client.get(f"/v1/models/{reference}/export").content
    copy = assert_status(
        client.post("/v1/models/import", params={"name": make_unique_name()}, content=file), 201
    )
    assert client.list_predictions(copy["model"], ROWS) == expected


def test_votes_show_the_threshold_and_the_class_set_holds_the_prediction(client, thresholded):
    rows = client.predict(thresholded["model"], ROWS, votes="true", interval=0.8)["predictions"]
    assert any(row["prediction"] == "fraud" and row["votes"]["agreement"] < 0.5 for row in rows)
    assert {get_decision(row["votes"]) for row in rows} == {("fraud", 0.15)}
    assert all(row["prediction"] in row["classes"] for row in rows)


def test_curves_and_evaluations_refer_to_the_positive_class(client, thresholded, fraud):
    url = f"/v1/models/{thresholded['model']}"
    report = assert_status(client.get(f"{url}/curves"))
    assert report["positive_class"] == "fraud"
    assert report["thresholds"][14]["recall"] == pytest.approx(thresholded["metrics"]["recall"])

    other_rows = pd.DataFrame({"x": [3, -3, -3, -3], "y": ["fraud", "fraud", "normal", "normal"]})
    body = {"dataset": client.upload(other_rows.to_csv(index=False))["id"]}
    result = assert_status(client.post(f"{url}/evaluations?wait=60", json=body), 202)["result"]
    assert (result["metrics"]["recall"], result["curves"]["positive_class"]) == (0.5, "fraud")


def test_tuning_metric_uses_the_positive_class_and_the_threshold(client, fraud):
    def get_best_recall(**fields):
        job = client.train(
            fraud, name=make_unique_name(), tune={"metric": "recall", "trials": 2}, **LINEAR, **fields
        )
        return max(
            trial["score"] for trial in assert_status(client.get(f"/v1/jobs/{job['id']}/trials"))["items"]
        )

    assert get_best_recall() < 0.5 < 0.8 < get_best_recall(threshold=0.01)


def test_leaderboard_does_not_rank_recalls_of_different_classes(client):
    dataset = client.upload(generate_table())
    other, newest = (train_model(client, dataset, positive_class=label) for label in ("normal", "fraud"))
    url = f"/v1/datasets/{dataset['id']}/leaderboard"
    board = assert_status(client.get(url, params={"metric": "recall"}))
    assert board["positive_class"] == "fraud"
    assert [(item["model"], item["score"]) for item in board["items"]] == [
        (newest["model"], newest["metrics"]["recall"]),
        (other["model"], None),
    ]
    assert other["model"] in board["warnings"][0]
    assert None not in [item["score"] for item in assert_status(client.get(url))["items"]]


def test_model_without_two_classes_has_no_positive_class(client):
    model = assert_status(
        client.get(f"/v1/models/{client.fit('x,y / 1,1.5 / 2,2.5', threshold=None, **TREE)}")
    )
    assert get_decision(model) == (None, None)
