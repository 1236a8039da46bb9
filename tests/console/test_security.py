"""Escaping of user-provided text, the Content-Security-Policy and the vendored libraries."""

import csv
import io
import json
import re
import subprocess
import sys

import pytest
from playwright.sync_api import Error, expect

from service.console.routes import STATIC_DIRECTORY
from tests.service.postgres import find_program

NAME = "<img src=x onerror=alert(1)> & 'co' +"
COLUMN = '<script>alert("column")</script> it\'s $HOME'
CATEGORY = "<marquee>`id` \\ 'a'</marquee>"
LABEL = "<iframe src=javascript:alert(1)>"


@pytest.fixture(scope="module")
def markup_model(client):
    """Return a dataset and its training job, with HTML in every user-provided name and value."""
    text = io.StringIO()
    rows = [
        [CATEGORY, row % 7, "true", LABEL] if row % 2 == 0 else ["b", row % 5, "false", "plain"]
        for row in range(40)
    ]
    csv.writer(text).writerows([[COLUMN, "__proto__", "flag", "<u>y</u>"], *rows])
    dataset = client.upload(text.getvalue().encode(), NAME)
    fields = {"algorithm": "random_forest", "params": {"n_estimators": 8, "max_features": 1.0}}
    return dataset, client.train(dataset, "<u>y</u>", **fields)


def test_markup_appears_as_text(console_page, markup_model):
    dataset, job = markup_model
    main = console_page.page.locator("main")

    def assert_shown_as_text(*texts):
        for text in texts:
            expect(main).to_contain_text(text)
        expect(main.locator("img, script, marquee, iframe, u")).to_have_count(0)

    console_page.open_route("datasets", dataset["id"])
    for _ in console_page.visit_tabs(["Columns", "Rows"]):
        assert_shown_as_text(NAME, COLUMN, CATEGORY, LABEL)
    console_page.click_link("Train a model")
    assert_shown_as_text(NAME, COLUMN)
    for section in ("Datasets", "Jobs", "Models"):
        console_page.click_link(section)
        assert_shown_as_text(NAME)
    console_page.open_route("jobs", job["id"])
    console_page.click_link("Try it")
    console_page.select_estimator(1)
    assert_shown_as_text(NAME, COLUMN, CATEGORY, LABEL)
    for _ in console_page.visit_tabs():
        assert_shown_as_text(f"{NAME}:1", "<u>y</u>")


def test_copied_snippets_return_the_prediction(console_page, markup_model):
    find_program("curl")
    console_page.open_route("models", markup_model[1]["model"])

    def run_copied_snippet(*command):
        console_page.click_button("Copy")
        console_page.assert_text_visible("Copied")
        code = console_page.page.evaluate("navigator.clipboard.readText()")
        return subprocess.run([*command, code], capture_output=True, text=True, check=True).stdout

    response = json.loads(run_copied_snippet("sh", "-c"))
    assert (response["predictions"][0]["prediction"], response["warnings"]) == (LABEL, [])
    console_page.click_button("Python")
    assert run_copied_snippet(sys.executable, "-c") == f"{LABEL}\n"


def test_content_security_policy_blocks_markup_and_inline_scripts(console_page, client):
    console_page.expected_errors += ["Trusted", "Content Security Policy"]
    console_page.open_route()
    with pytest.raises(Error, match="TrustedHTML"):
        console_page.page.evaluate("document.body.innerHTML = '<b>bold</b>'")
    for path in ("/", "/docs", "/console/index.html"):
        policy = client.get(path).headers["content-security-policy"]
        assert policy.startswith("default-src 'none'; script-src 'self'; style-src 'self';")
        assert "unsafe" not in policy


def test_api_reference_works_without_external_requests(console_page):
    console_page.page.goto(f"{console_page.origin}/docs")
    console_page.page.locator("[data-path='/health/live']").click()
    # Select by CSS class, because a query by role takes seconds in a document of this size.
    console_page.page.locator("button.try-out__btn").click()
    console_page.page.locator("button.execute").click()
    expect(console_page.page.locator(".live-responses-table")).to_contain_text('"status": "live"')


def test_each_vendored_library_is_listed_and_has_its_license():
    vendor_directory = STATIC_DIRECTORY / "vendor"
    listed_libraries = re.findall(r"^\| `(.+?)`", (vendor_directory / "README.md").read_text(), re.MULTILINE)
    assert {path.name for path in vendor_directory.iterdir()} == {"README.md", *listed_libraries}
    assert {license_file.parent.name for license_file in vendor_directory.glob("*/LICENSE*")} == set(
        listed_libraries
    )
