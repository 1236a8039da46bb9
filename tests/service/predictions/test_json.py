"""Predictions from JSON bodies."""

import jsonschema_rs
import numpy as np
import pytest

from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name
from tests.service.predictions.support import (
    assert_close,
    assert_votes_add_up,
    get_model_name,
    import_model,
    make_constant_model,
    read_metric,
)

CLASSIFIER = TREE | {"task": "classification"}
BOOSTING = {"algorithm": "gradient_boosting", "validation": {"method": "none"}}


def test_predictions_do_not_depend_on_body_layout_or_size(client, forest, penguin_rows):
    columns = list(penguin_rows[0])[::-1]
    body = {"columns": columns, "data": [[row[name] for name in columns] for row in penguin_rows]}

    full = client.predict(forest, penguin_rows)

    assert full["model"] == forest
    assert list(full["predictions"][0]["probabilities"]) == ["Adelie", "Chinstrap", "Gentoo"]
    is_correct = [
        a["prediction"] == row["species"] for a, row in zip(full["predictions"], penguin_rows, strict=True)
    ]
    assert np.mean(is_correct) > 0.98
    assert assert_status(client.post(f"/v1/models/{forest}/predict", json=body)) == full
    assert client.predict(forest, penguin_rows[200:201])["predictions"] == full["predictions"][200:201]


def test_empty_request_returns_no_predictions(client, forest):
    response = client.predict(forest, [], votes="true", contributions="true", interval=0.9, keep="id")
    assert response == {"model": forest, "predictions": [], "warnings": []}


def test_body_without_length_or_content_type_is_parsed_as_json(client):
    model = import_model(client, make_constant_model(3))
    response = client.post(f"/v1/models/{model}/predict", content=iter([b'{"rows": ', b'[{"x": 1}]}']))
    assert assert_status(response)["predictions"] == [{"prediction": 3}]


@pytest.mark.parametrize(
    ("labels", "keys"),
    [
        ([False, True], ["false", "true"]),
        ([-5, 4000000001], ["-5", "4000000001"]),
        (['a "b"', "é"], ['a "b"', "é"]),
    ],
)
def test_labels_keep_their_type(client, labels, keys):
    cells = ['"{}"'.format(key.replace('"', '""')) for key in keys]
    model = client.fit(f"x,y / 1,{cells[0]} / 2,{cells[1]}", **CLASSIFIER)

    predictions = client.predict(model, [{"x": 1}, {"x": 2}], votes="true")["predictions"]

    assert repr([prediction["prediction"] for prediction in predictions]) == repr(labels)
    assert repr([prediction["votes"]["estimators"][0]["vote"] for prediction in predictions]) == repr(labels)
    assert predictions[1]["probabilities"] == dict(zip(keys, [0, 1], strict=True))


def test_threshold_changes_prediction_and_agreement(client, penguins, penguin_rows):
    job = client.train(
        penguins,
        "sex",
        name=make_unique_name(),
        algorithm="random_forest",
        params={"n_estimators": 20},
        positive_class="male",
    )
    reference = assert_status(
        client.post(f"/v1/models/{job['model']}/threshold", json={"threshold": 0.9}), 201
    )["model"]

    predictions = client.predict(reference, penguin_rows[:60], votes="true")["predictions"]

    assert any(0.5 < prediction["probabilities"]["male"] < 0.9 for prediction in predictions)
    for prediction in predictions:
        assert (prediction["prediction"] == "male") == (prediction["probabilities"]["male"] >= 0.9)
        assert_votes_add_up(prediction)


def test_quantiles_are_monotonic_and_match_votes(client):
    random = np.random.default_rng(0)
    x = random.random(200)
    table = "x,y\n" + "".join(
        f"{a},{b}\n" for a, b in zip(x, np.sin(6 * x) + random.normal(0, 0.5, 200), strict=True)
    )
    params = {
        "loss": "quantile",
        "quantiles": [0.4, 0.5, 0.6],
        "n_estimators": 30,
        "early_stopping_rounds": None,
    }
    model = client.fit(table, params=params, **BOOSTING)

    for prediction in client.predict(model, [{"x": x} for x in np.linspace(0, 1, 101)], votes="true")[
        "predictions"
    ]:
        assert list(prediction["quantiles"]) == ["0.4", "0.5", "0.6"]
        assert prediction["quantiles"]["0.4"] <= prediction["prediction"] == prediction["quantiles"]["0.5"]
        assert prediction["prediction"] <= prediction["quantiles"]["0.6"]
        assert_votes_add_up(prediction)


def test_exposure_is_required_and_added_to_base(client):
    table = "x,years,y\n" + "".join(
        f"{i % 2},{1 + i % 3},{(1 + i % 3) * (1 + 3 * (i % 2))}\n" for i in range(60)
    )
    model = client.fit(table, exposure="years", params={"loss": "poisson", "n_estimators": 10}, **BOOSTING)

    one, five = client.predict(model, [{"x": 1, "years": 1}, {"x": 1, "years": 5}], votes="true")[
        "predictions"
    ]

    assert_close(five["prediction"], 5 * one["prediction"])
    assert_close(five["votes"]["base"], np.add(one["votes"]["base"], np.log(5)))
    assert_votes_add_up(five)
    assert "years" in assert_problem_response(
        client.post(f"/v1/models/{model}/predict", json={"rows": [{"x": 1}]})
    )


def test_passthrough_columns_are_returned_unchanged(client):
    model = import_model(client, make_constant_model(3))
    rows = [{"id": cell, "x": n} for n, cell in enumerate(["007", 2**70, None, True, {"a": [1.5]}, '"],\n'])]
    predictions = client.predict(model, rows, keep=["id", "x", "id"])["predictions"]
    assert predictions == [row | {"prediction": 3} for row in rows]


def test_intervals_and_class_sets_grow_with_coverage(client, penguins, penguin_rows, forest):
    job = client.train(penguins, "body_mass_g", name=make_unique_name(), algorithm="linear")
    narrow, wide = (
        client.predict(job["model"], penguin_rows[:1], interval=c)["predictions"][0] for c in (0.5, 0.9)
    )
    bounds = [
        wide["interval"][0],
        narrow["interval"][0],
        wide["prediction"],
        narrow["interval"][1],
        wide["interval"][1],
    ]
    assert (np.diff(bounds) > 0).all()

    # With 344 rows, 0.995 must cover all of them, so one true class of probability 0 admits every class.
    predictions, widest = (
        client.predict(forest, penguin_rows, interval=c)["predictions"] for c in (0.99, 0.995)
    )
    assert all(set(a["classes"]) <= set(b["classes"]) for a, b in zip(predictions, widest, strict=True))
    assert all(prediction["prediction"] in prediction["classes"] for prediction in predictions)
    assert {len(prediction["classes"]) > 1 for prediction in predictions} == {False, True}


def test_interval_returns_409_without_out_of_sample_predictions(client):
    model = import_model(client, make_constant_model(3))
    response = client.post(f"/v1/models/{model}/predict?interval=0.9", json={"rows": [{"x": 1}]})
    assert "out-of-sample" in assert_problem_response(response, 409)


def test_unseen_and_missing_values_are_predicted_and_counted(client):
    model = client.fit("fruit,y / apple,10 / mango,20 / pear,30", **TREE)

    response = client.predict(model, [{"fruit": "pear"}, {"fruit": "kiwi"}, {"fruit": None}, {"fruit": None}])

    assert response["predictions"][1] == response["predictions"][2]
    assert response["warnings"][0] | {"message": ""} == {"row": 1, "column": "fruit", "message": ""}
    name = get_model_name(model)
    assert read_metric(client, "treevote_unseen_values_total", model=name, column="fruit") == 1
    assert read_metric(client, "treevote_missing_values_total", model=name, column="fruit") == 2
    assert read_metric(client, "treevote_predicted_rows_total", model=name) == 4
    assert read_metric(client, "treevote_prediction_seconds_count", model=name) == 1


@pytest.mark.parametrize(
    ("query", "headers", "body", "status", "cause"),
    [
        ("", {}, '{"rows": [{"X": 1}]}', 422, "absent"),
        ("", {}, '{"rows": [{"x": 1}, {"x": "abc"}]}', 422, "row 1"),
        ("", {}, '{"rows": [{"x": NaN}]}', 422, "null"),
        ("", {}, '{"row": []}', 422, "rows"),
        ("", {}, "", 422, "JSON"),
        ("vote=true", {}, '{"rows": []}', 422, "Did you mean 'votes'?"),
        ("votes=all", {}, '{"rows": []}', 422, "summary"),
        ("interval=90", {}, '{"rows": []}', 422, "less than 1"),
        ("interval=nan", {}, '{"rows": []}', 422, "interval"),
        ("delimiter=ab", {}, '{"rows": []}', 422, "delimiter"),
        ("keep=id", {}, '{"rows": [{"x": 1}]}', 422, "absent"),
        ("keep=prediction", {}, '{"rows": [{"x": 1, "prediction": 2}]}', 422, "cannot be kept"),
        ("", {"Content-Type": "application/xml"}, "<x/>", 415, "text/csv"),
        ("", {"Content-Encoding": "gzip"}, "x", 415, "compressed"),
        ("", {"Accept": "text/html"}, '{"rows": []}', 406, "application/json"),
    ],
)
def test_invalid_request_error_names_the_cause(client, query, headers, body, status, cause):
    model = import_model(client, make_constant_model(3))
    assert cause in assert_problem_response(
        client.post(f"/v1/models/{model}/predict?{query}", content=body, headers=headers), status
    )


def test_unknown_reference_returns_404_and_is_counted_by_route(client):
    name = get_model_name(import_model(client, make_constant_model(3)))
    labels = {"route": "POST /v1/models/{ref}/predict", "status": "404"}
    before = read_metric(client, "treevote_request_seconds_count", **labels)
    for reference in ("nothing", f"{name}:2", f"{name}@staging"):
        assert_problem_response(client.post(f"/v1/models/{reference}/predict", json={"rows": []}), 404)
    assert read_metric(client, "treevote_request_seconds_count", **labels) == before + 3


def test_openapi_schema_matches_request_and_response(client, forest, penguin_rows):
    document = assert_status(client.get("/openapi.json"))
    operation = document["paths"]["/v1/models/{ref}/predict"]["post"]
    response = client.predict(
        forest, penguin_rows[:5], votes="true", contributions="true", interval=0.9, keep="sex"
    )

    def is_valid(section, value):
        return jsonschema_rs.is_valid(section["content"]["application/json"]["schema"] | document, value)

    assert {"votes", "contributions", "interval", "keep"} < {p["name"] for p in operation["parameters"]}
    assert is_valid(operation["requestBody"], {"rows": penguin_rows})
    assert is_valid(operation["responses"]["200"], response)
    del response["predictions"][0]["votes"]["estimators"][0]["weight"]
    assert not is_valid(operation["responses"]["200"], response)
