import pytest

from tests.service.harness import assert_problem_response
from tests.service.reports.tables import get_report, make_churn_table, run_job

SECTIONS = ("error_curve", "members", "averaging", "majority", "adaboost", "bag")


@pytest.mark.parametrize(
    ("algorithm", "sections"),
    [
        ("random_forest", {"error_curve", "members", "averaging", "majority", "bag"}),
        ("gradient_boosting", {"error_curve", "members"}),
        ("adaboost", {"error_curve", "members", "majority", "adaboost"}),
    ],
)
def test_each_algorithm_has_its_sections_with_advice(client, models_without_dataset, algorithm, sections):
    found = get_report(client, models_without_dataset[algorithm], "diagnostics")

    assert {name for name in SECTIONS if found[name]} == sections
    assert all(found[name]["advice"].endswith(".") for name in sections)
    assert found["members"]["ensemble_error"] < found["members"]["member_error"]


def test_heaviest_row_is_identified_by_its_dataset_index(client):
    labels = ["", ""] + ["b" if x >= 20 or x == 9 else "a" for x in range(2, 40)]
    model = client.fit(
        "\n".join(["x,y", *(f"{x},{y}" for x, y in enumerate(labels))]),
        algorithm="adaboost",
        params={"n_estimators": 4},
    )

    assert get_report(client, model, "diagnostics")["adaboost"]["heaviest_rows"][0]["row"] == 9


def test_bias_and_variance_are_a_job_and_then_part_of_the_diagnostics(client, models_without_dataset):
    model = client.fit(make_churn_table(), algorithm="random_forest", params={"n_estimators": 10})
    assert get_report(client, model, "diagnostics")["bias_variance"] is None

    found = run_job(client, f"/v1/models/{model}/reports", report="bias_variance", refits=4)["result"]

    assert found["bias_squared"] + found["variance"] == pytest.approx(found["error"])
    assert get_report(client, model, "diagnostics")["bias_variance"] == found
    orphan = client.post(
        f"/v1/models/{models_without_dataset['adaboost']}/reports", json={"report": "bias_variance"}
    )
    assert "deleted" in assert_problem_response(orphan, 409)
