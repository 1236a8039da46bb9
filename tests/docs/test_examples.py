"""The examples of the manual and of the API reference, on a real server."""

import json
import os
import subprocess

import pytest

from service.api.openapi import EXAMPLES
from tests.docs.pages import PAGES, README, parse_code_blocks
from tests.docs.replies import matches_documented, parse_documented_json
from tests.docs.tour import ADMIN_KEY, record_examples
from tests.service.harness import ROOT, TIMEOUT_SECONDS, Deployment, make_unique_name
from tests.service.postgres import find_program

ADDRESS = "localhost:8000"
# Any refusal ends the script, and each reply has a line of its own.
STRICT_SHELL = 'set -e; curl() { command curl --silent --show-error --fail-with-body "$@"; echo; }\n'


def list_runnable_blocks(page):
    """Other commands install, start or measure the service. A program named for its file is a recipe."""
    return [
        block
        for block in parse_code_blocks(page)
        if block.language == "json"
        or (block.language == "sh" and ADDRESS in block.text)
        or (block.language == "python" and not block.text.startswith("# engine/"))
    ]


class DocumentationRunner:
    """Goes through a page from the top, in a directory that has the checkout's examples."""

    def __init__(self, server, directory):
        self.server, self.directory, self.variables = server, directory, {}
        (directory / "examples").symlink_to(ROOT / "examples")

    def substitute_address(self, block):
        # A busy machine may need longer than a reader would wait.
        text = block.text.replace("wait=60'", f"wait={TIMEOUT_SECONDS}'")
        return text.replace(ADDRESS, f"127.0.0.1:{self.server.port}")

    def sh(self, block):
        find_program("curl")
        command, environment = (
            ["sh", "-c", STRICT_SHELL + self.substitute_address(block)],
            {"PATH": os.environ["PATH"], "TREEVOTE_ADMIN_KEY": ADMIN_KEY},
        )
        result = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, block.text + result.stdout + result.stderr
        replies = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
        for job in (reply for reply in replies if "progress" in reply):
            assert job["status"] == "succeeded", job
        if block.output and block.output.language == "json":
            assert matches_documented(parse_documented_json(block.output.text), replies[-1]), json.dumps(
                replies[-1]
            )[:3000]
        elif block.output:
            assert result.stdout.strip() == block.output.text.strip()

    def python(self, block, capsys):
        exec(self.substitute_address(block), self.variables)
        assert capsys.readouterr().out == (block.output.text if block.output else "")

    def job(self, block):
        fields = json.loads(block.text)
        job = self.server.client.train("penguins", "species", name=make_unique_name(), **fields)
        assert job["algorithm"] == fields.get("algorithm", "auto")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """With the README's calls made, which every page goes on from."""
    directory = tmp_path_factory.mktemp("manual")
    with Deployment(f"sqlite:///{directory / 'treevote.db'}", directory) as deployment:
        server = deployment.start_server()
        [calls] = list_runnable_blocks(README)
        assert calls.output
        DocumentationRunner(server, directory).sh(calls)
        yield server


@pytest.fixture(scope="module")
def keyed_server(server, tmp_path_factory):
    """A replica of `server` with an admin key, without which no key can be issued."""
    with Deployment(server.database_url, tmp_path_factory.mktemp("keyed")) as deployment:
        yield deployment.start_server(training_workers=0, admin_key=ADMIN_KEY)


@pytest.mark.parametrize("page", [*filter(list_runnable_blocks, PAGES[1:])], ids=lambda page: page.stem)
def test_page_examples_give_the_documented_output(request, page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    needs_key = any("$TREEVOTE_ADMIN_KEY" in block.text for block in list_runnable_blocks(page))
    reader = DocumentationRunner(request.getfixturevalue("keyed_server" if needs_key else "server"), tmp_path)
    for block in list_runnable_blocks(page):
        if block.language == "sh":
            reader.sh(block)
        elif block.language == "python":
            reader.python(block, capsys)
        else:
            reader.job(block)


def test_the_api_references_examples_are_real_calls(tmp_path):
    def outline(example):
        """What is the same in every run: the request but for its ids, and the reply's fields."""
        parameters = {name: name.endswith("_id") or value for name, value in example["parameters"].items()}
        replies = example.get("reply", {}).items()
        fields = {kind: sorted(reply) if isinstance(reply, dict) else None for kind, reply in replies}
        return parameters, example.get("request"), fields

    # On an empty database, since the pages reuse some of its names.
    with Deployment(f"sqlite:///{tmp_path / 'treevote.db'}", tmp_path) as deployment:
        fresh = record_examples(deployment.start_server(admin_key=ADMIN_KEY).client)
    recorded = json.loads(EXAMPLES.read_text())
    assert {name: outline(each) for name, each in recorded.items()} == {
        name: outline(each) for name, each in fresh.items()
    }, "Record them again: python -m tests.docs.tour"


@pytest.mark.parametrize(
    ("shown", "is_true"),
    [
        ('{"id": "job_...", "scores": [0.13, ...], ...}', True),
        ('{"id": "ds_...", ...}', False),
        ('{"id": "job_1"}', False),
        ('{"name": null, ...}', False),
        ('{"scores": [0.12, ...], ...}', False),
        ('{"scores": [0.13], ...}', False),
        ('{"scores": [0.13, 2, 3, ...], ...}', False),
    ],
)
def test_documented_response_must_match_the_actual_one(shown, is_true):
    assert (
        matches_documented(parse_documented_json(shown), {"id": "job_1", "scores": [0.126, 2], "error": None})
        == is_true
    )
