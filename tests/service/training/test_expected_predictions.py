"""Small tables on which systems of this kind go silently wrong."""

import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.learners.registry import LEARNERS
from tests.engine.learners.training import ONE_EXACT_ROUND
from tests.service.harness import PENGUINS, TREE, assert_problem_response, assert_status

EXACT_LEARNERS = {"tree": TREE} | {
    growth: TREE | {"algorithm": "gradient_boosting", "params": ONE_EXACT_ROUND | {"growth": growth}}
    for growth in ("leafwise", "depthwise", "oblivious")
}
ZEROS_AND_MISSING = "x,y / 0,10 / 0,10 / 1,20 / 1,20 / ,30 / ,30"
INFINITIES = "x,y / -inf,10 / 2,10 / 7,10 / inf,10 / ,20 / ,20"


@pytest.fixture(params=EXACT_LEARNERS)
def exact(request):
    """A job that learns a tiny table by heart."""
    return EXACT_LEARNERS[request.param]


def compute_predictions(response):
    return [row["prediction"] for row in assert_status(response)["predictions"]]


def approximate(*values):
    return pytest.approx(list(values), rel=1e-9)


def test_columns_are_matched_by_name(client, exact):
    model = client.fit("a,b,y / 0,0,10 / 0,1,10 / 1,0,20 / 1,1,20", **exact)
    assert client.list_predictions(model, [{"b": 0, "a": 1}]) == approximate(20)
    assert compute_predictions(client.score(model, "b,a / 0,1")) == approximate(20)
    detail = assert_problem_response(
        client.post(f"/v1/models/{model}/predict", json={"rows": [{"A": 1, "b": 0}]})
    )
    assert "'a'" in detail.replace('"', "'")


def test_categories_are_encoded_with_the_training_codes(client, exact):
    model = client.fit("fruit,y / apple,10 / mango,20 / pear,30", **exact)
    assert client.list_predictions(model, [{"fruit": "pear"}]) == approximate(30)
    assert client.list_predictions(model, [{"fruit": "pear"}, {"fruit": "apple"}]) == approximate(30, 10)
    file = io.BytesIO()
    pq.write_table(pa.table({"fruit": pa.array(["pear", "mango", "apple"]).dictionary_encode()}), file)
    assert compute_predictions(
        client.score(model, file.getvalue(), "application/vnd.apache.parquet")
    ) == approximate(30, 20, 10)
    unseen = client.predict(model, [{"fruit": "kiwi"}])
    assert unseen["warnings"][0]["column"] == "fruit"
    assert [unseen["predictions"][0]["prediction"]] == client.list_predictions(model, [{"fruit": None}])


def test_zero_is_not_missing(client, exact):
    model = client.fit(ZEROS_AND_MISSING, **exact)
    assert client.list_predictions(model, [{"x": x} for x in (0, -0.0, 1, None)]) == approximate(
        10, 10, 20, 30
    )


@pytest.mark.parametrize("algorithm", LEARNERS)
def test_labels_come_back_exactly(client, algorithm):
    labels = [-5, 7, 4000000001]
    table = "x,y / " + " / ".join(f"{i % 3},{labels[i % 3]}" for i in range(90))
    model = client.fit(table, algorithm=algorithm, task="classification", validation={"method": "none"})
    rows = client.predict(model, [{"x": x} for x in range(3)], votes=True)["predictions"]
    assert json.dumps([row["prediction"] for row in rows]) == json.dumps(labels)
    votes = {json.dumps(estimator["vote"]) for row in rows for estimator in row["votes"]["estimators"]}
    assert votes <= set(map(json.dumps, labels))


@pytest.mark.parametrize("extra", ["", " / 4,bad,0"])
def test_one_class_is_refused(client, extra):
    dataset = client.upload("x,outcome,w / 1,ok,1 / 2,ok,1 / 3,ok,1" + extra)
    detail = assert_problem_response(client.submit(dataset, "outcome", weight="w"))
    assert "outcome" in detail
    assert "ok" in detail
    assert client.list_versions(dataset["name"]) == []


@pytest.mark.parametrize(
    "job", [TREE, TREE | {"algorithm": "random_forest", "params": {"n_estimators": 200}}]
)
def test_row_of_weight_zero_has_no_effect(client, job):
    tables = [f"x,y,w / 1,10,1 / 2,10,1{row} / 8,20,1 / 9,20,1" for row in (" / 3,999,0", "")]
    models = [client.fit(table, weight="w", **job) for table in tables]
    assert len({client.get(f"/v1/models/{model}/export").content for model in models}) == 1
    if job is TREE:
        assert client.list_predictions(models[0], [{"x": 4}, {"x": 6}]) == approximate(10, 20)


@pytest.mark.parametrize(("weights", "cause"), [((0, 0), "zero"), ((1, -1), "negative")])
def test_invalid_weights_are_rejected(client, weights, cause):
    dataset = client.upload("x,y,w / 1,10,{} / 2,20,{}".format(*weights))
    assert cause in assert_problem_response(client.submit(dataset, weight="w", **TREE))


def test_out_of_bag_scores_count_only_covered_rows(client):
    table = "x,y / " + " / ".join(f"{i % 2},{100 + 10 * (i % 2)}" for i in range(1000))
    job = client.train(
        client.upload(table), algorithm="random_forest", task="regression", params={"n_estimators": 2}
    )
    metrics = assert_status(client.get(f"/v1/models/{job['model']}"))["metrics"]
    assert metrics["r2"] == pytest.approx(1)
    assert metrics["coverage"] == pytest.approx(0.6, abs=0.05)
    assert any("cover" in warning for warning in job["warnings"])


def test_infinity_is_accepted_in_features_but_not_in_the_target(client, exact):
    model = client.fit(INFINITIES, **exact)
    assert compute_predictions(client.score(model, INFINITIES)) == approximate(10, 10, 10, 10, 20, 20)
    root = assert_status(client.get(f"/v1/models/{model}/estimators/0"))["nodes"][0]
    assert (root["threshold"], root["condition"]) == ("Infinity", "x is not missing")
    assert "row 1" in assert_problem_response(
        client.submit(client.upload("x,y / 1,1.5 / 2,inf / 3,2"), **exact)
    )


def test_json_never_holds_nan(client):
    model = client.fit(ZEROS_AND_MISSING, **TREE)
    assert client.predict(model, [{"x": None}], contributions=True)["predictions"][0]["prediction"] == 30
    for token in ("NaN", "1e999"):
        assert_problem_response(client.score(model, f'{{"rows": [{{"x": {token}}}]}}', "application/json"))
    constant = client.fit("x,y / " + " / ".join(f"{i},5" for i in range(20)), **TREE | {"validation": {}})
    assert assert_status(client.get(f"/v1/models/{constant}"))["metrics"]["r2"] is None


def test_whole_and_decimal_numbers_mix(client, exact):
    model = client.fit("x,y / 1.5,10 / 3.0,20", **exact)
    body = '{"rows": [{"x": 3}, {"x": 3.0}, {"x": 3e0}]}'
    assert compute_predictions(client.score(model, body, "application/json")) == approximate(20, 20, 20)
    assert compute_predictions(client.score(model, "x / 3 / 3.0 / 3e0")) == approximate(20, 20, 20)
    model = client.fit("x,y / 1,10 / 3,20", **exact)
    assert client.list_predictions(model, [{"x": 3.0}, {"x": 2.9}, {"x": None}])[:2] == approximate(20, 20)
    detail = assert_problem_response(
        client.post(f"/v1/models/{model}/predict", json={"rows": [{"x": 1}, {"x": "abc"}]})
    )
    assert "row 1" in detail.lower()
    assert "'x'" in detail.replace('"', "'")


def test_predictions_are_identical_after_a_restart(deployment):
    server = deployment.start_server()
    client = server.client
    labelled = [
        client.fit(json.dumps([{"x": 1, "y": no}, {"x": 2, "y": yes}]).encode(), algorithm="decision_tree")
        for no, yes in ((False, True), ("False", "True"))
    ]
    infinite = client.fit(INFINITIES, **TREE)
    algorithms = ("decision_tree", "random_forest", "gradient_boosting")
    penguins = [client.fit(PENGUINS, "species", algorithm=algorithm) for algorithm in algorithms]

    def everything():
        assert (
            json.dumps([client.list_predictions(model, [{"x": 2}]) for model in labelled])
            == '[[true], ["True"]]'
        )
        for model in labelled:
            assert assert_status(client.get(f"/v1/models/{model}"))["training_metrics"]["accuracy"] == 1
        assert compute_predictions(client.score(infinite, INFINITIES)) == [10, 10, 10, 10, 20, 20]
        return [assert_status(client.score(model, PENGUINS)) for model in penguins]

    before = everything()
    server.restart()
    assert everything() == before
