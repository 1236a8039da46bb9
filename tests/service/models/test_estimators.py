"""Looking inside a model."""

import pytest

from tests.service.harness import PENGUINS, TREE, assert_problem_response, assert_status


def traverse_nodes(nodes, row):
    """The leaf that the nodes, as shown, lead a row to."""
    by_id = {node["id"]: node for node in nodes}
    node = by_id[0]
    while "leaf" not in node:
        value = row[node["feature"]]
        if value is None:
            side = node["missing"]
        else:
            side = (
                "left"
                if (value in node["categories"] if node["categories"] else value <= float(node["threshold"]))
                else "right"
            )
        node = by_id[node[side]]
    return node


def test_traversing_the_nodes_reaches_the_leaf_in_the_votes(client):
    dataset = client.upload(PENGUINS)
    model = client.train(dataset, "species", algorithm="random_forest", params={"n_estimators": 5})["model"]
    rows = assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows?limit=344"))["items"]
    predictions = client.predict(model, rows, votes=True)["predictions"]
    page = assert_status(client.get(f"/v1/models/{model}/estimators?limit=3&cursor=1"))
    assert ([item["index"] for item in page["items"]], page["next"]) == ([1, 2, 3], "4")
    for item in page["items"]:
        nodes = assert_status(client.get(f"/v1/models/{model}/estimators/{item['index']}"))["nodes"]
        assert len(nodes) == 2 * item["n_leaves"] - 1
        for row, prediction in zip(rows, predictions, strict=True):
            vote, leaf = prediction["votes"]["estimators"][item["index"]], traverse_nodes(nodes, row)
            assert ([leaf["leaf"]], leaf["vote"]) == (vote["leaves"], vote["vote"])
    assert len(assert_status(client.get(f"/v1/models/{model}/estimators/0?max_depth=1"))["nodes"]) == 3
    assert "there are 5" in assert_problem_response(client.get(f"/v1/models/{model}/estimators/5"), 404)


def test_rules_read_as_sentences(client):
    model = client.fit("size,y / 1,small / 3,large", algorithm="decision_tree")
    rules = assert_status(client.get(f"/v1/models/{model}/estimators/0/rules"))["items"]
    assert {rule["text"] for rule in rules} == {"if size <= 2 then small", "if size > 2 then large"}


def test_a_rule_keeps_only_its_tightest_bounds(client):
    model = client.fit("x,y / 1,1000 / 3,100 / 5,10 / 7,1", **TREE)
    rules = assert_status(client.get(f"/v1/models/{model}/estimators/0/rules"))["items"]
    assert {rule["text"]: rule["leaf"]["depth"] for rule in rules} == {
        "if x <= 2 then 1000": 1,
        "if x > 2 and x <= 4 then 100": 2,
        "if x > 4 and x <= 6 then 10": 3,
        "if x > 6 then 1": 3,
    }


def test_derived_features_are_named_after_their_columns(client):
    days = " / ".join(f"2024-01-{day:02},{10 * (day % 7 in (6, 0))}" for day in range(1, 29))
    model = client.fit(f"day,y / {days}", **TREE)
    assert (
        assert_status(client.get(f"/v1/models/{model}/estimators/0"))["nodes"][0]["condition"]
        == "weekday(day) <= 4.5"
    )


def test_adaboost_shows_each_error(client):
    table = "x,y / " + " / ".join(f"{x},{label}" for x, label in enumerate("pppnnnpp"))
    model = client.fit(table, algorithm="adaboost", params={"n_estimators": 3})
    assert round(assert_status(client.get(f"/v1/models/{model}/estimators"))["items"][0]["error"], 9) == 0.25


def test_members_can_be_opened(client):
    members = [
        {"name": "forest", "algorithm": "random_forest", "params": {"n_estimators": 4}},
        {"name": "line", "algorithm": "linear"},
    ]
    model = client.fit(PENGUINS, "body_mass_g", algorithm="voting", params={"estimators": members})
    url = f"/v1/models/{model}/estimators"
    assert [item["name"] for item in assert_status(client.get(url))["items"]] == ["forest", "line"]
    assert len(assert_status(client.get(f"{url}?member=forest"))["items"]) == 4
    assert assert_status(client.get(f"{url}/3?member=forest"))["nodes"][0]["feature"] in PENGUINS.read_text()
    terms = {term["feature"]: term for term in assert_status(client.get(f"{url}/0?member=line"))["terms"]}
    assert set(terms["island"]["categories"]) == {"Biscoe", "Dream", "Torgersen"}
    assert "Did you mean 'forest'?" in assert_problem_response(client.get(f"{url}?member=forrest"), 404)


def test_subtree_can_be_read_from_any_root(client):
    params = {"n_estimators": 2, "max_leaves": 8, "subsample": 1.0}
    model = client.fit(PENGUINS, "species", algorithm="gradient_boosting", params=params)
    url = f"/v1/models/{model}/estimators/1"
    whole = {node["id"]: node for node in assert_status(client.get(url))["nodes"] if node["tree"] == 1}

    def leaves_below(node):
        if "leaf" in node:
            return [node]
        return leaves_below(whole[node["left"]]) + leaves_below(whole[node["right"]])

    assert len(whole) > 3
    for node in whole.values():
        query = {"tree": 1, "root": node["id"], "max_depth": node["depth"] + 1}
        children = [whole[node[side]] for side in ("left", "right") if side in node]
        assert assert_status(client.get(url, params=query))["nodes"] == [node, *children]
        leaves = leaves_below(node)
        cover = sum(leaf["cover"] for leaf in leaves)
        mean = sum(leaf["cover"] * leaf["value"][0] for leaf in leaves) / cover
        assert (node.get("n_leaves", 1), node["cover"], *node["value"]) == pytest.approx(
            (len(leaves), cover, mean)
        )
    assert "the estimator has 3" in assert_problem_response(client.get(url, params={"tree": 3}), 404)
    assert f"it has {len(whole)}" in assert_problem_response(
        client.get(url, params={"tree": 1, "root": len(whole)}), 404
    )


def test_members_that_share_a_name_are_opened_by_index(client):
    inner = {"algorithm": "random_forest", "params": {"n_estimators": 2}}
    dataset = client.upload(PENGUINS)
    params = {"n_estimators": 3, "estimator": inner}
    model = client.train(dataset, "body_mass_g", algorithm="bagging", params=params)["model"]
    url = f"/v1/models/{model}/estimators"
    rows = assert_status(client.get(f"/v1/datasets/{dataset['id']}/rows?limit=1"))["items"]
    for member in client.predict(model, rows, votes=True)["predictions"][0]["votes"]["estimators"]:
        nodes = assert_status(client.get(f"{url}/0", params={"member": member["index"]}))["nodes"]
        assert traverse_nodes(nodes, rows[0])["value"] == member["votes"]["estimators"][0]["value"]
    assert assert_status(client.get(f"{url}?member=1&limit=1"))["total"] == 2
    assert "Give the index" in assert_problem_response(client.get(f"{url}?member=random_forest"))


def test_versions_can_be_listed_by_dataset(client):
    first, second = (client.upload("x,y / 1,1 / 2,5") for _ in range(2))
    made = [client.train(dataset, **TREE)["model"] for dataset in (first, second, first)]
    listed = assert_status(client.get("/v1/models", params={"dataset": first["id"]}))["items"]
    assert [version["model"] for version in listed] == [made[2], made[0]]
