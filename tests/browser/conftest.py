"""Chromium or Firefox, and a page that may log no error."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

PATIENCE_MS = 30_000
# The shell is Chromium without its window, whose toolbars cost each test more than a second.
BROWSER = os.environ.get("TEST_BROWSER") or shutil.which("chromium-headless-shell") or "chromium"
IS_FIREFOX = "firefox" in BROWSER
OFFLINE_CHROMIUM = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OFFLINE_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    # Whatever the others miss finds no host: no name is looked up, and no proxy is asked.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
}
REPORT_VIOLATIONS = """
    addEventListener("securitypolicyviolation", (event) => console.error(`violates ${event.violatedDirective}`));
"""


def launch(playwright, path):
    if IS_FIREFOX:
        # This channel speaks WebDriver BiDi, and so needs no build of Playwright's own.
        preferences = OFFLINE_FIREFOX | {"ui.prefersReducedMotion": 1}
        return playwright.firefox.launch(channel="moz-firefox", executable_path=path, firefox_user_prefs=preferences)
    return playwright.chromium.launch(executable_path=path, args=OFFLINE_CHROMIUM)


# Playwright keeps an event loop running, which must be gone before other tests start their own.
@pytest.fixture(scope="package")
def browser():
    path = shutil.which(BROWSER)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the browser tests need `{BROWSER}` on PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright, launch(playwright, path) as launched:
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
    motion = {} if IS_FIREFOX else {"reduced_motion": "reduce"}  # Firefox cannot emulate it, and has a preference.
    with browser.new_context(viewport={"width": 1440, "height": 900}, **motion) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(REPORT_VIOLATIONS)
        opened = context.new_page()
        opened.on("console", lambda message: message.type == "error" and console_errors.append(message.text))
        opened.on("pageerror", lambda error: console_errors.append(str(error)))
        yield opened
