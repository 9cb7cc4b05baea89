import itertools
import os
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path

import pytest

from engine import pool
from tests.support.engine import endpoint, rows_in


@dataclass
class Inbox:
    path: Path
    _clock: itertools.count = field(default_factory=lambda: itertools.count(1_600_000_000, 60))

    @property
    def endpoint(self):
        return endpoint("folder", self.path, "inbox")

    def write(self, name, content, modified=None):
        """Unless a time is given, each file is a minute younger than the last, and long settled."""
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        seconds = datetime.fromisoformat(modified).timestamp() if modified else next(self._clock)
        os.utime(file, (seconds, seconds))
        return file


@pytest.fixture
def inbox(tmp_path):
    (tmp_path / "inbox").mkdir()
    return Inbox(tmp_path / "inbox")


@pytest.fixture
def sales(loader, inbox):
    """`sales(**document)` is a job that loads the inbox's files incrementally."""
    return lambda target=None, **document: loader.job(
        inbox.endpoint, target, **{"files": "*.csv", "load": "files"} | document
    )


@pytest.fixture
def prices(loader, inbox):
    """`prices(**document)` is a job that compares prices.csv."""
    return lambda target=None, **document: loader.job(
        inbox.endpoint, target, **{"files": "prices.csv", "load": "compare"} | document
    )


@pytest.fixture(params=["lake", "sqlite"])
def target(request, tmp_path):
    return endpoint(request.param, tmp_path / "target")


@pytest.fixture(scope="session")
def sp500(shared_data):
    return [path.read_text() for path in sorted((shared_data / "sp500").glob("*.csv"))]


DEFINITIONS = """
connection_points:
  - name: inbox
    kind: folder
    url: ./inbox
    documents:
      - {name: sales, files: "sales/*.csv", load: files}
      - {name: strict, files: strict.csv, load: files, types: {n: integer}, max_rejects: 5}
      - {name: companies, files: companies.csv, load: compare, primary_key: [Symbol], deletes: true}
  - {name: warehouse, kind: sqlite, url: ./warehouse.db}
mappings:
  - {name: sales, sources: {sales: inbox/sales}, target: {connection_point: warehouse, table: sales}}
  - name: totals
    sources: {sales: inbox/sales}
    steps: [{sql: select sum(n) as n from input}]
    target: {connection_point: warehouse, table: totals, write: append}
tasks:
  - {name: daily, kind: mapping, mapping: sales}
  - {name: totals, kind: mapping, mapping: totals}
  - {name: everything, kind: mapping, mapping: sales, load: full}
  - {name: both, kind: loader, source: inbox, documents: [sales, strict], target: warehouse, table_prefix: both_}
  - {name: index, kind: loader, source: inbox, documents: [companies], target: warehouse}
"""


@pytest.fixture
def definitions(inbox):
    return DEFINITIONS


@pytest.fixture
def warehouse(tmp_path):
    """`warehouse(table, *columns)` gives its rows."""
    yield partial(rows_in, endpoint("sqlite", tmp_path / "warehouse.db"))
    pool.close_idle()
