"""The slot: what it does to the source, and how streams share it."""

import signal
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from engine.connectors.postgres.log import PostgresLog
from engine.events import LogLine, Progress
from engine.tracking import cdc
from tests.cdc.conftest import Task, assert_mirrors, endpoint_of, large_text
from tests.support.engine import endpoint, rows_in
from tests.support.programs import wait_for
from tests.support.servers import fresh_name, start_postgres

SLOT = "(SELECT slot_name FROM pg_replication_slots WHERE database = current_database())"


@pytest.fixture
def others(task, items, postgres):
    postgres.execute("CREATE TABLE others (id int PRIMARY KEY); INSERT INTO others VALUES (1)")
    job = task.add("others")
    job.run()
    return job


def assert_untouched(task):
    assert task.slots() == task.database.rows("SELECT FROM pg_publication") == []


@pytest.mark.parametrize(
    ("definition", "document", "advice"),
    [
        ("CREATE TABLE t (id int)", {"primary_key": ("id",)}, "ALTER TABLE t REPLICA IDENTITY FULL;"),
        ("CREATE TABLE t (id int PRIMARY KEY); ALTER TABLE t REPLICA IDENTITY NOTHING", {}, "no replica identity"),
        ("CREATE TABLE t (id int PRIMARY KEY, code int)", {"primary_key": ("code",)}, 'lacks the key column "code"'),
        ("CREATE TABLE t (id int); ALTER TABLE t REPLICA IDENTITY FULL", {}, "need a key"),
        ("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL", {}, "deferrable"),
        ("CREATE UNLOGGED TABLE t (id int PRIMARY KEY)", {}, "ALTER TABLE t SET LOGGED;"),
        ("CREATE VIEW t AS SELECT 1 AS id", {}, "is a view"),
        ("CREATE TABLE t (id int PRIMARY KEY)", {"write": "append"}, "write: upsert"),
        (
            "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE part PARTITION OF t DEFAULT;"
            "ALTER TABLE part REPLICA IDENTITY NOTHING",
            {},
            "ALTER TABLE part REPLICA IDENTITY FULL;",
        ),
    ],
)
def test_an_unfit_table_is_refused_before_anything_is_published(task, postgres, definition, document, advice):
    postgres.execute(definition)
    assert advice in task.add("t", **document).fail().error
    assert_untouched(task)


def test_missing_privileges_are_refused_with_sql_that_grants_them(task, postgres):
    user = fresh_name()
    postgres.execute(f"CREATE ROLE {user} LOGIN PASSWORD 'secret'; CREATE TABLE t (id int PRIMARY KEY)")
    url = postgres.url.replace(f"{postgres.user}@", f"{user}@")
    job = task.add("t", source=endpoint("postgres", url, secrets={"password": "secret"}))
    fixes = [line.partition("To fix it: ")[2] for line in job.fail().error.splitlines()[1:]]
    assert len(fixes) == 3
    assert_untouched(task)
    for fix in fixes:
        postgres.execute(fix.rpartition("; or ")[2])
    job.run()
    postgres.execute("INSERT INTO t VALUES (1); ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    error, _, fix = job.fail().error.partition("To fix it: ")
    assert "Row security" in error
    postgres.execute(fix)
    job.run()
    assert job.rows() == [(1,)]


def test_an_unready_server_is_refused_with_sql_that_prepares_it(loader):
    with start_postgres(wal_level="replica", max_replication_slots=1) as server:
        server.execute("CREATE TABLE t (id int PRIMARY KEY)")
        task = Task(loader, server)
        error = task.add("t").fail().error
        assert "ALTER SYSTEM SET wal_level = logical;" in error
        assert "ALTER SYSTEM SET max_replication_slots" in error
        assert_untouched(task)


def test_the_slot_advances_while_tracked_tables_are_idle(task, items, postgres):
    postgres.execute("CREATE TABLE busy AS SELECT generate_series(1, 20000)")
    end, seen = task.log_end(), items.seen
    assert items.run().details["retained_wal_bytes"] >= 0
    assert task.slots()[0] >= end
    assert items.seen == seen
    postgres.execute("DELETE FROM items WHERE id = 1")
    items.run()
    assert_mirrors(items, postgres)


def test_the_slot_is_read_once_and_waits_for_every_stream(task, items, others, postgres, monkeypatch):
    read, delivered = PostgresLog.read, []

    def counting(*arguments):
        for pieces, reached in read(*arguments):
            delivered.extend(piece.table for piece in pieces)
            yield pieces, reached

    monkeypatch.setattr(PostgresLog, "read", counting)
    assert cdc.excess_wal(endpoint_of(postgres), task.uid) is None
    monkeypatch.setattr("engine.connectors.postgres.log.WARN_BYTES", 0)
    before = task.log_end()
    postgres.execute("INSERT INTO items VALUES (11, 'new'); INSERT INTO others VALUES (2)")
    after = task.log_end()
    result = items.run()
    assert result.details["wal_warning"]
    assert cdc.excess_wal(endpoint_of(postgres), task.uid) >= after - before
    assert "Run or remove the document for others" in result.notes[-1].text
    assert task.slots()[0] <= before
    others.run()
    assert_mirrors(others, postgres)
    assert len(delivered) == 2
    assert task.slots()[0] >= after
    assert task.spooled() == []


def test_a_table_added_later_misses_no_transaction_that_was_open(task, items, postgres):
    postgres.execute("CREATE TABLE late (id int PRIMARY KEY)")
    job = task.add("late")
    with ThreadPoolExecutor() as pool, postgres.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO late VALUES (1)")
        running = pool.submit(job.run)
        wait_for(lambda: len(postgres.rows(SLOT)) == 2)
        writer.commit()
        running.result()
    assert job.rows() == [(1,)]
    assert len(task.slots()) == 1


def test_stop_ends_the_wait_for_a_snapshot_and_leaves_no_slot(task, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY)")
    job, stop = task.add("t"), Event()
    with ThreadPoolExecutor() as pool, postgres.connect(autocommit=False) as writer:
        writer.execute("INSERT INTO t VALUES (1)")
        running = pool.submit(job.attempt, stop)
        wait_for(lambda: postgres.rows(SLOT))
        stop.set()
        assert running.result().status == "Stopped"
        wait_for(lambda: not postgres.rows(SLOT))
    job.run()
    assert job.rows() == [(1,)]


def test_a_lost_or_overtaken_slot_asks_each_stream_to_restart(task, items, others, postgres):
    harms = [
        f"SELECT pg_drop_replication_slot({SLOT})",
        f"SELECT pg_replication_slot_advance({SLOT}, pg_current_wal_lsn())",
        "DROP PUBLICATION {name}",
        "ALTER PUBLICATION {name} SET (publish = 'insert')",
        "ALTER PUBLICATION {name} DROP TABLE items, others",
    ]
    for number, harm in enumerate(harms, 2):
        postgres.execute(f"UPDATE items SET name = '{number}' WHERE id = 1; INSERT INTO others VALUES ({number})")
        postgres.execute(harm.format(name=postgres.rows(SLOT)[0][0]))
        for job in (items, others):
            assert job.fail().question.kind == "restart", harm
            job.run(reset=True)
    postgres.execute("DELETE FROM items WHERE id = 2; INSERT INTO others VALUES (20)")
    for job in (items, others):
        job.run()
        assert_mirrors(job, postgres)


def test_a_slot_that_the_server_gave_up_asks_to_restart_and_a_crash_does_not(loader):
    with start_postgres(max_slot_wal_keep_size="16MB") as server:
        server.execute("CREATE TABLE t (id int PRIMARY KEY)")
        job = Task(loader, server).add("t")
        job.run()
        server.execute("INSERT INTO t VALUES (1)")
        job.run()
        server.execute("INSERT INTO t VALUES (2)")
        server.daemon.process.send_signal(signal.SIGQUIT)
        server.daemon.process.wait()
        server.daemon.start()
        wait_for(lambda: not job.attempt().transient)
        assert job.rows() == [(1,), (2,)]
        for number in range(3, 7):
            server.execute(f"INSERT INTO t VALUES ({number}); SELECT pg_switch_wal()")
        server.execute("CHECKPOINT")
        assert job.fail().question.kind == "restart"
        job.run(reset=True)
        assert_mirrors(job, server)


def test_a_table_that_was_created_again_asks_to_restart(items, postgres):
    postgres.execute("ALTER TABLE items RENAME TO old; CREATE TABLE items (LIKE old INCLUDING ALL)")
    postgres.execute("INSERT INTO items SELECT * FROM old WHERE id > 2")
    assert items.fail().question.kind == "restart"
    items.run(reset=True)
    postgres.execute("DELETE FROM items WHERE id = 3")
    items.run()
    assert_mirrors(items, postgres)
    postgres.execute("DROP TABLE items")
    assert items.fail().question.kind == "restart"
    postgres.execute("CREATE TABLE items (LIKE old INCLUDING ALL); INSERT INTO items VALUES (1, 'anew')")
    assert items.fail().question.kind == "restart"
    items.run(reset=True)
    assert_mirrors(items, postgres)


def test_streams_share_a_spool_on_s3(task, postgres, s3, monkeypatch):
    for name in ("endpoint", "region", "access_key", "secret_key"):
        monkeypatch.setenv(f"LOADERUI_STATE_{name.upper()}", s3.settings[name])
    postgres.execute("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL)")
    jobs = [task.add(table) for table in "ab"]
    for job in jobs:
        job.extras["state_url"] = s3.url
        job.run()
    postgres.execute("INSERT INTO a VALUES (1); INSERT INTO b VALUES (1)")
    for job in jobs:
        assert (job.run().counts.read, job.rows()) == (1, [(1,)])
    cdc.release(endpoint_of(postgres), task.uid, [], s3.url)
    assert "Contents" not in s3.client.list_objects_v2(Bucket=s3.name, Prefix="slots/")


def test_a_lost_spool_asks_to_restart(task, items, others, postgres):
    postgres.execute("INSERT INTO others VALUES (2)")
    items.run()
    task.spooled()[0].unlink()
    assert others.fail().question.kind == "restart"


def test_release_drops_a_table_and_then_everything(task, items, others, postgres):
    state = str(task.loader.home / "state")
    cdc.release(endpoint_of(postgres), task.uid, ["items"], state)
    assert task.published() == ["items"]
    task.jobs.remove(others)
    task.introduce()
    postgres.execute("DELETE FROM items WHERE id = 1")
    end = task.log_end()
    items.run()
    assert task.slots()[0] >= end
    for _ in range(2):
        cdc.release(endpoint_of(postgres), task.uid, [], state)
    assert_untouched(task)
    assert list(task.loader.home.glob("state/slots/*/*")) == []


def test_a_following_job_commits_until_it_is_stopped(items, postgres):
    items.edit(follow=True)
    stop = Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(items.attempt, stop)
        try:
            for number in (11, 12):
                postgres.execute(f"INSERT INTO items VALUES ({number}, 'new')")
                wait_for(lambda number=number: running.done() or len(items.rows()) == number)
            shown = wait_for(
                lambda: [e.details for e in items.events if isinstance(e, Progress) and "lag_seconds" in e.details]
            )
        finally:
            stop.set()
    assert (running.result().status, running.result().counts.written) == ("Stopped", 2)
    assert shown[-1].keys() >= {"lag_seconds", "changes_per_second", "retained_wal_bytes", "wal_warning"}


def test_a_following_job_does_nothing_while_its_table_is_idle(task, postgres, sqlite_file, monkeypatch):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    sqlite_file.execute("CREATE TABLE calls (n int)")
    job = task.add("t", sqlite_file.endpoint, follow=True, output={"post_sql": "INSERT INTO calls VALUES (1)"})
    stop, logged = Event(), []

    def pause(seconds):
        logged.append(sum(isinstance(event, LogLine) for event in job.events))
        if len(logged) == 4:
            stop.set()

    monkeypatch.setattr(stop, "wait", pause)
    assert job.attempt(stop).status == "Stopped"
    assert rows_in(sqlite_file.endpoint, "calls") == [(1,)]
    assert len(set(logged)) == 1


def test_publishing_a_table_with_a_generated_column_never_breaks_its_updates(task, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED)")
    postgres.execute("ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (1)")
    result = task.add("t").attempt()
    assert result.status == "Completed" or "generated column" in result.error
    postgres.execute("UPDATE t SET id = 2")


def test_a_large_value_is_looked_up_only_once_its_transaction_is_visible(loader):
    """The commit waits for a standby that never answers, though it is already in the log."""
    with start_postgres(synchronous_standby_names="absent", synchronous_commit="local") as server:
        server.execute(f"CREATE TABLE t (id int PRIMARY KEY, body text); INSERT INTO t VALUES (1, {large_text(9000)})")
        server.execute("INSERT INTO t VALUES (8, ''), (9, '')")
        job, waiting = Task(loader, server).add("t"), "FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        job.run()
        with ThreadPoolExecutor() as pool:
            pool.submit(server.execute, "SET synchronous_commit = on; UPDATE t SET id = 2 WHERE id = 1")
            try:
                wait_for(lambda: server.rows(f"SELECT {waiting}"))
                running = pool.submit(job.run)
                asked = "SELECT FROM pg_stat_activity WHERE query LIKE 'SELECT transactionid%'"
                wait_for(lambda: running.done() or server.rows(asked))
            finally:
                server.execute(f"SELECT pg_cancel_backend(pid) {waiting}")
        running.result()
        assert_mirrors(job, server)
