"""What reaches the target."""

import pytest

from engine import inspect, marks
from engine.connectors.postgres import log_stream
from engine.connectors.postgres.log_split import Splitter
from tests.cdc.conftest import assert_mirrors, endpoint_of, large_text
from tests.support.engine import endpoint


@pytest.fixture(params=["lake", "postgres", "sqlite"])
def target(request, loader, postgres_server, tmp_path):
    if request.param == "postgres":
        with postgres_server.another() as database:
            yield endpoint_of(database)
    else:
        yield loader.lake if request.param == "lake" else endpoint("sqlite", tmp_path / "target.db")


def test_a_snapshot_is_followed_by_inserts_updates_deletes_and_key_changes(task, postgres, target):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t SELECT generate_series(1, 9), 'a'")
    job = task.add("t", target)
    assert job.run().counts.written == 9
    postgres.execute("INSERT INTO t VALUES (10, ''), (11, NULL); UPDATE t SET v = 'é' WHERE id = 1")
    postgres.execute("DELETE FROM t WHERE id = 2; UPDATE t SET id = 30 WHERE id = 3")
    postgres.execute("BEGIN; DELETE FROM t; ROLLBACK")
    counts = job.run().counts
    assert (counts.read, counts.written, counts.deleted) == (5, 4, 2)
    assert_mirrors(job, postgres)
    seen = job.seen
    assert job.run().counts.written == 0
    assert job.seen == seen


def test_truncate_asks_and_then_keeps_only_later_rows(task, postgres, target):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 9)")
    job = task.add("t", target)
    job.run()
    postgres.execute("INSERT INTO t VALUES (20); TRUNCATE t")
    assert job.fail().question.kind == "approve"
    postgres.execute("INSERT INTO t VALUES (21), (22); DELETE FROM t WHERE id = 22")
    assert job.fail().question.kind == "approve"
    assert len(job.rows()) == 9
    job.run(approve=True)
    assert job.rows() == [(21,)]
    postgres.execute("INSERT INTO t VALUES (23)")
    job.run()
    assert job.rows() == [(21,), (23,)]


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_untouched_large_value_stays(task, postgres, identity):
    postgres.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t REPLICA IDENTITY {identity}"
    )
    postgres.execute(f"INSERT INTO t SELECT n, 0, n || {large_text(1 << 20)} FROM generate_series(1, 5) n")
    job = task.add("t")
    job.run()
    postgres.execute("UPDATE t SET n = 1 WHERE id < 4; UPDATE t SET id = 20 WHERE id = 2")
    postgres.execute("UPDATE t SET id = 21 WHERE id = 20; DELETE FROM t WHERE id = 3")
    job.run()
    assert_mirrors(job, postgres)


def test_a_key_that_is_stored_out_of_line_is_known(task, postgres):
    postgres.execute(f"CREATE TABLE t (id text PRIMARY KEY, n int); INSERT INTO t VALUES ({large_text(2400)}, 0)")
    job = task.add("t")
    job.run()
    postgres.execute("UPDATE t SET n = 1")
    job.run()
    assert_mirrors(job, postgres)


VALUES = {
    "bool": ["true", "false"],
    "int2": ["-32768", "7"],
    "int8": ["-9223372036854775808", "9007199254740993"],
    "float4": ["1.1", "-Infinity"],
    "float8": ["0.1234567890123456", "4.9e-324"],
    "numeric(38,10)": ["1234567890123456789012345678.0000000001", "-0.5"],
    "numeric": ["1e-20", "NaN"],
    "money": ["-1234.56", "0.07"],
    "char(4)": ["a", ""],
    "text": ["\\N\t'\"\n😀", ""],
    "bytea": ["\\x00ff", ""],
    "date": ["0001-01-01", "9999-12-31"],
    "time": ["23:59:59.999999", "00:00"],
    "timetz": ["12:00+05:30", "00:00Z"],
    "timestamp": ["2024-02-29 01:02:03.000004", "0001-01-01"],
    "timestamptz": ["2024-10-27 02:30+02", "1880-01-01 00:00Z"],
    "interval": ["1 year 2 days 00:00:00.5", "-1 day"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"],
    "json": ['{"b": 1.10,  "a": null}', "null"],
    "jsonb": ['{"b": 1.10, "a": []}', '""'],
    "int[]": ["{{1,2},{3,NULL}}", "{}"],
    "inet": ["10.0.0.1", "10.0.0.0/8"],
    "int4range": ["[1,5)", "empty"],
    "bit(3)": ["101", "000"],
    "mood": ["sad", "glad"],
    "price": ["1.50", "0"],
}


@pytest.mark.parametrize("as_text", [False, True])
def test_logged_values_equal_those_of_a_full_load(task, loader, postgres, as_text):
    for setting in ("timezone = 'Europe/Amsterdam'", "datestyle = 'SQL, DMY'", "bytea_output = escape"):
        postgres.execute(f"ALTER DATABASE {postgres.name} SET {setting}")
    postgres.execute("CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(8,2)")
    postgres.execute(f"CREATE TABLE t (id int PRIMARY KEY, {', '.join(f'c{n} {t}' for n, t in enumerate(VALUES))})")
    types = {f"c{n}": "text" for n in range(len(VALUES)) if as_text}
    job, whole = task.add("t", types=types), loader.job(endpoint_of(postgres), table="t", into="whole", types=types)
    job.run()
    for number, row in enumerate([*zip(*VALUES.values(), strict=True), [None] * len(VALUES)]):
        postgres.execute(f"INSERT INTO t VALUES ({number}{', %s' * len(row)})", row)
    assert job.run().counts.written == whole.run().counts.written == 3

    def written(table):
        with inspect.written_rows(loader.lake, table) as rows:
            found = rows.read_all().drop_columns([marks.STREAM_ID, marks.LOAD_ID]).sort_by("id")
        return found.schema.types, found.to_pydict()

    assert written("t") == written("whole")


def test_a_new_column_follows_without_reading_the_table_again(items, postgres):
    postgres.execute("UPDATE items SET name = 'before' WHERE id = 1; ALTER TABLE items ADD price numeric(6,2)")
    postgres.execute("UPDATE items SET price = 1.5 WHERE id = 2")
    assert items.run().counts.read == 2
    assert_mirrors(items, postgres)


@pytest.mark.parametrize(
    "change",
    [
        "ADD stock int DEFAULT 5",
        "ADD luck float8 DEFAULT random()",
        "ALTER name TYPE text USING upper(name)",
        "DROP name, ADD name text",
    ],
)
def test_values_that_alter_table_writes_past_the_log_arrive(items, postgres, change):
    postgres.execute(f"ALTER TABLE items {change}")
    assert "all rows are read" in items.run().notes[0].text
    assert_mirrors(items, postgres)
    postgres.execute("VACUUM FULL items")
    items.run()
    postgres.execute("DELETE FROM items WHERE id = 1")
    assert items.run().counts.read == 1


def test_rows_enter_and_leave_a_filter(task, postgres):
    postgres.execute('CREATE TABLE t (id int PRIMARY KEY, "Region" text, amount numeric(5,1))')
    postgres.execute("INSERT INTO t SELECT n, CASE WHEN n < 8 THEN 'e''u' END, n FROM generate_series(1, 9) n")
    condition = """t."Region" LIKE 'e''%' -- Europe"""
    job = task.add("t", columns=("id", "amount"), filter=condition)
    job.run()
    postgres.execute("""UPDATE t SET "Region" = CASE id WHEN 9 THEN 'e''s' END WHERE id IN (1, 9)""")
    postgres.execute("INSERT INTO t VALUES (10, 'us', 'NaN'), (11, 'e''u', 1); DELETE FROM t WHERE id = 2")
    job.run()
    assert_mirrors(job, postgres, f"SELECT id, amount FROM t WHERE {condition}\nORDER BY 1")


def test_partitions_and_generated_columns_arrive(task, postgres):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY RANGE (id);"
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t DEFAULT;"
        "INSERT INTO t SELECT generate_series(1, 5)"
    )
    job = task.add("t")
    job.run()
    postgres.execute("UPDATE t SET id = 15 WHERE id = 5; INSERT INTO high VALUES (20)")
    job.run()
    assert_mirrors(job, postgres)


def test_a_table_without_a_primary_key_is_matched_by_the_documents(task, postgres):
    postgres.execute("CREATE TABLE t (a int, b text, v int); ALTER TABLE t REPLICA IDENTITY FULL")
    postgres.execute("INSERT INTO t VALUES (1, NULL, 0), (2, 'x', 0), (3, NULL, 0), (4, 'x', 0)")
    job = task.add("t", primary_key=("a", "b"))
    job.run()
    postgres.execute("UPDATE t SET v = 1 WHERE a = 1; UPDATE t SET b = NULL WHERE a = 2")
    job.run()
    assert_mirrors(job, postgres)


def test_one_transaction_may_span_many_pieces(items, postgres, monkeypatch):
    monkeypatch.setattr(log_stream, "CHUNK_BYTES", 2000)
    fill = "INSERT INTO items SELECT generate_series({}), 'new';"
    postgres.execute(f"{fill.format('11, 200')} TRUNCATE items; {fill.format('201, 400')} TRUNCATE items;")
    postgres.execute(f"TRUNCATE items; {fill.format('1, 300')} UPDATE items SET id = -id WHERE id % 3 = 0")
    items.run()
    assert_mirrors(items, postgres)


def test_an_asynchronous_commit_is_not_left_for_the_next_run(items, postgres):
    postgres.execute("SET synchronous_commit = off; INSERT INTO items VALUES (11, 'late')")
    items.run()
    assert_mirrors(items, postgres)


def test_a_preview_counts_and_changes_nothing(task, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 5)")
    job = task.add("t")
    assert job.run(preview=True).details["added"] == 5
    assert task.slots() == task.published() == []
    job.run()
    slots = task.slots()
    postgres.execute("INSERT INTO t VALUES (6); DELETE FROM t WHERE id = 1")
    details = job.run(preview=True).details
    assert (details["added"], details["removed"], task.slots()) == (1, 1, slots)
    job.run()
    assert_mirrors(job, postgres)


def test_repair_mends_what_the_log_cannot_show_and_capture_goes_on(task, postgres):
    postgres.execute("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
    postgres.execute("INSERT INTO t VALUES (1, 'sad'), (2, NULL), (3, NULL)")
    job = task.add("t")
    job.run()
    postgres.execute("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    job.run(action="repair")
    postgres.execute("DELETE FROM t WHERE id = 2")
    assert job.run().counts.read == 1
    assert_mirrors(job, postgres)


def test_a_connection_that_breaks_within_a_transaction_loses_nothing(items, postgres, monkeypatch):
    split = Splitter.split

    def cutting(*arguments):
        postgres.execute("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
        return split(*arguments)

    # More than the sockets hold, so that the server is still sending.
    postgres.execute("INSERT INTO items SELECT generate_series(11, 20000), repeat('x', 1500)")
    with monkeypatch.context() as patch:
        patch.setattr(log_stream, "CHUNK_BYTES", 1 << 20)
        patch.setattr(Splitter, "split", cutting)
        assert items.fail().transient
    assert items.run().counts.read == 19990
    assert_mirrors(items, postgres)
