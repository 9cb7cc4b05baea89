import re
import sqlite3
from contextlib import closing
from decimal import Decimal

import pytest
from deltalake import DeltaTable
from django.conf import settings
from pydantic import BaseModel

from engine.connectors import CONNECTORS
from engine.formats.options import Format
from tasks import definitions
from tasks.compile import compile_task
from tasks.models import Task

DOCS = settings.RESOURCES / "docs"
PAGES = ("definition-file.md", "data-loaders.md", "dynamic-tasks.md")


@pytest.mark.parametrize("page", PAGES)
def test_the_definition_in_each_page_applies_and_compiles(define, monkeypatch, page):
    monkeypatch.setenv("SHOP_PASSWORD", "secret")
    [text] = re.findall(r"```yaml\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    define(text)
    assert {bool(compile_task(task)[0].jobs) for task in Task.objects.all()} == {True}


def test_every_key_is_documented():
    own = [each for each in vars(definitions).values() if isinstance(each, type) and issubclass(each, BaseModel)]
    models = [each for each in own if each.__module__ == definitions.__name__]
    models += [Format, *(connector.settings for connector in CONNECTORS.values())]
    documented = set(re.findall(r"`(\w+)`", "".join((DOCS / page).read_text() for page in PAGES)))
    assert {key for model in models for key in model.model_fields} - documented == set()


def test_every_example_runs_and_its_rows_land(loaderui):
    names = loaderui.python("from tasks.examples import install; print(*install())").split()
    reports = {name: loaderui.run(name) for name in names}
    assert {name: (status, report["rows"]) for name, (status, report) in reports.items() if "revenue" not in name} == {
        "shop-to-lake": (0, 20_540),
        "inbox-to-lake": (0, 36),
        "daily-takings": (0, 24),
    }
    folder = loaderui.home / "examples"
    with closing(sqlite3.connect(folder / "shop.db")) as shop:
        [(cents,)] = shop.execute(
            "select sum(total_cents) from orders join customers using (customer_id) "
            "where status <> 'cancelled' and region <> 'LATAM'"
        )
    revenue = DeltaTable(folder / "lake" / "regional_revenue").to_pyarrow_table(engine="datafusion")["revenue"]
    assert sum(revenue.to_pylist()) == Decimal(cents) / 100
