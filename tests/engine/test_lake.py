import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

from engine import inspect
from engine.connectors.lake import care, staging
from tests.support.engine import endpoint


@pytest.fixture(params=["local", "s3"])
def lake(request, loader):
    if request.param == "local":
        return loader.lake
    settings = request.getfixturevalue("s3").settings
    return endpoint(
        "lake", settings.pop("url") + "/a lake", secrets={"secret_key": settings.pop("secret_key")}, **settings
    )


def test_other_readers_see_the_values_and_prune_by_the_statistics(loader):
    rows = pa.table(
        {
            "id": [1, 2**63 - 1],
            "amount": pa.array([Decimal("1.50"), None], pa.decimal128(9, 2)),
            "day": [date(1, 1, 1), date(9999, 12, 31)],
            "local": [datetime(2020, 1, 1, 0, 0, 0, 1), datetime(2020, 1, 1, 0, 0, 0, 999_999)],
            "instant": [datetime(2020, 1, 1, tzinfo=UTC), None],
            "tags": [["a", None], []],
            "point": [{"x": 1.5}, None],
            "raw": [b"\xff", b""],
        }
    )
    write_deltalake(loader.home / "lake" / "theirs", rows)
    loader.job(loader.lake, table="theirs", into="ours").run()
    table = DeltaTable(loader.home / "lake" / "ours")

    assert table.to_pyarrow_table(columns=rows.schema.names).to_pylist() == rows.to_pylist()
    assert pa.table(table.scan(["id"], "local > '2020-01-01 00:00:00.9999'"))["id"].to_pylist() == [2**63 - 1]
    assert table.file_uris(file_pruning_predicate="id < 1") == []


def test_a_later_job_reads_what_an_earlier_one_wrote(loader, shop, lake):
    first = loader.job(shop.endpoint, lake, table="orders", load="keys", incremental_keys=["version"])
    second = loader.job(
        lake, lake, table="orders", into="copy", load="keys", incremental_keys=["version"], filter="id > 1"
    )
    first.run(), second.run()
    shop.execute("insert into orders values (4, 'vase', 4); update orders set item = 'jug' where id = 1")
    first.run()

    assert second.run().counts.written == 1
    assert second.rows("id", "_stream_id") == [(number, second.stream) for number in (2, 3, 4)]
    assert [table.name for table in inspect.tables(lake)] == ["copy", "orders"]
    assert inspect.check(lake) == "The lake has 2 tables."
    first.run(action="undo")
    assert first.rows("item") == [("kettle",), ("lamp",), ("rug",)]


def test_a_partitioned_table_of_someone_else_is_loaded_as_it_is(loader, shop):
    theirs = pa.table({"id": [1, 8, 9], "item": ["a b/%", "a b/%", None], "version": [0, 0, 0]})
    write_deltalake(loader.home / "lake" / "orders", theirs, partition_by="item")
    job = loader.job(shop.endpoint, table="orders", write="upsert")
    job.run()

    table = DeltaTable(loader.home / "lake" / "orders").to_pyarrow_table().sort_by("id")
    assert table.schema.names == ["id", "item", "version"]
    assert table["item"].to_pylist() == ["kettle", "lamp", "rug", "a b/%", None]
    job.run(action="undo")
    assert job.rows() == [(1, "a b/%", 0), (8, "a b/%", 0), (9, None, 0)]


def test_a_value_that_an_existing_table_would_round_is_rejected(loader, sqlite_file):
    write_deltalake(loader.home / "lake" / "rows", pa.table({"n": pa.array([], pa.decimal128(10, 2))}))
    job = loader.job(sqlite_file.endpoint, query="select 1.235 as n union all select 1.5")

    assert "column n, value '1.235'" in job.fail().error
    job.edit(max_rejects=1)
    assert (job.run().status, job.rows()) == ("Warning", [(Decimal("1.5"),)])


def test_a_table_with_rules_that_would_be_bypassed_is_refused(loader, shop):
    write_deltalake(loader.home / "lake" / "orders", pa.table({"id": [1]}))
    DeltaTable(loader.home / "lake" / "orders").alter.add_constraint({"positive": "id > 0"})

    assert "uses constraints" in loader.job(shop.endpoint, table="orders").fail().error


@pytest.mark.parametrize("name", ["../outside", ".hidden", "a/b"])
def test_a_table_name_cannot_leave_the_lake(loader, shop, name):
    assert "cannot name a lake table" in loader.job(shop.endpoint, table="orders", into=name).fail().error


@pytest.mark.parametrize("write", ["replace", "upsert"])
def test_concurrent_writers_of_one_table_lose_and_double_nothing(loader, sqlite_file, lake, write):
    jobs = [
        loader.job(sqlite_file.endpoint, lake, query=f"select {number} as id", primary_key=["id"], write=write)
        for number in range(4)
    ]
    for job in jobs:
        job.extras = {"siblings": tuple(each.stream for each in jobs if each is not job)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda job: (job.run(), job.run()), jobs))

    assert jobs[0].rows() == [(number,) for number in range(4)]


def test_an_upsert_rewrites_only_the_files_that_hold_its_keys(loader, sqlite_file, monkeypatch):
    monkeypatch.setattr(staging, "FILE_BYTES", 16_000)
    sqlite_file.execute("""create table t (id integer primary key, v integer);
        with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
        insert into t select i, 0 from n""")
    job = loader.job(sqlite_file.endpoint, table="t", load="keys", incremental_keys=["v"])
    assert job.run().counts.data_objects >= 5
    sqlite_file.execute("update t set v = 1 where id = 2500")

    assert job.run().counts.data_objects <= 3
    assert job.rows() == [(number, int(number == 2500)) for number in range(1, 5001)]


def test_many_small_loads_leave_few_files_and_can_still_be_undone(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["id"])
    for _ in range(care.SMALL_FILES * 2 - 1):
        shop.execute("insert into orders (item) values ('vase')")
        job.run()
    folder = loader.home / "lake" / "orders"

    assert len(DeltaTable(folder).file_uris()) == 1
    assert (folder / "_delta_log" / "_last_checkpoint").exists()
    job.run(action="undo")
    assert job.rows("id") == [(number,) for number in range(1, care.SMALL_FILES * 2 + 2)]


def test_vacuum_takes_old_leftovers_and_spares_what_undo_needs(loader, shop, monkeypatch):
    job = loader.job(shop.endpoint, table="orders")
    job.run()
    folder, long_ago = loader.home / "lake" / "orders", time.time() - 30 * 24 * 3600
    (folder / "part-of-a-killed-job.parquet").touch()
    for path in folder.glob("*.parquet"):
        os.utime(path, (long_ago, long_ago))
    (folder / "part-being-staged.parquet").touch()
    monkeypatch.setattr(care, "VACUUM_SECONDS", 0)
    shop.execute("delete from orders where id = 1")
    job.run()

    assert [path.name for path in folder.glob("part-*")] == ["part-being-staged.parquet"]
    job.run(action="undo")
    assert len(job.rows()) == 3
