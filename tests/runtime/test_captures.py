import pytest

from engine.connectors.postgres import log
from operate import captures, worker
from operate.models import Alert, Capture, Channel
from operate.request import Request
from operate.start import start
from tasks import save
from tasks.apply import apply, located, read_text
from tasks.models import ConnectionPoint, Task

DEFINITIONS = """
connection_points:
  - name: shop
    kind: postgres
    url: {server.url}
    password: {server.password}
    documents: [{{name: a, table: a, load: cdc}}, {{name: b, table: b, load: cdc}}]
  - {{name: lake, kind: lake, url: ./lake}}
tasks:
  - {{name: t, kind: loader, source: shop, target: lake, documents: [a, b]}}
"""
SLOTS = "select slot_name from pg_replication_slots where database = current_database()"


@pytest.fixture
def capturing(transactional_db, shop, postgres):
    """A new slot waits for every open transaction on its server, which may hold the control database too."""
    postgres.execute("create table a (id int primary key); create table b (id int primary key)")
    apply(located(read_text(DEFINITIONS.format(server=postgres)), shop.folder), None)
    assert shop.run()[1]["error"] is None
    return Task.objects.get()


def test_a_slot_goes_with_its_task_even_if_the_source_is_away_at_the_time(capturing, postgres):
    task = save.change_task(capturing, None, documents=["a"])
    assert postgres.rows("select tablename from pg_publication_tables") == [("a",)]
    point = ConnectionPoint.objects.filter(name="shop")
    point.update(sealed_secrets="")

    save.delete_task(task, None)

    assert "password" in Capture.objects.get().error
    assert postgres.rows(SLOTS)
    save.delete_point(point.get(), None)
    Capture.objects.update(due="2020-01-01T00:00Z")
    captures.release_due()
    assert (postgres.rows(SLOTS), postgres.rows("select * from pg_publication"), Capture.objects.count()) == ([], [], 0)


def test_a_log_that_grows_while_its_task_is_not_running_is_told_once(capturing, postgres, monkeypatch):
    Channel.objects.create(name="on call", events=["wal"])
    captures.watch_logs()
    assert not Alert.objects.exists()
    monkeypatch.setattr(log, "WARN_BYTES", 1000)
    postgres.execute("insert into a select generate_series(1, 1000)")

    captures.watch_logs()
    captures.watch_logs()

    assert Alert.objects.get().event == "wal"


def test_a_following_job_has_no_timeout_and_takes_no_shared_worker(capturing):
    save.change_document(capturing.source.documents.get(name="a"), None, follow=True)
    run = start(capturing, Request(), None)

    worker.work(run.pk)

    following, other = run.jobs.order_by("pk")
    assert (following.status, following.plan["terms"]["timeout_minutes"]) == ("Triggered", None)
    assert other.status == "Completed"
