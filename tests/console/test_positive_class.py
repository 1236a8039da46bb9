"""A binary classifier whose positive class is the first of its classes."""

from playwright.sync_api import expect

from tests.service.harness import make_unique_name


def test_model_tabs_show_the_positive_class_and_the_threshold(console_page, client, penguins):
    fields = {"algorithm": "random_forest", "params": {"n_estimators": 20}, "name": make_unique_name()}
    console_page.open_route(
        "models", client.train(penguins, "sex", positive_class="female", threshold=0.15, **fields)["model"]
    )
    console_page.assert_text_visible("female is predicted from a probability of 15")
    console_page.assert_text_visible("the threshold applies to the model's probability")
    console_page.open_tab("Performance")
    console_page.assert_text_visible("Precision, recall and F1 are those of female.")
    expect(console_page.get_region("ROC curve")).to_contain_text("For female.")
    expect(console_page.get_region("By threshold")).to_contain_text("If female were")
    console_page.open_tab("Details")
    expect(console_page.get_region("This version")).to_contain_text("Positive classfemale")
