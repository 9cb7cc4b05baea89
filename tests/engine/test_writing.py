from decimal import Decimal

import pytest

from tests.support.engine import endpoint

ORDERS = [(1, "kettle", 1), (2, "lamp", 2), (3, "rug", 3)]


def test_a_full_load_replaces_the_table(loader, shop):
    job = loader.job(shop.endpoint, table="orders")
    first = job.run()
    shop.execute("delete from orders where id = 1")
    job.run()

    assert (first.counts.read, first.counts.written, first.counts.data_objects) == (3, 3, 1)
    assert job.rows() == ORDERS[1:]
    assert job.rows("_stream_id", "_load_id") == [(job.stream, job.seen)] * 2


def test_append_adds_and_upsert_keeps_the_last_version(loader, shop):
    appends = loader.job(shop.endpoint, table="orders", into="history", write="append")
    upserts = loader.job(shop.endpoint, table="orders", write="upsert")
    appends.run(), upserts.run()
    shop.execute("update orders set item = 'mat' where id = 3; delete from orders where id = 1")
    appends.run(), upserts.run()

    assert appends.rows("id") == [(1,), (2,), (2,), (3,), (3,)]
    assert upserts.rows() == [*ORDERS[:2], (3, "mat", 3)]


def test_one_key_twice_in_a_large_load_leaves_one_row(loader, sqlite_file):
    query = """with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
               select i % 199999 as id, i from n"""
    job = loader.job(sqlite_file.endpoint, query=query, primary_key=["id"], write="upsert")
    job.run(), job.run()

    rows = job.rows()
    assert len(rows) == 199_999
    assert rows[1] == (1, 200_000)


@pytest.mark.parametrize("kind", ["integer", "text"])
def test_a_null_key_loaded_twice_leaves_one_row(loader, sqlite_file, kind):
    sqlite_file.execute(f"""create table t (a {kind}, b integer, v text, primary key (a, b));
                            insert into t values (null, 1, 'old'), (null, 1, 'new'), (0, 1, 'zero')""")
    job = loader.job(sqlite_file.endpoint, table="t", write="upsert")
    alone = loader.job(sqlite_file.endpoint, table="t", into="u", write="upsert", primary_key=["a"])
    for each in (job, alone, job, alone):
        each.run()

    assert job.rows("v") == alone.rows("v") == [("new",), ("zero",)]


def test_odd_column_names_load_under_those_names(loader, sqlite_file):
    names = ["default", "a b", "a.b", 'a"b', "größe", "a`b", "a"]
    columns = ", ".join('"' + name.replace('"', '""') + '" integer' for name in names)
    sqlite_file.execute(
        f"create table t ({columns}); insert into t values (1, 2, 3, 4, 5, 6, 7), (0, 0, 0, 0, 0, 0, 0)"
    )
    job = loader.job(sqlite_file.endpoint, table="t", into="größe & 100% #1?", write="upsert", primary_key=["a.b"])
    job.run()
    sqlite_file.execute('delete from t where a = 0; update t set "default" = 9')
    job.run()
    copy = loader.job(loader.lake, table="größe & 100% #1?", into="copy")
    copy.run()

    assert job.rows(*names) == copy.rows(*names) == [(0,) * 7, (9, 2, 3, 4, 5, 6, 7)]


def test_an_empty_source_does_not_empty_the_target_until_approved(loader, shop):
    job = loader.job(shop.endpoint, table="orders")
    job.run()
    shop.execute("delete from orders")

    assert job.fail().question.kind == "approve"
    assert job.rows() == ORDERS
    job.run(approve=True)
    assert job.rows() == []
    assert job.run().status == "Completed"


def test_a_source_that_fails_midway_leaves_the_target_alone(loader, postgres, pg_source):
    postgres.execute("create table t as select 0 as n")
    job = loader.job(pg_source, query="select i, 1 / (n - i) as x from t, generate_series(1, 50000) i")
    job.run()
    postgres.execute("update t set n = 49999")

    result = job.fail()
    assert "division by zero" in result.error
    assert result.counts.written == 0
    assert len(job.rows()) == 50_000


def test_a_new_column_follows_and_a_dropped_one_stays(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"], write="append")
    job.run()
    shop.execute("alter table orders add column colour text; insert into orders values (4, 'vase', 4, 'red')")
    added = job.run()
    shop.execute("alter table orders drop column item; insert into orders values (5, 5, 'blue')")
    dropped = job.run()

    assert (added.status, [note.text for note in added.notes]) == ("Completed", ["New column colour (text)."])
    assert dropped.status == "Warning"
    assert job.rows() == [*((*row, None) for row in ORDERS), (4, "vase", 4, "red"), (5, None, 5, "blue")]
    assert job.run().status == "Completed"


def test_a_possible_rename_is_asked_about(loader, shop):
    job = loader.job(shop.endpoint, table="orders", load="keys", incremental_keys=["version"], write="append")
    job.run()
    shop.execute("alter table orders rename item to product; insert into orders values (4, 'vase', 4)")

    assert job.fail().question.subject == {"dropped": ["item"], "added": ["product"]}
    job.edit(renames={"product": "item"})
    assert job.run().counts.written == 1
    assert job.rows() == [*ORDERS, (4, "vase", 4)]


def test_a_wider_type_is_followed_and_a_lossy_one_refused(loader, postgres, pg_source):
    postgres.execute(
        "create table t (id int, n int2, d numeric(4,1), w date); insert into t values (1, 1, 1.5, '2020-01-01')"
    )
    job = loader.job(pg_source, table="t", load="keys", incremental_keys=["id"])
    job.run()
    postgres.execute("""alter table t alter n type int8, alter d type numeric(12,3), alter w type timestamp;
                        insert into t values (2, 2 ^ 40, 1.235, '2020-01-02 03:04')""")
    job.run()

    assert job.rows("id", "n", "d") == [(1, 1, Decimal("1.5")), (2, 2**40, Decimal("1.235"))]
    assert [str(value) for (value,) in job.rows("w")] == ["2020-01-01 00:00:00", "2020-01-02 03:04:00"]
    postgres.execute("alter table t alter n type bytea using 'x'")
    assert "Column n is int64 in the target" in job.fail().error


def test_replace_keeps_the_rows_of_streams_that_share_the_table(loader, shop):
    jobs = [loader.job(shop.endpoint, table="orders", filter=f"id = {number}") for number in (1, 2, 3)]
    for job in jobs[:2]:
        job.extras = {"siblings": tuple(each.stream for each in jobs[:2] if each is not job)}
    jobs[2].run()
    for job in jobs[:2] * 2:
        job.run()

    assert jobs[0].rows() == ORDERS[:2]


def test_batch_size_changes_no_row(loader, shop):
    job = loader.job(shop.endpoint, table="orders", work={"batch_size": 2})
    job.run()

    assert job.rows() == ORDERS


def test_a_column_takes_its_type_from_its_first_values(loader, sqlite_file, any_target):
    sqlite_file.execute("create table t (id integer primary key, n); insert into t values (1, null)")
    job = loader.job(sqlite_file.endpoint, any_target, table="t", into="u", load="keys", incremental_keys=["id"])
    job.run()
    sqlite_file.execute("insert into t values (2, 5)")

    assert job.run().counts.written == 1
    assert job.rows() == [(1, None), (2, 5)]


def test_integers_become_floats_only_if_all_fit_or_by_a_reload(loader, postgres, pg_source, any_target):
    postgres.execute(f"create table t (id int, n int8); insert into t values (1, 5), (2, {2**62 + 1})")
    small, large = (
        loader.job(
            pg_source, any_target, table="t", into=f"t{n}", filter=f"id <> {n}", load="keys", incremental_keys=["id"]
        )
        for n in (2, 1)
    )
    small.run(), large.run()
    postgres.execute("alter table t alter n type float8; insert into t values (3, 2.5)")
    small.run()

    assert small.rows() == [(1, 5), (3, 2.5)]
    assert "Column n is int64 in the target" in large.fail().error
    large.run(reset=True, earlier_rows="remove")
    assert large.rows() == [(2, 2.0**62), (3, 2.5)]


def test_the_file_may_be_part_of_the_key(loader, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    settings = {"load": "files", "on_change": "replace", "settle_seconds": 0}
    job = loader.job(endpoint("folder", inbox), files="*.csv", output={"key": ("_source_file", "id")}, **settings)
    for value in ("a", "bb"):
        (inbox / "one.csv").write_text(f"id,v\n1,{value}\n")
        job.run()

    assert job.rows() == [(1, "bb")]
