"""A replica under load keeps its memory constant, stays live, and rejects requests beyond its capacity."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.service.harness import Client, assert_problem_response, assert_status, connect, wait_until
from tests.service.predictions.support import import_model, make_constant_model, read_metric

ROW = json.dumps({"rows": [{"x": 1}]})
BATCH = json.dumps({"rows": [{"x": 1}] * 5000})
OPEN_PREDICTIONS = 4


@pytest.fixture(scope="module")
def limited_server(deployment_factory, tmp_path_factory):
    """One server process with low limits and a separate temporary directory."""
    with deployment_factory() as deployment, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(temp_directory := tmp_path_factory.mktemp("temp")))
        server = deployment.start_server(
            model_cache_count=5,
            prediction_threads=1,
            max_open_predictions=OPEN_PREDICTIONS,
            prediction_wait_seconds=0.5,
            max_prediction_bytes=100_000,
            max_prediction_file_bytes=200_000,
            max_reply_bytes=2_000_000,
            max_tensor_reply_bytes=1_000_000,
        )
        patch.undo()
        server.temp_directory = temp_directory
        yield server


def send_post(connection, path, body, headers=None):
    connection.request("POST", path, body.encode(), headers or {})
    response = connection.getresponse()
    response.read()
    return response


def test_memory_and_open_files_do_not_grow_over_many_requests(limited_server):
    path = f"/v1/models/{import_model(limited_server.client, make_constant_model(1, 8, 10))}/predict"
    process = psutil.Process(limited_server.pid)

    def send_requests(n_requests):
        statuses = Counter()
        for n in range(n_requests):
            if n % 10 == 0:
                response = send_post(connection, path, f'{{"rows": [{{"x": "bad {n}"}}]}}')
            elif n % 100 == 1:
                response = send_post(connection, f"{path}?keep=x", "x\n1\n", {"Content-Type": "text/csv"})
            elif n % 100 == 2:
                response = send_post(connection, f"{path}?keep=c{n}", f'{{"rows": [{{"x": 1, "c{n}": 1}}]}}')
            else:
                response = send_post(connection, f"{path}?votes=true" if n % 2 else path, ROW)
            statuses[response.status] += 1
        return statuses

    with connect(limited_server.url) as connection:
        send_requests(1000)
        memory, files, temp_files = (
            process.memory_info().rss,
            process.num_fds(),
            set(limited_server.temp_directory.rglob("*")),
        )
        assert send_requests(5000) == {200: 4500, 422: 500}
        assert process.memory_info().rss - memory < 2e6  # 400 bytes a request
        assert process.num_fds() <= files + 2
        assert set(limited_server.temp_directory.rglob("*")) == temp_files


def test_loaded_model_count_respects_cache_limit(limited_server):
    models = [import_model(limited_server.client, make_constant_model(n)) for n in range(20)]
    for n, model in [*enumerate(models)] * 2:
        assert limited_server.client.list_predictions(model, [{"x": 0}]) == [n]
    assert read_metric(limited_server.client, "treevote_loaded_models") == 5


def test_oversized_requests_and_responses_return_413(limited_server):
    model = import_model(limited_server.client, make_constant_model(1, n_trees=100))
    path, post = f"/v1/models/{model}/predict", limited_server.client.post
    tensor = {"name": "x", "shape": [5000], "datatype": "FP64", "data": [0] * 5000}
    for setting, response in {
        "PREDICTION_BYTES": post(path, content=iter([b" " * 60_000] * 2)),
        "PREDICTION_FILE_BYTES": post(path, content="x\n" * 100_001, headers={"Content-Type": "text/csv"}),
        "REPLY_BYTES": post(f"{path}?votes=true", content=BATCH),
        "TENSOR_REPLY_BYTES": post(
            f"/v2/models/{model}/infer", json={"inputs": [tensor], "outputs": [{"name": "votes"}]}
        ),
    }.items():
        assert f"TREEVOTE_MAX_{setting}" in assert_problem_response(response, 413)


def test_full_queue_rejects_batches_serves_single_rows_and_recovers(limited_server):
    path = f"/v1/models/{import_model(limited_server.client, make_constant_model(1))}/predict"
    assert_status(limited_server.client.post(path, content=ROW))

    with ExitStack() as unfinished:

        def try_fill_queue():
            # A probe may hold a limiter slot when these arrive, so each attempt sends them again.
            for _ in range(OPEN_PREDICTIONS):
                connection = unfinished.enter_context(connect(limited_server.url))
                connection.request("POST", path, BATCH[:100].encode(), {"Content-Length": len(BATCH)})
            return limited_server.client.post(path, content=BATCH).status_code == 429

        wait_until(try_fill_queue)
        assert limited_server.client.post(path, content=BATCH).headers["retry-after"] == "1"
        assert_status(limited_server.client.post(path, content=ROW))

    wait_until(lambda: limited_server.client.post(path, content=BATCH).status_code == 200)
    assert "Unexpected error" not in limited_server.log


def test_liveness_probe_responds_under_full_load(limited_server):
    client = limited_server.client
    path = f"/v1/models/{import_model(client, make_constant_model(1))}/predict"
    deep = import_model(client, make_constant_model(1, n_leaves=4096, n_trees=50))
    table = "x,z,y\n" + "".join(f"{n * 7919 % 1009}.25,{n % 97},{n % 13}.5\n" for n in range(50_000))
    dataset = client.upload(table)
    done = threading.Event()

    def request_contributions():
        with connect(limited_server.url) as connection:
            while not done.is_set():
                yield send_post(connection, f"/v1/models/{deep}/predict?contributions=true", BATCH)

    def request_predictions(body):
        with connect(limited_server.url) as connection:
            while not done.wait(0.05):
                yield send_post(connection, path, body)

    def upload_large_table():
        with Client(limited_server.url) as uploader:
            uploader.upload(table + table.partition("\n")[2] * 20)

    with ThreadPoolExecutor(70) as threads, connect(limited_server.url) as probe:
        job = assert_status(
            client.submit(dataset, algorithm="random_forest", params={"n_estimators": 500}), 202
        )
        uploading = threads.submit(upload_large_table)
        explaining = threads.submit(list, request_contributions())
        wait_until(lambda: read_metric(client, "treevote_pool_requests", pool="scoring"))
        # This is the model's first request, and the only scoring thread is taken.
        assert send_post(probe, path, ROW).status == 200
        callers = [threads.submit(list, request_predictions(BATCH if n % 4 == 0 else ROW)) for n in range(64)]
        latencies = []
        try:
            while len(latencies) < 20 or not uploading.done():
                started = time.monotonic()
                probe.request("GET", "/health/live")
                assert json.load(probe.getresponse()) == {"status": "live"}
                latencies.append(time.monotonic() - started)
                time.sleep(0.1)
        finally:
            done.set()
            client.post(f"/v1/jobs/{job['id']}/cancel")

    uploading.result()
    assert max(latencies) < 1
    assert explaining.result()[0].status == 200
    assert {response.status for n, caller in enumerate(callers) if n % 4 for response in caller.result()} == {
        200
    }
    rejected = [response for caller in callers[::4] for response in caller.result() if response.status != 200]
    assert {response.status for response in rejected} == {429, 503}
    assert all(response.getheader("retry-after") for response in rejected)
