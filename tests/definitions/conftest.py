import pytest

from tasks import example_shop
from tasks.apply import apply, located, read_text

BASE = """
connection_points:
  - name: shop
    kind: sqlite
    url: ./shop.db
    documents:
      - {name: customers, table: customers}
      - {name: orders, table: orders, load: keys, incremental_keys: [updated_at]}
  - name: inbox
    kind: folder
    url: ./inbox
    documents:
      - {name: north, files: north.csv, format: {encoding: cp1252}}
      - {name: south, files: south.csv}
  - {name: lake, kind: lake, url: ./lake}
mappings:
  - name: regional
    parameters:
      - {name: region}
      - {name: least, type: number, default: 0}
      - {name: feed, type: document, default: shop/customers}
      - {name: into, type: table, default: picked}
    sources: {rows: $feed}
    steps:
      - filter: region = $region and customer_id >= $least
    target: {connection_point: lake, table: $into}
tasks:
  - {name: copy, kind: loader, source: shop, documents: [customers, orders], target: lake}
  - {name: europe, kind: mapping, mapping: regional, parameters: {region: EU}}
  - {name: blank, kind: dynamic, mapping: regional}
  - name: world
    kind: dynamic
    mapping: regional
    groups:
      - name: first
        jobs:
          - {name: us, parameters: {region: US}}
          - {name: apac, parameters: {region: APAC}}
      - name: second
        jobs:
          - {name: latam, parameters: {region: LATAM, feed: inbox/north}}
"""


@pytest.fixture
def define(db, tmp_path):
    """Apply YAML as the command line does, or as `user` does through the API."""

    def define(text, user=None, **options):
        definitions = read_text(text)
        return apply(definitions if user else located(definitions, tmp_path), user, **options)

    return define


@pytest.fixture
def base(define):
    define(BASE)


@pytest.fixture
def shop(tmp_path):
    example_shop.generate(tmp_path / "shop.db")


def layout(task):
    return {group.name: [job.name for job in group.jobs.all()] for group in task.groups.all()}
