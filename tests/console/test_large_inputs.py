"""The DOM size, request count and response size are bounded for large datasets and models."""

import numpy as np
from playwright.sync_api import expect

from tests.service.harness import TREE, make_regression_csv

MAX_ELEMENTS = 1200
# The prediction tab sends 8 requests, and up to 2 responses for the previous tab can arrive late.
MAX_REQUESTS_PER_TAB = 10
MAX_RESPONSE_BYTES = 500_000


def assert_within_limits(console_page):
    """Check the current element count, and the API responses received since the previous call."""
    assert console_page.count_elements() <= MAX_ELEMENTS
    assert len(console_page.api_responses) <= MAX_REQUESTS_PER_TAB, console_page.api_responses
    assert all(
        int(response.headers["content-length"]) <= MAX_RESPONSE_BYTES
        for response in console_page.api_responses
    )
    console_page.api_responses.clear()


def test_tabs_stay_within_limits_for_500_columns_and_1000_estimators(console_page, client):
    cells = np.random.default_rng(0).random((60, 500)).round(3)
    lines = [",".join([*map(str, row), "high" if row[499] > 0.5 else "low"]) for row in cells]
    dataset = client.upload("\n".join([",".join([*(f"c{index}" for index in range(500)), "y"]), *lines]))
    model = client.train(dataset, algorithm="random_forest", params={"n_estimators": 1000})["model"]

    console_page.open_route("datasets", dataset["id"])
    for _ in console_page.visit_tabs(["Columns", "Rows"]):
        assert_within_limits(console_page)
        console_page.get_field("Find columns").fill("c499")
        console_page.assert_text_visible("c499")
    console_page.open_route("train", dataset["id"])
    assert_within_limits(console_page)

    console_page.open_route("models", model)
    assert_within_limits(console_page)
    svg_paths = console_page.page.locator(".class-vote-chart path").evaluate_all(
        "paths => paths.map((path) => path.getAttribute('d'))"
    )
    assert "".join(svg_paths).count("M") == 1000
    console_page.assert_text_visible("490 other columns")
    console_page.get_field("Find columns").fill("c499")
    console_page.get_field("c499").fill("0.999")
    expect(console_page.get_region("Contributions")).to_contain_text("c499 0.999")
    console_page.select_estimator(999)
    for _ in console_page.visit_tabs():
        assert_within_limits(console_page)


def test_tabs_stay_within_limits_for_1000_boosting_rounds(console_page, client):
    params = {"n_estimators": 1000, "early_stopping_rounds": None, "max_leaves": 4}
    console_page.open_route(
        "models", client.fit(make_regression_csv(100), algorithm="gradient_boosting", params=params)
    )
    assert len(console_page.get_chart_series("Each round's step")[0]) == 1000
    console_page.select_estimator(999)
    assert_within_limits(console_page)


def test_tabs_stay_within_limits_for_a_tree_of_100000_nodes(console_page, client):
    model = client.fit(make_regression_csv(50_001), **TREE)
    console_page.open_route("models", model, "trees")
    console_page.assert_text_visible("50,001 leaves")
    for depth in (4, 8, 12):
        console_page.page.locator("button.node:has(.expand-icon)").first.click()
        console_page.assert_text_visible(f"From depth {depth}:")
        assert_within_limits(console_page)
    console_page.click_button("‹ Up")
    console_page.assert_text_visible("From depth 11:")

    console_page.open_tab("Try it")
    console_page.page.get_by_role("list", name="Path").get_by_role("button").last.click()
    console_page.assert_text_visible("From depth")
    assert_within_limits(console_page)
