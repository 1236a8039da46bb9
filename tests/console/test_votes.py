"""The vote visualization of each type of ensemble."""

from dataclasses import replace

import pytest
from playwright.sync_api import expect

from tests.console.test_workflows import FIRST_ROW
from tests.service.harness import make_regression_csv, make_unique_name
from tests.service.predictions.support import import_model, make_constant_model

FOREST = {"algorithm": "random_forest", "params": {"n_estimators": 6}}
BOOSTING = {"algorithm": "gradient_boosting", "params": {"n_estimators": 6}}


@pytest.fixture
def open_new_model(console_page, client, penguins):
    """Return a function that trains a model, opens its page and returns its prediction for FIRST_ROW."""

    def train_and_open(target, **fields):
        model = client.train(
            penguins, target, name=make_unique_name(), validation={"method": "none"}, **fields
        )["model"]
        console_page.open_route("models", model)
        return client.predict(model, [FIRST_ROW], votes=True)["predictions"][0]

    return train_and_open


@pytest.mark.parametrize(
    ("target", "learner_config"),
    [
        ("sex", BOOSTING),
        ("species", BOOSTING),
        ("species", {"algorithm": "adaboost", "params": {"n_estimators": 6}}),
    ],
)
def test_cumulative_score_chart_ends_at_the_probabilities(
    console_page, open_new_model, target, learner_config
):
    expected = open_new_model(target, **learner_config)
    final_values = [line[-1]["y"] for line in console_page.get_chart_series("Running total")]
    assert final_values == pytest.approx(list(expected["probabilities"].values()))
    percentage = 100 * expected["probabilities"][expected["prediction"]]
    expect(console_page.get_region("Contributions").get_by_role("listitem").last).to_contain_text(
        f"This row {round(percentage, 1):g}%"
    )


def test_regression_forest_shows_a_dot_for_each_vote(console_page, open_new_model):
    expected = open_new_model("body_mass_g", **FOREST)
    console_page.click_chart_point("6 estimators answer", 4)
    console_page.assert_text_visible(f"Estimator 4 answers {expected['votes']['estimators'][4]['vote']:.0f}")


@pytest.mark.parametrize("final_estimator", [{"algorithm": "linear"}, BOOSTING])
def test_stacking_member_can_be_opened_down_to_a_tree_path(console_page, open_new_model, final_estimator):
    params = {"estimators": [FOREST, {"algorithm": "linear"}], "final_estimator": final_estimator, "folds": 2}
    open_new_model("species", algorithm="stacking", params=params)
    console_page.page.get_by_role("button", name="linear").click()
    console_page.assert_text_visible("not a tree")
    console_page.page.get_by_role("button", name="random_forest").click()
    console_page.page.get_by_role("img", name="of 6 estimators vote").click()
    expect(console_page.page.get_by_role("list", name="Path")).to_contain_text("Adelie")
    console_page.open_tab("Trees")
    expect(console_page.page.locator(".tree")).to_be_visible()


def test_bagged_members_each_show_their_own_trees(console_page, open_new_model):
    expected = open_new_model(
        "bill_depth_mm", algorithm="bagging", params={"n_estimators": 3, "estimator": FOREST}
    )
    console_page.page.get_by_role("button", name="random_forest 1").click()
    console_page.select_estimator(2)
    vote = expected["votes"]["estimators"][1]["votes"]["estimators"][2]["vote"]
    expect(console_page.page.locator(".path .path-leaf b")).to_have_text(f"{vote:.4g}")


def test_auto_shows_its_members_and_a_vote_inside_one(console_page, client):
    console_page.open_route("train", client.upload(make_regression_csv(60))["id"])
    console_page.page.get_by_label("Target").select_option(label="y")
    console_page.click_button("Train")
    console_page.click_link("Try it")
    console_page.assert_text_visible("of the say")
    model = console_page.page.get_by_role("heading", level=1).inner_text()
    members = client.get(f"/v1/models/{model}").json()["members"]
    member_names = console_page.page.locator(".member-name b").all_inner_texts()
    assert sorted(member_names) == sorted(member["name"] for member in members if member["kept"])
    expect(console_page.get_region("Contributions").locator(".value").last).to_have_text(
        console_page.prediction_output.inner_text()
    )
    console_page.page.get_by_role("button", name="fold 2").click()
    console_page.select_estimator(1)

    console_page.open_tab("Performance")
    [curve] = console_page.get_chart_series("Learning curve")
    learning_curve = client.get(f"/v1/models/{model}/curves").json()["learning_curve"]
    assert [point["y"] for point in curve] == [point["validation_loss"] for point in learning_curve]
    assert list(console_page.visit_tabs(["Columns", "Trees", "Members"]))
    assert console_page.get_region("Methods tried").locator("b").count() == len(members)
    expect(console_page.page.get_by_text("holds training rows")).to_have_count(0)
    console_page.open_tab("Details")
    console_page.page.get_by_text("estimators · linear").click()
    console_page.assert_text_visible("reg_lambda")


def test_contributions_add_up_to_the_scaled_prediction(console_page, client):
    model = make_constant_model(10)
    console_page.open_route(
        "models", import_model(client, replace(model, ensemble=replace(model.ensemble, scale=1.5)))
    )
    expect(console_page.prediction_output).to_have_text("15")
    expect(console_page.get_region("Contributions").locator(".value")).to_have_text(["15", "+0", "15"])
    console_page.assert_text_visible("The steps add up to the predicted ")


def test_numeric_class_labels_keep_their_probabilities(console_page, client):
    table = "x,y / 1,10.0 / 1,10.0 / 1,10.0 / 1,-2.5 / 9,-2.5 / 9,3.0"
    console_page.open_route("models", client.fit(table, algorithm="decision_tree", task="classification"))
    expect(console_page.get_region("The answer").get_by_role("listitem")).to_have_text(
        ["-2.525%", "30%", "1075%"]
    )


def test_classes_beyond_the_palette_are_counted_together(console_page, client):
    table = "\n".join(["x,y", *(f"{row % 2},class {row % 9}" for row in range(45))])
    model = client.train(client.upload(table), algorithm="bagging", params={"n_estimators": 60})["model"]
    console_page.open_route("models", model)
    legend = console_page.page.locator(".class-vote-chart .legend li")
    expect(legend).to_have_count(8)
    expect(legend.last).to_contain_text("Other classes")
    assert sum(map(int, legend.locator("b").all_inner_texts())) == 60
    console_page.open_tab("Performance")
    expect(console_page.get_region("Counts").get_by_role("columnheader")).to_have_text(list("ABCDEFGHI"))


def test_imported_model_starts_with_an_empty_row_and_prompts_for_a_dataset(
    console_page, client, penguins, forest
):
    file = client.get(f"/v1/models/{forest['model']}/export?format=native").content
    console_page.open_route(
        "models",
        client.post("/v1/models/import", params={"name": make_unique_name()}, content=file).json()["model"],
    )
    console_page.assert_text_visible("There is no dataset to take a row from")
    expect(console_page.prediction_output).to_be_visible()
    for tab_name, button_name, expected_text in [
        ("Performance", "Score", "Confusion matrix"),
        ("Columns", "Use these rows", "Measured on"),
    ]:
        console_page.open_tab(tab_name)
        console_page.page.get_by_role("combobox", name="Dataset").select_option(label=penguins["name"])
        expect(console_page.page.get_by_role("combobox", name="Its target")).to_contain_text("species")
        console_page.click_button(button_name)
        console_page.assert_text_visible(expected_text)
