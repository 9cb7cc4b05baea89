"""The main pages fit their window and pass axe-core, in both themes."""

from playwright.sync_api import expect

from tasks.models import Task
from tests.screens.conftest import change_shop
from tests.support.browser import assert_accessible

PAGES = [
    "/",
    "/operate/",
    "/tasks/nightly/runs/",
    "/tasks/nightly/runs/2/",
    "/tasks/nightly/documents/",
    "/api/reference/",
]


def test_the_main_pages_fit_and_are_accessible_in_both_themes(live_server, sign_in, operator, shop):
    operator.load()
    change_shop(shop, "delete from customers; drop table regions")
    operator.load()
    page = sign_in(live_server)

    for path in PAGES:
        page.goto(live_server.url + path)
        page.locator("main :is(tbody tr, .stat, .opblock)").first.wait_for()
        for scheme, width in (("light", 1440), ("dark", 820)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 900})
            assert_accessible(page)
            assert page.evaluate("() => document.documentElement.scrollWidth") <= width, path
    page.close()


def test_a_long_description_never_hides_a_rows_actions(live_server, sign_in, operator):
    operator.load()
    Task.objects.update(description="Prices the sales files that are new since the last run. " * 3)
    page = sign_in(live_server)
    page.goto(live_server.url + "/")

    for width in (820, 1100, 1280, 1400, 1440, 1920):
        page.set_viewport_size({"width": width, "height": 900})
        expect(page.locator("#explorer tbody .end [data-menu]").first).to_be_in_viewport(ratio=0.99)
    page.close()
