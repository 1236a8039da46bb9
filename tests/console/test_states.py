"""The API key prompt, and the empty, loading and error states."""

import pytest
from playwright.sync_api import expect

from tests.console.console_page import TIMEOUT_MILLISECONDS, ConsolePage
from tests.service.harness import TREE, make_unique_name

ADMIN_KEY = "an-admin-key-for-the-console-tests"


@pytest.fixture(scope="module")
def protected_server(browser, deployment_factory):
    """An empty server that requires an API key."""
    with deployment_factory("sqlite") as deployment:
        yield deployment.start_server(training_workers=0, admin_key=ADMIN_KEY)


@pytest.fixture
def anonymous_page(page, protected_server):
    with ConsolePage(page, protected_server.url) as console_page:
        yield console_page


def enter_key(console_page, key):
    expect(console_page.get_field("API key")).to_be_focused()
    console_page.get_field("API key").fill(key)
    console_page.get_field("API key").press("Enter")


def test_console_prompts_for_a_key_and_empty_pages_link_to_the_next_step(anonymous_page, protected_server):
    console_page = anonymous_page
    console_page.expected_errors += [401, 403]
    keys_by_scope = {
        scope: protected_server.client.post("/v1/keys", json={"name": scope, "scope": scope}).json()
        for scope in ("predict", "train")
    }
    console_page.open_route("models")
    enter_key(console_page, "wrong")
    console_page.assert_text_visible("This key is wrong")
    enter_key(console_page, keys_by_scope["predict"]["key"])
    console_page.assert_text_visible("needs a key of scope 'train'")
    enter_key(console_page, keys_by_scope["train"]["key"])
    console_page.assert_text_visible("No models yet")

    console_page.page.reload()
    console_page.click_link("Jobs")
    console_page.assert_text_visible("No jobs yet")
    console_page.click_link("Train a model")
    console_page.click_link("Upload a dataset")
    console_page.assert_text_visible("There are none yet")
    console_page.click_button("Use the penguins example")
    console_page.click_link("Predict this: species")
    console_page.click_button("Train")
    console_page.assert_text_visible("Waiting for a worker")
    assert not any(keys_by_scope["train"]["key"] in url for url in console_page.request_urls)

    protected_server.client.delete(f"/v1/keys/{keys_by_scope['train']['id']}")
    console_page.click_link("Models")
    console_page.assert_text_visible("This service needs a key")


def test_deleted_resource_links_back_to_its_list(console_page):
    console_page.expected_errors.append(404)
    for section in ("datasets", "jobs", "models"):
        console_page.open_route(section, "gone")
        expect(console_page.page.get_by_role("alert").get_by_role("link")).to_have_text(f"See all {section}")


def test_failed_request_can_be_retried(console_page, forest):
    console_page.expected_errors.append("ERR_INTERNET_DISCONNECTED")
    console_page.open_route()
    with console_page.emulate_network(offline=True):
        console_page.click_link("Jobs")
        console_page.assert_text_visible("Check that it is running")
    console_page.click_button("Try again")
    expect(console_page.get_region("All jobs")).to_contain_text("succeeded")


def test_slow_response_shows_a_loading_state(console_page):
    console_page.open_route()
    with console_page.emulate_network(latency=10 * TIMEOUT_MILLISECONDS):
        console_page.click_link("Jobs")
        expect(console_page.page.get_by_role("status")).to_have_text("Loading…")


def test_failed_job_shows_its_error(console_page, client):
    model = client.fit("x,y / 1,1 / 2,2", **TREE)
    body = {"dataset": client.upload("x,b / 1,2 / red,3 / blue,4")["id"]}
    job = client.post(f"/v1/models/{model}/scorings", json=body).json()
    console_page.open_route("jobs", job["id"])
    expect(console_page.get_region("It failed").get_by_role("alert")).to_contain_text("'red'")


def test_version_with_other_columns_is_made_live_after_confirmation(console_page, client):
    console_page.expected_errors.append(409)
    name = make_unique_name()
    client.fit("x,y / 1,1 / 2,2", name=name, **TREE)
    job = client.train(client.upload("z,y / 1,1 / 2,2"), name=name, **TREE)
    console_page.open_route("jobs", job["id"])
    console_page.assert_text_visible("It is not live")
    expect(console_page.page.get_by_text("PUT /v1")).to_have_count(0)
    console_page.click_link("Compare versions")
    console_page.click_button(f"Make {name}:2 live")
    console_page.click_button("Make it live anyway")
    console_page.assert_text_visible(f"{name}:2 is now live")


def test_validation_error_is_shown_in_its_form(console_page, forest, penguins):
    console_page.expected_errors.append(422)
    console_page.open_route("models", forest["model"])
    console_page.get_field("year").fill("soon")
    expect(console_page.page.get_by_role("alert")).to_contain_text("year")
    console_page.click_button("Undo edits")
    expect(console_page.get_field("year")).to_have_value("2007")
    expect(console_page.page.get_by_role("alert")).to_have_count(0)

    console_page.open_route("train", penguins["id"])
    console_page.page.get_by_label("Target").select_option(label="year")
    console_page.page.get_by_role("radio", name="Decision tree").check()
    console_page.click_button("Train")
    expect(console_page.page.get_by_role("alert")).to_contain_text("task")
    console_page.click_button("As classes")
    # A model of another target already has the dataset's name, so the target is appended.
    console_page.assert_text_visible(f"{penguins['name']}-year:1 is ready")
    console_page.assert_text_visible("classification of year")
