"""What reaches the target."""

import pytest

from engine import inspect, marks
from engine.connectors.postgres import log_stream
from engine.connectors.postgres.log_split import Splitter
from tests.cdc.conftest import assert_mirrors, endpoint_of, large_text
from tests.support.engine import endpoint


@pytest.fixture(params=["lake", "postgres", "mysql", "sqlite"])
def target(request, loader, postgres_server, tmp_path):
    if request.param == "postgres":
        with postgres_server.another() as database:
            yield endpoint_of(database)
    elif request.param == "mysql":
        yield endpoint_of(request.getfixturevalue("mysql"))
    else:
        yield loader.lake if request.param == "lake" else endpoint("sqlite", tmp_path / "target.db")


def test_a_snapshot_is_followed_by_changes_and_a_truncate_asks(task, postgres, target):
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

    postgres.execute("INSERT INTO t VALUES (20); TRUNCATE t")
    assert job.fail().question.kind == "approve"
    postgres.execute("INSERT INTO t VALUES (21), (22); DELETE FROM t WHERE id = 22")
    assert job.fail().question.kind == "approve"
    assert len(job.rows()) == 10
    job.run(approve=True)
    assert job.rows() == [(21, None)]
    postgres.execute("INSERT INTO t VALUES (23)")
    job.run()
    assert job.rows() == [(21, None), (23, None)]

    assert_read_again(job, postgres, "ALTER TABLE t ALTER v TYPE bytea USING 'x'", "column v")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_an_untouched_large_value_stays(task, postgres, identity):
    postgres.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, n int, body text); ALTER TABLE t REPLICA IDENTITY {identity}"
    )
    postgres.execute(f"INSERT INTO t SELECT n, 0, n || {large_text(1 << 20)} FROM generate_series(1, 4) n")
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


def assert_read_again(job, postgres, change, reason):
    postgres.execute(change)
    note = " ".join(note.text for note in job.run().notes)
    assert reason in note, change
    assert "all rows are read" in note
    assert_mirrors(job, postgres)


def test_values_that_alter_table_writes_past_the_log_arrive(items, postgres):
    for change, column in {
        "DROP name, ADD name text DEFAULT 'again'": "name",
        "ADD stock int DEFAULT 5": "stock",
        "ADD luck float8 DEFAULT random()": "luck",
        "ALTER name TYPE text USING upper(name)": "name",
        "ALTER stock TYPE numeric(12,1) USING id / 2.0": "stock",
    }.items():
        assert_read_again(items, postgres, f"ALTER TABLE items {change}", f"column {column}")
    postgres.execute("VACUUM FULL items")
    postgres.execute("DELETE FROM items WHERE id = 1")
    assert items.run().counts.read == 1


def test_a_column_that_the_log_lacked_for_a_while_keeps_its_values(task, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, v text, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    job = task.add("t")
    job.run()
    postgres.execute("ALTER TABLE t RENAME v TO w; INSERT INTO t VALUES (1, 'a'); ALTER TABLE t RENAME w TO v")
    postgres.execute("ALTER TABLE t ALTER twice DROP EXPRESSION")
    job.run()
    assert job.rows() == [(1, "a", 2)]


def test_changes_are_never_applied_under_another_key(task, postgres):
    postgres.execute("CREATE TABLE t (id int, version int, PRIMARY KEY (id, version))")
    postgres.execute("INSERT INTO t VALUES (1, 1), (1, 2), (2, 1), (3, 1), (4, 1), (5, 1)")
    job = task.add("t")
    job.run()
    narrower = "DELETE FROM t WHERE version = 2; ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id)"
    assert_read_again(job, postgres, narrower, "The key changed to id")


def test_changes_to_enums_and_composites_arrive(task, postgres):
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('sad'); CREATE TYPE size AS ENUM ('big'); CREATE DOMAIN sizes AS size[];"
        "CREATE TYPE crate AS (s sizes); CREATE TABLE t (id int PRIMARY KEY, m mood, b crate);"
        "INSERT INTO t VALUES (1, 'sad', '({big})'), (2, NULL, NULL), (3, NULL, NULL)"
    )
    job = task.add("t")
    job.run()
    assert_read_again(job, postgres, "ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'", "column m")
    assert_read_again(job, postgres, "ALTER TYPE size RENAME VALUE 'big' TO 'huge'", "column b")
    assert_read_again(job, postgres, "ALTER TYPE crate ADD ATTRIBUTE n int", "column b")
    postgres.execute("ALTER TYPE mood ADD VALUE 'gald'")
    postgres.execute("UPDATE t SET m = 'gald' WHERE id = 2; DELETE FROM t WHERE id = 3")
    postgres.execute("ALTER TYPE mood RENAME VALUE 'gald' TO 'glad'")
    assert job.run().counts.read == 2
    assert_mirrors(job, postgres)


def test_rows_enter_and_leave_a_filter(task, postgres):
    postgres.execute('CREATE TABLE t (id int PRIMARY KEY, "Region" text, amount numeric(5,1))')
    postgres.execute("INSERT INTO t SELECT n, CASE WHEN n < 8 THEN 'e''u' END, n FROM generate_series(1, 9) n")
    condition = """t."Region" LIKE 'e''%' -- Europe"""
    job = task.add("t", columns=("id", "amount"), filter=condition)
    job.run()
    postgres.execute("""UPDATE t SET "Region" = CASE id WHEN 9 THEN 'e''s' END WHERE id IN (1, 9)""")
    postgres.execute("INSERT INTO t VALUES (10, 'us', 'NaN'), (11, 'e''u', 1); DELETE FROM t WHERE id = 2")
    job.run()
    wanted = f"SELECT id, amount FROM t WHERE {condition}\nORDER BY 1"
    assert_mirrors(job, postgres, wanted)
    postgres.execute("""ALTER TABLE t ALTER "Region" TYPE text USING CASE WHEN id < 7 THEN 'e''u' END""")
    job.run()
    assert_mirrors(job, postgres, wanted)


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


def test_what_partitions_bring_and_take_past_the_log_arrives(task, postgres):
    def between(low):
        return f"FOR VALUES FROM ({low}) TO ({low + 10})"

    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY, v text DEFAULT 'a') PARTITION BY RANGE (id);"
        "CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t SELECT generate_series(100, 120)"
    )
    job, like = task.add("t"), "(LIKE t INCLUDING ALL)"
    job.run()
    postgres.execute(f"CREATE TABLE a PARTITION OF t {between(0)}; INSERT INTO t VALUES (1)")
    postgres.execute(f"CREATE TABLE b {like}; ALTER TABLE t ATTACH PARTITION b {between(10)}")
    assert job.run().counts.read == 1
    for change, reason in {
        f"CREATE TABLE c {like}; INSERT INTO c VALUES (20); ALTER TABLE t ATTACH PARTITION c {between(20)}": "c may",
        "TRUNCATE a": "a was truncated",
        f"ALTER TABLE t DETACH PARTITION c; UPDATE c SET v = 'b'; ALTER TABLE t ATTACH PARTITION c {between(20)}": "c ",
        "DROP TABLE c": "c was detached or dropped",
        f"CREATE TABLE d {like} PARTITION BY RANGE (id); CREATE TABLE e PARTITION OF d DEFAULT;"
        f"INSERT INTO d VALUES (30); ALTER TABLE t ATTACH PARTITION d {between(30)}": "d may",
        f"CREATE TABLE f PARTITION OF t {between(40)}; COMMIT; INSERT INTO t VALUES (40); TRUNCATE f": "f may",
        f"CREATE TABLE g PARTITION OF t {between(50)}; INSERT INTO t VALUES (50); DROP TABLE g": "was filled",
    }.items():
        assert_read_again(job, postgres, change, reason)
    postgres.execute("INSERT INTO t VALUES (2), (31)")
    assert job.run().counts.read == 2
    postgres.execute("ALTER TABLE t DETACH PARTITION rest")
    assert job.fail().question.kind == "approve"


def test_a_partition_and_its_parent_are_never_published_together(task, postgres):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT"
    )
    part, parent = task.add("part"), task.add("t")
    part.run()
    assert "also captures part" in parent.fail().error
    postgres.execute("INSERT INTO t VALUES (1)")
    part.run()
    assert part.rows() == [(1,)]
    postgres.execute("ALTER TABLE t DETACH PARTITION part")
    for job in (parent, part):
        job.run()
    postgres.execute("ALTER TABLE t ATTACH PARTITION part DEFAULT; INSERT INTO t VALUES (2)")
    assert "also captures t" in part.fail().error
    parent.run()
    assert_mirrors(parent, postgres)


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


def test_capture_goes_on_after_a_repair(items, postgres):
    postgres.execute("UPDATE items SET name = 'early' WHERE id = 1")
    assert items.run(action="repair").counts.written == 1
    postgres.execute("UPDATE items SET name = 'late' WHERE id = 1; DELETE FROM items WHERE id = 2")
    items.run()
    assert_mirrors(items, postgres)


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
