import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.console_page import TIMEOUT_MILLISECONDS, ConsolePage
from tests.service.conftest import deployment_factory  # noqa: F401
from tests.service.harness import PENGUINS
from tests.service.postgres import find_program

# Even headless, Chromium renders its address bar as WebUI pages, which slows every navigation.
WEB_UI_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI"
)
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={WEB_UI_FEATURES},PaintHolding",
]

expect.set_options(timeout=TIMEOUT_MILLISECONDS)


# Playwright keeps an event loop running on this thread, so it must stop before other packages' tests run.
@pytest.fixture(scope="package")
def browser():
    chromium = find_program("chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS) as browser,
    ):
        yield browser


@pytest.fixture(scope="package")
def server(browser, deployment_factory):  # noqa: F811
    """A separate server, so that the service tests' datasets do not appear in the console's lists."""
    with deployment_factory("sqlite") as deployment:
        yield deployment.start_server()


@pytest.fixture(scope="package")
def client(server):
    return server.client


@pytest.fixture(scope="package")
def penguins(client):
    return client.upload(PENGUINS)


@pytest.fixture(scope="package")
def forest(client, penguins):
    return client.train(penguins, "species", algorithm="random_forest", params={"n_estimators": 25})


@pytest.fixture(scope="package")
def page(browser, server):
    """One page for all tests, because loading the console takes longer than most of them."""
    permissions = ["clipboard-read", "clipboard-write"]
    return browser.new_context(permissions=permissions, reduced_motion="reduce").new_page()


@pytest.fixture
def console_page(page, server):
    with ConsolePage(page, server.url) as console_page:
        yield console_page
