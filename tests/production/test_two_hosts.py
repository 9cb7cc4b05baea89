import re
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from tests.production.network import HUB, host, in_hub
from tests.support.product import Product
from tests.support.programs import Daemon, server_folder, wait_for
from tests.support.servers import start_postgres

ROWS = 20_000
DEFINITIONS = """
connection_points:
  - name: shop
    kind: postgres
    url: {shop}
    documents:
      - {{name: left_half, table: left_half, load: keys, incremental_keys: [id], write: append}}
      - {{name: right_half, table: right_half, load: keys, incremental_keys: [id], write: append}}
  - {{name: warehouse, kind: postgres, url: "{warehouse}"}}
tasks:
  - name: halves
    kind: loader
    source: shop
    documents: [left_half, right_half]
    target: warehouse
    schedule: {{cron: "0 0 29 2 *"}}
"""
TABLES = ("left_half", "right_half")


@pytest.fixture
def site(tmp_path):
    """PostgreSQL in the hub, and `worker` on the hosts north and south, each with a home of its own and one slot."""
    with ExitStack() as stack:
        stack.enter_context(in_hub())
        admitted = stack.enter_context(server_folder()) / "hba.conf"
        admitted.write_text("host all all 127.0.0.1/32 scram-sha-256\nhost all all 10.77.0.0/16 scram-sha-256\n")
        server = stack.enter_context(start_postgres(listen_addresses=f"127.0.0.1,{HUB}", hba_file=admitted))
        control, shop, warehouse = (stack.enter_context(server.another()) for _ in range(3))
        for table in TABLES:
            shop.execute(f"CREATE TABLE {table} AS SELECT id, md5(id::text) FROM generate_series(1, {ROWS}) id")

        def product_on(name):
            product = Product(tmp_path, tmp_path / name)
            product.env |= {
                "LOADERUI_DATABASE_URL": address(control),
                "LOADERUI_STATE_URL": str(tmp_path / "state"),
                "LOADERUI_SECRET_KEY": "the same on every host",
                "LOADERUI_WORKERS": "1",
            }
            return product

        product_on("hub").apply(DEFINITIONS.format(shop=address(shop), warehouse=address(warehouse)))
        hosts = {}
        for number, name in enumerate(("north", "south"), 1):
            hosts[name], product = stack.enter_context(host(name, number)), product_on(name)
            command = [*hosts[name].inside, *product.arguments("worker")]
            worker = Daemon(command, tmp_path / f"{name}.log", lambda: True, env=product.env)
            stack.callback(lambda worker=worker: print(worker.output, file=sys.stderr))
            stack.enter_context(worker)
        wait_for(lambda: len(control.rows("SELECT FROM operate_worker")) == 2, 120, "both hosts")
        yield SimpleNamespace(control=control, shop=shop, warehouse=warehouse, **hosts)


def address(database):
    return database.url_with_password.replace(database.host, HUB)


def fire_schedule(site):
    """Each host's scheduler finds it due."""
    site.control.execute("UPDATE operate_timer SET next_firing = now()")


def hosts_by_job(site, run):
    """The hosts of each job's attempts, as its log tells them."""
    logs = site.control.rows("SELECT log FROM operate_jobrun WHERE run_id = %s", [run])
    return sorted(re.findall(r"Attempt \d+ on (\w+)", log) for (log,) in logs)


def run_on_both_hosts(site, run, meanwhile=lambda: None):
    """The source holds its readers until there are two."""
    with closing(site.shop.connect(autocommit=False)) as gate:
        gate.execute(f"LOCK TABLE {', '.join(TABLES)}")
        fire_schedule(site)
        waiting = "SELECT FROM pg_locks WHERE NOT granted AND locktype = 'relation'"
        wait_for(lambda: len(site.shop.rows(waiting)) == 2, 90, "both jobs to reach the source")
        wait_for(lambda: all(hosts_by_job(site, run)), 90, "both jobs to write their logs")
        meanwhile()
    wait_for(lambda: site.control.rows("SELECT FROM operate_run WHERE id = %s AND ended IS NOT NULL", [run]), 90)


def assert_each_row_landed_once(site):
    for table in TABLES:
        rows = f"SELECT id, md5 FROM {table} ORDER BY id"
        assert site.warehouse.rows(rows) == site.shop.rows(rows)


def test_jobs_spread_a_schedule_fires_once_and_a_host_that_is_cut_off_doubles_nothing(site):
    run_on_both_hosts(site, 1, meanwhile=site.north.cut_off)

    assert hosts_by_job(site, 1) == [["north", "south"], ["south"]]
    assert_each_row_landed_once(site)

    # The attempt that north began is still waiting for its rows, and has a second chance to deliver them.
    site.north.reconnect()
    wait_for(
        lambda: site.control.rows(
            "SELECT FROM operate_worker WHERE host = 'north' AND last_seen > now() - '5s'::interval"
        )
    )
    for table in TABLES:
        site.shop.execute(f"INSERT INTO {table} VALUES ({ROWS + 1}, 'later')")
    run_on_both_hosts(site, 2)

    assert hosts_by_job(site, 2) == [["north"], ["south"]]
    assert_each_row_landed_once(site)
    assert site.control.rows("SELECT started_by, status, rows FROM operate_run ORDER BY id") == [
        ("schedule", "Completed", 2 * ROWS),
        ("schedule", "Completed", 2),
    ]
    assert site.control.rows("SELECT reason FROM operate_skippedfiring") == []
