"""Records a database with a model of each algorithm, and its answers, for later versions to reproduce.

Run `python -m tests.service.upgrades.record` when the model format gets a new number. Keep the older recordings.
"""

import json
import lzma
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from engine.formats.native import FORMAT_VERSION
from engine.learners.registry import LEARNERS
from tests.service.harness import PENGUINS, Deployment, assert_status

FIXTURE_DIRECTORY = Path(__file__).parent
SMALL_MEMBERS = [{"name": name, "algorithm": name} for name in ("decision_tree", "linear")]
SMALL = {"n_estimators": 3, "estimators": SMALL_MEMBERS}


def record_fixture(directory):
    header, *lines = PENGUINS.read_text().splitlines()
    with Deployment(f"sqlite:///{directory / 'treevote.db'}", directory) as deployment:
        client = deployment.start_server().client
        dataset = client.upload("\n".join([header, *lines[::4]]), "penguins")
        rows = assert_status(client.get("/v1/datasets/penguins/rows"))["items"][::8]
        answers = {}
        for name, learner in LEARNERS.items():
            params = {key: value for key, value in SMALL.items() if key in learner.params.model_fields}
            client.train(
                dataset, "species", name=name, algorithm=name, params=params, validation={"method": "none"}
            )
            answers[name] = [row["probabilities"] for row in client.predict(name, rows)["predictions"]]
    with closing(sqlite3.connect(directory / "treevote.db")) as connection:
        connection.executescript(
            "UPDATE jobs SET worker = NULL; DELETE FROM workers; UPDATE workflow_status SET executor_id = NULL"
        )
        connection.execute("VACUUM INTO ?", [str(directory / "compact.db")])
    stem = FIXTURE_DIRECTORY / f"format-{FORMAT_VERSION}"
    stem.with_suffix(".xz").write_bytes(lzma.compress((directory / "compact.db").read_bytes()))
    stem.with_suffix(".json").write_text(json.dumps({"rows": rows, "answers": answers}) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record_fixture(Path(scratch))
