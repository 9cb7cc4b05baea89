"""A small shop with its tasks, and pages that run them through the real engine."""

import sqlite3
from contextlib import closing

import pytest
from django.urls import reverse
from django.utils.html import strip_tags

from operate import worker
from operate.models import Run
from tasks import apply

SHOP = """
create table customers(id integer primary key, name text);
create table regions(id integer primary key, name text);
create table orders(id integer primary key, region text, updated_at timestamp);
insert into customers values (1, 'first'), (2, '=1+1'), (3, null);
insert into regions values (1, 'EU');
insert into orders values (1, 'EU', '2026-01-01 10:00:00'), (2, 'US', '2026-02-01 10:00:00');
"""
DEFINITIONS = """
connection_points:
  - name: shop
    kind: sqlite
    url: ./shop.db
    documents:
      - {name: customers, table: customers}
      - {name: regions, table: regions}
      - {name: orders, table: orders, load: keys, incremental_keys: [updated_at]}
      - {name: captured, table: orders, primary_key: [id]}
  - name: inbox
    kind: folder
    url: ./inbox
    documents:
      - {name: sales, files: "sales*.csv", load: files, settle_seconds: 0}
      - {name: prices, files: prices.csv, load: compare, primary_key: [sku], settle_seconds: 0}
  - {name: lake, kind: lake, url: ./lake}
mappings:
  - name: regional
    folder: Sales/Regions
    parameters: [{name: region, type: text, default: EU}]
    sources: {orders: shop/captured}
    steps: [{filter: region = $region}]
    target: {connection_point: lake, table: regional}
tasks:
  - {name: nightly, kind: loader, folder: Sales, source: shop, documents: [customers, regions, orders], target: lake,
     schedule: {cron: "0 3 * * *"}}
  - {name: plain, kind: loader, source: shop, documents: [customers], target: lake, table_prefix: plain_}
  - {name: drops, kind: loader, folder: Salesforce, source: inbox, documents: [sales, prices], target: lake}
  - {name: europe, kind: mapping, mapping: regional}
  - name: world
    kind: dynamic
    mapping: regional
    groups:
      - {name: first, jobs: [{name: eu}, {name: us, parameters: {region: US}}]}
      - {name: second, jobs: [{name: asia, parameters: {region: APAC}}]}
"""


def words(response):
    assert response.status_code == 200
    return " ".join(strip_tags(response.content.decode().replace("<", " <")).split())


def change_shop(folder, script):
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        shop.executescript(script)


def make_shop(folder):
    change_shop(folder, SHOP)
    (folder / "inbox").mkdir()
    (folder / "inbox/sales.csv").write_text("sku,qty\nA,1\nB,2\n")
    (folder / "inbox/prices.csv").write_text("sku,price\nA,1\n")


class Desk:
    """One user's browser, without the browser."""

    def __init__(self, client):
        self.client = client

    def get(self, name, *arguments, **query):
        return self.client.get(reverse(name, args=arguments), query)

    def read(self, name, *arguments, **query):
        return words(self.get(name, *arguments, **query))

    def post(self, url_name, /, *arguments, **data):
        return self.client.post(reverse(url_name, args=arguments), data, headers={"HX-Request": "true"})

    def start(self, name, *arguments, **data):
        """Press a button that starts a run, and return the run."""
        response = self.post(name, *arguments, **data)
        assert "HX-Redirect" in response, response.headers.get("HX-Trigger") or words(response)
        return Run.with_previews.latest("pk")

    def run(self, name, *arguments, **data):
        """The same, but the run has ended."""
        run = self.start(name, *arguments, **data)
        worker.work(run.pk)
        return Run.with_previews.get(pk=run.pk)

    def load(self, task="nightly"):
        return self.run("task_start", task, without_keys="on", with_keys="on")


@pytest.fixture
def shop(db, tmp_path, tmp_path_factory, settings):
    settings.STATE_URL = str(tmp_path_factory.mktemp("state"))
    make_shop(tmp_path)
    apply.apply(apply.located(apply.read_text(DEFINITIONS), tmp_path), None)
    return tmp_path


@pytest.fixture
def operator(shop, client_as):
    return Desk(client_as("Operator"))


@pytest.fixture
def designer(shop, client_as):
    return Desk(client_as("Designer"))


@pytest.fixture
def viewer(shop, client_as):
    return Desk(client_as("Viewer"))
