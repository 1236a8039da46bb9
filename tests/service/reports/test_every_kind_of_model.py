import numpy as np
import pytest

from tests.service.harness import assert_status
from tests.service.reports.tables import get_report, run_job

FEW = {"n_estimators": 5}
MEMBERS = [{"name": name, "algorithm": name} for name in ("decision_tree", "linear", "nearest_neighbors")]
TREE_META = {"estimators": MEMBERS, "final_estimator": {"algorithm": "gradient_boosting", "params": FEW}}
JOBS = {
    "quantiles": ("amount", "gradient_boosting", FEW | {"loss": "quantile", "quantiles": [0.1, 0.9]}, {}),
    "exposure": ("grade", "gradient_boosting", FEW | {"loss": "poisson"}, {"exposure": "w"}),
    "ranking": ("grade", "gradient_boosting", FEW | {"loss": "lambdarank"}, {"group": "query"}),
    "statistics": ("kind", "gradient_boosting", FEW | {"preset": "catboost"}, {"class_weight": "balanced"}),
    "by time": ("amount", "extra_trees", FEW, {"validation": {"method": "time", "column": "when"}}),
    "grouped": ("kind", "random_forest", FEW | {"voting": "hard"}, {"group": "query", "weight": "w"}),
    "one tree": ("amount", "random_forest", {"n_estimators": 1}, {}),
    "constant": ("constant", "random_forest", FEW, {"task": "regression"}),
    "median": ("amount", "adaboost", FEW | {"estimator": {"algorithm": "linear"}}, {}),
    "hard voting": ("kind", "voting", {"estimators": MEMBERS, "voting": "hard"}, {}),
    "stacking": ("kind", "stacking", {"estimators": MEMBERS}, {}),
    "tree meta-model": ("amount", "blending", TREE_META, {}),
    "neighbours": (
        "amount",
        "nearest_neighbors",
        {},
        {"validation": {"method": "cross_validation", "folds": 60}},
    ),
}


@pytest.fixture(scope="module")
def dataset(client):
    x = np.random.default_rng(0).normal(size=60)
    lines = [
        f"{ {0: '', 1: 'inf'}.get(i, x[i]) },{'abcdefg'[i % 7]},{i % 2 == 0},2024-01-{1 + i % 28:02},"
        f"{1 + i % 3},{i // 6},{3 * x[i] + i % 2},{int(x[i] > 0) + i % 2},{'pqr'[int(x[i] > 0) + int(x[i] > 1)]},7"
        for i in range(60)
    ]
    return client.upload("\n".join(["x,letter,flag,when,w,query,amount,grade,kind,constant", *lines]))


@pytest.mark.parametrize("kind", JOBS)
def test_every_report_succeeds(client, dataset, kind):
    target, algorithm, params, fields = JOBS[kind]
    features = ["x", "letter", "flag", "when"]
    job = client.train(
        dataset,
        target,
        name=f"{dataset['name']}-{kind}",
        algorithm=algorithm,
        params=params,
        features=features,
        **fields,
    )
    model = job["model"]

    for method in ("impurity", "permutation", "shap"):
        items = get_report(client, model, "importance", method=method)["items"]
        assert {item["feature"] for item in items if item["importance"] is not None} == set(features)
    for feature in features:
        assert get_report(client, model, "partial-dependence", feature=feature)["items"]
    assert get_report(client, model, "curves")["n_rows"] > 0
    for query in ({}, {"dataset": dataset["id"]}):
        found = get_report(client, model, "diagnostics", **query)
        assert found["members"] or found["warnings"]
        assert not any(
            "nan" in section["advice"].split() for section in found.values() if isinstance(section, dict)
        )
    evaluation = run_job(client, f"/v1/models/{model}/evaluations", dataset=dataset["id"])
    trained = assert_status(client.get(f"/v1/models/{model}"))["training_metrics"]
    assert {name: evaluation["result"]["metrics"][name] for name in trained} == pytest.approx(trained)
    assert "too good" in evaluation["warnings"][-1]
    assert (
        run_job(client, f"/v1/models/{model}/reports", report="bias_variance", refits=2)["result"]["error"]
        >= 0
    )
    board = assert_status(client.get(f"/v1/datasets/{dataset['id']}/leaderboard", params={"target": target}))
    assert model in [item["model"] for item in board["items"]]
