import psutil
import pytest

from operate import attempt, follow_up, worker
from operate.models import JobRun, Run, Stream
from operate.request import Request
from operate.start import start
from tests.runtime.tasks import dynamic, job, single, statuses
from tests.support.programs import wait_for


def is_gone(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_groups_jobs_overlap_and_groups_do_not(shop):
    def meeting(name, other):
        return job(name, pre_command=f"touch {shop.folder}/{other}; {shop.gate(name)}", timeout_minutes=1)

    off = {"name": "off", "enabled": False, "jobs": [job("in-disabled-group")]}
    shop.define(dynamic([meeting("p", "q"), meeting("q", "p"), job("disabled", enabled=False)], off, [job("r")]))

    status, report = shop.run()

    p, q, r = report["jobs"]
    assert (status, [each["group"] for each in report["jobs"]]) == (0, ["g1", "g1", "g3"])
    assert max(p["started"], q["started"]) < min(p["ended"], q["ended"])
    assert max(p["ended"], q["ended"]) <= r["started"]
    assert shop.rows("out", "tag") == [("p",), ("q",), ("r",)]


def test_max_parallel_keeps_jobs_apart(shop):
    shop.define(dynamic([job("p"), job("q"), job("r")]), max_parallel=1)

    p, q, r = shop.run()[1]["jobs"]

    assert p["ended"] <= q["started"] <= q["ended"] <= r["started"]


@pytest.mark.parametrize(
    ("trouble", "stop_on", "exit_status", "later"),
    [
        ("Failed", "error", 1, "Skipped"),
        ("Failed", "warning", 1, "Skipped"),
        ("Failed", "never", 1, "Completed"),
        ("Warning", "error", 3, "Completed"),
        ("Warning", "warning", 1, "Skipped"),
        ("Warning", "never", 3, "Completed"),
    ],
)
def test_stop_on_lets_the_group_finish_and_decides_about_the_next(shop, trouble, stop_on, exit_status, later):
    if trouble == "Warning":
        shop.define(dynamic([job("troubled", "c")]))
        shop.run()
    shop.sql("alter table c drop column v" if trouble == "Warning" else "drop table c")
    shop.define(dynamic([job("troubled", "c", stop_on=stop_on), job("beside")], [job("later")]), max_parallel=1)

    status, report = shop.run()

    assert (status, statuses(report)) == (exit_status, {"troubled": trouble, "beside": "Completed", "later": later})
    assert report["status"] == ("Failed" if exit_status == 1 else "Completed")


def test_rerun_failed_continues_with_the_failed_and_skipped_jobs(shop):
    shop.define(dynamic([job("p"), job("q", pre_command=f"test -e {shop.folder}/fixed")], [job("r")]))
    assert "Nothing was loaded" in shop.run()[1]["error"]
    assert shop.rows("out", "tag") == [("p",)]
    shop.open("fixed")

    assert statuses(shop.run("--failed")[1]) == {"q": "Completed", "r": "Completed"}
    assert shop.rows("out", "tag") == [("p",), ("q",), ("r",)]


@pytest.mark.parametrize("write", ["replace", "upsert"])
@pytest.mark.parametrize("kind", ["lake", "postgres"])
def test_twenty_jobs_write_one_table_twice_and_it_holds_each_row_once(shop, request, kind, write):
    parts = range(20)
    shop.sql(";".join(f"create table t{n} (id integer primary key); insert into t{n} values ({n})" for n in parts))
    server = request.getfixturevalue("postgres") if kind == "postgres" else None
    shop.define(
        dynamic([job(f"j{n}", f"t{n}") for n in parts]),
        documents=[{"name": f"t{n}", "table": f"t{n}"} for n in parts],
        write=write,
        target=server and {"kind": "postgres", **server.settings},
    )

    assert [shop.run()[1]["error"] for _ in range(2)] == [None, None]

    rows = server.rows("select id from out order by id") if server else shop.rows("out", "id")
    assert rows == [(n,) for n in parts]


def test_commands_get_parameters_and_no_secrets_and_their_output_is_logged(shop, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "planted")
    tag = "$(touch spliced); 'x"
    shop.define(single(parameters={"tag": tag}, pre_command="env", post_command="pwd >&2", working_folder="./"))

    assert shop.run()[0] == 0

    log = JobRun.objects.get().log
    assert all(text in log for text in (f"PARAM_tag={tag}", "PARAM_feed=shop/b", str(shop.folder)))
    assert not any(text in log for text in ("planted", "LOADERUI_"))
    assert not (shop.folder / "spliced").exists()


def test_a_failed_post_command_says_that_the_rows_landed_and_no_rerun_loads_them_again(shop):
    shop.define(single(post_command=f"test -e {shop.folder}/fixed"))

    status, report = shop.run("--carry-on")

    assert (status, report["rows"], report["jobs"][0]["attempts"]) == (1, 1, 1)
    assert follow_up.rerun(Run.objects.get()) == Request(failed=True)
    assert "rows have landed" in report["jobs"][0]["error"]
    assert shop.run("--failed")[0] == 1
    shop.open("fixed")
    assert shop.run("--failed")[0] == 0
    assert shop.rows("out", "id") == [(1,)]


def test_a_rerun_repeats_no_commit_that_went_unrecorded_but_loads_what_was_undone(shop):
    shop.define(single(post_command="false"))
    shop.run()
    # As if the command had been killed just after the commit.
    Stream.objects.get().receipts.all().delete()
    Stream.objects.update(seen=None, landed=False)

    shop.run("--failed")
    assert shop.rows("out", "id") == [(1,)]
    assert (shop.run(command="undo")[0], shop.rows("out", "id")) == (0, [])
    shop.run("--failed")
    assert shop.rows("out", "id") == [(1,)]


def test_a_hanging_pre_command_is_ended_by_the_timeout_with_its_children(shop):
    pid = shop.folder / "pid"
    shop.define(single(pre_command=f"trap '' TERM; sleep 600 & echo $! > {pid}; wait", timeout_minutes=0.015))

    status, report = shop.run()

    assert (status, report["jobs"][0]["error"]) == (1, "The job was ended at its timeout of 0.015 minutes.")
    wait_for(lambda: is_gone(pid))
    assert not shop.has("out")


ENDLESS = {
    "name": "endless",
    "query": "with recursive n(id) as (select 1 union all select id + 1 from n) select * from n",
}


def test_a_load_past_its_timeout_is_ended(shop):
    shop.define(single(parameters={"feed": "shop/endless"}, timeout_minutes=0.01), documents=[ENDLESS])

    assert "timeout" in shop.run()[1]["error"]


def test_a_job_past_its_memory_is_ended(shop, monkeypatch):
    monkeypatch.setattr(attempt, "UNIT_BYTES", 1 << 20)
    shop.define(single(parameters={"feed": "shop/endless"}, compute_units=1), documents=[ENDLESS])

    assert "more memory than" in shop.run()[1]["error"]


def test_the_log_level_decides_what_is_kept(shop):
    shop.define(dynamic([job("quiet", log_level="error", pre_command="true"), job("usual", pre_command="true")]))

    shop.run()

    quiet, usual = JobRun.objects.order_by("pk").values_list("log", flat=True)
    assert (quiet, "INFO    Running the pre-command." in usual) == ("", True)


def test_a_message_delivered_twice_runs_each_job_once(shop):
    run = start(shop.define(dynamic([job("p"), job("q")], [job("r")])), Request(), None)

    worker.work(run.pk)
    worker.work(run.pk)

    assert Run.objects.get().status == "Completed"
    assert shop.rows("out", "tag") == [("p",), ("q",), ("r",)]


def test_a_worker_gives_way_to_a_run_that_is_waiting(shop):
    long = start(shop.define(dynamic([job("p"), job("q")])), Request(), None)
    start(shop.define(single("u")), Request(), None)

    worker.work(long.pk)

    assert list(long.jobs.order_by("pk").values_list("status", flat=True)) == ["Completed", "Triggered"]
    assert Run.objects.get(pk=long.pk).queued
