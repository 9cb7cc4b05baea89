import pytest
from playwright.sync_api import expect

from tasks.models import Mapping, Task
from tests.support.browser import assert_accessible

pytestmark = pytest.mark.django_db(transaction=True)


def add_step(page, title):
    page.get_by_role("button", name="Add step").click()
    page.locator(".menu:popover-open").get_by_role("button", name=title).click()
    expect(page.locator("#node-title")).to_contain_text(title)


def test_a_designer_builds_a_mapping_and_then_a_scheduled_task(define, live_server, sign_in):
    page = sign_in(live_server, "Designer", "/new/mapping/")
    rows = page.locator("#sample tbody tr")
    page.get_by_label("Name", exact=True).fill("regional")
    page.get_by_label("Document").fill("shop/sales")
    expect(rows).to_have_count(3)

    page.get_by_role("button", name="Add parameter").click()
    expect(page.get_by_label("Parameter name")).to_be_focused()
    page.keyboard.type("region")
    page.get_by_label("Parameter scope").select_option("local")
    page.get_by_label("Parameter value").fill("EU")

    add_step(page, "Filter")
    expect(page.get_by_label("Condition")).to_be_focused()
    page.keyboard.type("regoin = $region")
    expect(page.locator("#mistake")).to_contain_text("There is no column “regoin”")
    expect(page.locator(".flow-box.faulty")).to_contain_text("1. Filter")
    page.get_by_label("Condition").fill("region = $region")
    expect(rows).to_have_count(2)

    page.get_by_role("button", name="Add source").click()
    expect(page.locator("#node-title")).to_have_text("Source")
    page.get_by_label("Document").fill("shop/customers")
    add_step(page, "Lookup")
    page.get_by_label("Column", exact=True).first.fill("customer_id")
    page.get_by_label("Source's column").first.fill("id")
    page.get_by_role("button", name="Move later").press("Enter")
    expect(page.locator("#node-title")).to_have_text("Step 2: Lookup")
    expect(rows).to_contain_text(["Retail", "Trade"])
    expect(page.locator("#other-columns option")).to_have_count(2)
    assert_accessible(page)

    page.locator(".flow-box[aria-pressed=true]").press("ArrowRight")
    page.keyboard.press("Enter")
    page.get_by_label("Connection point").select_option("lake")
    page.get_by_label("Table").fill("regional")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", name="Tasks that run it")).to_be_visible()
    assert_accessible(page)
    assert Mapping.objects.get().spec == {
        "name": "regional",
        "parameters": [{"name": "region"}],
        "sources": {"sales": "shop/sales", "customers": "shop/customers"},
        "steps": [{"filter": "region = $region"}, {"lookup": {"source": "customers", "keys": {"customer_id": "id"}}}],
        "target": {"connection_point": "lake", "table": "regional"},
    }

    page.get_by_role("link", name="New task").click()
    page.get_by_label("Name", exact=True).fill("us-sales")
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Next").and_(page.locator("[value='3']")).click()
    expect(page.get_by_text("This field is required")).to_be_visible()
    page.get_by_label("region").fill("US")
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Retries").fill("1")
    assert_accessible(page)
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Repeat").select_option("weekly")
    page.get_by_label("Fri").uncheck()
    page.get_by_label("At", exact=True).fill("06:30")
    page.get_by_label("Time zone").select_option("Europe/Berlin")
    expect(page.locator(".firings li")).to_contain_text(["06:30 CE"] * 5)
    assert_accessible(page)
    page.get_by_role("button", name="Create task").click()
    expect(page.get_by_role("heading", name="us-sales")).to_be_visible()
    assert Task.objects.get().spec == {
        "name": "us-sales",
        "kind": "mapping",
        "mapping": "regional",
        "parameters": {"region": "US"},
        "retries": 1,
        "schedule": {"cron": "30 6 * * 1,2,3,4", "zone": "Europe/Berlin"},
    }

    page.get_by_role("navigation", name="Task").get_by_role("link", name="Schedule").click()
    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("It does not fire while paused")).to_be_visible()
    page.get_by_role("button", name="Change", exact=True).click()
    expect(page.get_by_label("At", exact=True)).to_have_value("06:30")
    assert_accessible(page)
    page.get_by_label("Repeat").select_option("hourly")
    page.get_by_label("Paused").uncheck()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Active", exact=True)).to_be_visible()
    assert Task.objects.get().spec["schedule"] == {"cron": "30 * * * *", "zone": "Europe/Berlin"}
