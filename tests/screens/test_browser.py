"""The operator's pages in Chromium, under `serve`, so that every run goes through django-q2.

Each page is closed before its server ends, or its next poll would fail.
"""

import re
from contextlib import closing

from deltalake import DeltaTable
from playwright.sync_api import expect

from tests.screens.conftest import DEFINITIONS, make_shop
from tests.support.browser import assert_accessible

HANGING = "  - {name: hanging, kind: mapping, mapping: regional, pre_command: sleep 600}\n"


def cells(page, number):
    return page.locator(f"#run-{number} > *")


def test_from_nothing_to_a_completed_run(loaderui, sign_in, page, tmp_path):
    make_shop(tmp_path)
    with loaderui.serve() as server, closing(page):
        sign_in(server)
        expect(page.get_by_role("heading", name="Load your first tables")).to_be_visible()
        for name, kind, place in [("shop", "SQLite", "shop.db"), ("lake", "Delta lake", "lake")]:
            page.get_by_role("navigation", name="Main").get_by_role("link", name="Connection points").click()
            page.get_by_role("link", name="New connection point").click()
            page.get_by_role("navigation", name="Kind").get_by_role("link", name=kind).click()
            expect(page.get_by_role("link", name=kind)).to_have_attribute("aria-current", "true")
            page.get_by_label("Name", exact=True).fill(name)
            page.locator("[name$=url]").fill(str(tmp_path / place))
            page.get_by_role("button", name="Save").click()
            expect(page.get_by_role("heading", level=1)).to_have_text(name)

        page.get_by_role("link", name="Explore").click()
        page.get_by_role("link", name="Create a Data Loader").click()
        page.get_by_label("Name", exact=True).fill("nightly")
        page.get_by_label("Source").select_option("shop")
        page.get_by_label("Target").select_option("lake")
        page.get_by_role("button", name="Create and choose documents").click()
        page.get_by_label("Select all that are shown").check()
        page.get_by_role("button", name="Use suggested keys").click()
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Not saved")).to_be_hidden()

        page.get_by_role("link", name="Run Overview").click()
        expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()
        page.get_by_role("button", name="Start").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_role("checkbox")).to_have_count(5)
        dialog.get_by_label("Specific documents").check()
        expect(dialog.get_by_label("All documents without")).not_to_be_checked()
        expect(dialog.get_by_label("regions")).to_be_visible()
        assert_accessible(page)
        dialog.get_by_label("All documents without").check()
        expect(dialog.get_by_label("regions")).to_be_hidden()
        dialog.get_by_role("button", name="Start").click()

        time = re.compile(r"\d\d:\d\d:\d\d")
        expect(cells(page, 1)).to_have_text(
            ["View", "1", "Completed", "3 / 3", "6", "3", time, time, "admin", "–", "shop"]
        )
        expect(page.locator("#task-heading .status")).to_have_text("Completed")
        assert DeltaTable(tmp_path / "lake/customers").count() == 3
        assert_accessible(page)
        page.get_by_role("link", name="View details of run 1").click()
        expect(page.get_by_role("row", name="orders")).to_contain_text("2026-02-01 10:00:00")
        assert_accessible(page)


def test_a_stopped_run_says_who_stopped_it_and_updates_keep_focus_and_scroll(loaderui, sign_in, page, tmp_path):
    make_shop(tmp_path)
    loaderui.apply(DEFINITIONS + HANGING)
    with loaderui.serve() as server, closing(page):
        sign_in(server, "Designer", "/tasks/hanging/")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Run").click()
        expect(cells(page, 1).nth(2)).to_have_text("Running")

        page.set_viewport_size({"width": 800, "height": 600})
        sign_in(server, "Operator", "/tasks/hanging/runs/")
        grid, search = page.get_by_role("region", name="Runs"), page.get_by_label("Search by user")
        search.fill("design")
        page.wait_for_url("**/?q=design")
        grid.evaluate("grid => grid.scrollLeft = 60")
        page.get_by_role("button", name="Stop").click()
        page.get_by_role("button", name="Stop run").click()
        search.focus()

        expect(cells(page, 1).nth(2)).to_have_text("Stopped")
        expect(page.locator("#run-1")).to_contain_text(re.compile(r"designer\s+operator"))
        expect(page.get_by_role("button", name="Run", exact=True)).to_be_visible()
        expect(search).to_be_focused()
        assert grid.evaluate("grid => grid.scrollLeft") == 60
        assert not (tmp_path / "lake/regional").exists()


def test_explore_actions_run(loaderui, sign_in, page, tmp_path):
    make_shop(tmp_path)
    loaderui.apply(DEFINITIONS)
    with loaderui.serve() as server, closing(page):
        sign_in(server, "Operator")
        assert_accessible(page)
        page.get_by_role("button", name="Actions for europe").click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Preview").click()
        expect(page.locator(".stat", has_text="Rows to add")).to_have_text(re.compile(r"add\s*1$"))

        page.get_by_role("link", name="Explore").first.click()
        page.get_by_role("button", name="Actions for europe").click()
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Run").click()
        expect(page.locator("#run-1")).to_contain_text(re.compile(r"Completed\s+1 / 1\s+1\s"))

        page.get_by_role("link", name="Target").click()
        expect(page.get_by_role("row", name="regional").get_by_role("cell").nth(1)).to_have_text("1")
        page.get_by_role("link", name="regional").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="CSV").click()
        assert '1,"EU"' in download.value.path().read_text()
        page.get_by_role("link", name="Operate").click()
        expect(page.get_by_role("group", name="Rows by day")).to_be_visible()
        assert_accessible(page)
