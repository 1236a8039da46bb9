"""Progress reporting for uploads and jobs."""

from playwright.sync_api import expect

from tests.service.harness import ENDLESS, make_regression_csv, wait_until

DROP_FILE_SCRIPT = """(zone, text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "dropped.csv"));
    zone.dispatchEvent(new DragEvent("drop", { dataTransfer, cancelable: true }));
}"""


def test_upload_shows_progress_and_can_be_canceled(console_page):
    console_page.open_route()
    with console_page.emulate_network(uploadThroughput=10_000):
        console_page.page.locator(".drop-zone").evaluate(DROP_FILE_SCRIPT, make_regression_csv(30_000))
        progress_bar = console_page.page.get_by_role("progressbar", name="Upload")
        wait_until(lambda: 0 < progress_bar.evaluate("bar => bar.value") < 1)
        console_page.click_button("Cancel")
    console_page.assert_text_visible("Drop a file here")


def test_incorrectly_parsed_file_can_be_uploaded_again_with_options(console_page):
    console_page.open_route()
    console_page.page.locator(".drop-zone").evaluate(
        DROP_FILE_SCRIPT, "\n".join(map(str, ["age", *range(20, 60), "refused"]))
    )
    expect(console_page.page.get_by_role("note", name="Warnings")).to_contain_text("'refused'")
    console_page.click_link("Read it another way")
    console_page.get_field("missing").fill("refused")
    console_page.get_field("missing").press("Enter")
    console_page.click_button("Send dropped.csv again")
    console_page.assert_text_visible("1 missing")
    expect(console_page.page.get_by_role("note")).to_have_count(0)


def test_running_job_updates_its_learning_curve_and_can_be_canceled(console_page, client):
    job = client.start_job(client.upload(make_regression_csv(20_000)), **ENDLESS)
    try:
        console_page.open_route("jobs", job["id"])
        last_round = console_page.get_chart_series("Learning curve")[0][-1]["x"]
        wait_until(lambda: console_page.get_chart_series("Learning curve")[0][-1]["x"] > last_round)
        assert 0 < console_page.page.get_by_role("progressbar").evaluate("bar => bar.value") < 1
        console_page.click_button("Cancel")
        console_page.assert_text_visible("It was cancelled")
        assert client.get_job(job)["status"] == "cancelled"
    finally:
        client.cancel(job)


def test_hyperparameter_search_shows_its_trials(console_page, client):
    dataset = client.upload(make_regression_csv(200))
    console_page.open_route("train", dataset["id"])
    console_page.page.get_by_label("Target").select_option(label="y")
    console_page.page.get_by_role("radio", name="Decision tree").check()
    console_page.page.get_by_text("Search for better parameters").click()
    console_page.page.get_by_role("checkbox").check()
    console_page.get_field("grid").fill('{"max_depth": [1, 3, 30]}')
    console_page.click_button("Train")
    expect(console_page.get_region("Trials").get_by_role("row")).to_have_count(4)

    console_page.click_link("Try it")
    console_page.open_tab("Tuning")
    model = console_page.page.get_by_role("heading", level=1).inner_text()
    best_trial_cells = console_page.get_region("Trials").get_by_role("row").nth(1).get_by_role("cell")
    expect(best_trial_cells.first).to_contain_text("best")
    expect(best_trial_cells.last).to_have_text(
        str(client.get(f"/v1/models/{model}").json()["params"]["max_depth"])
    )
    trials = client.get(f"/v1/models/{model}/trials").json()["items"]
    scores = {trial["number"]: trial["score"] for trial in trials if trial["status"] == "succeeded"}
    assert {point["x"]: point["y"] for point in console_page.get_chart_series("Score by trial")[0]} == scores

    client.train(dataset, algorithm="decision_tree")
    console_page.open_route("datasets", dataset["id"], "leaderboard")
    console_page.click_button("Score all on the same folds")
    expect(console_page.page.get_by_role("note")).to_contain_text(f"optimistic: '{model}'")
