"""The options of an import, and training rows in an export."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.sparse import csr_matrix
from sqlalchemy import select, update

from engine.formats import native
from engine.model.ensemble import contains_training_rows
from service.database.tables import versions
from tests.engine.formats import reference_libraries as peers
from tests.service.harness import (
    assert_problem_response,
    assert_status,
    make_regression_csv,
    make_unique_name,
)

X = np.arange(40.0)
ROWS = [{"x": x} for x in X]
CHURN = pd.DataFrame({"x": X, "Churn": np.where(X > 25, "Yes", "No")}).to_csv(index=False)
NEIGHBORS = {"algorithm": "nearest_neighbors"}


@pytest.fixture(scope="module")
def classifier():
    return peers.save_model(peers.train_xgboost(pd.DataFrame({"x": X}), X > 25, objective="binary:logistic"))


def import_file(client, content, **query):
    return assert_status(
        client.post("/v1/models/import", params={"name": make_unique_name(), **query}, content=content), 201
    )


def test_xgboost_trained_on_a_sparse_matrix_matches_with_missing_zero(client):
    random = np.random.default_rng(0)
    values = random.normal(size=(200, 3)) * (random.random((200, 3)) < 0.5)
    booster = peers.train_xgboost(csr_matrix(values), values[:, 0] + 2 * (values[:, 1] == 0))
    expected = booster.predict(xgboost.DMatrix(csr_matrix(values)))
    frame = pd.DataFrame(values, columns=["f0", "f1", "f2"])

    [assumption] = import_file(client, peers.save_model(booster))["warnings"]
    assert "only null is a missing value" in assumption
    assert "missing=0" in assumption
    assert import_file(client, peers.save_model(booster), missing="nan")["warnings"] == []
    model = import_file(client, peers.save_model(booster), missing=0)
    assert model["warnings"] == []
    assert client.list_predictions(model["model"], frame.to_dict("records")) == pytest.approx(
        expected, abs=1e-5
    )
    from_csv = assert_status(client.score(model["model"], frame.to_csv(index=False)))["predictions"]
    assert [row["prediction"] for row in from_csv] == pytest.approx(expected, abs=1e-5)


def test_lightgbm_with_an_ordered_category_is_rejected_or_matches_with_category_columns(client):
    random = np.random.default_rng(0)
    term, plan = random.choice([12, 24, 36], 300), random.integers(3, size=300)
    frame = pd.DataFrame({"term": pd.Categorical(term, ordered=True), "plan": plan})
    booster = peers.train_lightgbm(
        frame,
        term + 100 * (plan == 1),
        rounds=1,
        learning_rate=1,
        cat_l2=0,
        dataset={"categorical_feature": ["plan"]},
    )
    file = peers.save_model(booster)
    assert "category_columns" in assert_problem_response(
        client.post("/v1/models/import?name=ambiguous", content=file)
    )
    model = import_file(client, file, category_columns="term")["model"]
    assert client.list_predictions(
        model, [{"term": 12, "plan": 0}, {"term": 12, "plan": 1}]
    ) == pytest.approx([12, 112])


def test_category_columns_is_rejected_for_xgboost(client, classifier):
    response = client.post("/v1/models/import?name=a&category_columns=x", content=classifier)
    assert "only to LightGBM" in assert_problem_response(response)


def test_xgboost_log1p_objective_matches_and_has_contributions(client):
    booster = peers.train_xgboost(pd.DataFrame({"x": X}), 3 * X, objective="reg:squaredlog1perror")
    rows = client.predict(import_file(client, peers.save_model(booster))["model"], ROWS, contributions=True)[
        "predictions"
    ]
    expected = pytest.approx(booster.inplace_predict(X[:, None]), rel=1e-5)
    assert [row["prediction"] for row in rows] == expected
    assert [
        row["contributions"]["base"][0] + row["contributions"]["features"]["x"][0] for row in rows
    ] == expected


def test_job_with_a_named_target_follows_an_import_and_a_later_import_inherits_the_name(client, classifier):
    name, dataset = import_file(client, classifier, classes="No,Yes")["name"], client.upload(CHURN)
    assert client.train(dataset, "Churn", name=name, algorithm="linear", promote=True)["model"] == f"{name}:2"
    third = import_file(client, classifier, name=name, classes="No,Yes")
    assert (third["version"], third["target"]) == (3, "Churn")
    assert "'Churn'" in assert_problem_response(
        client.post(f"/v1/models/import?name={name}&target=Fraud", content=classifier), 409
    )


def test_named_target_of_an_import_is_kept_and_cannot_be_a_feature(client, classifier):
    model = import_file(client, classifier, target="Fraud")
    assert model["target"] == "Fraud"
    assert "'Fraud'" in assert_problem_response(
        client.submit(client.upload(CHURN), "Churn", name=model["name"]), 409
    )
    assert "also a feature" in assert_problem_response(
        client.post("/v1/models/import?name=a&target=x", content=classifier)
    )


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({}, 1),
        ({"positive_class": "0"}, 0),
        ({"classes": "yes,no"}, "yes"),
        ({"classes": "normal,fraud"}, "fraud"),
    ],
)
def test_positive_class_of_an_import(client, classifier, query, expected):
    assert import_file(client, classifier, **query)["positive_class"] == expected


def test_import_inherits_the_decision_unless_the_query_or_a_native_file_has_one(client, classifier):
    first = import_file(client, classifier, positive_class="0", threshold=0.05)
    second = import_file(client, classifier, name=first["name"])
    assert (second["positive_class"], second["threshold"]) == (0, 0.05)
    assert any("0.05 for 0 is inherited" in warning for warning in second["warnings"])
    assert import_file(client, classifier, name=first["name"], threshold="null")["threshold"] is None

    model = native.read_file(client.get(f"/v1/models/{first['model']}/export").content)
    file = native.write_file(replace(model, threshold=0.3, positive_class_index=1))
    from_native = import_file(client, file, name=first["name"])
    assert (from_native["positive_class"], from_native["threshold"]) == (0, 0.7)


@pytest.mark.parametrize(
    "job",
    [NEIGHBORS, {"algorithm": "voting", "params": {"estimators": [{"algorithm": "linear"}, NEIGHBORS]}}],
)
def test_export_holds_training_rows_if_the_job_requested_neighbors(client, job):
    file = client.get(f"/v1/models/{client.fit(make_regression_csv(30), **job)}/export").content
    assert contains_training_rows(native.read_file(file).ensemble)


def test_export_of_neighbors_that_auto_chose_needs_include_training_rows(client, shared_database_deployment):
    model = client.fit(make_regression_csv(30), algorithm="auto", params={"estimators": [NEIGHBORS]})
    # As a stored version of default auto: the member is in the resolved params, and not in the request.
    with shared_database_deployment.connect() as connection:
        is_model = versions.c.name == model.partition(":")[0]
        description = connection.scalar(select(versions.c.description).where(is_model))
        description["request"]["params"] = {}
        connection.execute(update(versions).where(is_model).values(description=description))
    url = f"/v1/models/{model}/export"
    assert "include_training_rows=true" in assert_problem_response(client.get(url), 409)
    assert "nearest_neighbors" in assert_problem_response(client.get(url, params={"format": "onnx"}))
    file = client.get(url, params={"include_training_rows": True}).content
    assert contains_training_rows(native.read_file(file).ensemble)
    assert_problem_response(client.get(f"/v1/models/{import_file(client, file)['model']}/export"), 409)
