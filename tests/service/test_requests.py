"""What holds for every route."""

import json

import pytest

from tests.service.harness import TREE, assert_problem_response, assert_status, make_unique_name, wait_until


def test_an_unknown_query_parameter_suggests_the_nearest(client):
    assert "Did you mean 'limit'?" in assert_problem_response(client.get("/v1/keys?limt=3"))


def test_an_unknown_field_suggests_the_nearest(client):
    assert "Did you mean 'scope'?" in assert_problem_response(
        client.post("/v1/keys", json={"name": "a", "scop": "train"})
    )


@pytest.mark.parametrize("body", ['{"name": NaN}', '{"name": 1e999}', '{"name": "\\ud800"}', "{", b"\xff"])
def test_a_body_must_be_strict_json(client, body):
    assert "not valid JSON" in assert_problem_response(client.post("/v1/keys", content=body))


@pytest.mark.parametrize("body", ["", "[]", "3"])
def test_a_body_must_be_an_object(client, body):
    assert "must be a JSON object" in assert_problem_response(client.post("/v1/keys", content=body))


def test_json_is_read_whatever_the_content_type(client):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    body = json.dumps({"dataset": client.upload("x,y / 1,1 / 2,2")["id"], "target": "y", **TREE})
    assert_status(client.post("/v1/jobs", content=body, headers=headers), 202)


def test_a_huge_body_is_refused_with_or_without_a_length(client):
    for content in (b" " * 2**21, iter([b" " * 2**20] * 2)):
        assert "TREEVOTE_MAX_JSON_BYTES" in assert_problem_response(
            client.post("/v1/keys", content=content), 413
        )


def test_unknown_routes_and_methods_return_problem_documents(client):
    assert "/docs" in assert_problem_response(client.get("/v1/nothing"), 404)
    assert "PATCH" in assert_problem_response(client.patch("/v1/keys"), 405)
    assert "NUL" in assert_problem_response(client.get("/v1/keys/a%00"))


def test_pages_cover_a_list_once_while_it_grows(client):
    name = make_unique_name()
    uploaded = [client.upload("x / 1", name)["id"] for _ in range(5)]
    page = assert_status(client.get("/v1/datasets", params={"name": name, "limit": 2}))
    seen = page["items"]
    while page["next"]:
        client.upload("x / 1", name)
        page = assert_status(
            client.get("/v1/datasets", params={"name": name, "limit": 2, "cursor": page["next"]})
        )
        seen += page["items"]
    assert [dataset["id"] for dataset in seen] == uploaded[::-1]


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com:8000"},
        {"Host": "["},
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_server_without_admin_key_rejects_other_origins(client, headers):
    assert "TREEVOTE_ADMIN_KEY" in assert_problem_response(client.get("/v1/keys", headers=headers), 403)


@pytest.mark.parametrize("host", ["localhost:8000", "127.0.0.1", "[::1]:80"])
def test_server_without_admin_key_accepts_its_own_origin(client, host):
    assert_status(client.get("/v1/keys", headers={"Host": host, "Origin": f"http://{host}"}))


def test_a_request_id_is_returned_and_logged(server, client):
    assert client.get("/v1/keys").headers["x-request-id"] != client.get("/v1/keys").headers["x-request-id"]
    assert client.get("/v1/keys", headers={"X-Request-ID": "mine-1"}).headers["x-request-id"] == "mine-1"
    wait_until(lambda: "mine-1" in server.log)
    [line] = [line for line in map(json.loads, server.log.splitlines()) if line.get("request_id") == "mine-1"]
    assert (line["method"], line["path"], line["status"]) == ("GET", "/v1/keys", 200)


def test_requests_are_counted_by_route(client):
    client.get("/v1/keys/absent")
    assert 'seconds_count{route="GET /v1/keys/{key_id}",status="404"}' in client.get("/metrics").text
