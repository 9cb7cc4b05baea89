import sqlite3
from contextlib import closing

import pytest

from tasks.apply import apply, located, read_text

POINTS = """
connection_points:
  - name: shop
    kind: sqlite
    url: ./shop.db
    documents:
      - {name: sales, table: sales}
      - {name: new-sales, table: sales, load: keys, incremental_keys: [id]}
      - {name: customers, table: customers}
  - {name: lake, kind: lake, url: ./lake}
"""
MAPPING = """
mappings:
  - name: regional
    description: Sales of one region.
    parameters:
      - {name: region}
      - {name: feed, type: document, default: shop/sales}
    sources: {sales: $feed, customers: shop/customers}
    steps:
      - filter: region = $region
      - derive: {gross: "net -- before tax\\n* 1.2"}
      - lookup: {source: customers, keys: {customer_id: id}, columns: [segment]}
    target: {connection_point: lake, table: regional}
"""


@pytest.fixture
def define(db, tmp_path):
    """Applies definitions beside the connection points `shop` and `lake`."""
    with closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
        shop.executescript(
            """
            create table sales (id integer primary key, region text, customer_id integer, net integer);
            insert into sales values (1, 'EU', 1, 100), (2, 'US', 2, 250), (3, 'EU', 2, 40);
            create table customers (id integer primary key, segment text);
            insert into customers values (1, 'Retail'), (2, 'Trade');
            """
        )

    def define(text):
        apply(located(read_text(text), tmp_path), None)

    define(POINTS)
    return define
