"""The README's three calls, on the checkout and on installations outside it."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path

import pytest

from tests.service.harness import PENGUINS, ROOT, Server
from tests.service.postgres import find_program

pytestmark = pytest.mark.own_database

PACKAGED = ["pyproject.toml", "README.md", ".gitignore", "engine", "service", "migrations", "examples"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--disable-pip-version-check"]


def run(*command, cwd=ROOT):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def make_the_three_calls(server):
    find_program("curl")
    [block] = re.findall(r"```sh\n(curl -F.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    calls = block.replace("localhost:8000", server.url).split("\n\n")
    dataset, job, reply = (json.loads(run("sh", "-c", call)) for call in calls)
    assert (dataset["n_rows"], job["model"], reply["model"]) == (344, "penguins:1", "penguins:1")
    [row] = reply["predictions"]
    assert row["prediction"] == "Chinstrap"
    share = sum(vote["weight"] * vote["value"][1] for vote in row["votes"]["estimators"])
    assert share == pytest.approx(row["probabilities"]["Chinstrap"], abs=1e-9)


def pytest_generate_tests(metafunc):
    metafunc.parametrize(
        "source", ["installed"] if metafunc.config.option.installed_command else ["wheel", "git"]
    )


def install_treevote(source, tmp_path):
    """Return the `treevote` command of a new environment, installed from a wheel or a git URL."""
    copy, environment = tmp_path / "copy", tmp_path / "environment"
    copy.mkdir()
    for name in PACKAGED:
        copier = partial(shutil.copytree, symlinks=True) if (ROOT / name).is_dir() else shutil.copy
        copier(ROOT / name, copy / name)
    pip = [sys.executable, "-m", "pip"]
    if source == "git":
        git = [find_program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
            run(*git, *arguments, cwd=copy)
        requirement = f"git+{copy.as_uri()}"
    else:
        run(*pip, "wheel", *OFFLINE, "--wheel-dir", tmp_path, copy)
        [requirement] = tmp_path.glob("treevote-*.whl")
    venv.create(environment, symlinks=True)
    # The dependencies are borrowed. A path file does not follow others, so an editable checkout stays unseen.
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    run(
        *pip,
        "--python",
        environment / "bin" / "python",
        "install",
        "--ignore-installed",
        *OFFLINE,
        requirement,
    )
    shutil.rmtree(copy)
    return environment / "bin" / "treevote"


def test_an_installation_runs_the_readme(deployment, tmp_path, source, pytestconfig):
    class Installed(Server):
        command = (pytestconfig.option.installed_command or install_treevote(source, tmp_path),)
        directory = tmp_path

    server = deployment.launch(Installed).wait_until_ready()
    make_the_three_calls(server)
    assert server.client.get("/console/penguins.csv").content == PENGUINS.read_bytes()
    static = ROOT / "service" / "console" / "static"
    for file in filter(Path.is_file, static.rglob("*")):
        assert server.client.get(f"/console/{file.relative_to(static)}").content == file.read_bytes(), file
