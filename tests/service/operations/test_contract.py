"""Generated requests, good and bad, against the OpenAPI document."""

import os
import subprocess
import sys

from tests.service.harness import PENGUINS

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Real names, so that requests get past the look-ups. No reply is held for a job.
CONFIG = """
[parameters]
"path.ref" = "penguins:1"
"path.name" = "penguins"
"path.index" = 0
"query.wait" = 0
"""


def test_no_request_gets_a_500_or_a_response_outside_the_schema(deployment, tmp_path):
    server = deployment.start_server()
    dataset = server.client.upload(PENGUINS, "penguins")
    server.client.train(dataset, "species", algorithm="random_forest", params={"n_estimators": 3})
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    options = {
        "--checks": CHECKS,
        "--phases": "examples,fuzzing",
        "--max-examples": os.environ.get("CONTRACT_EXAMPLES", "10"),
        "--seed": "0",
        # A stream lasts as long as its job.
        "--exclude-path-regex": "/events$",
        "--suppress-health-check": "all",
    }
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [f"{name}={value}" for name, value in options.items()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    assert "passed" in result.stdout
