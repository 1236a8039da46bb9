import lightgbm
import numpy as np
import pytest

from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name
from tests.service.reports.tables import get_report, make_churn_table, run_job


@pytest.mark.parametrize("method", ["impurity", "permutation", "shap"])
@pytest.mark.parametrize("algorithm", ["random_forest", "gradient_boosting"])
def test_importance_outlives_the_dataset_and_names_the_users_columns(
    client, models_without_dataset, algorithm, method
):
    found = get_report(client, models_without_dataset[algorithm], "importance", method=method)

    assert [item["feature"] for item in found["items"]][:2] == ["tenure", "plan"]
    assert {item["feature"] for item in found["items"]} == {"tenure", "plan", "noise", "joined"}
    unseen = "out_of_bag" if algorithm == "random_forest" else "held_out"
    assert found["rows"] == {"impurity": None, "permutation": unseen, "shap": "training"}[method]
    assert get_report(client, models_without_dataset[algorithm], "importance", method=method) == found


def test_unusual_column_names_are_returned_unchanged(client):
    model = client.fit('"mass, kg",p[0]<1,温度,net pay,net_pay,y / 0,0,0,0,0,10 / 0,0,0,1,0,20', **TREE)
    row = {"mass, kg": 0, "p[0]<1": 0, "温度": 0, "net pay": 1, "net_pay": 0}

    [answer] = client.predict(model, [row], contributions=True)["predictions"]
    items = get_report(client, model, "importance", method="shap")["items"]

    assert answer["contributions"]["base"] == pytest.approx([15])
    assert {name: credit for name, [credit] in answer["contributions"]["features"].items()} == pytest.approx(
        {name: 5 * x for name, x in row.items()}
    )
    assert {item["feature"]: item["importance"] for item in items} == pytest.approx(
        {name: 5 * x for name, x in row.items()}
    )


def test_permutation_on_training_rows_warns(client):
    model = client.fit("x,y / 1,10 / 2,10 / 3,20 / 4,20", **TREE)

    found, diagnostics = (
        get_report(client, model, "importance", method="permutation"),
        get_report(client, model, "diagnostics"),
    )

    assert (found["rows"], diagnostics["rows"], diagnostics["members"]) == ("training", None, None)
    assert "No rows were held out" in found["warnings"][0]


def test_partial_dependence_returns_decoded_values(client, models_without_dataset):
    def points(feature, **query):
        return get_report(
            client, models_without_dataset["random_forest"], "partial-dependence", feature=feature, **query
        )["items"]

    basic, pro = points("plan")
    tenure = points("tenure", points=5)

    assert (basic["value"], pro["value"], len(tenure)) == ("basic", "pro", 5)
    assert pro["outputs"][1] > basic["outputs"][1] + 0.2
    assert tenure[0]["outputs"][1] > tenure[-1]["outputs"][1] + 0.5
    assert points("joined")[0]["value"].startswith("2024-03-01T00:00:00")


def test_imported_model_is_inspected_on_a_named_dataset(client):
    values = np.random.default_rng(0).normal(size=(200, 2))
    rows = lightgbm.Dataset(values, 3 * values[:, 1], feature_name=["a", "b"])
    file = lightgbm.train({"verbose": -1, "num_threads": 1}, rows, 20).model_to_string()
    model = assert_status(
        client.post("/v1/models/import", params={"name": make_unique_name()}, content=file), 201
    )["model"]
    dataset = client.upload("\n".join(["a,b,price", *(f"{a},{b},{3 * b}" for a, b in values)]))["id"]

    assert "dataset" in assert_problem_response(client.get(f"/v1/models/{model}/importance?method=shap"), 409)
    assert "imported" in get_report(client, model, "diagnostics")["warnings"][0]
    assert get_report(client, model, "curves")["n_rows"] == 0
    for query in (
        {},
        {"method": "shap", "dataset": dataset},
        {"method": "permutation", "dataset": dataset, "target": "price"},
    ):
        assert get_report(client, model, "importance", **query)["items"][0]["feature"] == "b"
    job = run_job(client, f"/v1/models/{model}/evaluations", dataset=dataset, target="price")
    assert job["result"]["metrics"]["r2"] > 0.9
    assert "imported" in assert_problem_response(
        client.post(f"/v1/models/{model}/reports", json={"report": "bias_variance"}), 409
    )


def test_slow_report_runs_as_a_job_and_is_stored(shared_database_deployment):
    client = shared_database_deployment.start_server(training_workers=0, report_milliseconds=1).client
    model = client.fit(make_churn_table(), algorithm="random_forest", params={"n_estimators": 300})

    assert "/reports" in assert_problem_response(
        client.get(f"/v1/models/{model}/importance?method=shap"), 409
    )
    job = run_job(client, f"/v1/models/{model}/reports", report="importance", method="shap")

    assert get_report(client, model, "importance", method="shap") == job["result"]


@pytest.mark.parametrize(
    ("route", "status", "cause"),
    [
        ("importance?method=gain", 422, "permutation"),
        ("importance?metod=shap", 422, "method"),
        ("importance?method=shap&dataset=absent", 404, "absent"),
        ("importance?method=permutation&target=y", 422, "dataset"),
        ("importance?dataset=any", 422, "permutation or shap"),
        ("partial-dependence?feature=tenur", 422, "tenure"),
        ("partial-dependence", 422, "feature"),
    ],
)
def test_bad_requests_name_their_cause(client, models_without_dataset, route, status, cause):
    assert cause in assert_problem_response(
        client.get(f"/v1/models/{models_without_dataset['random_forest']}/{route}"), status
    )


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "bias_variance"),
        ({"report": ["shap"]}, "bias_variance"),
        ({"report": "importance", "dataset": "any"}, "permutation or shap"),
        ({"report": "partial_dependence", "feature": "tenur"}, "tenure"),
    ],
)
def test_invalid_report_job_is_rejected_at_submission(client, models_without_dataset, body, cause):
    assert cause in assert_problem_response(
        client.post(f"/v1/models/{models_without_dataset['adaboost']}/reports", json=body)
    )
