"""Chromium, and a page that may log no error."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000
OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
REPORT_VIOLATIONS = """
    addEventListener("securitypolicyviolation", (event) => console.error(`violates ${event.violatedDirective}`));
"""


# Playwright keeps an event loop running, which must be gone before another module's tests start their own.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the browser tests need `chromium` on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=OFFLINE) as launched:
        yield launched


@pytest.fixture
def console_errors():
    """A test that provokes an error takes it out of this list."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, folder, console_errors):
    """Depends on `folder` so as to close before the servers started there do."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, reduced_motion="reduce") as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(REPORT_VIOLATIONS)
        opened = context.new_page()
        opened.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        opened.on("pageerror", lambda error: console_errors.append(str(error)))
        yield opened
