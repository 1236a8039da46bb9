"""Server and worker processes, and an HTTP client with helpers to upload, train and predict."""

import http.client
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import numpy as np
import psutil
from sqlalchemy import NullPool, create_engine

ROOT = Path(__file__).parents[2]
PENGUINS = ROOT / "examples" / "penguins.csv"
# Long enough for a first start to compile every kernel on a busy machine.
TIMEOUT_SECONDS = 900
# A regression tree with no limits, which memorizes a tiny table.
TREE = {"algorithm": "decision_tree", "task": "regression", "validation": {"method": "none"}}
# A job that runs, in little memory, until it is stopped.
ENDLESS = {
    "algorithm": "gradient_boosting",
    "params": {
        "n_estimators": 100_000,
        "learning_rate": 1e-4,
        "early_stopping_rounds": None,
        "max_leaves": 4,
    },
    "validation": {"method": "cross_validation", "folds": 100},
}


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def make_unique_name(stem="t"):
    return f"{stem}-{secrets.token_hex(4)}"


def make_regression_csv(n_rows):
    """Return a CSV table of a noisy sine curve."""
    random = np.random.default_rng(0)
    x = random.random(n_rows)
    y = np.sin(6 * x) + random.normal(0, 0.5, n_rows)
    return "x,y\n" + "\n".join(f"{a},{b}" for a, b in zip(x, y, strict=True))


def wait_until(check, timeout=60, poll_interval=0.05):
    """Poll `check`, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(poll_interval)
    return value


def has_ended(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def assert_status(response, status=200):
    """Assert the response's status, and return its JSON body."""
    assert response.status_code == status, f"{response.status_code}: {response.text[:2000]}"
    return response.json() if response.content else None


def assert_problem_response(response, status=422):
    """Assert that the response is a problem document with `status`, and return its `detail`."""
    problem = assert_status(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert problem["status"] == status
    return problem["detail"]


def _assert_strict_json(response):
    def refuse(token):
        raise AssertionError(f"{token} in a JSON reply")

    if response.headers.get("content-type", "").endswith("json") and response.read():
        json.loads(response.content, parse_constant=refuse)


def _to_request_content(content):
    """Accept bytes, a path, or CSV text in which " / " may stand for a line break."""
    if isinstance(content, Path):
        return content.read_bytes()
    return content.replace(" / ", "\n") if isinstance(content, str) else content


class Client(httpx.Client):
    def __init__(self, url, key=None):
        super().__init__(
            base_url=url,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
            verify=False,
            event_hooks={"response": [_assert_strict_json]},
        )

    def upload(self, content, name=None, **query):
        """Return the dataset."""
        query["name"] = name or make_unique_name()
        return assert_status(
            self.post("/v1/datasets", params=query, content=_to_request_content(content)), 201
        )

    def submit(self, dataset, target="y", wait=0, **fields):
        """Submit a job on a dataset, its name or its id, and return the response."""
        body = {
            "dataset": dataset["id"] if isinstance(dataset, dict) else dataset,
            "target": target,
            **fields,
        }
        return self.post("/v1/jobs", params={"wait": wait}, json=body)

    def get_job(self, job, wait=0):
        return assert_status(self.get(f"/v1/jobs/{job['id']}", params={"wait": wait}))

    def start_job(self, dataset, **fields):
        """Return the job once it is training."""
        job = assert_status(self.submit(dataset, **fields), 202)
        wait_until(lambda: self.get_job(job)["progress"]["stage"] == "training", TIMEOUT_SECONDS)
        return self.get_job(job)

    def cancel(self, job):
        return assert_status(self.post(f"/v1/jobs/{job['id']}/cancel"))

    def list_versions(self, name):
        return assert_status(self.get("/v1/models", params={"name": name}))["items"]

    def train(self, dataset, target="y", **fields):
        """Return the job, which must succeed. Its "model" is the new version's reference."""
        job = assert_status(self.submit(dataset, target, wait=TIMEOUT_SECONDS, **fields), 202)
        assert job["status"] == "succeeded", job
        return job

    def fit(self, content, target="y", **fields):
        """Upload and train, and return the model's reference."""
        return self.train(self.upload(content), target, **fields)["model"]

    def predict(self, model, rows, **query):
        return assert_status(self.post(f"/v1/models/{model}/predict", params=query, json={"rows": rows}))

    def score(self, model, content, content_type="text/csv", accept="application/json", **query):
        """Predict from a file, and return the response."""
        headers = {"Content-Type": content_type, "Accept": accept}
        return self.post(
            f"/v1/models/{model}/predict", content=_to_request_content(content), params=query, headers=headers
        )

    def list_predictions(self, model, rows):
        return [row["prediction"] for row in self.predict(model, rows)["predictions"]]


def connect(url):
    """Return a connection that is much cheaper than `Client`, so that a load test measures the server."""
    return closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=60))


class Process:
    """One `treevote` command. Keyword arguments are settings: `threads=2` is TREEVOTE_THREADS."""

    command = (sys.executable, "-m", "service")
    directory = ROOT

    def __init__(self, arguments, log_directory, **settings):
        self.arguments = [str(argument) for argument in arguments]
        self.settings = {"threads": 1, **settings}
        self.log_file = log_directory / f"{make_unique_name(self.arguments[0])}.log"
        self.process = None

    def start(self):
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("TREEVOTE_") or name == "TREEVOTE_KERNEL_CACHE"
        }
        overrides = {f"TREEVOTE_{name.upper()}": str(value) for name, value in self.settings.items()}
        # Spare threads of OpenBLAS spin while it loads, which is a seventh of what a start costs.
        overrides["OPENBLAS_NUM_THREADS"] = overrides["TREEVOTE_THREADS"]
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, *self.arguments],
                cwd=self.directory,
                env=inherited | overrides,
                stdout=log,
                stderr=log,
            )
        return self

    @property
    def pid(self):
        return self.process.pid

    @property
    def log(self):
        return self.log_file.read_text()

    def is_alive(self):
        return self.process.poll() is None

    def list_descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def wait(self):
        return self.process.wait(TIMEOUT_SECONDS)

    def wait_until(self, check):
        def check_while_alive():
            assert self.is_alive(), self.log
            return check()

        wait_until(check_while_alive, TIMEOUT_SECONDS)
        return self

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()


class Worker(Process):
    def __init__(self, log_directory, **settings):
        super().__init__(["worker"], log_directory, **settings)

    def wait_until_ready(self):
        return self.wait_until(lambda: "is taking jobs" in self.log)

    def is_named(self, worker_id):
        return f"-{self.pid}-" in (worker_id or "")

    def get_job_process(self):
        """The process that computes."""
        return max(self.list_descendants(), key=lambda process: process.memory_info().rss)


class Server(Process):
    def __init__(self, log_directory, training_workers=1, processes=1, **settings):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        options = ["--port", self.port, "--training-workers", training_workers, "--processes", processes]
        super().__init__(["serve", *options], log_directory, **settings)
        self.database_url = settings.get("database_url")
        self.client = Client(self.url, settings.get("admin_key"))

    def is_ready(self):
        try:
            return self.client.get("/health/ready").status_code == 200
        except httpx.TransportError:
            return False

    def wait_until_ready(self):
        return self.wait_until(self.is_ready)

    def restart(self):
        self.stop()
        return self.start().wait_until_ready()


class Deployment:
    """A database, and the processes started on it, all of which end with it."""

    def __init__(self, database_url, log_directory):
        self.database_url = database_url
        self.log_directory = log_directory
        self.processes = []

    def launch(self, process_class, *arguments, **options):
        """Starts a process without waiting for it."""
        process = process_class(
            *arguments, self.log_directory, **{"database_url": self.database_url, **options}
        )
        self.processes.append(process)
        return process.start()

    def migrate(self):
        migration = self.launch(Process, ["migrate"])
        assert migration.wait() == 0, migration.log
        return self

    @contextmanager
    def connect(self):
        """A transaction on the database itself."""
        engine = create_engine(
            self.database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=NullPool
        )
        with engine.begin() as connection:
            yield connection

    def start_server(self, **options):
        return self.launch(Server, **options).wait_until_ready()

    def start_worker(self, **settings):
        return self.launch(Worker, **settings).wait_until_ready()

    def scale_workers(self, count, **settings):
        """Run exactly `count` workers with `settings`. A start is slow, so running workers that match are reused."""
        alive = [process for process in self.processes if isinstance(process, Worker) and process.is_alive()]
        expected = Worker(self.log_directory, database_url=self.database_url, **settings).settings
        workers = [worker for worker in alive if worker.settings == expected][:count]
        for worker in alive:
            if worker not in workers:
                worker.stop()
        workers += [self.launch(Worker, **settings) for _ in range(count - len(workers))]
        return [worker.wait_until_ready() for worker in workers]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.process.terminate()
        for process in self.processes:
            process.stop()
            if isinstance(process, Server):
                process.client.close()
