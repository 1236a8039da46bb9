"""A V2 tensor means the same to every version that an alias points at."""

import pytest

from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name
from tests.service.predictions.support import set_alias

AREA_FIRST = "area,rooms,y / 50,1,110 / 50,4,140 / 200,1,410 / 200,4,440"
ROOMS_FIRST = "rooms,area,y / 1,50,110 / 4,50,140 / 1,200,410 / 4,200,440"


@pytest.fixture
def name(client):
    return client.train(client.upload(AREA_FIRST), **TREE)["name"]


@pytest.fixture(scope="module")
def reordered_file(client):
    return client.get(f"/v1/models/{client.fit(ROOMS_FIRST, **TREE)}/export").content


def predict_tensor(client, name):
    """Return the version and the prediction for an area of 200 and 1 room."""
    tensor = {"name": "rows", "datatype": "FP64", "shape": [1, 2], "data": [200, 1]}
    reply = assert_status(client.post(f"/v2/models/{name}/infer", json={"inputs": [tensor]}))
    return reply["model_version"], reply["outputs"][0]["data"][0]


def test_import_with_promote_and_reordered_columns_returns_409(client, name, reordered_file):
    reply = client.post(f"/v1/models/import?name={name}&promote=true", content=reordered_file)
    assert "another order" in assert_problem_response(reply, 409)
    assert len(client.list_versions(name)) == 1
    assert predict_tensor(client, name) == ("1", 410)


@pytest.mark.parametrize("alias", ["live", "canary"])
def test_alias_move_to_reordered_columns_returns_409_unless_forced(client, name, reordered_file, alias):
    assert_status(set_alias(client, name, 1, alias))
    imported = assert_status(client.post(f"/v1/models/import?name={name}", content=reordered_file), 201)
    assert "another order" in imported["warnings"][-1]
    assert "'rooms'" in assert_problem_response(set_alias(client, name, 2, alias), 409)
    assert predict_tensor(client, f"{name}@{alias}") == ("1", 410)
    assert_status(set_alias(client, name, 2, alias, force=True))


def test_alias_move_that_only_drops_column_is_allowed(client):
    name = make_unique_name()
    for table in ("a,b,c,y / 1,1,1,1 / 2,2,2,2", "a,c,y / 1,1,1 / 2,2,2"):
        client.fit(table, name=name, **TREE)
    assert_status(set_alias(client, name, 2))
