"""A kernel's cache key must change with every module that it can call."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from engine.kernels import cache

IMPORT_FORMS = [
    "from engine.package.callee_64 import function",
    "from engine.package import callee_64",
    "from engine.package import (\n    callee_64 as alias,\n)",
    "import engine.package.callee_64",
    "from .package import callee_64",
    "from .package.callee_64 import function",
    "def load():\n    from engine.package import callee_64",
    "from engine import intermediate",
]


@pytest.mark.parametrize("statement", IMPORT_FORMS)
def test_digest_changes_when_an_imported_module_is_edited(tmp_path, monkeypatch, statement):
    def compute_digest(directory, callee_source):
        root = tmp_path / directory
        (root / "engine" / "package").mkdir(parents=True)
        (root / "engine" / "package" / "callee_64.py").write_text(callee_source)
        (root / "engine" / "intermediate.py").write_text(IMPORT_FORMS[0])
        (root / "engine" / "unrelated.py").write_text(f"name = {directory!r}")
        (root / "engine" / "caller.py").write_text(statement)
        monkeypatch.setattr(cache, "ROOT", root)
        return cache._compute_digest(root / "engine" / "caller.py")

    assert (
        compute_digest("first", "x = 1") == compute_digest("copy", "x = 1") != compute_digest("edit", "x = 2")
    )


def test_locator_reuses_a_kernel_until_its_callee_is_edited(tmp_path):
    package = tmp_path / "engine"
    shutil.copytree(Path(cache.__file__).parent, package / "kernels")
    (package / "__init__.py").touch()
    header = "from engine.kernels.jit import kernel\n"
    (package / "caller.py").write_text(
        f"{header}from engine.callee import g\n@kernel\ndef f():\n    return g()\n"
    )

    def run_caller(value):
        (package / "callee.py").write_text(f"{header}@kernel\ndef g():\n    return {value}\n")
        program = "from engine.caller import f; print(f(), len(f.stats.cache_hits))"
        environment = os.environ | {"TREEVOTE_KERNEL_CACHE": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", program], cwd=tmp_path, env=environment
        ).split()

    assert [run_caller(1), run_caller(1), run_caller(2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]
