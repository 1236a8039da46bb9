"""A row's path through one estimator."""

from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name
from tests.service.predictions.support import import_model, make_constant_model


def request_paths(client, model, index, rows, **query):
    return client.post(f"/v1/models/{model}/estimators/{index}/path", params=query, json={"rows": rows})


def test_a_path_names_columns_and_categories(client):
    model = client.fit("fruit,size,y / apple,1,10 / apple,3,20 / pear,1,100 / pear,3,100", **TREE)

    response = assert_status(
        request_paths(client, model, 0, [{"fruit": "apple", "size": 2.5}, {"fruit": "kiwi", "size": "inf"}])
    )

    (path,), (unseen,) = (row["trees"] for row in response["paths"])
    assert [(step["feature"], step["value"]) for step in path["steps"]] == [("fruit", "apple"), ("size", 2.5)]
    assert path["steps"][0]["condition"] in ("fruit in {'apple'}", "fruit not in {'pear'}")
    assert (path["steps"][1]["condition"], path["steps"][1]["went"]) == ("size > 2", "right")
    assert unseen["steps"][0]["value"] is None
    assert response["warnings"][0]["row"] == 1


def test_path_leaves_match_votes_inside_members(client, penguins, penguin_rows):
    boosting = {"algorithm": "gradient_boosting", "params": {"n_estimators": 3, "preset": "catboost"}}
    params = {"estimators": [{"name": "boosted", **boosting}, {"name": "line", "algorithm": "linear"}]}
    model = client.train(penguins, "species", name=make_unique_name(), algorithm="voting", params=params)[
        "model"
    ]
    rows = penguin_rows[::20]

    paths = assert_status(request_paths(client, model, 0, rows, member="boosted"))["paths"]

    for path, prediction in zip(paths, client.predict(model, rows, votes="true")["predictions"], strict=True):
        vote = prediction["votes"]["estimators"][0]["votes"]["estimators"][0]
        assert [tree["leaf"] for tree in path["trees"]] == vote["leaves"]
        assert [value for tree in path["trees"] for value in tree["value"]] == vote["value"]
    assert "member=boosted" in assert_problem_response(request_paths(client, model, 0, rows))
    assert "not a tree" in assert_problem_response(request_paths(client, model, 0, rows, member="line"))
    assert "boosted" in assert_problem_response(request_paths(client, model, 0, rows, member="boost"), 404)


def test_invalid_index_or_oversized_batch_is_rejected(client):
    model = import_model(client, make_constant_model(1))
    assert assert_status(request_paths(client, model, 0, [{"x": 1}]))["paths"][0]["trees"][0]["steps"] == []
    assert "there are 1" in assert_problem_response(request_paths(client, model, 1, [{"x": 1}]), 404)
    assert "2,000 rows" in assert_problem_response(request_paths(client, model, 0, [{"x": 1}] * 2001), 413)
