"""A call of every route. `python -m tests.docs.tour` records them as the API reference's examples."""

import json
import re
import tempfile
from pathlib import Path

from service.api.openapi import EXAMPLES
from tests.service.harness import PENGUINS, Deployment, assert_status

ROW = {"species": "Gentoo", "bill_depth_mm": 15.8, "body_mass_g": 5400}
TENSORS = [
    {"name": name, "datatype": "BYTES" if isinstance(value, str) else "FP64", "shape": [1], "data": [value]}
    for name, value in ROW.items()
]
MODEL = "penguin-sex"
TRAINING = {"dataset": "penguins", "target": "sex", "features": list(ROW), "algorithm": "random_forest"}
ADMIN_KEY = "the-manuals-admin-key"
BYTES = "application/octet-stream"
MAX_OBJECTS, MAX_VALUES, MAX_LINES = 3, 6, 6


class ApiExampleRecorder:
    """Calls routes by their operation ids, and keeps the last call of each."""

    def __init__(self, client):
        self.client, self.examples = client, {}
        self.routes = {
            operation["operationId"]: (method, path)
            for path, operations in assert_status(client.get("/openapi.json"))["paths"].items()
            for method, operation in operations.items()
        }

    def __call__(self, operation, body=None, /, **parameters):
        method, path = self.routes[operation]
        query = {name: value for name, value in parameters.items() if f"{{{name}}}" not in path}
        media_type, field = (BYTES, "content") if isinstance(body, bytes) else ("application/json", "json")
        reply = self.client.request(method, path.format(**parameters), params=query, **{field: body})
        assert reply.is_success, f"{operation}: {reply.text}"
        example = self.examples[operation] = {"parameters": parameters}
        if body is not None:
            example["request"] = {media_type: _truncate_text(body) if media_type == BYTES else body}
        if reply.content:
            media_type = reply.headers["content-type"].partition(";")[0]
            content = reply.json() if media_type == "application/json" else reply.content
            assert reply.status_code != 202 or content["status"] == "succeeded", content
            example["reply"] = {media_type: _truncate_json(content)}
            return content
        return None


def record_examples(client):
    call = ApiExampleRecorder(client)
    for part in (_train, _predict, _inspect, _report, _manage):
        part(call)
    return call.examples


def _train(call):
    call("upload_dataset", PENGUINS.read_bytes(), name="penguins")
    call("list_datasets", limit=1)
    call("get_dataset", dataset="penguins")
    call("list_rows", dataset="penguins", limit=2)
    call("list_algorithms")
    sweep = {"name": "penguin-depth", "algorithm": "decision_tree", "tune": {"grid": {"max_depth": [1, 3]}}}
    call("list_job_trials", job_id=call("train_model", TRAINING | sweep, wait=600)["id"])
    call("list_model_trials", ref="penguin-depth")
    # So few trees that the example of votes is whole, and adds up.
    job = call("train_model", TRAINING | {"name": MODEL, "params": {"n_estimators": MAX_OBJECTS}}, wait=600)
    call("list_jobs", limit=1)
    for operation in ("get_job", "stream_events", "cancel_job", "delete_job"):
        call(operation, job_id=job["id"])


def _predict(call):
    call("predict", {"rows": [ROW]}, ref=MODEL, votes="true")
    call("trace_rows", {"rows": [ROW]}, ref=MODEL, index=0)
    call("score_dataset", {"dataset": "penguins", "keep": ["island"]}, ref=MODEL, wait=600)
    call("delete_dataset", dataset="penguins-scored")
    for operation in ("server_metadata", "server_live", "server_ready"):
        call(operation)
    for scope, version in (("model", {}), ("version", {"version": "1"})):
        call(f"{scope}_metadata", name=MODEL, **version)
        call(f"{scope}_ready", name=MODEL, **version)
        call("version_infer" if version else "infer", {"inputs": TENSORS}, name=MODEL, **version)


def _inspect(call):
    call("list_models", name=MODEL)
    call("get_model", ref=MODEL)
    call("list_estimators", ref=MODEL)
    call("get_estimator", ref=MODEL, index=0, max_depth=1)
    call("list_rules", ref=MODEL, index=0, limit=2)


def _report(call):
    call("get_importance", ref=MODEL, method="permutation")
    call("get_diagnostics", ref=MODEL)
    call("get_partial_dependence", ref=MODEL, feature="species")
    call("get_curves", ref=MODEL)
    call("start_report", {"report": "importance", "method": "shap"}, ref=MODEL, wait=600)
    call("start_evaluation", {"dataset": "penguins"}, ref=MODEL, wait=600)
    call("refit_leaderboard", {"target": "sex"}, dataset="penguins", wait=600)
    call("get_leaderboard", dataset="penguins", target="sex")


def _manage(call):
    call("set_threshold", {"threshold": 0.3}, ref=MODEL)
    call("move_alias", {"version": 2}, name=MODEL, alias="canary")
    call("list_aliases", name=MODEL)
    call("delete_alias", name=MODEL, alias="canary")
    call("delete_model", ref=f"{MODEL}:2")
    call("import_file", call("export_file", ref=MODEL, format="native"), name="penguin-sex-copy")
    key = call("issue_key", {"name": "shop", "scope": "predict"})
    call.examples["issue_key"]["reply"]["application/json"]["key"] = "tv_..."
    call("list_keys", limit=1)
    for operation in ("get_key", "delete_key"):
        call(operation, key_id=key["id"])
    for operation in ("live", "ready", "metrics"):
        call(operation)


def _truncate_text(content):
    """The first lines of a text, or the letters that a binary file starts with."""
    if b"\0" in content:
        return re.match(rb"\w*", content)[0].decode() + "..."
    return "".join(content.decode().splitlines(keepends=True)[:MAX_LINES])


def _truncate_json(value):
    match value:
        case dict():
            # A worker's name holds its host's.
            return {name: "..." if name == "worker" else _truncate_json(each) for name, each in value.items()}
        case [dict(), *_]:
            return list(map(_truncate_json, value[:MAX_OBJECTS]))
        case list():
            return list(map(_truncate_json, value[:MAX_VALUES]))
        case float():
            return float(f"{value:.4g}")
        case bytes():
            return re.sub(r'"worker": ?"[^"]*"', '"worker":"..."', _truncate_text(value))
    return value


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as directory,
        Deployment(f"sqlite:///{directory}/tour.db", Path(directory)) as deployment,
    ):
        examples = record_examples(deployment.start_server(admin_key=ADMIN_KEY).client)
    lines = (f"{json.dumps(name)}: {json.dumps(example)}" for name, example in examples.items())
    EXAMPLES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
