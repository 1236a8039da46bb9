"""Keyboard navigation, narrow viewports and color contrast in both themes."""

import re

from playwright.sync_api import expect

PHONE_WIDTH = 360
# Returns the minimum WCAG 2 contrast ratio between any text and its nearest opaque background.
MIN_CONTRAST_SCRIPT = """() => {
    const context = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
    const getChannels = (color) => {
        context.clearRect(0, 0, 1, 1);
        context.fillStyle = color;
        context.fillRect(0, 0, 1, 1);
        return [...context.getImageData(0, 0, 1, 1).data].map((channel) => channel / 255);
    };
    const linearize = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    const getOffsetLuminance = (color) => [0.2126, 0.7152, 0.0722].reduce(
        (total, weight, index) => total + weight * linearize(color[index]), 0.05);
    const getBackground = (element) => {
        const color = getChannels(getComputedStyle(element).backgroundColor);
        return color[3] === 1 ? color : getBackground(element.parentElement);
    };
    const hasText = (element) => [...element.childNodes].some((node) => node.data?.trim());
    return Math.min(...[...document.querySelectorAll("#app *")].filter(hasText).map((element) => {
        const textColor = getChannels(getComputedStyle(element).color);
        const ratio = getOffsetLuminance(textColor) / getOffsetLuminance(getBackground(element));
        return Math.max(ratio, 1 / ratio);
    }));
}"""


def press_tab_until_focused(console_page, target):
    expect(target).to_be_visible()
    for _ in range(60):
        if target.evaluate("element => element === document.activeElement"):
            return
        console_page.page.keyboard.press("Tab")
    raise AssertionError(f"{target} was not focused after 60 Tab key presses")


def test_upload_training_and_prediction_work_by_keyboard(console_page):
    page, keyboard = console_page.page, console_page.page.keyboard

    def activate_control(role, name):
        press_tab_until_focused(console_page, page.get_by_role(role, name=name).first)
        keyboard.press("Enter")

    console_page.open_route()
    activate_control("button", "Use the penguins example")
    activate_control("link", "Predict this: species")
    press_tab_until_focused(console_page, page.get_by_role("radio", checked=True))
    for _ in range(page.get_by_role("radio").count()):
        if not page.get_by_role("radio", name="Random forest").is_checked():
            keyboard.press("ArrowDown")
    activate_control("button", "Train")
    activate_control("link", "Try it")
    press_tab_until_focused(console_page, console_page.get_field("bill_length_mm"))
    keyboard.type("60")
    console_page.assert_text_visible(", edited")
    press_tab_until_focused(console_page, console_page.get_field("Estimator"))
    keyboard.press("ArrowRight")
    expect(console_page.get_field("Estimator")).to_have_attribute(
        "aria-valuetext", re.compile("^Estimator 1 votes")
    )
    press_tab_until_focused(console_page, page.locator("button.node").nth(1))
    keyboard.press("Enter")
    console_page.assert_text_visible("From depth 1")
    activate_control("button", "To the root")
    expect(page.get_by_text("From depth")).to_have_count(0)


def test_every_page_fits_the_viewport_and_has_enough_contrast(console_page, penguins, forest):
    page = console_page.page
    console_page.set_display("light", PHONE_WIDTH)

    def assert_layout_and_contrast(location):
        for color_scheme, width in [("light", PHONE_WIDTH), ("dark", 1280)]:
            console_page.set_display(color_scheme, width)
            assert page.evaluate("document.documentElement.scrollWidth") <= width, location
            assert page.evaluate(MIN_CONTRAST_SCRIPT) >= 4.5, location
            red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
            assert (red < 128) == (color_scheme == "dark")
        console_page.set_display("light", PHONE_WIDTH)

    for route in [("datasets",), ("train",), ("jobs",), ("jobs", forest["id"]), ("models",)]:
        console_page.open_route(*route)
        assert_layout_and_contrast(route)
    console_page.open_route("datasets", penguins["id"])
    for tab_name in console_page.visit_tabs(["Columns", "Rows", "Leaderboard"]):
        assert_layout_and_contrast(tab_name)
    console_page.open_route("models", forest["model"])
    console_page.select_estimator(3)
    for tab_name in console_page.visit_tabs():
        assert_layout_and_contrast(tab_name)
