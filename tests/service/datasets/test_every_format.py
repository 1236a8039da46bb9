"""Unusual values and column names, from upload to prediction, in every format."""

from math import inf

import pytest

from tests.service.harness import TREE, assert_problem_response, assert_status
from tests.service.tables.files import WRITERS

pytestmark = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def get_prediction_rows(client, model, content, **query):
    return assert_status(client.score(model, content, "application/octet-stream", **query))["predictions"]


def get_predictions(client, model, content):
    return [row["prediction"] for row in get_prediction_rows(client, model, content)]


def test_na_is_a_category_in_text_and_missing_in_numbers(client, write):
    dataset = client.upload(write(["region", "y"], [["NA", 10], ["EU", 20], ["None", 30], [None, 40]]))
    assert (dataset["columns"][0]["distinct"], dataset["columns"][0]["missing"]) == (3, 1)
    model = client.train(dataset, **TREE)["model"]
    assert client.list_predictions(model, [{"region": "NA"}, {"region": "None"}, {"region": None}]) == [
        10,
        30,
        40,
    ]
    assert get_predictions(client, model, write(["region", "n"], [["NA", 1], ["None", 2], [None, 3]])) == [
        10,
        30,
        40,
    ]
    content = write(["x", "y"], [["1.5", 1], ["NA", 2], ["2.5", 3]])
    declares_text = dataset["reading"]["format"] in ("parquet", "arrow")
    column = client.upload(content, **({"numeric": "x"} if declares_text else {}))["columns"][0]
    assert (column["type"], column["missing"], column["missing_as"]) == ("number", 1, ["NA"])


def test_infinity_is_accepted_as_feature_and_rejected_as_target(client, write):
    content = write(["x", "y"], [[-inf, 10], [2, 10], [7, 10], [inf, 10], [None, 20], [None, 20]])
    model = client.fit(content, **TREE)
    assert get_predictions(client, model, content) == [10, 10, 10, 10, 20, 20]
    assert_status(client.get(f"/v1/models/{model}/estimators/0"))
    dataset = client.upload(write(["x", "y"], [[1, 1], [2, inf]]))
    assert "infinite in row 1" in assert_problem_response(client.submit(dataset, **TREE))


def test_special_characters_in_column_names_are_preserved(client, write):
    names = ["mass, kg", "p[0]<1", "温度", "net pay", "net_pay"]
    content = write([*names, "y"], [[0, 0, 0, 0, 0, 10], [0, 0, 0, 1, 0, 20]])
    second = get_prediction_rows(client, client.fit(content, **TREE), content, contributions=True)[1]
    assert (second["prediction"], second["contributions"]["base"]) == (20, [15])
    assert second["contributions"]["features"] == {name: [5 * (name == "net pay")] for name in names}


def test_duplicate_column_names_get_a_suffix(client, write):
    dataset = client.upload(write(["a", "a", "y"], [[1, 2, 3]]))
    assert assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows"))["items"] == [
        {"a": 1, "a_2": 2, "y": 3}
    ]
    assert "'a_2'" in dataset["warnings"][0]
