"""The page object for the console. It also records the browser's requests and errors."""

from contextlib import contextmanager
from urllib.parse import quote

from playwright.sync_api import expect

TIMEOUT_MILLISECONDS = 40_000
NOT_FOUND_TEXT = "There is no such page"
MODEL_TABS = ("Try it", "Performance", "Columns", "Trees", "Diagnostics", "Versions", "Details")


class ConsolePage:
    """On exit, asserts that every request went to `origin` and every error is in `expected_errors`."""

    def __init__(self, page, origin):
        self.page, self.origin = page, origin
        self.errors, self.request_urls, self.api_responses = [], [], []
        # Chromium logs every failed request as an error. Tests add the status codes or substrings to allow.
        self.expected_errors = []
        self._listeners = {
            "console": lambda message: message.type == "error" and self.errors.append(message.text),
            "pageerror": lambda error: self.errors.append(error.stack or error.message),
            "request": lambda request: self.request_urls.append(request.url),
            "response": lambda response: (
                response.url.startswith(f"{origin}/v1/") and self.api_responses.append(response)
            ),
        }

    def __enter__(self):
        self.page.set_default_timeout(TIMEOUT_MILLISECONDS)
        self.set_display("light", 1280)
        for event, listener in self._listeners.items():
            self.page.on(event, listener)
        return self

    def __exit__(self, *_):
        self._unmount_page()
        for event, listener in self._listeners.items():
            self.page.remove_listener(event, listener)
        assert [
            url for url in self.request_urls if not url.removeprefix("blob:").startswith(self.origin)
        ] == []
        assert [
            text
            for text in self.errors
            if not any(str(expected) in text for expected in self.expected_errors)
        ] == []

    def set_display(self, color_scheme, width):
        self.page.emulate_media(color_scheme=color_scheme)
        self.page.set_viewport_size({"width": width, "height": 740})

    @contextmanager
    def emulate_network(self, **conditions):
        defaults = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
        session = self.page.context.new_cdp_session(self.page)
        session.send("Network.emulateNetworkConditions", defaults | conditions)
        try:
            yield
        finally:
            session.send("Network.emulateNetworkConditions", defaults)

    def open_route(self, *segments):
        self._unmount_page()
        self.page.goto(f"{self.origin}/#/" + "/".join(quote(segment, safe="") for segment in segments))
        self.page.locator("main > *", has_not_text=NOT_FOUND_TEXT).first.wait_for()
        self.wait_until_loaded()

    def _unmount_page(self):
        """Navigate to an unknown route, which discards component state without reloading the console."""
        if self.page.url.startswith(f"{self.origin}/#"):
            self.page.goto(f"{self.origin}/#/nowhere")
            self.page.get_by_text(NOT_FOUND_TEXT).or_(self.get_field("API key")).wait_for()

    def wait_until_loaded(self):
        expect(self.page.locator(".loading, [aria-busy=true]")).to_have_count(0)

    def open_tab(self, name):
        tab = self.page.get_by_role("navigation", name="Views").get_by_role("link", name=name)
        tab.click()
        expect(tab).to_have_attribute("aria-current", "page")
        self.wait_until_loaded()

    def visit_tabs(self, tab_names=MODEL_TABS):
        """Open each tab, assert that it shows no error, and yield its name."""
        for name in tab_names:
            self.open_tab(name)
            expect(self.page.get_by_role("alert")).to_have_count(0)
            yield name

    def click_button(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()

    def click_link(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def get_field(self, label):
        return self.page.get_by_label(label, exact=True)

    def get_region(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def assert_text_visible(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def select_estimator(self, index):
        self.get_field("Estimator").last.fill(str(index))
        expect(self.page.get_by_role("list", name="Path")).to_be_visible()
        self.wait_until_loaded()

    @property
    def prediction_output(self):
        return self.get_region("The answer").get_by_role("status")

    def count_elements(self):
        return self.page.locator("*").count()

    def get_chart_series(self, label):
        """Wait until the chart named `label` is rendered, and return the points of each series."""
        read_series_script = (
            "canvas => window.Chart?.getChart(canvas)?.data.datasets.map((series) => series.data)"
        )
        canvas = self.page.get_by_role("img", name=label)
        for _ in range(TIMEOUT_MILLISECONDS // 50):
            if series := canvas.evaluate(read_series_script):
                return series
            self.page.wait_for_timeout(50)
        raise AssertionError(f"The chart {label!r} was not rendered within {TIMEOUT_MILLISECONDS} ms")

    def click_chart_point(self, label, index):
        """Click the point at `index` in the last non-dashed series of the chart named `label`."""
        self.get_chart_series(label)
        canvas = self.page.get_by_role("img", name=label)
        locate_point_script = """(canvas, index) => {
            const chart = Chart.getChart(canvas);
            const seriesIndex = chart.data.datasets.findLastIndex((series) => !series.borderDash);
            const { x, y } = chart.getDatasetMeta(seriesIndex).data[index];
            return { x, y };
        }"""
        canvas.click(position=canvas.evaluate(locate_point_script, index))
