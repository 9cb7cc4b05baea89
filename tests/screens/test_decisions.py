import io
import shutil
from datetime import date, datetime

import openpyxl
from deltalake import DeltaTable

from operate import metrics, worker
from operate.failing import failed_runs
from operate.models import Alert, Channel, Run
from operate.request import Request
from operate.start import start
from operate.targets import targets_of
from tasks.models import AuditEntry, Document, Job, Task
from tests.screens.conftest import change_shop, words


def landed(shop, table, column):
    return sorted(DeltaTable(shop / "lake" / table).to_pyarrow_table(engine="datafusion")[column].to_pylist(), key=str)


def question(run):
    return run.jobs.get(status="Failed")


def test_an_empty_load_is_approved_on_the_runs_page_once(operator, viewer, shop):
    operator.load("plain")
    change_shop(shop, "delete from customers")
    preview = operator.run("task_start", "plain", without_keys="on", preview="on")
    assert "--approve" not in operator.read("run_by_id", preview.pk).partition("Rows to add")[0]
    assert "would remove 3 rows" in operator.read("run_by_id", preview.pk)
    job = question(operator.load("plain"))

    assert "Approve and run" in operator.read("run_details", "plain", 2)
    assert "An Operator can answer it" in viewer.read("run_details", "plain", 2)
    assert operator.post("job_answer", job.pk, "reload").status_code == 404
    assert operator.run("job_answer", job.pk, "approve").status == "Completed"
    assert landed(shop, "plain_customers", "id") == []
    assert AuditEntry.objects.filter(action="approved", user="operator").count() == 1
    assert "Approve and run" not in operator.read("run_details", "plain", 2)
    assert "no longer open" in operator.post("job_answer", job.pk, "approve")["HX-Trigger"]


def test_only_a_designer_says_that_a_column_was_renamed(operator, designer, shop):
    operator.load("plain")
    change_shop(shop, "alter table customers rename name to title")
    job = question(operator.load("plain"))

    assert "a Designer or an Admin must give it" in operator.read("run_details", "plain", 2)
    assert operator.post("job_redefine", job.pk, was=["name"]).status_code == 403
    assert "Say for each column" in designer.post("job_redefine", job.pk, was=[""])["HX-Trigger"]
    assert designer.run("job_redefine", job.pk, was=["name"]).status == "Completed"
    assert Document.objects.get(name="customers").spec["renames"] == {"title": "name"}
    assert landed(shop, "plain_customers", "name") == ["=1+1", None, "first"]


def test_a_changed_file_is_taken_as_a_correction(designer, shop):
    designer.load("drops")
    (shop / "inbox/sales.csv").write_text("sku,qty\nA,100\n")
    job = question(designer.load("drops"))

    assert "A correction: replace its rows" in designer.read("job_details", job.pk)
    designer.run("job_redefine", job.pk, on_change="replace")
    assert landed(shop, "sales", "qty") == [100]


def test_a_changed_file_is_taken_as_a_new_delivery(designer, shop):
    designer.load("drops")
    (shop / "inbox/sales.csv").write_text("sku,qty\nA,100\n")

    designer.run("job_redefine", question(designer.load("drops")).pk, on_change="add")
    assert landed(shop, "sales", "qty") == [1, 100, 2]


def test_a_failure_stands_until_its_job_loads(operator, shop):
    Channel.objects.create(name="mail", events=["recovery"])
    change_shop(shop, "alter table regions rename to gone")
    failed = operator.load()
    operator.run("task_start", "nightly", with_keys="on")

    assert "Failing 1 " in operator.read("dashboard")
    assert "regions: There is no table" in operator.read("dashboard")
    assert "Completed Failing" in operator.read("explore", status="failing")
    assert "Completed Failing" in operator.read("run_overview", "nightly")
    assert 'task_failed{task="nightly"} 1' in metrics.exposition()
    assert not Alert.objects.exists()
    change_shop(shop, "alter table gone rename to regions")
    operator.run("run_again", failed.pk)
    assert failed_runs() == {}
    assert Alert.objects.count() == 1


def test_a_failed_job_that_is_disabled_no_longer_counts(operator, shop):
    change_shop(shop, "alter table orders rename to gone")
    failed = operator.run("task_start", "world")
    change_shop(shop, "alter table gone rename to orders")
    operator.run("task_start", "world", specific="on", only=["eu"])

    assert failed_runs() == {failed.task_id: failed.pk}
    Job.objects.filter(name="us").update(spec_text='{"name": "us", "enabled": false}')
    assert failed_runs() == {}


def test_a_dropped_target_is_reloaded(operator, shop):
    operator.run("task_start", "nightly", with_keys="on")
    shutil.rmtree(shop / "lake/orders")
    job = question(operator.run("task_start", "nightly", with_keys="on"))

    assert "Reload Carry on" in operator.read("run_details", "nightly", 2)
    operator.run("job_answer", job.pk, "reload")
    assert landed(shop, "orders", "id") == [1, 2]


def test_verify_shows_samples_and_repair_fixes_them(operator, shop):
    operator.load()
    change_shop(shop, "update orders set region = 'MARS' where id = 1; delete from customers where id = 1")
    verify = operator.run("task_verify", "nightly", action="verify")

    assert "region MARS EU" in operator.read("run_details", "nightly", 2)
    assert "No such row id=1, name=first" in operator.read("run_details", "nightly", 2)
    assert [job.name for job in operator.run("run_repair", verify.pk).jobs.all()] == ["customers", "orders"]
    assert landed(shop, "orders", "region") == ["MARS", "US"]


def test_undo_takes_back_the_load_that_its_dialog_showed(operator, shop):
    assert "Nothing to undo" in operator.read("task_undo", "nightly")
    operator.run("task_start", "nightly", with_keys="on")
    change_shop(shop, "insert into orders values (3, 'EU', '2026-03-01 10:00:00')")
    operator.run("task_start", "nightly", with_keys="on")

    assert "no longer the one that was shown" in words(operator.post("task_undo", "nightly", run="1"))
    preview = operator.run("task_undo", "nightly", run="2", preview="on")
    undo = operator.run("run_confirm", preview.pk)
    assert "Preview it again" in operator.post("run_confirm", preview.pk)["HX-Trigger"]
    assert landed(shop, "orders", "id") == [1, 2]
    assert "Load Undone Run 2 operator" in operator.read("position_history", "nightly", undo.jobs.get().stream_id)


def test_a_position_moves_only_after_its_preview(operator):
    stream = operator.run("task_start", "nightly", with_keys="on").jobs.get().stream
    preview = operator.run("position_edit", "nightly", stream.pk, **{"key-0": "2025-12-01 00:00:00"})

    assert "Move the position" in operator.read("run_by_id", preview.pk)
    assert preview.jobs.get().details["changed"] >= 1
    assert "updated_at 2026-02-01 10:00:00" in operator.read("task_positions", "nightly")
    operator.run("run_confirm", preview.pk)
    assert "updated_at 2025-12-01 00:00:00" in operator.read("task_positions", "nightly")


def test_only_change_capture_offers_restart(operator):
    run = operator.start("task_start", "plain", without_keys="on")
    operator.post("run_stop", run.pk)
    job = run.jobs.get()

    assert "Restart" not in operator.read("job_details", job.pk)
    assert "Only a stopped or failed change-capture job" in words(
        operator.post("job_restart", job.pk, restart="resume")
    )
    assert Run.objects.count() == 1


def test_the_target_browser_counts_shows_and_downloads_a_table(operator, viewer, shop):
    stream = operator.load("plain").jobs.get().stream_id

    assert "plain_customers lake" in viewer.read("task_targets", "plain")
    page = viewer.read("target_table", "plain", stream)
    assert "3 rows" in page
    assert "=1+1" in page
    assert b'2,"\'=1+1"' in b"".join(operator.get("target_download", "plain", stream).streaming_content)
    assert viewer.get("target_download", "plain", stream).status_code == 403
    assert viewer.get("target_table", "nightly", stream).status_code == 404
    shutil.rmtree(shop / "lake/plain_customers")
    assert "The table is gone" in viewer.read("target_table", "plain", stream)
    assert operator.get("target_download", "plain", stream).status_code == 302


def test_a_snapshot_is_in_the_target_browser_and_its_dates_are_dates_in_excel(operator, shop):
    (shop / "inbox/sales.csv").write_text("day,at\n2026-03-01,2026-03-01 10:30:00\n0001-01-01,\n")
    operator.load("drops")
    task = Task.objects.get(name="drops")
    worker.work(start(task, Request.of(reprocess_from="2020-01-01T00:00:00Z", into="march"), "operator").pk)

    assert "march Snapshot lake" in operator.read("task_targets", "drops")
    book = operator.get("target_download", "drops", targets_of(task)[-1].id, export="xlsx").getvalue()
    rows = openpyxl.load_workbook(io.BytesIO(book)).active.iter_rows(min_row=2, max_col=2, values_only=True)
    assert list(rows) == [(datetime(2026, 3, 1), datetime(2026, 3, 1, 10, 30)), (str(date.min), None)]
