"""Pages that are opened as files, in Chromium."""

import io
from dataclasses import dataclass

import pandas as pd
import pytest
from playwright.sync_api import Page, expect, sync_playwright

from bptorch.export.formats import export


@dataclass
class Profiler:
    page: Page

    def settled(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false", timeout=60_000)
        return self.page

    def paste(self, text):
        """The results as text, or None if the paste is refused."""
        self.page.fill("#pasted", text)
        if self.settled().is_hidden("#results"):
            assert self.page.text_content("#problem")
            return None
        copied = io.StringIO(self.page.input_value("#copied"))
        return pd.read_csv(copied, sep="\t", dtype=str, keep_default_na=False, skip_blank_lines=False)

    def type(self, name, text):
        self.page.get_by_label(f"{name}, typed").fill(text)
        self.page.keyboard.press("Enter")

    def boxes(self):
        return [box.input_value() for box in self.settled().locator(".ends input").all()]

    def answers(self):
        return [float(item.get_attribute("value")) for item in self.settled().locator("#answer data").all()]


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program("chromium"), chromium_sandbox=False)


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a model's page at a phone's width. It must ask for nothing but its file, and raise no error."""
    pages = []
    events = []
    address = (tmp_path / "model.html").as_uri()

    def open_page(model, locale="en-US"):
        pages.append(
            page := browser.new_page(viewport={"width": 360, "height": 740}, offline=True, locale=locale)
        )
        page.on("request", lambda request: events.append(request.url))
        for kind in ("pageerror", "console", "dialog"):
            page.on(kind, lambda event: events.append(event))
        (tmp_path / "model.html").write_bytes(export(model, "html"))
        page.goto(address)
        (profiler := Profiler(page)).settled()
        return profiler

    yield open_page
    for page in pages:
        page.close()
    assert set(events) == {address}
