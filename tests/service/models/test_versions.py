"""Versions and aliases."""

import pytest

from tests.service.harness import PENGUINS, TREE, assert_problem_response, assert_status, make_unique_name
from tests.service.predictions.support import set_alias

ROW = [{"x": 1, "z": 1}]


def make_constant_csv(client, name, value, column="x", **fields):
    return client.train(client.upload(f"{column},y / 1,{value} / 2,{value}"), name=name, **TREE | fields)


@pytest.fixture
def name(client):
    """Of a model whose first version answers 10."""
    return make_constant_csv(client, make_unique_name("größe ✓"), 10)["name"]


def test_retraining_never_changes_what_is_live(client, name):
    assert "not live" in make_constant_csv(client, name, 20)["warnings"][-1]
    assert [client.list_predictions(name + suffix, ROW) for suffix in ("", ":2", "@latest")] == [
        [10],
        [20],
        [20],
    ]
    assert_status(set_alias(client, name, 2))
    assert client.list_predictions(name, ROW) == [20]
    make_constant_csv(client, name, 30, promote=True)
    assert client.list_predictions(name, ROW) == [30]
    assert [version["aliases"] for version in client.list_versions(name)] == [["live"], [], []]


def test_a_name_keeps_its_target_and_task(client, name):
    dataset = client.upload("x,y / 1,10 / 2,20")
    assert "another `name`" in assert_problem_response(client.submit(dataset, "x", name=name, **TREE), 409)
    assert "regression" in assert_problem_response(
        client.submit(dataset, name=name, task="classification"), 409
    )


def test_alias_move_with_new_columns_requires_force(client, name):
    wider = client.upload("z,y / 1,20 / 2,20")
    assert "force" in assert_problem_response(client.submit(wider, name=name, promote=True, **TREE), 409)
    client.train(wider, name=name, **TREE)
    assert "needs columns" in assert_problem_response(set_alias(client, name, 2), 409)
    assert client.list_predictions(name, ROW) == [10]
    assert_status(set_alias(client, name, 2, force=True))
    assert client.list_predictions(name, ROW) == [20]


def test_alias_move_with_other_classes_requires_force(client):
    name = make_unique_name()
    for table in ("x,y / 1,a / 2,b", "x,y / 1,a / 2,c"):
        client.fit(table, name=name, algorithm="decision_tree")
    assert "other classes" in assert_problem_response(set_alias(client, name, 2), 409)


def test_delete_rejects_aliased_version_and_never_reuses_a_number(client, name):
    make_constant_csv(client, name, 20)
    assert_status(set_alias(client, name, 2, "canary"))
    assert [
        alias["version"] for alias in assert_status(client.get(f"/v1/models/{name}/aliases"))["items"]
    ] == [2, 1]
    for version, alias in ((2, "canary"), (1, "live")):
        assert alias in assert_problem_response(client.delete(f"/v1/models/{name}:{version}"), 409)
        assert client.list_predictions(f"{name}:{version}", ROW) == [10 * version]
        assert_status(client.delete(f"/v1/models/{name}/aliases/{alias}"), 204)
        assert_status(client.delete(f"/v1/models/{name}:{version}"), 204)
        assert_problem_response(client.post(f"/v1/models/{name}:{version}/predict", json={"rows": ROW}), 404)
    assert make_constant_csv(client, name, 30)["model"] == f"{name}:3"
    assert client.list_predictions(name, ROW) == [30]


def test_unknown_reference_suggests_existing_ones(client, name):
    assert f"Did you mean {name!r}?" in assert_problem_response(client.get(f"/v1/models/{name}s"), 404)
    assert f"{name}:1" in assert_problem_response(client.get(f"/v1/models/{name}:2"), 404)
    assert "Did you mean 'live'?" in assert_problem_response(client.get(f"/v1/models/{name}@liv"), 404)
    assert "name:3" in assert_problem_response(client.get(f"/v1/models/{name}:x"))
    assert "built in" in assert_problem_response(set_alias(client, name, 1, "latest"))


def test_a_model_outlives_its_dataset(client, name):
    assert_status(client.delete(f"/v1/datasets/{client.list_versions(name)[0]['dataset']}"), 204)
    assert client.list_predictions(name, ROW) == [10]


def test_imported_export_gives_the_same_predictions(client):
    model, name = client.fit(PENGUINS, "body_mass_g", algorithm="gradient_boosting"), make_unique_name()
    rows = assert_status(client.get(f"/v1/datasets/{model.partition(':')[0]}/rows"))["items"]
    file = client.get(f"/v1/models/{model}/export?format=native").content
    assert "truncated" in assert_problem_response(
        client.post(f"/v1/models/import?name={name}", content=file[:-9])
    )
    assert (
        assert_status(client.post(f"/v1/models/import?name={name}", content=file), 201)["model"]
        == f"{name}:1"
    )
    assert client.list_predictions(name, rows) == client.list_predictions(model, rows)
    in_form = {"url": f"/v1/models/import?name={name}", "files": {"file": ("model", file)}}
    assert client.list_predictions(
        assert_status(client.post(**in_form), 201)["model"], rows
    ) == client.list_predictions(model, rows)
    assert "'classes'" in assert_problem_response(client.post(**in_form, data={"classes": "a,b"}))


def test_an_onnx_export_loads_in_onnx_runtime(client, name):
    import onnxruntime

    session = onnxruntime.InferenceSession(client.get(f"/v1/models/{name}/export?format=onnx").content)
    assert len(session.get_inputs()) == 1


def test_an_import_takes_names_for_its_classes(client):
    import lightgbm
    import numpy as np

    x, name = np.arange(100.0)[:, None], make_unique_name()
    data = lightgbm.Dataset(x, x[:, 0] >= 50, feature_name=["x"])
    file = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, data, 5).model_to_string()
    assert_status(client.post(f"/v1/models/import?name={name}&classes=low,high", content=file), 201)
    assert client.list_predictions(name, [{"x": 1}, {"x": 99}]) == ["low", "high"]
