"""Records a release's database, exports and replies, on SQLite and PostgreSQL, for later releases to reproduce.

Run `python -m tests.service.upgrades.record_snapshots CHECKOUT` with a checkout of the release. It never
replaces a snapshot.
"""

import json
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import lightgbm
import numpy as np

from tests.service.harness import TIMEOUT_SECONDS, Deployment, Process, assert_status
from tests.service.postgres import Postgres
from tests.service.upgrades.snapshots import ADMIN_KEY, get_snapshot_path, run_postgresql_client, send_request

HEADER = "joined,seen,opens,plan,code,active,price,discount,usage,years,store,rating,spend,claims,status"
FEATURES = HEADER.split(",")[:9]
FEW_TREES = {"n_estimators": 6, "max_depth": 3}
FEW_ROUNDS = {"n_estimators": 8, "max_leaves": 4, "min_samples_leaf": 5}
MEMBERS = [{"algorithm": "decision_tree", "params": {"max_depth": 2}}, {"algorithm": "linear"}]
# Name: target, algorithm, parameters and other fields of the job.
TRAINING_JOBS = {
    "forest": ("status", "random_forest", FEW_TREES, {}),
    "boosting": ("status", "gradient_boosting", FEW_ROUNDS, {"validation": {"method": "cross_validation"}}),
    "adaboost": ("status", "adaboost", {"n_estimators": 4}, {"class_weight": "balanced"}),
    "stacking": ("status", "stacking", {"estimators": MEMBERS}, {"validation": {"method": "holdout"}}),
    "tuned": ("status", "decision_tree", {}, {"tune": {"grid": {"max_depth": [1, 3]}}}),
    "auto": (
        "spend",
        "auto",
        {"folds": 2, "exclude": ["extra_trees", "random_forest"]},
        {"features": ["plan", "usage", "active"]},
    ),
    "extra": ("spend", "extra_trees", FEW_TREES, {"validation": {"method": "time", "column": "joined"}}),
    "linear": ("spend", "linear", {}, {"validation": {"method": "dataset", "dataset": "later"}}),
    "voting": ("spend", "voting", {"estimators": MEMBERS}, {"group": "store", "weight": "years"}),
    "plans": ("plan", "gradient_boosting", FEW_ROUNDS, {"features": ["joined", "price", "usage"]}),
    "claims": ("claims", "gradient_boosting", FEW_ROUNDS, {"exposure": "years", "task": "regression"}),
    "ranking": ("rating", "gradient_boosting", FEW_ROUNDS, {"group": "store", "task": "ranking"}),
}
MODELS = [*TRAINING_JOBS, "forest@canary", "imported"]
EXPORTED_MODELS = ["forest@canary", "boosting", "stacking", "auto", "claims", "imported"]
TYPICAL_ROW = dict(
    zip(
        [*FEATURES, "years"],
        ["25/03/2024", "2024-03-25T21:00:00+09:00", "09:00:00", "plus", "007", "yes", 31.5, "12%", 4.2, 2],
        strict=True,
    )
)
ROWS = [
    TYPICAL_ROW,
    TYPICAL_ROW | {"joined": "2024-02-03", "seen": "2024-03-25T03:00:00", "code": 42, "active": False},
    TYPICAL_ROW | {"plan": "unknown", "price": -999, "usage": "n/a", "discount": 30},
    TYPICAL_ROW | {"plan": "unseen", "opens": "23:59:59", "price": 1e6, "usage": -50},
    dict.fromkeys(FEATURES) | {"years": 1},
]


def make_customers_csv(row_count, seed):
    random, lines = np.random.default_rng(seed), [HEADER]
    for index in range(row_count):
        joined = date(2024, 1, 1) + timedelta(days=int(random.integers(365)))
        plan, price, usage = int(random.integers(3)), random.uniform(10, 60), random.uniform(0, 10)
        spend = 5 * plan + 4 * (usage - 5) * (plan - 1) + price / 5 + random.normal()
        cells = [
            f"{joined:%d/%m/%Y}",
            f"{joined}T{random.integers(24):02}:30:00+09:00",
            f"{8 + plan:02}:00:00",
            "unknown" if index % 17 == 0 else ["basic", "plus", "pro"][plan],
            random.choice(["007", "042", "100"]),
            random.choice(["yes", "no"]),
            -999 if index % 13 == 0 else f"{price:.2f}",
            f"{random.integers(40)}%",
            "n/a" if index % 11 == 0 else f"{usage:.2f}",
            1 + index % 3,
            index % 10,
            int(usage // 3),
            f"{spend:.1f}",
            random.poisson(usage / 3),
            "fraud" if usage + 2 * plan + random.normal() > 9 else "normal",
        ]
        lines.append(",".join(map(str, cells)))
    return "\n".join(lines)


def make_lightgbm_file():
    values = np.random.default_rng(0).uniform(0, 60, (200, 2))
    data = lightgbm.Dataset(values, values[:, 0] > values[:, 1], feature_name=["price", "usage"])
    params = {"objective": "binary", "num_leaves": 4, "verbose": -1, "num_threads": 1}
    return lightgbm.train(params, data, 4).model_to_string()


def submit_job(client, url, body, wait=TIMEOUT_SECONDS, **options):
    job = assert_status(client.post(url, params={"wait": wait}, json=body, **options), 202)
    assert job["status"] == ("succeeded" if wait else "queued"), job
    return job


def populate_database(client):
    """Return the issued keys, and the request that has an Idempotency-Key."""
    for name, row_count, seed in (("customers", 20, 2), ("customers", 120, 0), ("later", 30, 1)):
        client.upload(make_customers_csv(row_count, seed), name, missing=["unknown", "-999"])
    for name, (target, algorithm, params, fields) in TRAINING_JOBS.items():
        client.train(
            "customers",
            target,
            name=name,
            algorithm=algorithm,
            params=params,
            **{"features": FEATURES} | fields,
        )
    assert assert_status(client.get("/v1/models/auto"))["holds_training_rows"]
    assert_status(client.post("/v1/models/forest/threshold", json={"threshold": 0.85}), 201)
    assert_status(client.put("/v1/models/forest/aliases/canary", json={"version": 2}))
    assert_status(
        client.post("/v1/models/import?name=imported&classes=low,high", content=make_lightgbm_file()), 201
    )
    submit_job(client, "/v1/models/auto/scorings", {"dataset": "later", "interval": 0.8, "keep": ["joined"]})
    submit_job(client, "/v1/models/forest/reports", {"report": "bias_variance", "refits": 2})
    submit_job(client, "/v1/datasets/customers/leaderboard", {"target": "status"})
    # No stump is better than chance on this table.
    xor_dataset = client.upload("a,b,y / 0,0,n / 0,1,p / 1,0,p / 1,1,n", "xor")
    failed = client.submit(xor_dataset, wait=TIMEOUT_SECONDS, algorithm="adaboost")
    assert assert_status(failed, 202)["status"] == "failed", failed.text
    idempotent_request = {
        "method": "POST",
        "url": f"/v1/models/forest/evaluations?wait={TIMEOUT_SECONDS}",
        "json": {"dataset": "later"},
        "headers": {"Idempotency-Key": "nightly"},
    }
    job_id = send_request(client, idempotent_request)["id"]
    keys = {
        scope: assert_status(client.post("/v1/keys", json={"name": f"{scope} key", "scope": scope}), 201)[
            "key"
        ]
        for scope in ("predict", "train")
    }
    return {"keys": keys, "idempotent_request": idempotent_request, "idempotent_job_id": job_id}


def list_prediction_requests(model):
    url, file = f"/v1/models/{model}/predict", make_customers_csv(6, seed=3)
    csv_headers = {"Content-Type": "text/csv", "Accept": "application/json"}
    return [
        {"method": "POST", "url": f"{url}?votes=true&contributions=true", "json": {"rows": ROWS}},
        {"method": "POST", "url": url, "content": file, "headers": csv_headers},
    ]


def list_requests(client):
    """Return requests that read all that is stored, by subject."""

    def get_all(*urls):
        return [{"method": "GET", "url": url} for url in urls]

    def list_ids(url):
        return [item["id"] for item in assert_status(client.get(url))["items"]]

    trained = MODELS[:-1]
    report_paths = [
        "importance?method=permutation",
        "diagnostics",
        "partial-dependence?feature=usage&points=4",
    ]
    return {
        "datasets": get_all(
            "/v1/datasets",
            "/v1/datasets/customers",
            *(
                f"/v1/datasets/{dataset_id}{path}"
                for dataset_id in list_ids("/v1/datasets")
                for path in ("", "/rows?limit=200")
            ),
        ),
        "models": get_all(
            "/v1/models",
            "/v1/models/forest/aliases",
            "/v1/models/tuned/trials",
            *(
                f"/v1/models/{model}{path}"
                for model in MODELS
                for path in ("", "/estimators", "/estimators/0")
            ),
            *(f"/v2/models/{model}" for model in MODELS),
        ),
        "jobs": get_all(*(f"/v1/jobs/{job_id}" for job_id in list_ids("/v1/jobs"))),
        "keys": get_all("/v1/keys"),
        "predictions": [request for model in MODELS for request in list_prediction_requests(model)],
        "intervals": [
            {"method": "POST", "url": f"/v1/models/{model}/predict?interval=0.8", "json": {"rows": ROWS}}
            for model in trained
            if model != "ranking"
        ],
        "curves": get_all(*(f"/v1/models/{model}/curves" for model in trained)),
        "reports": get_all(*(f"/v1/models/{model}/{path}" for model in trained for path in report_paths)),
        "leaderboards": get_all(
            *(f"/v1/datasets/customers/leaderboard?target={target}" for target in ("status", "spend"))
        ),
    }


def queue_jobs(client):
    """Return the ids of a queued job of every kind, by subject."""
    training = {
        "dataset": "customers",
        "target": "status",
        "features": FEATURES,
        "algorithm": "decision_tree",
    }
    requests = {
        "training": ("/v1/jobs", training | {"name": "tuned", "params": {"max_depth": 2}, "promote": True}),
        "tuning": ("/v1/jobs", training | {"name": "queued", "tune": {"grid": {"max_depth": [1, 2]}}}),
        "scoring": ("/v1/models/boosting/scorings", {"dataset": "later", "name": "queued-scores"}),
        "evaluation": ("/v1/models/boosting/evaluations", {"dataset": "later"}),
        "report": ("/v1/models/extra/reports", {"report": "importance", "method": "shap"}),
        "leaderboard": ("/v1/datasets/customers/leaderboard", {"target": "spend"}),
    }
    return {subject: submit_job(client, url, body, wait=0)["id"] for subject, (url, body) in requests.items()}


def remove_host_names(deployment):
    with deployment.connect() as connection:
        schema = "" if connection.dialect.name == "sqlite" else "dbos."
        connection.exec_driver_sql("UPDATE jobs SET worker = NULL")
        connection.exec_driver_sql("UPDATE shifts SET worker = NULL")
        connection.exec_driver_sql("DELETE FROM workers")
        connection.exec_driver_sql(f"UPDATE {schema}workflow_status SET executor_id = NULL")


def dump_database(database_url, file):
    if database_url.startswith("postgresql"):
        run_postgresql_client("pg_dump", database_url, "--format=custom", "--compress=0", "--file", file)
        return
    with closing(sqlite3.connect(database_url.removeprefix("sqlite:///"))) as connection:
        connection.execute("VACUUM INTO ?", [str(file)])
    with closing(sqlite3.connect(file)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")


def record_snapshot(deployment, output_directory):
    client = deployment.migrate().start_server(admin_key=ADMIN_KEY, training_workers=0).client
    worker = deployment.start_worker()
    recording = populate_database(client)
    worker.stop()
    remove_host_names(deployment)
    recording["replies"] = {
        subject: [[request, send_request(client, request)] for request in requests]
        for subject, requests in list_requests(client).items()
    }
    for model in EXPORTED_MODELS:
        (output_directory / f"{model}.treevote").write_bytes(client.get(f"/v1/models/{model}/export").content)
    recording["queued_jobs"] = queue_jobs(client)
    dump_database(deployment.database_url, output_directory / "database")

    deployment.start_worker()
    recording["queued_job_results"] = {
        subject: client.get_job({"id": job_id}, wait=TIMEOUT_SECONDS)["result"]
        for subject, job_id in recording["queued_jobs"].items()
    }
    recording["queued_scores"] = assert_status(client.get("/v1/datasets/queued-scores/rows"))
    (output_directory / "recording.json").write_text(json.dumps(recording))


def write_archive(path, directory):
    path.parent.mkdir(exist_ok=True)
    with tarfile.open(path, "x:xz", preset=9) as archive:
        for file in sorted(directory.iterdir()):
            archive.add(
                file,
                file.name,
                filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False),
            )


def record_snapshots(checkout):
    Process.directory = checkout
    with tempfile.TemporaryDirectory() as temporary, Postgres() as postgres:
        directory = Path(temporary)
        urls = {"sqlite": f"sqlite:///{directory / 'treevote.db'}", "postgresql": postgres.create_database()}
        for dialect, url in urls.items():
            (output_directory := directory / dialect).mkdir()
            with Deployment(url, directory) as deployment:
                record_snapshot(deployment, output_directory)
                with deployment.connect() as connection:
                    revision = connection.exec_driver_sql(
                        "SELECT version_num FROM alembic_version"
                    ).scalar_one()
            write_archive(get_snapshot_path(revision, dialect), output_directory)


if __name__ == "__main__":
    record_snapshots(Path(sys.argv[1]))
