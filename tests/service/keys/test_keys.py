"""Keys and scopes, on every route."""

import re

import pytest

from tests.service.harness import TREE, Client, Server, assert_problem_response, assert_status, wait_until

ADMIN_KEY = "the-tests-own-admin-key"
SCOPES = ["public", "predict", "train", "admin"]


def get_required_scope(method, path):
    """The documented table, written apart from the routes' own declarations."""
    if path.startswith(("/health/", "/v2/health/")):
        return "public"
    if method == "delete" or path.startswith("/v1/keys") or (method == "put" and "/aliases/" in path):
        return "admin"
    if path.startswith(("/v2", "/metrics")) or path.endswith("/predict") or path == "/v1/models/{ref}":
        return "predict"
    return "train"


@pytest.fixture(scope="module")
def keyed_deployment(deployment_factory):
    with deployment_factory() as deployment:
        deployment.launch(Server, admin_key=ADMIN_KEY)
        deployment.start_server(admin_key=ADMIN_KEY, training_workers=0)
        yield deployment


@pytest.fixture(scope="module")
def replicas(keyed_deployment):
    return [
        process.wait_until_ready() for process in keyed_deployment.processes if isinstance(process, Server)
    ]


@pytest.fixture(scope="module")
def admin(replicas):
    return replicas[0].client


def issue_key(admin, scope):
    return assert_status(admin.post("/v1/keys", json={"name": "test", "scope": scope}), 201)


def build_bearer_header(key):
    return {"Authorization": f"Bearer {key['key']}"}


def test_every_route_enforces_its_scope(replicas, admin):
    keys = {scope: build_bearer_header(issue_key(admin, scope)) for scope in SCOPES[1:]}
    with Client(replicas[0].url) as anyone:
        assert anyone.get("/docs").status_code == 200
        paths = assert_status(anyone.get("/openapi.json"))["paths"]
        assert len(paths) > 20
        for path, methods in paths.items():
            url = re.sub(r"{\w+}", "1", path)
            for method in methods:
                needed = SCOPES.index(get_required_scope(method, path))
                for headers in ({}, {"Authorization": "Bearer wrong"}):
                    status = anyone.request(method, url, headers=headers).status_code
                    assert status == (401 if needed else 200), (method, path)
                for scope, headers in keys.items():
                    status = anyone.request(method, url, headers=headers).status_code
                    assert status != 401
                    assert (status == 403) == (SCOPES.index(scope) < needed), (method, path, scope)


def test_promoting_needs_admin(admin):
    headers = build_bearer_header(issue_key(admin, "train"))
    body = {"dataset": admin.upload("x,y / 1,1 / 2,2")["id"], "target": "y", "promote": True, **TREE}
    assert "admin" in assert_problem_response(admin.post("/v1/jobs", json=body, headers=headers), 403)
    assert "admin" in assert_problem_response(
        admin.post("/v1/models/import?name=a&promote=true", headers=headers), 403
    )


def test_a_predict_key_reads_columns_but_no_metrics(admin):
    url = f"/v1/models/{admin.fit('x,y / 1,1 / 2,2', **TREE)}"
    model = assert_status(admin.get(url, headers=build_bearer_header(issue_key(admin, "predict"))))
    assert (model["features"], model["training_metrics"], model["params"]) == (["x"], None, None)
    assert assert_status(admin.get(url))["training_metrics"]


def test_a_deleted_key_is_refused_everywhere_within_a_second(replicas, admin):
    key = issue_key(admin, "train")

    def status_elsewhere():
        return replicas[1].client.get("/v1/algorithms", headers=build_bearer_header(key)).status_code

    wait_until(lambda: status_elsewhere() == 200)
    assert_status(admin.delete(f"/v1/keys/{key['id']}"), 204)
    assert (
        admin.get("/v1/algorithms", headers=build_bearer_header(key)).headers["www-authenticate"] == "Bearer"
    )
    wait_until(lambda: status_elsewhere() == 401, timeout=1)


def test_key_is_returned_once_and_never_stored(keyed_deployment, replicas, admin):
    key = issue_key(admin, "train")
    admin.get("/v1/jobs", headers=build_bearer_header(key))
    with keyed_deployment.connect() as connection:
        stored = repr(connection.exec_driver_sql("SELECT * FROM keys").all())
    for text in (stored, admin.get("/v1/keys").text, admin.get(f"/v1/keys/{key['id']}").text):
        assert key["id"] in text
        assert key["key"] not in text
    assert key["key"] not in replicas[0].log


def test_server_with_admin_key_accepts_any_host(admin):
    assert_status(admin.get("/v1/jobs", headers={"Host": "treevote.example.com"}))
