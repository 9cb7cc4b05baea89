import re

import pytest
from deltalake import DeltaTable
from playwright.sync_api import expect

from tasks.models import ConnectionPoint, Document, Job, Task
from tests.definitions.conftest import BASE, layout
from tests.support.browser import assert_accessible


def settle(page):
    expect(page.locator("#jobs[aria-busy], .htmx-request")).to_have_count(0)


def enter(page, label, text):
    field = page.get_by_label(label, exact=True)
    field.fill(text)
    field.press("Enter")
    settle(page)


def add(page, button, new_name, name):
    page.get_by_role("button", name=button, exact=True).click()
    expect(page.get_by_label(f"Name of {new_name}", exact=True)).to_be_focused()
    enter(page, f"Name of {new_name}", name)


def expect_order(page, names):
    script = "names => [...document.querySelectorAll('[data-field=name]')].map(each => each.value).join() == names"
    page.wait_for_function(script, arg=",".join(names))
    settle(page)


def test_two_groups_and_three_jobs_are_built_run_and_read_on_the_timeline(loaderui, shop, sign_in):
    loaderui.apply(BASE)
    with loaderui.serve() as server:
        page = sign_in(server, "Admin", "/tasks/blank/jobs/")
        add(page, "Add job", "job-1", "europe")
        enter(page, "Name of group group-1", "west")
        add(page, "Add job to west", "job-2", "america")
        add(page, "Add group", "group group-2", "east")
        add(page, "Add job to east", "job-3", "asia")
        expect(page.locator("#summary")).to_contain_text("3 jobs need a value")
        expect(page.get_by_label("least of asia")).to_have_attribute("placeholder", "0 (inherited)")
        assert_accessible(page)
        for job, region in (("europe", "EU"), ("america", "US")):
            enter(page, f"region of {job}", region)

        page.get_by_label("region of asia").fill("APAC")
        page.get_by_role("button", name="Settings of asia").click()
        expect(page.locator("#summary")).not_to_contain_text("a value")
        page.get_by_role("radio", name="Warning").check()
        page.get_by_label("Task timeout in minutes").fill("7.5")
        page.get_by_label("Post-processing command").fill('echo "$PARAM_region" > done.txt')
        page.get_by_label("Working folder").fill(str(loaderui.folder))
        assert_accessible(page)
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_title("Stops on warning · 7.5 min · Commands")).to_be_visible()

        page.locator("#start").click()
        page.locator("#dialog footer .primary").click()
        expect(page.locator("#dialog")).to_be_hidden()
        page.goto(f"{server.url}/tasks/blank/runs/1/")
        groups = page.locator("#timeline .timeline-group")
        expect(groups).to_have_text([re.compile(r"west\s+2 completed"), re.compile(r"east\s+1 completed")])
        west, east = (
            page.get_by_role("group", name=f"Jobs of {name}").get_by_role("link") for name in ("west", "east")
        )
        expect(west).to_have_text([re.compile("europe"), re.compile("america")])
        expect(east).to_have_text([re.compile("asia")])
        assert max(bar.bounding_box()["x"] for bar in west.all()) < east.bounding_box()["x"]

    landed = DeltaTable(loaderui.folder / "lake" / "picked").to_pyarrow_table(engine="datafusion")
    assert set(landed["region"].to_pylist()) == {"EU", "US", "APAC"}
    assert (loaderui.folder / "done.txt").read_text() == "APAC\n"


@pytest.mark.django_db(transaction=True)
def test_jobs_move_by_keyboard_and_pointer_and_are_added_and_disabled_in_bulk(base, live_server, sign_in):
    page = sign_in(live_server, "Designer", "/tasks/world/jobs/")
    page.get_by_label("Name of apac").press("Alt+ArrowDown")
    expect_order(page, ["first", "us", "second", "apac", "latam"])
    expect(page.get_by_label("Name of apac")).to_be_focused()
    page.locator("tr.job .grip").last.drag_to(page.locator("tr.group").first)
    expect_order(page, ["first", "latam", "us", "second", "apac"])
    page.locator("tr.group .grip").last.drag_to(page.locator("tr.group").first)
    expect_order(page, ["second", "apac", "first", "latam", "us"])

    enter(page, "least of us", "ten")
    expect(page.locator(".toast")).to_contain_text("needs a number")
    expect(page.get_by_label("least of us")).to_have_value("")

    page.get_by_role("button", name="Add many").click()
    page.get_by_role("button", name="One job per document").click()
    page.get_by_label("Search documents").fill("inbox")
    page.get_by_label("All that are shown").check()
    assert_accessible(page)
    page.get_by_role("button", name="Add jobs").click()
    expect_order(page, ["second", "apac", "first", "latam", "us", "north", "south"])

    page.get_by_label("Select north").check()
    page.get_by_label("Select south").check()
    page.get_by_role("button", name="Selected jobs").click()
    page.get_by_role("button", name="Disable").click()
    expect(page.get_by_label("Enable south")).not_to_be_checked()
    page.get_by_label("Enable group second").uncheck()
    expect(page.locator("#summary")).to_contain_text("5 jobs in 2 groups, 2 enabled")
    page.get_by_label("Settings of feed for latam").click()
    expect(page.get_by_label("Encoding")).to_have_attribute("placeholder", "cp1252")
    assert_accessible(page)
    assert layout(Task.objects.get(name="world")) == {"second": ["apac"], "first": ["latam", "us", "north", "south"]}
    assert Job.objects.get(name="south").spec == {
        "name": "south",
        "parameters": {"feed": "inbox/south"},
        "enabled": False,
    }


@pytest.mark.django_db(transaction=True)
def test_a_point_is_tested_and_browsed_and_a_loader_selects_its_tables(define, shop, tmp_path, live_server, sign_in):
    define("connection_points: [{name: lake, kind: lake, url: ./lake}]")
    page = sign_in(live_server, "Admin", "/connection-points/")
    page.get_by_role("link", name="New connection point").click()
    page.get_by_role("link", name="SQLite").click()
    page.get_by_label("File").fill(str(tmp_path / "definitely" / "not.db"))
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_role("alert")).to_contain_text("definitely")
    page.get_by_label("Name", exact=True).fill("shop")
    page.get_by_label("File").fill(str(tmp_path / "shop.db"))
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_text("The test passed")).to_be_visible()
    assert_accessible(page)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Preview products").click()
    expect(page.get_by_role("cell", name="P001")).to_be_visible()
    page.keyboard.press("Escape")
    assert_accessible(page)

    page.get_by_role("link", name="New Data Loader").click()
    page.get_by_label("Name", exact=True).fill("nightly")
    page.get_by_label("Target").select_option("lake")
    assert_accessible(page)
    page.get_by_role("button", name="Create and choose documents").click()
    page.get_by_label("Select all that are shown").check()
    page.get_by_label("order_lines", exact=True).uncheck()
    page.get_by_role("button", name="Use suggested keys").click()

    page.get_by_role("button", name="Settings of customers").click()
    page.get_by_label("Filter").fill("region = 'LATAM'")
    page.get_by_text("Columns", exact=True).first.click()
    for column in ("customer_id", "region"):
        page.get_by_role("checkbox", name=column).check()
    assert_accessible(page)
    page.get_by_role("button", name="Preview rows").click()
    expect(page.locator("#sample tbody tr").first.locator("td")).to_have_text([re.compile(r"\d+"), "LATAM"])
    page.locator("#dialog").get_by_role("button", name="Save").click()
    expect(page.get_by_text("Filtered")).to_be_visible()
    expect(page.locator("footer [data-selected-count]")).to_have_text("3")
    assert_accessible(page)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved the selection.")).to_be_visible()

    assert Task.objects.get().spec["documents"] == ["customers", "orders", "products"]
    assert [document.spec for document in Document.objects.all()] == [
        {"name": "customers", "table": "customers", "columns": ["customer_id", "region"], "filter": "region = 'LATAM'"},
        {"name": "orders", "table": "orders", "load": "keys", "incremental_keys": ["updated_at"]},
        {"name": "products", "table": "products"},
    ]


@pytest.mark.django_db(transaction=True)
def test_a_host_key_is_pinned_only_when_it_is_trusted(sftp, live_server, sign_in):
    page = sign_in(live_server, "Admin", "/connection-points/-/new/?kind=folder")
    expect(page.get_by_label("Host key")).to_be_hidden()
    page.get_by_label("Name", exact=True).fill("drop")
    page.locator("[name=url]").fill(sftp.url)
    for secret in sftp.settings.keys() & {"password", "private_key"}:
        page.locator(f"[name={secret}]").fill(sftp.settings[secret])
    page.get_by_role("button", name="Test").click()
    expect(page.locator("#test-result")).to_contain_text("SHA256:")
    expect(page.get_by_label("Host key")).to_have_value("")
    assert_accessible(page)
    page.get_by_role("button", name="Trust this key").click()
    expect(page.get_by_text("The test passed")).to_be_visible()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved drop.")).to_be_visible()
    assert ConnectionPoint.objects.get().settings["host_key"].startswith(("ssh-", "ecdsa-"))
