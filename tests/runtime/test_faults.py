import signal
import subprocess
import sys
from datetime import timedelta

import pytest
from django.utils import timezone

from operate import claims, outcomes, processes, recovery, runs, worker
from operate.attempt import STOPPED
from operate.foreground import Foreground
from operate.models import JobRun, Run
from operate.presence import Presence
from operate.request import Request
from operate.start import start
from tests.runtime.tasks import loader, single
from tests.runtime.test_groups import is_gone
from tests.support.programs import free_port, wait_for

DYING_ENGINE = """
import os, sys
from engine import child
from engine.connectors.lake.target import LakeTable
real = LakeTable.commit

def commit(self, write, rows, ready, report):
    def then_die():
        ready()
        os.kill(os.getpid(), 9)
    real(self, write, rows, then_die if sys.argv[1] == "before" else ready, report)
    os.kill(os.getpid(), 9)

LakeTable.commit = commit
child.main()
"""


@pytest.fixture
def doom(monkeypatch):
    """The next job's engine is killed just before or just after its commit."""

    def prepare(moment):
        with monkeypatch.context() as patch:
            patch.setattr(processes, "python", lambda _: [sys.executable, "-c", DYING_ENGINE, moment])
            processes.warm_up()

    return prepare


@pytest.mark.parametrize("moment", ["before", "after"])
def test_an_engine_killed_around_its_commit_is_retried_and_each_row_lands_once(shop, doom, moment):
    shop.define(single())
    doom(moment)

    status, report = shop.run()

    assert (status, report["rows"], report["jobs"][0]["attempts"]) == (0, 1, 2)
    assert shop.rows("out", "id") == [(1,)]


def test_a_commit_that_its_job_never_reported_is_found_by_the_next_run(shop, doom):
    shop.define(loader("a", retries=0))
    doom("after")
    assert "signal 9" in shop.run()[1]["error"]

    assert shop.run()[1]["rows"] == 0
    assert shop.rows("a") == [(1, "a")]


def test_an_unreachable_server_shows_retrying_and_then_fails(shop, monkeypatch):
    monkeypatch.setattr(outcomes, "FIRST_BACKOFF", 1)
    task = shop.define(
        loader("b", retries=1), target={"kind": "postgres", "url": f"postgresql://u@127.0.0.1:{free_port()}/d"}
    )
    seen = []

    run = Foreground(task, Request()).finish(lambda _: seen.append(Run.objects.get().status))

    assert list(dict.fromkeys(seen)) == ["Running", "Retrying", "Failed"]
    assert "Trying again in 1 s" in run.jobs.get().log
    monkeypatch.setattr(outcomes, "FIRST_BACKOFF", 0)
    shop.define(loader("b"), target={"kind": "postgres", "url": task.target.url})
    assert shop.run()[1]["jobs"][0]["attempts"] == 4


@pytest.mark.parametrize("where", ["this machine", "another machine"])
def test_a_job_whose_worker_dies_before_its_first_heartbeat_is_retried(shop, where):
    run = start(shop.define(single()), Request(), None)
    doomed = Presence()
    (lost,) = claims.take(run, claims.ready(run.pk, 1, follows=False), doomed)
    recovery.recover()
    assert run.jobs.get().status == "Running"
    if where == "this machine":
        doomed._lock.close()
    else:
        run.jobs.update(heartbeat=timezone.now() - timedelta(seconds=31))

    recovery.recover()

    assert Run.objects.get().status == "Retrying"
    worker.work(run.pk)
    assert not outcomes.beat(lost.job, None, None)
    outcomes.finish(lost.job, STOPPED)
    runs.advance(run.pk)
    assert (JobRun.objects.get().status, Run.objects.get().status) == ("Completed", "Completed")
    assert shop.rows("out", "id") == [(1,)]


def test_ctrl_c_stops_a_run_and_a_killed_one_never_blocks_the_next(files, loaderui):
    pid = files.folder / "pid"
    loaderui.apply(files.definitions(single(pre_command=f"echo $$ > {pid}; {files.gate('go')}")))

    for ending, status in ((signal.SIGINT, 4), (signal.SIGKILL, -9)):
        with loaderui.popen("run", "t", stdout=subprocess.DEVNULL) as command:
            wait_for(lambda: files.reached("go"))
            command.send_signal(ending)
        assert command.returncode == status
        wait_for(lambda: is_gone(pid))
        (files.folder / "go.begun").unlink()
    files.open("go")

    status, report = loaderui.run("t")

    assert (status, report["run"], files.rows("out", "id")) == (0, 3, [(1,)])


def test_a_run_whose_secrets_can_no_longer_be_read_fails_and_says_why(shop, settings):
    target = {"kind": "postgres", "url": f"postgresql://u@127.0.0.1:{free_port()}/d", "password": "secret"}
    run = start(shop.define(loader("b"), target=target), Request(), None)
    settings.SECRET_KEY = "another"

    worker.work(run.pk)

    assert "cannot be read with this secret key" in Run.objects.get(status="Failed").error
