import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import pytest
from deltalake import DeltaTable

from engine.load import execute
from engine.retention import prune
from engine.state import Drawer
from tests.engine.killed_job import STEPS
from tests.support.engine import ids


def appending(loader, shop, target=None):
    return loader.job(shop.endpoint, target, table="orders", load="keys", incremental_keys=["id"], write="append")


def add_order(shop):
    shop.execute("insert into orders (item) values ('vase')")


def test_a_job_killed_at_any_step_lands_each_row_once(loader, shop, any_target):
    job = appending(loader, shop, any_target)
    for number, step in enumerate(["just before the commit", *STEPS], 4):
        add_order(shop)
        killed = subprocess.run(
            [sys.executable, "-m", "tests.engine.killed_job", step],
            input=job.plan().model_dump_json().encode(),
            cwd=Path(__file__).parents[2],
        )
        assert killed.returncode == -signal.SIGKILL

        assert (job.run().counts.written == 0) == (step == "just after the commit")
        assert ids(job) == list(range(1, number + 1)), step


@pytest.mark.parametrize("first_load", [True, False])
def test_a_stale_attempt_cannot_commit_after_its_successor(loader, shop, any_target, monkeypatch, first_load):
    job = appending(loader, shop, any_target)
    if not first_load:
        job.run()
    add_order(shop)
    stale, paused, woken, save = job.plan(), Event(), Event(), Drawer.save_table

    def pause(drawer, *args):
        if drawer.receipt == stale.receipt:
            paused.set()
            assert woken.wait(60)
        return save(drawer, *args)

    monkeypatch.setattr(Drawer, "save_table", pause)
    with ThreadPoolExecutor(2) as pool:
        late = pool.submit(execute, stale, job.hear)
        assert paused.wait(60)
        # A database holds the stale attempt's locks until it wakes, and then that one wins.
        successor = pool.submit(job.attempt)
        if any_target.kind == "lake":
            assert successor.result().counts.written == (4 if first_load else 1)
        woken.set()
        written = late.result().counts.written + successor.result().counts.written

    assert written == (4 if first_load else 1)
    assert job.run().counts.written == 0
    assert ids(job) == [1, 2, 3, 4]


def test_an_attempt_that_wakes_after_its_successor_loads_nothing(loader, shop, any_target):
    job = loader.job(shop.endpoint, any_target, table="orders", write="append")
    stale = job.plan()
    job.run()

    assert "later attempt" in execute(stale).error
    assert ids(job) == [1, 2, 3]


def test_a_retry_of_a_job_that_committed_reports_that_commit(loader, shop):
    job = loader.job(shop.endpoint, table="orders", write="append")
    plan = job.plan()
    execute(plan)
    retried = execute(plan.model_copy(update={"receipt": plan.receipt + 10}), job.hear)

    assert (retried.status, retried.counts.written, job.seen) == ("Completed", 3, plan.receipt)
    assert ids(job) == [1, 2, 3]


def test_stop_commits_nothing(loader, shop):
    job, stop = appending(loader, shop), Event()
    stop.set()

    assert job.attempt(stop).status == "Stopped"
    assert job.run().counts.written == 3


@pytest.mark.parametrize(
    ("disturb", "said"),
    [
        (shutil.rmtree, "was dropped"),
        (lambda path: DeltaTable(path).delete(), "was emptied"),
        (lambda path: DeltaTable(path).restore(0), "was restored"),
    ],
)
def test_a_target_that_is_not_as_the_stream_left_it_asks(loader, shop, disturb, said):
    job = appending(loader, shop)
    job.run(), add_order(shop), job.run()
    disturb(loader.home / "lake" / "orders")

    result = job.fail()
    assert said in result.error
    assert result.question.kind == "reload"
    job.run(reset=True, earlier_rows="remove")
    assert ids(job) == [1, 2, 3, 4]


def test_a_changed_filter_asks_and_carrying_on_keeps_the_position(loader, shop):
    job = appending(loader, shop)
    job.run()
    job.edit(filter="id > 0")

    assert "filter changed" in job.fail().error
    assert job.run(carry_on=True).counts.written == 0
    assert job.run().status == "Completed"


def test_after_restoring_an_older_home_the_target_is_ahead_and_nothing_doubles(loader, shop, any_target):
    job = appending(loader, shop, any_target)
    job.run()
    backup, seen = shutil.copytree(loader.home / "state", loader.home / "backup"), job.seen
    add_order(shop), job.run(), add_order(shop)
    shutil.rmtree(loader.home / "state")
    backup.rename(loader.home / "state")
    job.seen = seen

    assert "is ahead" in job.fail().error
    job.run(carry_on=True)
    assert ids(job) == [1, 2, 3, 4, 5]


def test_state_of_a_newer_format_is_refused(loader, shop):
    job = appending(loader, shop)
    job.run()
    entry = loader.home / "state" / "streams" / job.stream / f"{job.seen}.json"
    entry.write_text(json.dumps(json.loads(entry.read_text()) | {"format": 2}))

    assert "newer LoaderUI" in job.fail().error


def test_pruning_keeps_what_the_position_and_an_undo_need(loader, shop):
    job = appending(loader, shop)
    for _ in range(4):
        add_order(shop), job.run()

    assert prune(str(loader.home / "state"), job.stream, {job.seen}) == 4
    job.run(action="undo")
    assert job.run().counts.written == 1
    assert ids(job) == list(range(1, 8))


def test_an_appending_stream_notices_that_its_rows_have_left_a_shared_table(loader, shop):
    one, other = (
        loader.job(
            shop.endpoint, table="orders", filter=f"id = {n}", load="keys", incremental_keys=["id"], write="append"
        )
        for n in (1, 2)
    )
    one.extras = {"siblings": (other.stream,)}
    one.run(), other.run()
    DeltaTable(loader.home / "lake" / "orders").delete("id = 1")

    assert "was emptied" in one.fail().error
