import pytest

from operate.models import JobRun, Run
from tests.screens.conftest import change_shop, words

BOXES = [
    "All documents without incremental keys",
    "Documents without incremental keys not processed in previous run",
    "Specific documents without incremental keys",
    "All documents with incremental keys",
    "Clear incremental values before load",
]


def names(run):
    return sorted(run.jobs.values_list("name", flat=True))


def test_the_last_two_boxes_show_only_when_a_document_has_keys(operator):
    with_keys, without = operator.read("task_start", "nightly"), operator.read("task_start", "plain")

    assert [box in with_keys for box in BOXES] == [True] * 5
    assert [box in without for box in BOXES] == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("ticked", "chosen"),
    [
        ({"without_keys": "on"}, ["customers", "regions"]),
        ({"with_keys": "on", "only": ["regions"]}, ["orders"]),
        ({"specific": "on", "only": ["regions"], "with_keys": "on"}, ["orders", "regions"]),
    ],
)
def test_the_boxes_add_up(operator, ticked, chosen):
    run = operator.start("task_start", "nightly", **ticked)

    assert (run.status, run.started_by, names(run)) == ("Triggered", "operator", chosen)


@pytest.mark.parametrize(
    ("ticked", "message"),
    [
        ({}, "Select which documents to load."),
        ({"specific": "on"}, "Select at least one."),
        ({"specific": "on", "only": ["orders"]}, "Select a valid choice."),
        ({"without_keys": "on", "clear_incremental": "on", "earlier_rows": "keep"}, "Select this too"),
        ({"with_keys": "on", "clear_incremental": "on"}, "Choose what happens to the earlier rows."),
    ],
)
def test_a_choice_that_means_nothing_starts_nothing(operator, ticked, message):
    assert message in words(operator.post("task_start", "nightly", **ticked))
    assert not Run.objects.exists()


def test_a_second_start_is_refused_until_the_first_is_stopped(operator, designer):
    run = operator.start("task_start", "plain", without_keys="on")
    assert "Run 1 of plain is still Triggered" in words(operator.post("task_start", "plain", without_keys="on"))

    designer.post("run_stop", run.pk)

    assert "Stopped by designer" in operator.read("run_details", "plain", 1)
    assert operator.start("run_again", run.pk).number == 2


def test_a_viewer_has_no_buttons_and_is_refused(viewer, operator):
    run = operator.start("task_start", "plain", without_keys="on")

    assert b"hx-post" not in viewer.get("run_overview", "plain").content
    assert viewer.post("task_start", "nightly", with_keys="on").status_code == 403
    assert viewer.post("run_stop", run.pk).status_code == 403


def test_the_filters_tab_sets_the_options_of_a_comparison(operator):
    assert "Last Process ID" in operator.read("task_start", "drops")
    assert "Last Process ID" not in operator.read("task_start", "nightly")

    run = operator.start("task_start", "drops", with_keys="on", **{"filters-sort": "yes"})

    assert run.request["sort"] is True


def test_a_dynamic_task_runs_all_its_jobs_or_those_picked(operator):
    assert names(operator.start("task_start", "world", preview="on")) == ["asia", "eu", "us"]
    assert names(operator.start("task_start", "world", specific="on", only=["us"])) == ["us"]


def test_a_preview_changes_nothing_and_its_page_starts_the_run(operator, shop):
    preview = operator.run("task_start", "nightly", with_keys="on", preview="on")

    assert "Rows to add 2 Rows to change 0 Rows to remove 0" in operator.read("run_by_id", preview.pk)
    assert "No runs yet" in operator.read("run_overview", "nightly")
    assert not (shop / "lake/orders/_delta_log").exists()
    run = operator.run("run_confirm", preview.pk)
    assert (run.number, run.rows, names(run)) == (1, 2, ["orders"])


def test_a_failure_is_explained_and_rerun_failed_takes_up_only_that(operator, shop):
    change_shop(shop, "alter table regions rename to away")
    failed = operator.load()
    job = failed.jobs.get(status="Failed")

    page = operator.read("run_details", "nightly", 1)
    assert "Documents 2 of 3" in page
    assert "updated_at none yet → 2026-02-01 10:00:00" in page
    assert "Rerun failed" in page
    assert "regions" in job.error
    assert "What went wrong" in operator.read("job_details", job.pk)

    change_shop(shop, "alter table away rename to regions")
    rerun = operator.run("run_again", failed.pk)
    assert (rerun.status, names(rerun)) == ("Completed", ["regions"])
    assert "Rerun failed" not in operator.read("run_details", "nightly", 1)
    assert "Nothing of this run is left" in operator.post("run_again", failed.pk)["HX-Trigger"]


def test_a_running_job_shows_progress_and_a_following_one_its_lag(operator):
    run = operator.start("task_start", "nightly", without_keys="on")
    running = {"status": "Running", "started": run.started, "read": 500}
    JobRun.objects.filter(name="customers").update(**running, expected=2000)
    lag = {"lag_seconds": 1.5, "changes_per_second": 40, "retained_wal_bytes": 3e9, "wal_warning": True}
    JobRun.objects.filter(name="regions").update(**running, follows=True, details=lag)

    page = operator.get("run_details", "nightly", 1)
    assert b'value="500" max="2000"' in page.content
    assert "rows/s" in words(page)
    assert "Lag 1.5 s · 40 changes/s" in words(page)
    assert "It retains 3 GB" in operator.read("job_details", run.jobs.get(name="regions").pk)
