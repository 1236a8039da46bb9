"""The loss and the learner of the architecture page, added to a copy of the engine as that page says."""

import re
import shutil
import subprocess
import sys

from tests.docs.pages import DOCS, parse_code_blocks
from tests.service.harness import ROOT

# For each registry: an import, and the line that a new entry goes after.
ENTRIES = {
    "engine/losses/registry.py": (
        "from engine.losses.expectile import Expectile",
        '"squared_error": SquaredError,',
        '"expectile": Expectile,',
    ),
    "engine/learners/registry.py": (
        "from engine.learners import random_tree",
        "decision_tree.LEARNER,",
        "random_tree.LEARNER,",
    ),
}
TRAINING = """
from tests.engine.learners.training import fit_ensemble, make_mixed_data, predict_targets

def test_expectile_boosting_overestimates():
    data = make_mixed_data("regression")
    model = fit_ensemble(data, "gradient_boosting", {"loss": "expectile", "n_estimators": 10, "max_leaves": 4})
    assert (predict_targets(model, data.values) > data.target).mean() > 0.6
"""
SUITES = ["tests/engine/losses/test_losses.py", "tests/engine/learners/test_contract.py", "test_training.py"]


def test_a_new_loss_and_learner_are_enrolled_and_pass(tmp_path):
    shutil.copytree(ROOT / "engine", tmp_path / "engine")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    for name in ("service", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    for block in parse_code_blocks(DOCS / "architecture.md"):
        (tmp_path / re.match("# (.*)", block.text)[1]).write_text(block.text)
    for name, (new_import, previous_line, entry) in ENTRIES.items():
        source = (ROOT / name).read_text().replace(previous_line, previous_line + entry)
        (tmp_path / name).write_text(f"{new_import}\n{source}")
    (tmp_path / "test_training.py").write_text(TRAINING)

    command = [sys.executable, "-m", "pytest", "-v", "--disable-plugin-autoload", "--noconftest", *SUITES]
    command += ["-k", "expectile or random_tree"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr
    for test in ("numerical_ones[expectile-0]", "votes_add_up[regression-random_tree]", "overestimates"):
        assert f"{test} PASSED" in result.stdout
