"""What `treevote serve` refuses, and how it ends."""

import http.client
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.service.harness import (
    ENDLESS,
    TREE,
    Process,
    Server,
    assert_problem_response,
    assert_status,
    has_ended,
    make_regression_csv,
    wait_until,
)


def get_startup_error(deployment, *arguments, **settings):
    process = deployment.launch(Process, arguments, **settings)
    assert process.wait() == 1
    assert "Traceback" not in process.log
    return process.log


def test_without_a_key_it_binds_only_to_loopback(deployment):
    assert "TREEVOTE_ADMIN_KEY" in get_startup_error(deployment, "serve", "--host", "0.0.0.0")


def test_startup_error_names_the_busy_port_or_invalid_setting(deployment, server):
    assert "--port" in get_startup_error(deployment, "serve", "--port", server.port)
    assert "TREEVOTE_THREADS" in get_startup_error(deployment, "serve", threads="many")


def test_startup_logs_compilation_only_with_a_cold_cache(deployment, server, tmp_path):
    of_an_older_version = tmp_path / "walk-0123456789abcdef"
    of_an_older_version.mkdir()
    (of_an_older_version / "walk.nbi").touch()
    upgraded = deployment.launch(Server, training_workers=0, kernel_cache=tmp_path)
    upgraded.wait_until(lambda: "Compiling kernels" in upgraded.log or upgraded.is_ready()).kill()
    assert f"Compiling kernels into {tmp_path}" in upgraded.log
    # The shared server has filled the usual cache.
    assert "Compiling" not in deployment.start_server().log


def test_sigterm_finishes_open_requests_and_ends_every_process(deployment):
    server = deployment.start_server(drain_seconds=2, processes=2)
    client = server.client
    job = client.start_job(client.upload(make_regression_csv(2000)), **ENDLESS)
    family = server.list_descendants()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get_job, job, wait=600)
        server.process.terminate()
        wait_until(lambda: client.get("/health/ready").status_code == 503)
        assert_status(client.get("/health/live"))
        assert waiting.result(30)["status"] == "running"
    assert server.wait() == 0
    wait_until(lambda: all(map(has_ended, family)))
    with deployment.connect() as connection:
        assert connection.exec_driver_sql("SELECT status FROM jobs").scalar() == "queued"


def test_uploads_beyond_the_limit_get_429_and_a_stalled_one_times_out(deployment):
    server = deployment.start_server(training_workers=0, max_concurrent_uploads=1, stalled_upload_seconds=3)
    stalled = http.client.HTTPConnection("127.0.0.1", server.port)
    stalled.request("POST", "/v1/datasets?name=slow", "x\n", {"Content-Length": "100"})
    assert_status(server.client.get("/v1/datasets"))
    refused = server.client.post("/v1/datasets?name=fast", content="x\n1")
    assert "uploads" in assert_problem_response(refused, 429)
    assert refused.headers["retry-after"]
    assert stalled.getresponse().status == 408
    stalled.close()
    server.client.upload("x / 1")


@pytest.mark.own_database
@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_fails_the_write_and_nothing_else(deployment_factory):
    with deployment_factory("sqlite") as deployment:
        server = deployment.launch(Server).wait_until_ready()
        client = server.client
        model = client.fit("x,y / 1,10 / 2,20", **TREE)
        large = client.upload(make_regression_csv(20_000))
        room = max(file.stat().st_size for file in deployment.log_directory.glob("treevote.db*")) + 2**20
        family = [psutil.Process(server.pid), *server.list_descendants()]
        for process in family:
            process.rlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))

        # Exact thresholds give it a leaf for most rows, so that it cannot fit.
        params = {"n_estimators": 50, "max_bins": None}
        job = assert_status(client.submit(large, wait=120, algorithm="random_forest", params=params), 202)
        assert "disk is full" in job["error"]
        assert "disk is full" in assert_problem_response(
            client.post("/v1/datasets?name=b", content=make_regression_csv(room // 10)), 507
        )
        assert client.list_versions(large["name"]) == []
        assert len(assert_status(client.get("/v1/datasets"))["items"]) == 2
        assert client.list_predictions(model, [{"x": 1}]) == [10]

        for process in family:
            process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert client.train(large, **TREE)["model"] == f"{large['name']}:1"
