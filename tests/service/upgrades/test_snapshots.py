"""A database and exports written by the release at schema revision 0001 open whole and predict the same."""

from copy import deepcopy

import pytest

from tests.service.harness import TIMEOUT_SECONDS, Client, Deployment, assert_problem_response, assert_status
from tests.service.upgrades.record_snapshots import EXPORTED_MODELS, ROWS, make_customers_csv
from tests.service.upgrades.snapshots import ADMIN_KEY, restore_snapshot, send_request

pytestmark = pytest.mark.own_database


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def deployment(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("snapshot")
    is_sqlite = request.param == "sqlite"
    url = (
        f"sqlite:///{directory / 'treevote.db'}"
        if is_sqlite
        else request.getfixturevalue("postgres").create_database()
    )
    with Deployment(url, directory) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def recording(deployment):
    return restore_snapshot("0001", deployment.database_url, deployment.log_directory)


@pytest.fixture(scope="module")
def client(deployment, recording):
    """No worker runs until `queued_jobs` starts one, so the tests before that see the recorded state."""
    return deployment.migrate().start_server(admin_key=ADMIN_KEY, training_workers=0).client


@pytest.fixture(scope="module")
def queued_jobs(deployment, client, recording):
    assert {client.get_job({"id": job_id})["status"] for job_id in recording["queued_jobs"].values()} == {
        "queued"
    }
    deployment.start_worker()
    return {
        subject: client.get_job({"id": job_id}, wait=TIMEOUT_SECONDS)
        for subject, job_id in recording["queued_jobs"].items()
    }


def find_differences(actual, recorded, location, ignored_fields=()):
    """Yield each recorded value that `actual` lacks. An object may have gained fields."""
    if isinstance(recorded, dict) and isinstance(actual, dict):
        for field in recorded.keys() - set(ignored_fields):
            yield from find_differences(
                actual.get(field, "absent"), recorded[field], f"{location}.{field}", ignored_fields
            )
    elif isinstance(recorded, list) and isinstance(actual, list) and len(actual) == len(recorded):
        for index, pair in enumerate(zip(actual, recorded, strict=True)):
            yield from find_differences(*pair, f"{location}[{index}]", ignored_fields)
    elif actual != (
        pytest.approx(recorded, rel=1e-9, abs=1e-12) if isinstance(recorded, float) else recorded
    ):
        yield f"{location}: expected {recorded!r:.200}, got {actual!r:.200}"


def replay_requests(client, replies, ignored_fields=()):
    assert replies
    return [
        difference
        for request, recorded in replies
        for difference in find_differences(
            send_request(client, request), recorded, request["url"], ignored_fields
        )
    ]


@pytest.mark.parametrize("subject", ["datasets", "models", "jobs", "keys", "reports", "curves"])
def test_stored_objects_read_as_recorded(client, recording, subject):
    assert replay_requests(client, recording["replies"][subject]) == []


def test_predictions_votes_and_contributions_equal_recorded(client, recording):
    assert replay_requests(client, recording["replies"]["predictions"], ["warnings"]) == []


def test_leaderboards_list_every_model_with_its_recorded_scores(client, recording):
    common_folds_reply, (mixed_request, mixed_board) = recording["replies"]["leaderboards"]
    assert replay_requests(client, [common_folds_reply], ["warnings"]) == []
    # The release ranked models whose validations are not comparable, so this board's order has changed.
    actual, recorded = (
        {item["model"]: item for item in board["items"]}
        for board in (send_request(client, mixed_request), mixed_board)
    )
    assert list(find_differences(actual, recorded, "items", ["same_folds"])) == []


def test_intervals_equal_recorded_and_class_sets_gain_only_the_prediction(client, recording):
    replies = deepcopy(recording["replies"]["intervals"])
    for _, reply in replies:
        for row in reply["predictions"]:
            # The release could leave a thresholded prediction out of its own class set.
            if "classes" in row and row["prediction"] not in row["classes"]:
                row["classes"] = sorted([*row["classes"], row["prediction"]])
    assert replay_requests(client, replies, ["warnings"]) == []


def test_stored_keys_keep_their_scopes(client, recording):
    for scope, status in (("predict", 403), ("train", 200)):
        with Client(client.base_url, recording["keys"][scope]) as keyed_client:
            assert keyed_client.list_predictions("forest", ROWS) == client.list_predictions("forest", ROWS)
            assert_status(keyed_client.get("/v1/datasets"), status)


def test_train_key_cannot_cancel_job_without_recorded_submitter(client, recording):
    with Client(client.base_url, recording["keys"]["train"]) as trainer:
        assert_problem_response(trainer.post(f"/v1/jobs/{recording['queued_jobs']['training']}/cancel"), 403)


def test_stored_idempotency_key_returns_its_job_only_for_same_request(client, recording):
    request = recording["idempotent_request"]
    assert send_request(client, request)["id"] == recording["idempotent_job_id"]
    other_model_request = request | {"url": "/v1/models/boosting/evaluations"}
    assert send_request(client, other_model_request)["id"] != recording["idempotent_job_id"]


@pytest.mark.parametrize("model", EXPORTED_MODELS)
def test_export_imports_and_predicts_as_recorded(deployment, client, recording, model):
    name, file = (
        f"{model.partition('@')[0]}-copy",
        (deployment.log_directory / f"{model}.treevote").read_bytes(),
    )
    assert_status(client.post("/v1/models/import", params={"name": name}, content=file), 201)
    replies = [
        (request | {"url": request["url"].replace(model, name, 1)}, recorded)
        for request, recorded in recording["replies"]["predictions"]
        if request["url"].startswith(f"/v1/models/{model}/")
    ]
    assert replay_requests(client, replies, ["model", "warnings"]) == []


def test_queued_jobs_of_every_kind_succeed_with_recorded_results(client, recording, queued_jobs):
    assert {
        subject: job["error"] for subject, job in queued_jobs.items() if job["status"] != "succeeded"
    } == {}
    assert (
        assert_status(client.get("/v1/models/tuned"))["model"]
        == queued_jobs["training"]["model"]
        == "tuned:2"
    )
    assert set(client.list_predictions(queued_jobs["tuning"]["model"], ROWS)) <= {"fraud", "normal"}
    assert assert_status(client.get("/v1/datasets/queued-scores/rows")) == recording["queued_scores"]
    for subject in ("evaluation", "report"):
        actual, recorded = queued_jobs[subject]["result"], recording["queued_job_results"][subject]
        assert list(find_differences(actual, recorded, subject, ["warnings"])) == []


def test_stored_versions_compute_new_reports_and_thresholds(client, queued_jobs):
    for model in ("forest", "boosting", "auto", "claims"):
        assert assert_status(client.get(f"/v1/models/{model}/importance?method=shap"))["items"]
        assert assert_status(client.get(f"/v1/models/{model}/diagnostics?dataset=later"))["rows"] == "dataset"
    body = {"report": "bias_variance", "refits": 2}
    job = assert_status(
        client.post("/v1/models/voting/reports", params={"wait": TIMEOUT_SECONDS}, json=body), 202
    )
    assert job["status"] == "succeeded", job
    version = assert_status(client.post("/v1/models/boosting/threshold", json={"threshold": 0.0}), 201)
    assert set(client.list_predictions(version["model"], ROWS)) == {"normal"}


def test_dataset_name_without_recorded_uploader_accepts_train_key(client, recording, queued_jobs):
    with Client(client.base_url, recording["keys"]["train"]) as trainer:
        dataset = trainer.upload(make_customers_csv(20, seed=4), "customers")
    assert assert_status(client.get("/v1/datasets/customers"))["id"] == dataset["id"]
