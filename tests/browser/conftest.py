import os
import re
import shutil

import pytest
from django.conf import settings
from playwright.sync_api import expect, sync_playwright

# Playwright keeps an event loop on the tests' thread, which Django would take for async code.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
expect.set_options(timeout=20_000)


def pytest_report_header():
    return f"admin theme: {settings.ADMIN_THEME}"


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "The browser tests need `chromium` on the PATH: apt-get install chromium."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def open_page(browser, live_server, admin_client):
    """Opens a superuser's tab. A script's error, a failed request or a CSP violation fails the test."""
    contexts, problems = [], []

    def note(message):
        if message.type == "error" and not message.location["url"].endswith("/favicon.ico"):
            problems.append(message.text)

    def open_page(**options):
        if options.get("java_script_enabled") is False and settings.ADMIN_THEME == "unfold":
            pytest.skip("Without JavaScript, this theme shows no page at all.")
        contexts.append(context := browser.new_context(base_url=live_server.url, **options))
        # A theme may link to fonts on other hosts.
        context.route(re.compile(f"^(?!{re.escape(live_server.url)}/)"), lambda route: route.abort())
        if options.get("color_scheme") == "dark" and settings.ADMIN_THEME == "jazzmin":
            context.add_init_script("localStorage.setItem('lte-theme', 'dark')")  # As its switch does.
        session = admin_client.cookies["sessionid"].value
        context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
        page = context.new_page()
        page.on("console", note)
        page.on("pageerror", lambda error: problems.append(error))
        page.problems = problems
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


@pytest.fixture
def page(open_page):
    return open_page()
