"""What one key may do to another key's datasets, models and jobs, and what it may read."""

from contextlib import ExitStack

import pytest

from tests.service.harness import (
    ENDLESS,
    PENGUINS,
    TIMEOUT_SECONDS,
    TREE,
    Client,
    assert_problem_response,
    assert_status,
    make_regression_csv,
    make_unique_name,
)
from tests.service.operations.test_failover import run_nginx
from tests.service.predictions.support import set_alias

ADMIN_KEY = "the-access-tests-admin-key"
TABLE = "x,y / 1,10 / 2,20"
ROW = [{"x": 1}]


@pytest.fixture(scope="module")
def admin(deployment_factory):
    with deployment_factory() as deployment:
        yield deployment.start_server(admin_key=ADMIN_KEY).client


@pytest.fixture
def create_client(admin):
    with ExitStack() as clients:

        def create_client(scope, name=None):
            key = assert_status(
                admin.post("/v1/keys", json={"name": name or make_unique_name(), "scope": scope}), 201
            )
            return clients.enter_context(Client(admin.base_url, key["key"]))

        yield create_client


def test_predict_key_reads_only_names_types_and_classes(admin, create_client):
    url = f"/v1/models/{admin.fit(PENGUINS, 'species')}"
    full, reply = assert_status(admin.get(url)), create_client("predict").get(url)
    assert full["members"]
    assert "Torgersen" in admin.get(url).text
    assert "Torgersen" not in reply.text
    redacted = assert_status(reply)
    assert {field for field, value in redacted.items() if value not in (None, [])} == {
        *("model", "name", "version", "aliases", "algorithm", "n_estimators", "n_bytes", "created"),
        *("task", "target", "classes", "features", "columns"),
    }
    assert redacted["classes"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert redacted["columns"] == [
        {"name": column["name"], "type": column["type"], "n_categories": None, "categories": []}
        for column in full["columns"]
    ]


@pytest.mark.parametrize("owner_scope", ["admin", "train"])
def test_train_key_upload_under_other_keys_dataset_name_returns_403(admin, create_client, owner_scope):
    dataset = create_client(owner_scope, "etl").upload(TABLE)
    reply = create_client("train").post("/v1/datasets", params={"name": dataset["name"]}, content="x,y\n1,0")
    assert "'etl'" in assert_problem_response(reply, 403)
    assert assert_status(admin.get(f"/v1/datasets/{dataset['name']}"))["id"] == dataset["id"]


def test_dataset_name_accepts_uploads_from_rotated_key_and_from_admin(admin, create_client):
    name = make_unique_name()
    for client in (create_client("train", "etl"), create_client("train", "etl"), admin):
        dataset = client.upload(TABLE, name)
        assert assert_status(admin.get(f"/v1/datasets/{name}"))["id"] == dataset["id"]
    uploads = assert_status(admin.get("/v1/datasets", params={"name": name}))["items"]
    assert [upload["uploader"]["name"] for upload in uploads] == ["admin", "etl", "etl"]


def test_train_key_scoring_into_other_keys_dataset_name_is_refused(admin, create_client):
    trainer, dataset = create_client("train"), admin.upload(TABLE)
    url = f"/v1/models/{admin.train(dataset, **TREE)['model']}/scorings"
    assert_problem_response(trainer.post(url, json={"dataset": dataset["id"], "name": dataset["name"]}), 403)

    # The name is free when this job is submitted, and taken when it saves.
    blocking_job, name = (
        admin.start_job(admin.upload(make_regression_csv(2000)), **ENDLESS),
        make_unique_name(),
    )
    job = assert_status(trainer.post(url, json={"dataset": dataset["id"], "name": name}), 202)
    upload = admin.upload(TABLE, name)
    admin.cancel(blocking_job)
    assert "Use another `name`" in trainer.get_job(job, wait=TIMEOUT_SECONDS)["error"]
    assert assert_status(admin.get(f"/v1/datasets/{name}"))["id"] == upload["id"]


def test_train_key_version_under_emptied_name_is_not_live(admin, create_client):
    trainer = create_client("train")
    name = trainer.train(trainer.upload(TABLE), **TREE)["name"]
    assert admin.list_predictions(name, ROW) == [10]
    file = admin.get(f"/v1/models/{name}/export").content
    assert_status(admin.delete(f"/v1/models/{name}/aliases/live"), 204)
    assert_status(admin.delete(f"/v1/models/{name}:1"), 204)
    for version, store_version in enumerate(
        [
            lambda: trainer.train(name, **TREE),
            lambda: assert_status(trainer.post(f"/v1/models/import?name={name}", content=file), 201),
        ],
        start=2,
    ):
        assert f"{name}:{version} is not live" in store_version()["warnings"][-1]
        assert_problem_response(admin.post(f"/v1/models/{name}/predict", json={"rows": ROW}), 404)
        assert_status(admin.delete(f"/v1/models/{name}:{version}"), 204)
    admin.train(name, **TREE)
    assert admin.list_predictions(name, ROW) == [10]


def test_train_key_cancel_of_admin_job_returns_403(admin, create_client):
    trainer, dataset = create_client("train"), admin.upload(make_regression_csv(2000))
    admin_job, own_job = (
        assert_status(client.submit(dataset, **ENDLESS), 202) for client in (admin, trainer)
    )
    try:
        assert "'admin'" in assert_problem_response(trainer.post(f"/v1/jobs/{admin_job['id']}/cancel"), 403)
        assert admin.get_job(admin_job)["status"] in ("queued", "running")
        assert trainer.cancel(own_job)["status"] == "cancelled"
    finally:
        admin.cancel(own_job)
        admin.cancel(admin_job)


def test_promotion_names_uploader_of_training_data(admin, create_client):
    dataset = create_client("train", "etl").upload("x,y / 1,a / 2,b")
    name = admin.fit("x,y / 1,b / 2,a", algorithm="decision_tree").partition(":")[0]
    job = admin.train(dataset["name"], name=name, algorithm="decision_tree", promote=True)
    assert "uploaded by the train key 'etl'" in job["warnings"][-1]
    assert job["submitter"]["name"] == "admin"
    assert_status(admin.delete(f"/v1/datasets/{dataset['id']}"), 204)
    assert [assert_status(set_alias(admin, name, version))["uploader"]["name"] for version in (1, 2)] == [
        "admin",
        "etl",
    ]


def test_promotion_of_imported_version_with_new_threshold_names_importer(admin, create_client):
    model, name = admin.fit("x,y / 1,a / 2,b", algorithm="decision_tree"), make_unique_name()
    file = admin.get(f"/v1/models/{model}/export").content
    assert_status(create_client("train", "vendor").post(f"/v1/models/import?name={name}", content=file), 201)
    promoted = assert_status(
        admin.post(f"/v1/models/{name}/threshold", json={"threshold": 0.3, "promote": True}), 201
    )
    assert promoted["uploader"]["name"] == "vendor"
    assert "uploaded by the train key 'vendor'" in promoted["warnings"][-1]


def test_idempotency_key_is_scoped_to_api_key(admin, create_client):
    body, headers = (
        {"dataset": admin.upload(TABLE)["id"], "target": "y", **TREE},
        {"Idempotency-Key": "nightly"},
    )
    clients = [admin, create_client("train", "same"), create_client("train", "same")]
    first, repeated = (
        [
            assert_status(client.post("/v1/jobs?wait=60", json=body, headers=headers), 202)["id"]
            for client in clients
        ]
        for _ in range(2)
    )
    assert len(set(first)) == 3
    assert repeated == first


def test_server_with_admin_key_answers_proxied_request(admin):
    assert_status(admin.get("/v1/jobs", headers={"X-Forwarded-For": "127.0.0.1"}))


@pytest.mark.parametrize(
    "header", ["X-Forwarded-For", "Forwarded", "Via", "X-Real-IP", "X-Forwarded-Host", "X-Forwarded-Proto"]
)
def test_server_without_admin_key_refuses_proxied_request(client, header):
    for method, path in (("GET", "/v1/datasets"), ("POST", "/v1/models/any/predict"), ("GET", "/")):
        assert "TREEVOTE_ADMIN_KEY" in assert_problem_response(
            client.request(method, path, headers={header: "proxy"}), 403
        )


def test_server_without_admin_key_refuses_to_issue_key(client):
    assert "TREEVOTE_ADMIN_KEY" in assert_problem_response(
        client.post("/v1/keys", json={"name": "a", "scope": "admin"}), 403
    )
    assert assert_status(client.get("/v1/keys"))["items"] == []


def test_server_without_admin_key_refuses_request_through_shipped_nginx(server, tmp_path):
    with run_nginx(tmp_path, [server]) as url, Client(url) as proxied_client:
        assert "proxy" in assert_problem_response(proxied_client.get("/v1/datasets"), 403)
