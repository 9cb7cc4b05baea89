import re
import shutil
import stat
import tarfile
from datetime import timedelta

import pytest
from django.core.management import get_commands, load_command_class
from django.urls import reverse
from django.utils import timezone

from loaderui import home
from operate import retention
from operate.models import JobRun, Run, Stream, Worker
from operate.request import Request
from operate.start import start
from tests.runtime.tasks import loader, single
from tests.support.product import succeeded
from tests.support.programs import ROOT, wait_for


def test_an_older_backup_restored_under_a_target_that_is_ahead_doubles_nothing(files, loaderui):
    loaderui.apply(files.definitions(loader("a"), single("gated", pre_command=files.gate("go"))))
    loaderui.run("t")
    archive = files.folder / "home.tar.gz"
    with loaderui.popen("run", "gated") as running:
        try:
            wait_for(lambda: files.reached("go"))
            succeeded(loaderui.command("backup", archive))
            assert "is running" in loaderui.command("restore", archive, "--replace").stderr
        finally:
            files.open("go")
    assert (running.returncode, stat.S_IMODE(archive.stat().st_mode)) == (0, 0o600)
    files.sql("insert into a values (2, 'after the backup')")
    loaderui.run("t")
    shutil.rmtree(loaderui.home)

    succeeded(loaderui.command("restore", archive, "--replace"))

    status, report = loaderui.run("t")
    assert (status, report["run"], "is ahead" in report["error"]) == (1, 2, True)
    assert loaderui.run("t", "--carry-on")[0] == 0
    assert files.rows("a") == [(1, "a"), (2, "after the backup")]
    assert "not running" in loaderui.command("stop", "gated").stdout


def test_restore_refuses_what_is_no_backup_and_a_home_in_use(shop):
    (archive := shop.folder / "notes.txt").write_text("notes")
    shop.define(loader())

    assert "--replace" in shop.command("restore", str(archive))[1]
    assert "not a backup" in shop.command("restore", str(archive), "--replace")[1]
    with tarfile.open(packed := shop.folder / "home.tar.gz", "w:gz", compresslevel=0) as tar:
        tar.add(archive, "state/file")
    packed.write_bytes(packed.read_bytes().replace(b"notes", b"nodes"))
    assert "is damaged" in shop.command("restore", str(packed), "--replace")[1]


def test_a_folder_that_all_users_share_is_not_taken_as_the_home(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    monkeypatch.setenv("LOADERUI_HOME", str(tmp_path))

    with pytest.raises(SystemExit, match="2"):
        home.locate()

    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o1777


def test_secrets_outlive_a_rotation_of_the_key(files, loaderui, postgres):
    loaderui.apply(files.definitions(loader("b"), target={"kind": "postgres", **postgres.settings}))
    (old,) = (loaderui.home / "secret.key").read_text().split()

    succeeded(loaderui.command("rotate_key"))

    assert old not in (loaderui.home / "secret.key").read_text()
    assert loaderui.run("t")[0] == 0


def test_retention_removes_old_history_and_keeps_what_a_position_and_an_undo_need(shop, settings, monkeypatch):
    monkeypatch.setattr(retention, "KEEP_RUNS", 2)
    monkeypatch.setattr(retention, "KEEP_LOADS", 1)
    settings.STATE_URL = str(shop.folder / "state")
    shop.define(loader("a"))
    for number in range(2, 7):
        shop.sql(f"insert into a values ({number}, 'more')")
        shop.run()
    retention.clean_up()
    assert (Run.objects.count(), JobRun.objects.filter(log="").count()) == (5, 0)

    retention.clean_up(timezone.now() + timedelta(days=1000))

    assert sorted(Run.objects.values_list("number", flat=True)) == [4, 5]
    assert set(JobRun.objects.values_list("log", flat=True)) == {""}
    assert len(list((shop.folder / "state" / "streams" / Stream.objects.get().pk).glob("*.json"))) < 5
    assert shop.run(command="undo")[0] == 0
    status, report = shop.run()
    assert (status, report["run"], report["rows"], len(shop.rows("a"))) == (0, 7, 1, 6)


def test_health_needs_no_sign_in_and_fails_without_a_live_worker(db, client):
    assert client.get("/health").status_code == 503
    Worker.objects.create(name="one:1:a", host="one", slots=4)
    assert client.get("/health").json() == {"status": "ok", "database": True, "workers": True}


def test_metrics_and_the_workers_page_show_tasks_and_the_queue(shop, client, client_as):
    task = shop.define(loader(name='say "hi"'))
    shop.run(task=task.name)
    start(task, Request(), None)
    Worker.objects.create(name="one:1:a", host="one", slots=4)

    lines = client_as("Viewer").get("/metrics").text.splitlines()

    assert {"loaderui_workers 4", "loaderui_jobs_waiting 2", r'loaderui_task_runs_total{task="say \"hi\""} 2'} < {
        *lines
    }
    assert client.get("/metrics").status_code != 200
    assert "say &quot;hi&quot; run 2" in client_as("Admin").get(reverse("workers")).text


@pytest.mark.parametrize(
    "name", [name for name, app in get_commands().items() if app in ("loaderui", "operate", "tasks")]
)
def test_every_command_and_option_is_documented(name):
    section = re.search(rf"^## {name}\n(.*?)(?=^## |\Z)", (ROOT / "docs/commands.md").read_text(), re.M | re.S)[1]
    command = load_command_class(get_commands()[name], name)
    options = set(command.create_parser("loaderui", name)._option_string_actions)
    djangos = load_command_class("django.core", "check").create_parser("loaderui", "check")._option_string_actions

    assert set(re.findall(r"`(--[a-z-]+)", section)) == options - set(djangos) - {"--skip-checks"}
