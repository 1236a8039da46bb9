"""A DELETE that a proxy sends twice deletes one thing."""

from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from tests.service.harness import TREE, Client, assert_problem_response, assert_status, make_unique_name
from tests.service.operations.test_failover import run_nginx

TABLE = "x,y / 1,10 / 2,20"


def list_dataset_ids(client, name):
    return [
        dataset["id"] for dataset in assert_status(client.get("/v1/datasets", params={"name": name}))["items"]
    ]


def test_delete_dataset_by_name_with_several_uploads_returns_409(client):
    name = make_unique_name()
    older, newer = (client.upload(TABLE, name)["id"] for _ in range(2))
    assert newer in assert_problem_response(client.delete(f"/v1/datasets/{name}"), 409)
    assert [client.delete(f"/v1/datasets/{newer}").status_code for _ in range(2)] == [204, 404]
    assert list_dataset_ids(client, name) == [older]
    assert [client.delete(f"/v1/datasets/{name}").status_code for _ in range(2)] == [204, 404]


def test_deleted_dataset_id_never_resolves_to_upload_of_that_name(client):
    dataset_id = client.upload(TABLE)["id"]
    other_id = client.upload(TABLE, name=dataset_id)["id"]
    assert [client.delete(f"/v1/datasets/{dataset_id}").status_code for _ in range(2)] == [204, 404]
    assert list_dataset_ids(client, dataset_id) == [other_id]


@pytest.mark.parametrize("suffix", ["", "@live", "@latest"])
def test_delete_model_by_alias_with_several_versions_returns_409(client, suffix):
    dataset = client.upload(TABLE)
    for _ in range(3):
        name = client.train(dataset, **TREE)["name"]
    assert_problem_response(client.delete(f"/v1/models/{name}{suffix}"), 409)
    assert [client.delete(f"/v1/models/{name}:3").status_code for _ in range(2)] == [204, 404]
    assert [version["version"] for version in client.list_versions(name)] == [2, 1]


@contextmanager
def run_lossy_upstream(server_url, forwarded_paths):
    """Forward each DELETE to the server, but drop the connection in place of the first reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_DELETE(self):
            with Client(server_url) as client:
                status = client.delete(self.path).status_code
            forwarded_paths.append(self.path)
            if len(forwarded_paths) > 1:
                self.send_response_only(status)
                self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as upstream:
        Thread(target=upstream.serve_forever, args=[0.01]).start()
        try:
            yield SimpleNamespace(port=upstream.server_port)
        finally:
            upstream.shutdown()


@pytest.mark.parametrize("path", ["/v1/datasets/{}", "/v1/models/{}@latest"])
def test_delete_that_nginx_retries_after_lost_reply_deletes_nothing(server, client, tmp_path, path):
    name, forwarded_paths = make_unique_name(), []
    for _ in range(3):
        client.train(client.upload(TABLE, name), **TREE)
    with (
        run_lossy_upstream(server.url, forwarded_paths) as upstream,
        run_nginx(tmp_path, [upstream, upstream]) as url,
        Client(url) as proxied_client,
    ):
        status = proxied_client.delete(path.format(name)).status_code
    assert len(forwarded_paths) == 2
    assert (status, len(list_dataset_ids(client, name)), len(client.list_versions(name))) == (409, 3, 3)
