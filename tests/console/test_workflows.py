"""End-to-end workflows from upload to prediction. Displayed values are compared with API responses."""

import re

import pytest
from playwright.sync_api import expect

from tests.service.harness import PENGUINS, make_unique_name

FIRST_ROW = {
    "species": "Adelie",
    "island": "Torgersen",
    "bill_length_mm": 39.1,
    "bill_depth_mm": 18.7,
    "flipper_length_mm": 181,
    "body_mass_g": 3750,
    "sex": "male",
    "year": 2007,
}


def submit_training_form(console_page, algorithm, **params):
    """Train a model, open its prediction tab and return its reference."""
    console_page.page.get_by_role("radio", name=re.compile(f"^{algorithm}")).check()
    console_page.page.get_by_text("Parameters of").click()
    for name, value in params.items():
        console_page.get_field(name).fill(value)
    console_page.click_button("Train")
    console_page.click_link("Try it")
    expect(console_page.prediction_output).to_be_visible()
    return console_page.page.get_by_role("heading", level=1).inner_text()


def assert_shows_path(console_page, client, model, index, row):
    console_page.assert_text_visible(re.compile(f"^Estimator {index} "))
    response = client.post(f"/v1/models/{model}/estimators/{index}/path", json={"rows": [row]}).json()
    steps = response["paths"][0]["trees"][0]["steps"]
    step_buttons = console_page.page.get_by_role("list", name="Path").get_by_role("button")
    expect(step_buttons).to_contain_text([step["feature"] for step in steps])
    expect(step_buttons).to_have_count(len(steps))
    step_buttons.last.click()
    expect(console_page.page.locator(".node.on-path")).to_have_count(2)
    expect(console_page.page.locator(".node.leaf.on-path")).to_have_count(1)


def test_every_tab_of_a_classifier_matches_the_api(console_page, client):
    page = console_page.page
    console_page.open_route()
    console_page.click_button("Use the penguins example")
    console_page.assert_text_visible("344 rows · 8 columns")
    expect(console_page.get_region("How it was read")).to_contain_text("comma")
    expect(page.get_by_role("img", name="Histogram of")).to_have_count(5)
    console_page.open_tab("Rows")
    console_page.click_button("Next rows")
    expect(page.get_by_role("row").nth(1)).to_contain_text("25AdelieBiscoe35.318.9187")

    console_page.open_tab("Columns")
    console_page.click_link("Predict this: species")
    model = submit_training_form(console_page, "Random forest", n_estimators="40", max_samples="1.0")
    # `max_samples` must remain a float: the integer 1 would sample one row per tree.
    assert repr(client.get(f"/v1/models/{model}").json()["params"]["max_samples"]) == "1.0"
    expect(console_page.prediction_output).to_have_text("Adelie")

    console_page.get_field("island").select_option(label="Dream")
    console_page.get_field("bill_length_mm").fill("51")
    row = FIRST_ROW | {"island": "Dream", "bill_length_mm": 51}
    [expected] = client.predict(model, [row], votes=True, contributions=True)["predictions"]
    expect(console_page.prediction_output).to_have_text("Chinstrap")
    expected_legend = [f"{label}{count}" for label, count in expected["votes"]["tally"].items()]
    expect(page.locator(".class-vote-chart .legend li")).to_have_text(expected_legend)
    svg_paths = page.locator(".class-vote-chart path").evaluate_all(
        "paths => paths.map((path) => path.getAttribute('d'))"
    )
    assert [path.count("M") for path in svg_paths] == [
        count for count in expected["votes"]["tally"].values() if count
    ]
    contribution = 100 * expected["contributions"]["features"]["bill_length_mm"][1]
    expect(console_page.get_region("Contributions").get_by_role("listitem").nth(1)).to_have_text(
        f"bill_length_mm 51+{round(contribution, 1):g}%"
    )

    vote_chart = page.get_by_role("img", name="estimators vote Chinstrap")
    box = vote_chart.bounding_box()
    vote_chart.click(position={"x": 0.9 * box["width"], "y": 0.9 * box["height"]})
    console_page.assert_text_visible("votes Chinstrap")
    assert_shows_path(
        console_page, client, model, int(console_page.get_field("Estimator").input_value()), row
    )

    expected_texts = {
        "Performance": "Confusion matrix",
        "Columns": "Measured on",
        "Trees": "leaves.",
        "Diagnostics": "What averaging removes",
        "Details": "max_samples",
    }
    for tab_name in console_page.visit_tabs(expected_texts):
        console_page.assert_text_visible(expected_texts[tab_name])
    with page.expect_download() as download:
        console_page.click_button("Download")
    assert (
        download.value.path().read_bytes() == client.get(f"/v1/models/{model}/export?format=native").content
    )


def test_every_tab_of_a_regressor_matches_the_api(console_page, client):
    page, name = console_page.page, make_unique_name()
    console_page.open_route()
    file = {"name": f"{name}.csv", "mimeType": "text/csv", "buffer": PENGUINS.read_bytes()}
    with page.expect_file_chooser() as chooser:
        console_page.click_button("Choose a file")
    chooser.value.set_files(file)
    console_page.click_link("Train a model")
    page.get_by_label("Target").select_option(label="body_mass_g")
    model = submit_training_form(console_page, "Gradient boosting", n_estimators="30", learning_rate="0.2")
    assert model == f"{name}:1"

    console_page.get_field("flipper_length_mm").fill("215")
    console_page.get_field("sex").select_option(label="(missing)")
    row = FIRST_ROW | {"flipper_length_mm": 215, "sex": None}
    [expected] = client.predict(model, [row], interval=0.9)["predictions"]
    expect(console_page.prediction_output).to_have_text(f"{expected['prediction']:.0f}")
    console_page.assert_text_visible("{:.0f} to {:.0f}".format(*expected["interval"]))
    expect(console_page.get_region("Contributions").get_by_role("listitem").last).to_contain_text(
        f"{expected['prediction']:.0f}"
    )
    console_page.click_chart_point("Each round's step", 7)
    assert_shows_path(console_page, client, model, 7, row)
    assert console_page.get_chart_series("Running total")[0][-1]["y"] == pytest.approx(expected["prediction"])

    console_page.open_tab("Performance")
    assert sum(bar["y"] for bar in console_page.get_chart_series("Histogram of errors")[0]) == pytest.approx(
        342
    )
    console_page.open_tab("Columns")
    console_page.click_button("SHAP")
    console_page.click_button("island")
    assert {bar["x"] for bar in console_page.get_chart_series("Dependence on island")[0]} == {
        "Biscoe",
        "Dream",
        "Torgersen",
    }
    assert list(console_page.visit_tabs(["Trees", "Diagnostics"]))

    client.train(name, "body_mass_g", algorithm="random_forest", params={"n_estimators": 10})
    console_page.open_tab("Versions")
    console_page.click_button(f"Make {name}:2 live")
    console_page.assert_text_visible(f"{name}:2 is now live")
    assert client.get(f"/v1/models/{name}").json()["version"] == 2

    console_page.click_link("Models")
    console_page.assert_text_visible("Some were scored on other rows")
    expect(page.get_by_text("POST")).to_have_count(0)
    console_page.click_button("Score all on the same folds")
    expect(page.get_by_text("other rows")).to_have_count(0)
    ranked_models = [item["model"] for item in client.get(f"/v1/datasets/{name}/leaderboard").json()["items"]]
    expect(console_page.get_region("Standings").get_by_role("link")).to_have_text(ranked_models)
