"""What the SQL databases promise as targets, beyond the contract."""

from datetime import datetime
from decimal import Decimal
from threading import Event, Timer
from uuid import uuid4

import pytest

from engine.errors import LoadError, Stopped
from engine.pool import connected
from engine.report import Report
from engine.target import Rows
from tests.connectors.systems import deleting


def test_someone_elses_table_is_loaded_as_it_is(database):
    database.execute(
        "CREATE TABLE t (id integer PRIMARY KEY, name varchar(9), note varchar(9) NOT NULL DEFAULT 'none');"
        "INSERT INTO t VALUES (1, 'old', 'kept'), (2, 'old', 'gone')"
    )
    writer = database.writer("T")

    written = writer.put(deleting({"ID": [1, 2, 3], "name": ["new", None, "new"]}, False, True, False), key=("id",))

    assert (written.rows, written.deleted, writer.look(lambda table: table.primary_key)) == (2, 1, ("id",))
    assert database.native.rows("SELECT * FROM t ORDER BY id") == [(1, "new", "kept"), (3, "new", "none")]
    assert writer.put({"id": [3, 4]}, key=("id",)).rows == 2
    writer.put({"id": [3]}, clear=Rows())
    assert database.native.rows("SELECT * FROM t") == [(3, None, "none")]


def test_a_table_with_no_index_takes_an_upsert(database):
    database.execute("CREATE TABLE t (a integer, b text, v integer); INSERT INTO t VALUES (1, 'x', 0), (2, 'x', 0)")

    changes = deleting({"a": [1, 2, 3], "b": ["x"] * 3, "v": [1] * 3}, False, True, False)
    database.writer().put(changes, key=("a", "b"))

    assert database.rows() == [(1, "x", 1), (3, "x", 1)]


def test_a_broken_constraint_fails_the_whole_load(database):
    database.execute("CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES (9)")
    writer = database.writer()

    with pytest.raises(LoadError, match=r"(?i)unique|duplicate") as raised:
        writer.put({"id": [1, 2, 2]}, clear=Rows())

    assert not raised.value.transient
    assert (database.rows(), writer.look(lambda table: table.receipt)) == ([(9,)], None)


@pytest.mark.parametrize("rule", ["REPLACE", "IGNORE"])
@pytest.mark.parametrize(
    ("rows", "key"),
    [
        ({"id": [3, 4], "code": ["c", "c"]}, ()),
        ({"id": [3], "code": ["a"]}, ("id",)),
        ({"id": [2], "code": ["a"]}, ("id",)),
        ({"id": [2, 3], "code": [None, "c"]}, ("id",)),
    ],
)
def test_a_tables_own_conflict_rule_never_drops_or_changes_a_row(lite, rule, rows, key):
    lite.execute(
        f"CREATE TABLE t (id int, code text UNIQUE ON CONFLICT {rule} NOT NULL ON CONFLICT {rule} DEFAULT 'none');"
        "INSERT INTO t VALUES (1, 'a'), (2, 'b')"
    )

    with pytest.raises(LoadError, match="code"):
        lite.writer().put(rows, key=key)

    assert lite.rows() == [(1, "a"), (2, "b")]


def test_a_trigger_keeps_its_own_conflict_rule(lite):
    lite.execute(
        "CREATE TABLE t (id int, note text DEFAULT 'on conflict replace'); CREATE TABLE seen (id int UNIQUE);"
        "CREATE TRIGGER g AFTER INSERT ON t BEGIN INSERT OR IGNORE INTO seen VALUES (new.id); END"
    )

    lite.writer().put({"id": [1, 1]})

    assert (len(lite.rows()), lite.rows("seen")) == (2, [(1,)])


def test_a_value_that_does_not_fit_is_rejected_and_never_rounded(server):
    seconds = "datetime" if server.kind == "mysql" else "timestamp(0)"
    size = "enum('s', 'x l')"
    if server.kind == "postgres":
        server.execute(f"CREATE TYPE size AS {size}")
        size = "size"
    server.execute(f"CREATE TABLE t (n numeric(10,2), s varchar(3), i int, at {seconds}, e {size}, u uuid)")
    fits = {"n": Decimal("1.230"), "s": "abc", "i": 1.0, "at": datetime(2026, 1, 1)}
    unfit = {"n": Decimal("1.235"), "s": "abc ", "i": 1.5, "at": datetime(2026, 1, 1, 0, 0, 0, 1)}
    fits, unfit = fits | {"e": "x l", "u": str(uuid4())}, unfit | {"e": "S", "u": "a0"}
    rows, report = [fits, *(fits | {name: value} for name, value in unfit.items())], Report(max_rejects=6)

    server.writer().put({name: [row[name] for row in rows] for name in fits}, report=report)

    assert [reject.column for reject in report.rejects] == [*unfit]
    assert server.rows() == [tuple(fits.values())]


@pytest.mark.parametrize(
    ("kind", "declared", "fits", "unfit"),
    [
        ("postgres", "numeric(10,2)[]", "{1.2}", "{1.235}"),
        ("postgres", "interval(0)", "1 day", "0.5 seconds"),
        ("postgres", "numeric(50,1)", "1.5", "1.55"),
        ("postgres", "numeric", "1e-40", "007"),
        ("postgres", "json", "{}", "{"),
        ("postgres", "money", Decimal("1.25"), Decimal("1.255")),
        ("postgres", "text", "a", "a\0"),
        ("postgres", '"char"', "a", "ab"),
        ("postgres", "char(3)", "ä  ", "ä "),
        ("mysql", "char(3)", "ä  ", "ä "),
        ("mysql", "float(5,2)", 1.25, 1.125),
        ("mysql", "float", 0.5, 0.1 + 0.2),
        ("mysql", "double", 1e300, float("nan")),
        ("mysql", "time", "-100:00:01", "10:00:00.5"),
        ("mysql", "decimal(50,1)", "1.50", "1.55"),
        ("mysql", "year", 2026, 26),
        ("mysql", "binary(2)", b"ab", b"a"),
        ("mysql", "enum('a','it''s')", "it's", "1"),
        ("mysql", "enum('😀','')", "😀", "1"),
        ("mysql", r"set('a b','\\','(\n')", "a b,\\,(\n", "3"),
        ("mysql", "tinyint unsigned", 255, 256),
        ("mysql", "text character set latin1", "é", "😀"),
        ("sqlite", "numeric(10,2)", Decimal("1.25"), Decimal("1.235")),
        ("sqlite", "decimal(30,2)", Decimal("1234567890123.25"), Decimal("12345678901234567.25")),
        ("sqlite", "string", "19.90", "007"),
        ("sqlite", "integer", "7", "007"),
        ("sqlite", "nvarchar(3)", "äöü", "abcd"),
    ],
)
def test_a_column_never_changes_a_value(system_of, kind, declared, fits, unfit):
    database = system_of(kind)
    database.execute(f"CREATE TABLE t (amount {declared})")
    writer = database.writer()
    writer.put({"amount": [fits, None]})

    with pytest.raises(LoadError, match="amount") as raised:
        writer.put({"amount": [unfit]})

    assert not raised.value.transient
    assert len(database.rows()) == 2


def test_pre_and_post_sql_share_the_loads_transaction(database):
    database.execute("CREATE TABLE audit (step varchar(9), n integer)")
    writer = database.writer()
    pre, post = (
        f"DELETE FROM audit WHERE step = '{step}'; INSERT INTO audit SELECT '{step}', count(*) FROM t;"
        for step in ("pre", "post")
    )

    with pytest.raises(LoadError, match=r"Post SQL failed.*gone"):
        writer.put({"id": [1]}, pre_sql=pre, post_sql="DELETE FROM audit; DELETE FROM gone")
    assert writer.look(lambda table: (table.schema, table.receipt)) == (None, None)

    writer.put({"id": [1]})
    writer.put({"id": [2, 3]}, pre_sql=pre, post_sql=post)
    with pytest.raises(LoadError, match="Post SQL"):
        writer.put({"id": [4]}, pre_sql=pre, post_sql="DELETE FROM gone")
    assert database.rows("audit") == [("post", 3), ("pre", 1)]
    assert database.rows() == [(1,), (2,), (3,)]


def test_a_script_that_commits_never_parts_rows_from_their_receipt(database):
    writer = database.writer()

    writer.put({"id": [1]}, pre_sql="COMMIT", post_sql="COMMIT")

    assert (database.rows(), writer.look(lambda table: table.receipt)) == ([(1,)], writer.receipt)


def test_a_failed_change_of_type_keeps_the_old_values(database):
    writer = database.writer()
    writer.put({"v": [1.5]})

    with pytest.raises(LoadError):
        writer.put({"v": [5]}, clear=Rows(), post_sql="DELETE FROM gone")

    assert [float(value) for (value,) in database.rows()] == [1.5]


def test_a_table_that_was_renamed_leaves_its_name_free(database):
    writer = database.writer()
    writer.put({"id": [1]}, key=("id",))
    database.execute("ALTER TABLE t RENAME TO archived")

    writer.put({"id": [2]}, key=("id",))

    assert (database.rows("archived"), database.rows()) == ([(1,)], [(2,)])


def test_a_load_can_alter_a_table_that_its_own_query_reads(database, loader):
    database.writer().put({"id": [1]})
    query = "SELECT id + 1 AS id, 'new' AS added FROM t"

    loader.job(database.endpoint, database.endpoint, query=query, into="t", write="append").run()

    assert database.rows() == [(1, None), (2, "new")]


def test_a_receipt_of_a_newer_format_is_refused(database):
    writer = database.writer()
    writer.put({"id": [1]})
    database.execute("UPDATE _loader_receipts SET format = format + 1")

    with pytest.raises(LoadError, match=r"newer LoaderUI.*format 2"):
        writer.put({"id": [2]})


def test_an_upsert_reads_no_more_of_the_table_than_it_changes(server):
    scanned = {
        "postgres": "SELECT seq_tup_read FROM pg_stat_xact_user_tables WHERE relname = 't'",
        "mysql": "SELECT sum(variable_value) FROM information_schema.session_status "
        "WHERE variable_name IN ('handler_read_rnd_next', 'handler_read_next')",
    }
    server.execute("CREATE TABLE scanned (n bigint)")
    writer, note = server.writer(), f"INSERT INTO scanned {scanned[server.kind]}"
    writer.put({"k": [f"key {number}" for number in range(20_000)], "v": [0] * 20_000}, key=("k",))

    changes = deleting({"k": ["key 1", "key 2", "new", None], "v": [1] * 4}, True, False, False, False)
    writer.put(changes, key=("k",), pre_sql=note, post_sql=note)

    (before,), (after,) = server.rows("scanned")
    assert after - before < 2000


def test_an_upsert_into_sqlite_takes_no_more_steps_than_it_changes(lite):
    writer, thousands = lite.writer(), []
    writer.put({"k": [f"key {number}" for number in range(20_000)], "v": [0] * 20_000}, key=("k",))

    def count_steps(table):
        table._database._connection.set_progress_handler(lambda: thousands.append(1), 1000)

    changes = deleting({"k": ["key 1", "key 2", "new", None], "v": [1] * 4}, True, False, False, False)
    writer.put(changes, key=("k",), ready=count_steps)

    assert len(thousands) < 10


def test_stop_ends_the_wait_for_a_turn(database):
    writer, stop = database.writer(), Event()
    writer.put({"id": [1]})

    with connected("target", database.endpoint) as other:
        holder = other._database

        def hold(table):
            holder.take_turn(holder.name(holder.locate("t")))
            Timer(0.1, stop.set).start()

        with pytest.raises(Stopped):
            writer.put({"id": [2]}, ready=hold, report=Report(stop=stop))
        holder.close()

    assert database.rows() == [(1,)]


@pytest.mark.parametrize(
    ("kind", "declared"),
    [
        ("postgres", "citext"),
        ("postgres", "text COLLATE loose"),
        ("mysql", "varchar(9) COLLATE utf8mb4_general_ci"),
        ("sqlite", "text COLLATE NOCASE"),
    ],
)
def test_a_key_never_takes_the_row_of_one_that_the_table_counts_as_equal(system_of, kind, declared):
    database = system_of(kind)
    if kind == "postgres":
        loose = "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        database.execute("CREATE EXTENSION citext" if declared == "citext" else loose)
    for table, rule in (("t", "PRIMARY KEY"), ("free", "")):
        database.execute(
            f"CREATE TABLE {table} (k {declared} {rule}, v int); INSERT INTO {table} VALUES ('a', 0), ('b', 0)"
        )

    with pytest.raises(LoadError, match="letter case"):
        database.writer().put({"k": ["A"], "v": [1]}, key=("k",))
    database.writer().put(deleting({"k": ["A", "b", "B"], "v": [1] * 3}, True, True, False), key=("k",))
    database.writer("free").put({"k": ["A", "b"], "v": [1, 1]}, key=("k",))

    assert database.rows() == [("B", 1), ("a", 0)]
    assert database.rows("free") == [("A", 1), ("a", 0), ("b", 1)]


@pytest.mark.parametrize("index", ["", ", UNIQUE (k)"])
def test_an_upsert_by_unindexed_text_reads_the_table_a_few_times_at_most(maria, index):
    maria.execute(
        f"CREATE TABLE t (k text, v int {index}); INSERT INTO t SELECT seq, 0 FROM seq_1_to_1000;"
        "CREATE TABLE scanned (n bigint)"
    )
    note = (
        "INSERT INTO scanned SELECT sum(variable_value) FROM information_schema.session_status "
        "WHERE variable_name LIKE 'handler_read%'"
    )
    changes = {"k": [str(number) for number in range(501, 1501)], "v": [1] * 1000}

    # With no buffer, the server counts each comparison as a read.
    maria.writer().put(changes, key=("k",), pre_sql=f"SET join_cache_level = 0; {note}", post_sql=note)

    (before,), (after,) = maria.rows("scanned")
    assert after - before < 20_000
    assert maria.native.rows("SELECT count(*), sum(v) FROM t") == [(1500, 1000)]


@pytest.mark.parametrize("rule", ["CASCADE", "SET NULL"])
def test_a_replace_never_reaches_into_another_table(server, rule):
    refers = f"FOREIGN KEY (parent) REFERENCES t (id) ON DELETE {rule}"
    server.execute(
        f"CREATE TABLE t (id int PRIMARY KEY, parent int, {refers}); CREATE TABLE child (parent int, {refers});"
        "INSERT INTO t VALUES (1, NULL), (2, 1); INSERT INTO child VALUES (1)"
    )

    with pytest.raises(LoadError, match="rows of child"):
        server.writer().put({"id": [1]}, clear=Rows())
    assert server.rows("child") == [(1,)]

    server.writer().put({"id": [1]}, clear=Rows(), pre_sql="DELETE FROM child; -- its rows load next")
    assert server.rows() == [(1, None)]


def test_what_a_script_sets_ends_with_its_load(server):
    server.execute(
        "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int, FOREIGN KEY (id) REFERENCES t (id))"
    )
    unchecked = "SET foreign_key_checks = 0" if server.kind == "mysql" else "SET session_replication_role = replica"
    server.writer("child").put({"id": [1]}, pre_sql=unchecked)

    with pytest.raises(LoadError, match="foreign key"):
        server.writer("child").put({"id": [2]})


def test_a_null_timestamp_stays_null_under_the_defaults_of_older_servers(maria):
    maria.execute("CREATE TABLE t (id int, at timestamp NULL)")

    with connected("target", maria.endpoint) as kept:
        kept._database.execute("SET explicit_defaults_for_timestamp = 0")
    maria.writer().put({"id": [1], "at": [None]})

    assert maria.rows() == [(1, None)]


def test_a_table_without_transactions_is_refused(maria):
    maria.execute("CREATE TABLE t (id int) ENGINE = MyISAM")

    with pytest.raises(LoadError, match="MyISAM"):
        maria.writer().put({"id": [1]})


def test_a_name_that_would_be_cut_short_is_refused(server):
    with pytest.raises(LoadError, match="names of 1 to"):
        server.writer().put({"c" * 65: [1]})


def test_a_schema_is_created_with_its_own_receipts(pg):
    pg.writer("sales.t").put({"id": [1]})

    assert pg.native.rows("SELECT id, table_name FROM sales.t, sales._loader_receipts") == [(1, "t")]


def test_a_reader_with_an_earlier_snapshot_keeps_the_old_rows(pg):
    writer = pg.writer()
    writer.put({"id": [1]})

    with pg.native.connect() as reader:
        reader.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        writer.put({"id": [2]}, clear=Rows())
        assert reader.execute("SELECT id FROM t").fetchall() == [(1,)]


def test_widening_keeps_indexes_triggers_and_views(lite):
    writer = lite.writer()
    writer.put({"v": [0.1 + 0.2]})
    lite.execute(
        "CREATE INDEX i ON t (v); CREATE VIEW w AS SELECT v FROM t;"
        "CREATE TRIGGER g AFTER DELETE ON t BEGIN SELECT 1; END"
    )

    writer.put({"v": ["007"]})

    assert lite.native.rows("SELECT * FROM w ORDER BY 1") == [("0.30000000000000004",), ("007",)]
    assert lite.native.rows("SELECT name FROM sqlite_schema WHERE tbl_name = 't' ORDER BY 1") == [
        ("g",),
        ("i",),
        ("t",),
    ]


def test_a_time_in_a_key_matches_however_the_table_spells_it(lite):
    held = ["2026-01-01 10:00:00", "2026-01-02T10:00:00.000", "2026-01-03 10:00:00.000000"]
    lite.execute("CREATE TABLE t (id int, at datetime, v int, PRIMARY KEY (id, at))")
    lite.execute(f"INSERT INTO t VALUES {', '.join(str((1, at, 0)) for at in held)}")

    times = [datetime(2026, 1, day, 10) for day in (1, 2, 3, 4)]
    lite.writer().put({"id": [1] * 4, "at": times, "v": [1] * 4}, key=("id", "at"))

    assert lite.rows() == [(1, at, 1) for at in (*held, "2026-01-04 10:00:00.000000")]


def test_a_column_with_no_type_keeps_each_values_own(lite):
    lite.execute("CREATE TABLE t (id PRIMARY KEY, a, b, c); INSERT INTO t (id) VALUES (1)")

    lite.writer().put({"id": [1], "a": [1.5], "b": ["007"], "c": [b"x"]}, key=("id",))

    assert lite.native.rows("SELECT * FROM t") == [(1, 1.5, "007", b"x")]


def test_a_full_database_is_worth_another_try(lite):
    with pytest.raises(LoadError, match="full") as raised:
        lite.writer().put({"text": ["x" * 100_000]}, pre_sql="PRAGMA max_page_count = 1")

    assert raised.value.transient
