"""The names that users script against, in one definition file that has every kind of task."""

import json
import os
import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.support.engine import endpoint, rows_in
from tests.support.product import succeeded

DEFINITIONS = """
connection_points:
  - name: shop
    kind: postgres
    url: SHOP_URL
    password: ${SHOP_PASSWORD}
    documents:
      - {name: customers, table: customers}
      - {name: orders, table: public.orders, load: keys, incremental_keys: [updated_at], primary_key: [order_id]}
  - name: inbox
    kind: folder
    url: ./inbox
    documents:
      - {name: sales, files: "sales/**/*.csv", load: files, on_change: replace, settle_seconds: 0}
      - {name: prices, files: prices.csv, load: compare, primary_key: [sku], sort: false, deletes: true}
      - name: ledger
        files: "ledger/*.csv"
        load: files
        max_rejects: 10
        renames: {Company: Security}
        types: {account: text}
        format: {delimiter: ";", decimal: ",", thousands: ".", encoding: cp1252, date_format: "%d.%m.%Y",
                 header_row: 3, skip_footer: 1}
  - {name: lake, kind: lake, url: ./lake}
  - {name: warehouse, kind: sqlite, url: ./warehouse.db}

mappings:
  - name: regional-sales
    parameters:
      - {name: region, type: text, default: EU}
      - {name: feed, type: document, default: inbox/sales}
      - {name: place, type: connection_point, default: warehouse}
      - {name: into, type: table, default: regional_sales}
    sources: {sales: $feed, customers: shop/customers}
    steps:
      - filter: region = $region
      - derive: {gross: net * 1.2}
      - lookup: {source: customers, keys: {customer_id: id}, columns: [segment]}
      - sql: select * exclude (net) from input
    target: {connection_point: $place, table: $into, write: append}

tasks:
  - name: shop-to-lake
    kind: loader
    source: shop
    documents: [customers, orders]
    target: lake
    schedule: {cron: "0 3 * * *", zone: Europe/Berlin}
  - {name: files, kind: loader, source: inbox, documents: "*", exclude: [sales], target: lake, table_prefix: in_}
  - {name: eu-sales, kind: mapping, mapping: regional-sales, parameters: {region: EU}}
  - {name: any-sales, kind: mapping, mapping: regional-sales, parameters: {place: lake, into: some}, load: full}
  - name: all-regions
    kind: dynamic
    mapping: regional-sales
    groups:
      - name: first
        jobs:
          - {name: us, parameters: {region: US}, stop_on: error, timeout_minutes: 30, compute_units: 1}
          - {name: apac, parameters: {region: APAC}, enabled: false}
      - name: second
        jobs:
          - {name: latam, parameters: {region: LATAM}, pre_command: ./fetch.sh, post_command: ./notify.sh}
"""
FILES = {
    "inbox/sales/2027/1.csv": "customer_id,region,net\n1,EU,10\n1,US,20\n1,LATAM,30\n1,APAC,40\n",
    "inbox/prices.csv": "sku,price\nB,2\nA,1\n",
    "inbox/ledger/1.csv": "Titel\n\naccount;Company;day;sum\n001;Köln;03.04.2026;1.234,50\nkurz\nSumme;;;1\n",
    "fetch.sh": "#!/bin/sh\necho fetch $PARAM_region >> calls\n",
    "notify.sh": "#!/bin/sh\necho notify $PARAM_region >> calls\n",
}


@pytest.fixture
def site(files, postgres, monkeypatch):
    """The file lies in a folder other than the current one."""
    postgres.execute("""create table customers as select 1 as id, 'retail' as segment;
                        create table orders as select 1 as order_id, now() as updated_at""")
    for name, text in (FILES | {"site.yaml": DEFINITIONS.replace("SHOP_URL", postgres.url)}).items():
        (path := files.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "cp1252")
        path.chmod(0o700)
        os.utime(path, (0, 1e9))
    monkeypatch.setenv("SHOP_PASSWORD", postgres.password)
    return files.folder / "site.yaml"


@pytest.fixture
def applied(shop, site):
    assert shop.command("apply", str(site))[0] == 0
    return shop


def regional_sales(shop):
    with closing(sqlite3.connect(shop.folder / "warehouse.db")) as connection:
        return sorted(connection.execute("select region, cast(gross as real), segment from regional_sales"))


def test_a_first_command_on_an_empty_home_tries_a_file_and_a_run_prints_one_object(new_loaderui, site, postgres):
    new_loaderui.env["SHOP_PASSWORD"] = postgres.password
    assert "Created task shop-to-lake" in succeeded(new_loaderui.command("apply", site, "--dry-run")).stdout
    assert new_loaderui.run("shop-to-lake") == (2, None)
    succeeded(new_loaderui.command("apply", site))

    report = json.loads(succeeded(new_loaderui.command("run", "shop-to-lake", "--json", "--only", "orders")).stdout)

    whole = {"task": "shop-to-lake", "run": 1, "status": "Completed", "documents": {"ok": 1, "total": 1}}
    assert report.items() >= (whole | {"rows": 1, "data_objects": 1}).items()
    (job,) = report["jobs"]
    counts = {"read": 1, "written": 1, "deleted": 0, "rejected": 0}
    assert job.items() >= (counts | {"name": "orders", "group": None, "status": "Completed", "error": None}).items()
    assert all(re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", job[key]) for key in ("started", "ended"))
    assert rows_in(endpoint("lake", site.with_name("lake")), "orders", "order_id") == [(1,)]


def test_a_mapping_runs_alone_and_in_groups_with_its_parameters_and_commands(applied):
    assert [applied.run(task=task)[0] for task in ("eu-sales", "all-regions")] == [0, 0]
    assert applied.run("--param", "region=APAC", task="any-sales")[0] == 0

    assert regional_sales(applied) == [("EU", 12, "retail"), ("LATAM", 36, "retail"), ("US", 24, "retail")]
    assert applied.rows("some", "region") == [("APAC",)]
    assert (applied.folder / "calls").read_text() == "fetch LATAM\nnotify LATAM\n"


def test_file_documents_follow_their_settings_and_a_rejected_row_is_a_warning(applied):
    status, report = applied.run("--no-sort", task="files")

    assert (status, report["status"]) == (3, "Completed")
    assert {job["name"]: (job["rejected"], job.get("last_process_id")) for job in report["jobs"]} == {
        "ledger": (1, None),
        "prices": (0, 1),
    }
    (row,) = applied.rows("in_ledger", "account", "Security", "day", "sum")
    assert [*map(str, row)] == ["001", "Köln", "2026-04-03", "1234.50"]


def test_a_reset_names_the_one_option_that_it_lacks_and_then_keeps_or_removes_earlier_rows(applied):
    applied.run(task="eu-sales")

    status, text = applied.command("run", "eu-sales", "--clear-incremental")

    assert (status, re.findall(r"--[\w-]+", text)) == (1, ["--earlier-rows"])
    for choice, count in (("keep", 2), ("remove", 1)):
        assert applied.run("--clear-incremental", "--earlier-rows", choice, task="eu-sales")[0] == 0
        assert len(regional_sales(applied)) == count


def test_an_empty_load_needs_approval_and_a_dropped_table_a_choice(applied, postgres):
    applied.run(task="shop-to-lake")
    postgres.execute("delete from customers")
    shutil.rmtree(applied.folder / "lake" / "orders")

    status, text = applied.command("run", "shop-to-lake")

    assert (status, re.findall(r"--[\w-]+", text)) == (1, ["--approve", "--clear-incremental", "--carry-on"])
    assert applied.rows("customers") == [(1, "retail")]
    assert applied.run("--failed", "--approve", "--clear-incremental", task="shop-to-lake")[0] == 0
    assert (applied.rows("customers"), applied.rows("orders", "order_id")) == ([], [(1,)])
