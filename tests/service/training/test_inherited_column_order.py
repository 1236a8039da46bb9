"""A retrained version takes the column order of its name."""

from tests.service.harness import TREE, assert_status
from tests.service.models.test_column_order import AREA_FIRST, ROOMS_FIRST, predict_tensor


def test_retraining_with_swapped_columns_keeps_tensor_meaning(client):
    name = client.train(client.upload(AREA_FIRST), **TREE)["name"]
    client.fit(ROOMS_FIRST, name=name, promote=True, **TREE)
    assert predict_tensor(client, name) == ("2", 410)


def test_retraining_follows_live_version_and_appends_new_columns(client):
    name = client.train(client.upload(AREA_FIRST), **TREE)["name"]
    reordered_file = client.get(f"/v1/models/{client.fit(ROOMS_FIRST, **TREE)}/export").content
    assert_status(client.post(f"/v1/models/import?name={name}", content=reordered_file), 201)
    model = client.fit("floor,rooms,area,y / 1,1,50,110 / 2,4,200,440", name=name, **TREE)
    assert assert_status(client.get(f"/v1/models/{model}"))["features"] == ["area", "rooms", "floor"]
