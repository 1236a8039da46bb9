"""The manual's links, tables and specifications, against the tree and the code."""

import re

import pytest

import service.api.app  # noqa: F401  (defines every group of settings)
from engine.errors import InvalidParameterError
from engine.learners.boosting.params import BoostingParams
from engine.learners.registry import LEARNERS, resolve
from engine.losses.registry import LOSSES
from engine.model.bag import Bagging
from engine.model.schema import Column, Schema
from service.core.settings import EnvironmentSettings
from tests.docs.pages import DOCS, PAGES, README, get_prose, parse_code_blocks, parse_table_rows
from tests.service.harness import ROOT

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

# `serve` hands these to its own processes.
INTERNAL_SETTINGS = {"server_id", "own_workers"}
UNITS = {"": 1, " MiB": 2**20, " GiB": 2**30}


def list_links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", get_prose(page)) if "://" not in link]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", get_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@every_page
def test_links_resolve(page):
    for link in list_links(page):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or list_anchors(target).count(anchor) == 1, link


@every_page
def test_files_named_in_a_page_exist(page):
    named = re.findall(r"`((?:engine|service|tests|deploy|benchmarks)/[\w./]*)`", get_prose(page))
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_every_page():
    listed = [re.search(r"\((.*)\)", row[0])[1] for row in parse_table_rows(README, "Page")]
    assert sorted(ROOT / link for link in listed) == PAGES[1:]


def test_every_algorithm_and_loss_is_described():
    for heading, names in (("`algorithm`", LEARNERS), ("`loss`", LOSSES)):
        cells = " ".join(row[0] for row in parse_table_rows(DOCS / "methods.md", heading))
        assert set(names) <= set(re.findall(r"\w+", cells))


def test_every_setting_is_documented_once_with_its_default():
    fields = {
        name.upper(): field
        for group in EnvironmentSettings.__subclasses__()
        for name, field in group.model_fields.items()
        if name not in INTERNAL_SETTINGS
    }
    rows = [row for page in PAGES for row in parse_table_rows(page, "Setting")]
    # The engine reads the kernel cache's variable itself.
    assert sorted(row[0] for row in rows) == sorted([*fields, "KERNEL_CACHE"])
    for name, shown, _ in rows:
        if name in fields and isinstance(fields[name].default, int | float):
            digits, unit = re.fullmatch(r"([\d,]+)(.*)", shown).groups()
            assert int(digits.replace(",", "")) * UNITS[unit] == fields[name].default, name


def test_other_libraries_parameter_names_suggest_the_equivalent():
    schema, rows = (
        Schema((Column("x"),), "y", "regression"),
        parse_table_rows(DOCS / "moving-in.md", "Treevote"),
    )
    assert len(rows) > 20
    for ours, *theirs, _ in rows:
        for name in filter(None, theirs):
            if name in BoostingParams.model_fields:
                assert name == ours
            else:
                with pytest.raises(InvalidParameterError, match=rf"Here it is .*\b{ours}\b"):
                    resolve("gradient_boosting", {name: 1}, schema, 100)


@pytest.mark.parametrize(("n_drawn", "bootstrap"), [(50, True), (20, True), (20, False), (50, False)])
def test_bags_are_drawn_as_the_model_format_says(n_drawn, bootstrap):
    [program] = [block for block in parse_code_blocks(DOCS / "model-format.md") if block.language == "python"]
    exec(program.text, specified := {})
    bagging = Bagging(50, n_drawn, bootstrap, 2**63 - 25)
    for estimator in (0, 7):
        assert specified["counts"](bagging, estimator) == bagging.compute_counts(estimator).tolist()
