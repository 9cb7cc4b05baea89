import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake

from engine import inspect
from engine.connectors.lake import care, staging
from engine.errors import LoadError
from tests.support.engine import endpoint


@pytest.fixture(params=["local", "s3"])
def lake(request, loader):
    if request.param == "local":
        return loader.lake
    return on_s3(request.getfixturevalue("s3").settings)


def on_s3(settings):
    settings = dict(settings)
    url, secrets = settings.pop("url") + "/a lake", {"secret_key": settings.pop("secret_key")}
    return endpoint("lake", url, secrets=secrets, **settings)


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

    assert pa.table(table.scan(rows.schema.names)).to_pylist() == rows.to_pylist()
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

    table = pa.table(DeltaTable(loader.home / "lake" / "orders").scan())
    assert table.schema.names == ["id", "item", "version"]
    assert {row["id"]: row["item"] for row in table.to_pylist()} == {
        1: "kettle",
        2: "lamp",
        3: "rug",
        8: "a b/%",
        9: None,
    }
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


@pytest.mark.parametrize("kept", [False, True])
def test_old_entries_of_the_log_go_with_the_daily_vacuum_unless_the_table_keeps_them(loader, shop, monkeypatch, kept):
    job = loader.job(shop.endpoint, table="orders")
    for _ in range(care.CHECKPOINT_VERSIONS + 2):
        job.run()
    if kept:
        DeltaTable(loader.home / "lake/orders").alter.set_table_properties({"delta.enableExpiredLogCleanup": "false"})
    first, long_ago = loader.home / "lake/orders/_delta_log" / f"{0:020}.json", time.time() - 40 * 24 * 3600
    for path in first.parent.iterdir():
        os.utime(path, (long_ago, long_ago))
    job.run()
    assert first.exists()

    monkeypatch.setattr(care, "VACUUM_SECONDS", 0)
    job.run()
    assert first.exists() == kept
    job.run(), job.run(action="undo")
    assert len(job.rows()) == 3


def test_a_retention_beyond_a_week_is_told_to_delta(loader, shop):
    job = loader.job(shop.endpoint, endpoint("lake", loader.home / "lake", retention_days=40), table="orders")
    job.run(), job.run(), job.run(action="undo")

    known = DeltaTable(loader.home / "lake" / "orders").metadata().configuration
    assert known["delta.deletedFileRetentionDuration"] == known["delta.logRetentionDuration"] == "interval 40 days"


def test_a_file_that_another_tool_wrote_is_widened_too(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["id"])
    for version in ("4", "'fifth'"):
        job.run()
        DeltaTable(loader.home / "lake" / "orders").optimize.compact()
        shop.execute(f"insert into orders (version) values ({version})")
    job.run()

    files = DeltaTable(loader.home / "lake" / "orders").file_uris()
    assert {pq.read_schema(each).field("version").type for each in files} == {pa.string()}


def test_nested_values_arrive_equal_and_a_struct_may_grow(loader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    job = loader.job(endpoint("folder", inbox), files="*.parquet", load="files", settle_seconds=0)
    first = {
        "id": [1],
        "point": [{"x": 1, "label": None}],
        "none": [[]],
        "tags": pa.ListArray.from_arrays([0, 1], pa.array(["a"]).dictionary_encode()),
        "times": pa.array([[("start", 1001)]], pa.map_(pa.string(), pa.time64("ns"))),
    }
    pq.write_table(pa.table(first), inbox / "a.parquet")
    job.run()
    pq.write_table(pa.table(first | {"id": [2], "point": [{"y": 3, "label": None, "x": 2}]}), inbox / "b.parquet")
    job.run()

    rest = ([], ["a"], '[["start", "00:00:00.000001001"]]')
    assert job.rows() == [(1, {"x": 1, "label": None, "y": None}, *rest), (2, {"x": 2, "label": None, "y": 3}, *rest)]


def test_names_that_mean_something_in_a_url_stay_apart_on_s3(loader, shop, s3):
    lake, names = on_s3(s3.settings), ["a b", "a#1", "a%20b", "a?2"]
    for name in names:
        loader.job(shop.endpoint, lake, table="orders", into=name).run()

    assert [table.name for table in inspect.tables(lake)] == names
    assert loader.job(lake, table="a%20b").run().counts.written == 3


def test_a_connection_to_s3_cut_in_mid_transfer_commits_nothing(loader, sqlite_file, s3, proxy):
    wire = proxy(s3, cut_after=100_000)
    query = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 5000)
               select i, hex(randomblob(40)) as noise from n"""
    writes = loader.job(sqlite_file.endpoint, on_s3(wire.settings), query=query)
    reads = loader.job(on_s3(wire.settings), table="rows")
    for job in (writes, reads):
        wire.cut_after = 100_000
        failed = job.fail()
        assert (failed.transient, "the connection to it broke" in failed.error) == (True, True)
        wire.cut_after = None
        assert inspect.written_table(job.work.output.endpoint, "rows") is None
        job.run()

    assert len(reads.rows()) == 5000


@pytest.mark.parametrize(
    ("status", "code", "said", "transient"),
    [
        (403, "InvalidAccessKeyId", "Check the keys", False),
        (400, "ExpiredToken", "Check the keys", False),
        (404, "NoSuchBucket", "no such bucket", False),
        (503, "SlowDown", "is busy", True),
    ],
)
def test_a_store_that_refuses_is_explained(status, code, said, transient):
    class Refusal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status), self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

    with HTTPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        settings = {"endpoint": f"http://127.0.0.1:{server.server_port}", "access_key": "key", "secret_key": "wrong"}
        try:
            with pytest.raises(LoadError, match=said) as raised:
                inspect.check(on_s3({"url": "s3://bucket", **settings}))
        finally:
            server.shutdown()

    assert raised.value.transient == transient
