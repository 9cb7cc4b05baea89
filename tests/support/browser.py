"""Chromium, driven by Playwright. A console error, a script error or a CSP violation fails the test."""

import pytest
from django.db import connections

from tests.support.control import USER_PASSWORD, make_user
from tests.support.programs import program

PATIENCE_MS = 45_000


@pytest.fixture(scope="module")
def browser():
    """One for each module, since Playwright's event loop would disturb other tests if it stayed."""
    from playwright.sync_api import expect, sync_playwright

    chromium = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_MS)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Django takes Playwright's idle event loop for asynchronous code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        connections.close_all()


@pytest.fixture
def page(browser):
    """A test that provokes an error on purpose checks and clears `page.problems`."""
    with browser.new_context(viewport={"width": 1440, "height": 900}, timezone_id="UTC", locale="en-GB") as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.problems = []
        page.on("console", lambda message: note(page, message))
        page.on("pageerror", lambda error: page.problems.append(str(error)))
        yield page
    assert page.problems == []


def note(page, message):
    # A poll may still be under way when a test ends its server.
    if message.type == "error" and "net::ERR_" not in message.text:
        page.problems.append(f"{message.text} ({message.location['url']})")


@pytest.fixture
def sign_in(page):
    """`sign_in(server, "Operator")` signs in to `live_server` or to `loaderui.serve()`, and returns the page."""

    def sign_in(server, role="Admin", path="/"):
        if not hasattr(server, "process"):
            make_user(role)
        page.context.clear_cookies(name="loaderui_session")
        page.goto(f"{server.url}/sign-in/?next={path}")
        page.get_by_label("User name").fill(role.lower())
        page.get_by_label("Password").fill(USER_PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.wait_for_url(lambda url: "/sign-in/" not in url)
        return page

    return sign_in


def assert_accessible(page):
    """axe-core finds no serious violation on the page as it is now."""
    from axe_playwright_python.sync_playwright import Axe

    # Colours that are still fading in would be measured as too faint.
    page.wait_for_function(
        "() => document.getAnimations().every(a => a.playState != 'running' || a.effect.getTiming().iterations > 1)"
    )
    violations = Axe().run(page).response["violations"]
    serious = [
        f"{violation['id']}: {node['html'][:200]}: {node['failureSummary']}"
        for violation in violations
        if violation["impact"] in {"serious", "critical"}
        for node in violation["nodes"]
    ]
    assert serious == []
