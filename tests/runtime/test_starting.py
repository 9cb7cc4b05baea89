import sys

import pytest
from django.core.management import load_command_class

from operate.models import Receipt, Run, Stream
from operate.request import AlreadyRunning, CannotStart, Request
from operate.start import start
from operate.stop import stop
from tasks import save
from tasks.definitions import PointDefinition
from tasks.errors import InUse
from tasks.models import AuditEntry
from tests.runtime.tasks import dynamic, job, loader, single, statuses


def test_a_run_reports_what_it_loaded_and_the_next_loads_only_what_is_new(shop):
    shop.define(loader())

    status, report = shop.run()

    assert (status, report["task"], report["run"], report["status"]) == (0, "t", 1, "Completed")
    assert (report["documents"], report["rows"], report["data_objects"]) == ({"ok": 2, "total": 2}, 2, 2)
    first = report["jobs"][0]
    expected = {"name": "a", "group": None, "read": 1, "written": 1, "deleted": 0, "rejected": 0, "error": None}
    assert first.items() >= expected.items()
    assert first["started"] <= first["ended"] <= report["ended"]
    shop.sql("insert into a values (2, 'new')")
    assert shop.run("--with-keys")[1]["rows"] == 1
    assert shop.rows("a") == [(1, "a"), (2, "new")]
    assert "t, run 3: Completed" in shop.command("run", "t")[1]


def test_the_choices_of_documents_add_up(shop):
    shop.define(loader("abc"))

    def chosen(*options):
        return "".join(statuses(shop.run(*options)[1]))

    assert chosen("--without-keys") == "bc"
    assert chosen("--with-keys", "--only", "c") == "ac"
    assert chosen("--unprocessed") == "b"


def test_one_failing_document_does_not_stop_the_others_and_is_rerun_alone(shop):
    shop.define(loader("abc"))
    shop.sql("alter table b rename to gone")

    status, report = shop.run()

    assert (status, statuses(report)) == (1, {"a": "Completed", "b": "Failed", "c": "Completed"})
    shop.sql("alter table gone rename to b")
    assert statuses(shop.run("--failed")[1]) == {"b": "Completed"}
    assert shop.run("--failed") == (2, "Nothing failed or was left unfinished, so there is nothing to run.")


def test_a_star_loads_each_table_that_the_source_has_at_the_time(shop):
    shop.define(loader("*", exclude=["c"]))
    shop.sql("create table d (x); insert into d values (7)")

    assert statuses(shop.run()[1]) == dict.fromkeys("abd", "Completed")
    assert shop.rows("d") == [(7,)]
    assert statuses(shop.run("--only", "d")[1]) == {"d": "Completed"}
    status, report = shop.run("--only", "e")
    assert status == 1
    assert "has no document e" in report["error"]


def test_a_star_takes_up_what_a_failed_listing_left_and_refuses_when_nothing_is_left(shop):
    shop.define(loader("*", retries=0))
    source = shop.folder / "shop.db"
    away = source.rename(shop.folder / "away")
    assert [shop.run()[0], shop.run("--failed")[0]] == [1, 1]
    away.rename(source)

    assert statuses(shop.run("--failed")[1]) == dict.fromkeys("abc", "Completed")
    assert [shop.run("--failed")[0], shop.run()[0], shop.run("--unprocessed")[0]] == [2, 0, 2]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--only", "z"], "has no document z. It has: a, b"),
        (["--param", "x=1"], "no parameters"),
        (["--last-process-id", "3"], "only be set to 0"),
        (["--restart", "resume"], "load: cdc"),
        (["--into", "copy"], "needs a start time"),
        (["--reprocess-from", "2027-01-01"], "loads files incrementally"),
        (["--clear-incremental", "--carry-on"], "either to reset or to carry on"),
    ],
)
def test_a_start_that_cannot_be_right_says_why_and_leaves_no_run(shop, options, reason):
    shop.define(loader())

    status, message = shop.run(*options)

    assert (status, Run.with_previews.count()) == (2, 0)
    assert reason in message


def test_a_parameter_is_taken_for_a_full_load_and_refused_for_a_tracked_one(shop):
    shop.define(single(), single("tracked", parameters={"feed": "shop/a"}))

    assert shop.run("--param", "tag='; drop table b; --")[0] == 0
    assert shop.rows("out", "tag") == [("'; drop table b; --",)]
    status, message = shop.run("--param", "tag=y", task="tracked")
    assert status == 2
    assert "loads incrementally" in message
    assert shop.run("--param", "tag=x", task="tracked")[0] == 0


def test_a_preview_has_no_number_runs_no_command_and_changes_nothing(shop):
    shop.define(single(pre_command="exit 1"))

    status, report = shop.run("--preview")

    assert (status, report["run"], report["jobs"][0]["details"]["added"]) == (0, None, 1)
    assert (shop.has("out"), Run.objects.count(), Receipt.objects.count()) == (False, 0, 0)


def test_undo_takes_back_the_latest_load_and_then_the_one_before(shop):
    shop.define(loader("a"))
    shop.run()
    shop.sql("insert into a values (2, 'new')")
    shop.run()

    assert shop.run(command="undo")[0] == 0
    assert shop.rows("a") == [(1, "a")]
    assert shop.run()[1]["rows"] == 1
    assert [shop.run(command="undo")[0] for _ in range(3)] == [0, 0, 2]
    assert shop.rows("a") == []


def test_verify_exits_with_one_until_a_repair(shop):
    shop.define(loader("k"), documents=[{"name": "k", "table": "a", "load": "keys", "incremental_keys": ["id"]}])
    shop.run()
    assert shop.run(command="verify")[0] == 0
    shop.sql("update a set v = 'changed'")

    status, text = shop.command("verify", "t")

    assert status == 1
    assert "1 different" in text
    assert shop.run("--repair", "--approve", command="verify")[0] == 0
    assert shop.run(command="verify")[0] == 0
    assert {"started", "approved"} <= set(AuditEntry.objects.values_list("action", flat=True))


def test_a_position_edit_is_audited_and_kept_in_the_history(shop):
    shop.define(loader("a"))
    shop.run()

    assert shop.run("--only", "a", "--set-position", "id=50")[0] == 0

    assert list(Receipt.objects.order_by("number").values_list("action", "run_number")) == [("load", 1), ("edit", 2)]
    assert AuditEntry.objects.get(kind="position").difference == "- id: 1\n+ id: 50"


def test_a_task_has_one_active_run_and_a_repeated_key_returns_it(shop, user_as):
    task = shop.define(loader())
    run = start(task, Request(), user_as("Operator"), key="night-1")

    assert start(task, Request(), None, key="night-1") == run
    with pytest.raises(AlreadyRunning, match="Run 1 of t is still Triggered"):
        start(task, Request(), None)
    with pytest.raises(CannotStart, match="other options"):
        start(task, Request(failed=True), None, key="night-1")
    with pytest.raises(InUse):
        save.delete_task(task, None)
    assert stop(run, user_as("Designer"))
    assert (run.status, run.started_by, run.stopped_by) == ("Stopped", "operator", "designer")
    assert not stop(run, None)
    assert start(task, Request(), None).number == 2


def test_a_stream_outlives_a_rename_and_is_found_again_by_a_task_defined_anew(shop):
    task = shop.define(loader("a"))
    shop.run()
    stream = Stream.objects.get().pk
    renamed = save.change_task(task, None, name="u")
    assert shop.run(task="u")[1]["rows"] == 0
    save.delete_task(renamed, None)

    shop.define(loader("a"))

    assert shop.run()[1]["rows"] == 0
    assert (Stream.objects.get().pk, shop.rows("a")) == (stream, [(1, "a")])


def test_a_job_that_a_file_renames_keeps_its_stream(shop):
    shop.define(dynamic([job("old", "a")]))
    shop.run()

    shop.define(dynamic([job("other", "a"), job("old", "a") | {"name": "new"}]))

    assert [each["written"] for each in shop.run()[1]["jobs"]] == [1, 0]
    assert shop.rows("out", "tag") == [("old",), ("other",)]


def test_a_replace_spares_other_tasks_rows_only_while_they_are_defined(shop):
    shop.define(dynamic([job("one")]), dynamic([job("two")], name="u"), write="replace")
    shop.run(task="u")
    shop.run()
    assert shop.rows("out", "tag") == [("one",), ("two",)]

    shop.define(dynamic([], name="u"), write="replace")
    shop.run()

    assert shop.rows("out", "tag") == [("one",)]


def test_a_run_keeps_no_secret(shop, postgres):
    task = shop.define(loader("b"), target={"kind": "postgres", **postgres.settings})

    assert shop.run()[0] == 0

    assert postgres.password not in str([*task.runs.values(), *task.runs.get().jobs.values()])
    assert task.runs.get().secrets == ""


def test_replacing_a_foreign_table_is_refused_only_where_another_job_surely_writes_it_too(shop, postgres):
    postgres.execute("create table b (id bigint, v text)")
    task = shop.define(loader("b"), target={"kind": "postgres", **postgres.settings})
    elsewhere = {"name": "elsewhere", "kind": "postgres", "url": f"{postgres.url}_other"}
    save.save_point(PointDefinition.model_validate(elsewhere), None)
    other = save.change_task(save.copy_task(task, "u", None), None, target="elsewhere")
    assert shop.run()[0] == 0

    save.change_task(other, None, target="lake")

    assert "Several jobs replace this table" in shop.run()[1]["error"]


@pytest.mark.parametrize(
    ("time", "what"), [("2027-10-31T02:30", "occurs twice"), ("2027-03-28T02:30", "does not exist")]
)
def test_a_time_that_a_clock_change_leaves_open_is_asked_about(time, what):
    with pytest.raises(CannotStart, match=what):
        Request.of(reprocess_from=time, zone="Europe/Berlin").reprocess()


def test_a_day_alone_as_the_end_of_an_interval_includes_that_day():
    parser = load_command_class("operate", "run").create_parser("loaderui", "run")

    assert str(parser.parse_args(["t", "--reprocess-to", "2026-10-25"]).reprocess_to) == "2026-10-25 23:59:59.999999"


def test_a_terminal_shows_a_progress_bar(shop, capsys, monkeypatch):
    shop.define(loader())
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)

    shop.run()

    assert "[####################] 2 of 2  2 rows" in capsys.readouterr().err


def test_a_position_lists_its_keys_in_their_own_order(shop):
    shop.sql("create table d (id integer, version integer); insert into d values (7, 2)")
    document = {"name": "d", "table": "d", "load": "keys", "incremental_keys": ["version", "id"]}
    shop.define(loader("d"), documents=[document])

    (job,) = shop.run()[1]["jobs"]

    assert list(job["position"]) == list(Receipt.objects.get().position) == ["version", "id"]
