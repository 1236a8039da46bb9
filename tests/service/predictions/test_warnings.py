"""Bounded predictions, warnings about outliers, the summaries in a header, and formula escaping."""

import csv
import io
import json
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import onnxruntime
import pytest

from engine.formats import native
from engine.model.schema import Column
from service.encoding.encoder import FeatureEncoder
from service.encoding.files import encode_file
from service.encoding.warning_log import WarningLog
from service.tables.schemas import ReadOptions
from tests.service.harness import assert_status
from tests.service.predictions.support import (
    assert_close,
    assert_votes_add_up,
    import_model,
    make_constant_model,
)
from tests.service.tables.files import to_csv

AREAS = [100, 999_999, "inf", -999_999, "-inf"]
HOUSE_ROWS = [{"area": area, "rooms": 3} for area in AREAS]


@pytest.fixture(scope="module")
def houses(client):
    random = np.random.default_rng(0)
    area, rooms = np.linspace(17, 200, 200).round(1), random.integers(1, 9, 200)
    return client.upload(to_csv(["area", "rooms", "y"], zip(area, rooms, 2 * area + 10 * rooms, strict=True)))


def make_model(*columns):
    model = make_constant_model(1)
    return replace(model, schema=replace(model.schema, columns=columns))


def get_header_warnings(client, model, names, rows):
    response = client.score(model, to_csv(names, rows), accept="text/csv")
    assert response.status_code == 200, response.text
    return json.loads(response.headers["treevote-warnings"])


@pytest.mark.parametrize(
    ("algorithm", "params"), [("linear", {}), ("auto", {"exclude": ["nearest_neighbors"]})]
)
def test_predict_clips_outliers_alike_in_votes_contributions_and_onnx(client, houses, algorithm, params):
    model = client.train(houses, algorithm=algorithm, params=params)["model"]
    response = client.predict(model, HOUSE_ROWS, votes=True, contributions=True)
    predictions = [row["prediction"] for row in response["predictions"]]
    assert predictions[0] == pytest.approx(230, rel=0.02)
    assert 400 < predictions[1] == predictions[2] < 820
    assert -320 < predictions[3] == predictions[4] < 100
    for row in response["predictions"]:
        assert_votes_add_up(row)
        contributions = row["contributions"]
        assert_close(
            contributions["base"] + np.sum([*contributions["features"].values()]), row["votes"]["score"]
        )
    session = onnxruntime.InferenceSession(client.get(f"/v1/models/{model}/export?format=onnx").content)
    assert_close(
        session.run(None, {"features": np.array([[float(area), 3] for area in AREAS])})[0], predictions
    )


@pytest.mark.parametrize("algorithm", ["decision_tree", "nearest_neighbors"])
def test_predict_warns_of_number_far_outside_training_range(client, houses, algorithm):
    model = client.train(houses, algorithm=algorithm)["model"]
    response = client.predict(model, HOUSE_ROWS)
    message = "4 values far outside the training range of 17 to 200, such as 999999."
    assert response["warnings"] == [{"row": 1, "column": "area", "message": message}]
    assert response["predictions"][1]["prediction"] == response["predictions"][2]["prediction"] > 380
    assert len(client.predict(model, HOUSE_ROWS[1:2])["warnings"]) == 1
    assert client.predict(model, [{"area": 300, "rooms": 9}])["warnings"] == []
    dataset = client.upload("area,rooms,y / 50,2,120 / 999999,3,500")
    for route in ("scorings", "evaluations"):
        job = assert_status(
            client.post(f"/v1/models/{model}/{route}?wait=60", json={"dataset": dataset["id"]}), 202
        )
        assert any("'area' has 1 value far outside" in warning for warning in job["warnings"]), job


def test_linear_model_without_bounds_predicts_as_in_format_1(client, houses):
    trained = client.train(houses, algorithm="linear")["model"]
    model = native.read_file(client.get(f"/v1/models/{trained}/export").content)
    [estimator] = model.ensemble.estimators
    estimators = (replace(estimator, body=replace(estimator.body, bounds=None)),)
    reference = import_model(client, replace(model, ensemble=replace(model.ensemble, estimators=estimators)))
    _, far, infinite, missing = client.list_predictions(
        reference, [*HOUSE_ROWS[:3], {"area": None, "rooms": 3}]
    )
    assert far == pytest.approx(2e6, rel=0.02)
    assert infinite == missing


def test_linear_model_extrapolates_to_date_after_training_period(client):
    start = date(2022, 1, 1)
    model = client.fit(
        to_csv(["day", "y"], [[start + timedelta(n), n] for n in range(730)]), algorithm="linear"
    )
    response = client.predict(model, [{"day": str(start + timedelta(850))}])
    assert response["predictions"][0]["prediction"] == pytest.approx(850, rel=0.01)
    assert response["warnings"] == []


def test_linear_model_trained_on_infinity_does_not_treat_it_as_missing(client):
    rows = [*([n, n] for n in range(41)), *[["inf", 80]] * 5, *[[None, -50]] * 5]
    model = client.fit(to_csv(["x", "y"], rows), algorithm="linear", params={"reg_lambda": 0})
    assert client.list_predictions(model, [{"x": "inf"}, {"x": None}]) == pytest.approx([80, -50])


def test_warnings_header_has_one_summary_per_column_largest_count_first(client):
    model = import_model(client, make_model(*(Column(name, "category", ("a",)) for name in ("few", "all"))))
    rows = [["b" if n >= 38 else "a", "新" * 80] for n in range(50)]
    warnings = get_header_warnings(client, model, ["few", "all"], rows)
    assert [(warning["column"], warning["count"], warning["row"]) for warning in warnings] == [
        ("all", 50, 0),
        ("few", 12, 38),
    ]
    assert warnings[1]["message"] == "12 values not seen in training, treated as missing, such as 'b'."


def test_warnings_of_many_columns_are_summarized_and_omissions_counted(client):
    names = [f"c{n}" for n in range(29)] + ["列" * 300]
    model = import_model(client, make_model(*(Column(name, "category", ("a",)) for name in names)))
    rows = [["b" if row <= column else "a" for column in range(30)] for row in range(30)]
    *summaries, omitted = get_header_warnings(client, model, names, rows)
    assert [summary["count"] for summary in summaries] == list(range(30, 30 - len(summaries), -1))
    assert len(summaries) >= 5
    assert omitted["message"] == f"And {30 - len(summaries)} more warnings."
    in_body = assert_status(client.score(model, to_csv(names, rows)))["warnings"]
    assert [warning["column"] for warning in in_body] == names[::-1]


def test_warning_log_adds_up_counts_over_batches():
    encoder, log = (
        FeatureEncoder(make_model(Column("x", had_missing=False, range=(0, 1))).schema),
        WarningLog(),
    )
    list(log.record_batches(encode_file(encoder, b"x\n0\n9\nNA\n8\n7\n", ReadOptions(), batch_rows=2)))
    assert log.format_sentences("row {}".format) == [
        "Column 'x' has 3 values far outside the training range of 0 to 1, such as 9. "
        "1 value missing, where training had none. See row 1."
    ]


def test_sign_labels_are_neither_escaped_nor_suspected_missing(client):
    dataset = client.upload(to_csv(["x", "y"], [[n, "+-"[n % 20 < 10]] for n in range(30)]))
    job = client.train(dataset, algorithm="decision_tree")
    assert not [warning for warning in dataset["warnings"] + job["warnings"] if "missing=" in warning]
    content = "x,note / 0,=1+1 / 15,-"
    for options, note in (({}, "'=1+1"), ({"escape_formulas": "false"}, "=1+1")):
        response = client.score(job["model"], content, accept="text/csv", keep="note", **options)
        assert [row[:2] for row in csv.reader(io.StringIO(response.text))][1:] == [[note, "-"], ["-", "+"]]
