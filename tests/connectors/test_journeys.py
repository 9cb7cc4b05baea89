"""Whole loads between real systems."""

import re
import shutil
from datetime import datetime
from decimal import Decimal
from itertools import pairwise

import pytest

from engine import inspect
from tests.connectors.systems import System, endpoint_of, run_apart
from tests.support.engine import rows_in


def chinook(system, shared_data):
    folder = shared_data / "chinook"
    if system.kind == "sqlite":
        shutil.copyfile(folder / "Chinook_Sqlite.sqlite", system.native.path)
    else:
        script = (folder / f"Chinook_{'MySql' if system.kind == 'mysql' else 'PostgreSql'}.sql").read_text("utf-8-sig")
        # The scripts begin by making a database of their own.
        system.execute(script[re.search("^CREATE TABLE", script, re.MULTILINE).start() :])
    return inspect.tables(system.endpoint)


def own_rows(system, table):
    """As the database's own driver gives them. SQLite's gives a price as a float, and a time as text."""

    def typed(value, column):
        if system.kind == "sqlite" and value is not None and column.type.startswith(("numeric", "datetime")):
            return Decimal(repr(value)) if column.type.startswith("numeric") else datetime.fromisoformat(value)
        return value

    names = ", ".join(column.name for column in table.columns)
    rows = system.native.rows(f"SELECT {names} FROM {table.name} ORDER BY {', '.join(table.primary_key)}")
    return [tuple(map(typed, row, table.columns, strict=True)) for row in rows]


@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_chinook_reaches_the_lake_value_for_value_and_only_once(system_of, loader, kind, shared_data):
    shop = system_of(kind)
    tables = chinook(shop, shared_data)
    jobs = [
        loader.job(shop.endpoint, table=each.name, load="keys", incremental_keys=each.primary_key) for each in tables
    ]

    assert (len(jobs), sum(job.run().counts.written for job in jobs)) == (11, 15_607)
    assert [job.run().counts.written for job in jobs] == [0] * 11
    for job, table in zip(jobs, tables, strict=True):
        assert job.rows() == own_rows(shop, table)


def test_chinook_goes_from_mariadb_by_postgres_and_s3_back_to_mariadb(maria, pg, s3, loader, mysql_server, shared_data):
    tables = chinook(maria, shared_data)
    with mysql_server.another() as database:
        end = System("mysql", database)
        stops = [maria.endpoint, pg.endpoint, endpoint_of("lake", s3.settings), end.endpoint]
        for table in tables:
            for source, target in pairwise(stops):
                loader.job(source, target, table=table.name).run()
            assert own_rows(end, table) == own_rows(maria, table)
        assert sum(len(own_rows(end, table)) for table in tables) == 15_607


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_connection_cut_in_mid_transfer_is_transient_and_lands_nothing(server, lite, proxy, loader, side):
    through = proxy(server.native)
    remote = endpoint_of(server.kind, through.settings)
    origin, ends = (server, (remote, lite.endpoint)) if side == "source" else (lite, (lite.endpoint, remote))
    writer = origin.writer()
    writer.put({"id": [0], "text": [""]})
    job = loader.job(*ends, table="t")
    job.run()
    writer.put({"id": range(1, 10_000), "text": ["x" * 200] * 9999})

    through.cut_after = 1_000_000
    result = job.fail()
    assert (result.transient, through.cuts, job.rows("id")) == (True, 1, [(0,)])

    through.cut_after = None
    job.run()
    assert job.rows("id") == [(number,) for number in range(10_000)]


def test_a_lakes_connection_cut_in_mid_transfer_is_transient_and_lands_nothing(s3, lite, proxy, loader):
    through = proxy(s3)
    lake = endpoint_of("lake", through.settings)
    lite.execute(
        "CREATE TABLE t AS WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT 3000) "
        "SELECT id, randomblob(300) AS noise FROM n"
    )

    direct = endpoint_of("lake", s3.settings)
    through.cut_after = 200_000

    # The lake's library keeps the interpreter to itself while it waits, which would stall a proxy in this process.
    written, _ = run_apart(loader.job(lite.endpoint, lake, table="t"))
    assert (written.status, written.transient) == ("Failed", True)
    loader.job(lite.endpoint, direct, table="t").run()
    assert rows_in(direct, "t") == lite.native.rows("SELECT * FROM t")

    cuts = through.cuts
    read, _ = run_apart(loader.job(lake, lite.endpoint, table="t", into="back"))
    assert (read.status, read.transient, through.cuts > cuts) == ("Failed", True, True)
    assert [table.name for table in inspect.tables(lite.endpoint)] == ["t"]
