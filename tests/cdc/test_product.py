"""Change capture as an operator meets it."""

import re

from playwright.sync_api import expect

from tests.support.browser import assert_accessible
from tests.support.engine import endpoint, rows_in
from tests.support.programs import wait_for

POINTS = """
connection_points:
  - name: shop
    kind: postgres
    url: {database.url}
    password: {database.password}
    documents: [{{name: items, table: items, load: cdc, follow: {follow}}}]
  - {{name: lake, kind: lake, url: ./lake}}
"""
LOADER = "tasks: [{name: capture, kind: loader, source: shop, documents: [items], target: lake}]"
MAPPING = """
mappings:
  - name: dear
    sources: {items: shop/items}
    steps:
      - filter: price > 5
      - derive: {twice: price * 2}
      - rename: {id: item}
    target: {connection_point: lake, table: dear}
tasks: [{name: capture, kind: mapping, mapping: dear}]
"""
ITEMS = (
    "CREATE TABLE items (id int PRIMARY KEY, price int); INSERT INTO items SELECT n, n FROM generate_series(1, 20) n"
)


def test_a_mapping_task_captures_changes_restarts_and_releases_its_slot(loaderui, postgres):
    postgres.execute(ITEMS)
    points, lake = POINTS.format(database=postgres, follow="false"), endpoint("lake", loaderui.folder / "lake")
    expected = "SELECT id, price, price * 2 FROM items WHERE price > 5 ORDER BY 1"
    loaderui.apply(points + MAPPING)
    assert loaderui.run("capture")[1]["rows"] == 15
    postgres.execute("UPDATE items SET price = 11 - price WHERE id IN (1, 10); DELETE FROM items WHERE id = 20")
    assert loaderui.run("capture", "--restart", "resume")[1]["rows"] == 1
    assert rows_in(lake, "dear") == postgres.rows(expected)

    slots = "FROM pg_replication_slots WHERE database = current_database()"
    postgres.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots}")
    postgres.execute("DELETE FROM items WHERE id = 19")
    assert loaderui.run("capture", "--restart", "beginning")[0] == 0
    assert rows_in(lake, "dear") == postgres.rows(expected)

    loaderui.apply(points.replace("load: cdc", "load: full"))
    assert postgres.rows(f"SELECT {slots}") == postgres.rows("SELECT FROM pg_publication") == []


def test_a_following_job_is_stopped_resumed_and_restarted_in_the_browser(loaderui, postgres, page, sign_in):
    # Drawing spinners would take most of the browser's time.
    page.emulate_media(reduced_motion="reduce")
    postgres.execute(ITEMS)
    loaderui.apply(POINTS.format(database=postgres, follow="true") + LOADER)
    lake = endpoint("lake", loaderui.folder / "lake")

    def follow_and_stop(written):
        page.get_by_role("link", name="items", exact=True).first.click()
        expect(page.locator(".stat", has_text="Rows written").locator("strong")).to_have_text(str(written))
        expect(page.locator(".stat", has_text="Behind the source")).to_contain_text(re.compile(r"\d"))
        wait_for(lambda: (loaderui.folder / "lake/items/_delta_log").exists())
        wait_for(lambda: rows_in(lake, "items") == postgres.rows("SELECT * FROM items ORDER BY 1"))
        page.get_by_role("button", name="Stop", exact=True).click()
        page.get_by_role("button", name="Stop run").click()
        expect(page.locator(".page-title .status")).to_have_text("Stopped")

    def restart(choice, run):
        page.get_by_role("button", name="Restart").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("radio", name=choice).check()
        if run == 2:
            assert_accessible(page)
        dialog.get_by_role("button", name="Restart").click()
        page.wait_for_url(f"**/{run}/")

    with loaderui.serve() as server:
        sign_in(server, "Designer", "/tasks/capture/")
        page.get_by_role("button", name="Start").first.click()
        page.get_by_role("dialog").get_by_role("button", name="Start").click()
        expect(page.get_by_text("Run 1 started")).to_be_visible()
        page.goto(f"{server.url}/tasks/capture/runs/1/")
        follow_and_stop(20)
        postgres.execute("UPDATE items SET price = 0 WHERE id < 3; DELETE FROM items WHERE id = 3")
        restart("Resume where it left off", 2)
        follow_and_stop(2)
        postgres.execute("DELETE FROM items WHERE id = 4")
        restart("From the beginning", 3)
        follow_and_stop(18)

        page.goto(f"{server.url}/tasks/capture/delete/")
        page.get_by_role("dialog").get_by_role("button", name="Delete").click()
        wait_for(lambda: not postgres.rows("SELECT FROM pg_publication"))
        assert postgres.rows("SELECT FROM pg_replication_slots WHERE database = current_database()") == []
