import csv
import io
import re
from datetime import UTC, datetime, timedelta

import openpyxl
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from operate.models import JobRun, Receipt, Run, Stream, TaskState
from operate.streams import streams_of
from tasks import save
from tasks.models import Task
from tests.screens.conftest import words

COLUMNS = "Details Run Status Documents Rows Data Objects Start Time End Time Started by Stopped by Connection Point"
FIRST_DAY = datetime(2026, 3, 1, 23, 30, tzinfo=UTC)


def add_runs(name, count, first=FIRST_DAY, **values):
    """One a day. Every third has failed."""
    task = Task.objects.get(name=name)
    done = Run.objects.filter(task=task).count()
    for number in range(done + 1, done + count + 1):
        started = first + timedelta(days=number - 1)
        usual = {"status": "Completed" if number % 3 else "Failed", "rows": 1000 - number, "started_by": "schedule"}
        run = Run.objects.create(
            task=task, number=number, started=started, ended=started + timedelta(seconds=8), **usual | values
        )
    state = {"last_number": run.number, "last_run": run, "last_status": run.status}
    TaskState.objects.update_or_create(task=task, defaults=state)
    return run


def numbers(response):
    return [int(number) for number in re.findall(r'<tr id="run-(\d+)"', response.content.decode())]


def listed(response):
    return re.findall(r'aria-label="Actions for ([^"]+)"', response.content.decode())


def test_the_run_overview_has_the_status_on_top_and_all_eleven_columns(viewer):
    values = {"jobs_ok": 2, "jobs_total": 3, "rows": 1204, "data_objects": 4, "connection_point": "shop"}
    add_runs("nightly", 1, status="Stopped", stopped_by="operator", **values)

    page = viewer.read("run_overview", "nightly")

    assert "nightly Stopped Data Loader" in page
    assert (
        f"{COLUMNS} View 1 Stopped 2 / 3 1,204 4 1 Mar 2026, 23:30:00 1 Mar 2026, 23:30:08 schedule operator shop"
        in page
    )


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ({"page": 2}, [5, 4, 3, 2, 1]),
        ({"sort": "-rows", "page": 2}, [26, 27, 28, 29, 30]),
        ({"status": "Failed", "from": "2026-03-04", "to": "2026-03-09"}, [9, 6]),
        ({"kind": "verify"}, []),
        ({"page": "99", "sort": "secrets", "from": "0002-01-01", "to": "soon", "status": "\0"}, [5, 4, 3, 2, 1]),
    ],
)
def test_paging_sorting_and_filters_come_from_the_url(viewer, query, shown):
    add_runs("nightly", 30)

    assert numbers(viewer.get("run_overview", "nightly", **query)) == shown


def test_the_runs_of_all_tasks_page_without_gaps_in_every_order(viewer):
    add_runs("nightly", 40)
    add_runs("plain", 20)

    for sort in ("-start", "start", "task", "-rows", "status"):
        pages = [numbers(viewer.get("runs", sort=sort, page=page)) for page in (1, 2, 3)]
        assert [pk for page in pages for pk in page] == [
            run.pk for run in viewer.get("runs", sort=sort).context["grid"].matches
        ]
    assert len(numbers(viewer.get("runs", q="PLAI"))) == 20


def test_days_are_those_of_the_users_zone(viewer):
    add_runs("nightly", 3)
    viewer.client.cookies["loaderui_zone"] = "Europe/Berlin"

    assert numbers(viewer.get("run_overview", "nightly", to="2026-03-02")) == [1]


def test_an_export_holds_every_matching_run(viewer):
    add_runs("nightly", 40, started_by="=cmd")

    text = b"".join(viewer.get("runs", export="csv", status="Completed").streaming_content).decode("utf-8-sig")
    book = b"".join(viewer.get("run_overview", "nightly", export="xlsx").streaming_content)

    assert [row["Started by"] for row in csv.DictReader(io.StringIO(text))] == ["'=cmd"] * 27
    assert [cell.value for cell in openpyxl.load_workbook(io.BytesIO(book)).active["B"]] == ["Run", *range(40, 0, -1)]


@pytest.mark.parametrize(
    ("query", "shown"),
    [
        ({}, ["drops", "europe", "nightly", "plain", "regional", "world"]),
        ({"folder": "Sales"}, ["nightly", "regional"]),
        ({"q": "inbox"}, ["drops"]),
        ({"kind": "design"}, ["regional"]),
        ({"status": "Failed"}, ["plain"]),
        ({"status": "never", "sort": "-name"}, ["world", "nightly", "europe", "drops"]),
    ],
)
def test_explore_finds_tasks_and_mappings(viewer, query, shown):
    add_runs("plain", 12)

    assert listed(viewer.get("explore", **query)) == shown


def test_explore_shows_recent_runs_and_the_actions_of_the_role(viewer, operator, designer):
    add_runs("nightly", 12)

    page = viewer.get("explore", q="nightly")

    assert b'aria-label="4 failed, 6 completed"' in page.content
    assert ", 03:00:00 View 1–1 of 1" in words(page)
    assert "03:00:00 Run View 1" in operator.read("explore", q="nightly")
    assert "Run View Edit Copy Delete" in designer.read("explore", q="nightly")


def test_a_name_stays_text_on_every_page(operator, designer):
    name = '<img src=x> "?#%20'
    designer.post("task_copy", "world", name=name)
    run = operator.start("task_start", name)
    pages = [("explore",), ("runs",), ("dashboard",), ("run_details", name, 1), ("job_details", run.jobs.first().pk)]

    for page in [*pages, *((each, name) for each in ("run_overview", "task_details", "task_start", "task_positions"))]:
        content = operator.get(*page).content
        assert b"&lt;img src=x&gt;" in content
        assert b"<img src=x>" not in content


def test_deleting_says_what_depends_on_it(designer):
    add_runs("europe", 2)

    assert "It is in use Delete these tasks first, or base them on another mapping. europe world" in designer.read(
        "mapping_delete", "regional"
    )
    assert "It is in use" in words(designer.post("mapping_delete", "regional"))
    assert "2 runs" in designer.read("task_delete", "europe")
    designer.post("task_delete", "europe")
    assert "europe" not in listed(designer.get("explore"))
    assert "already a task named plain" in words(designer.post("task_copy", "world", name="plain"))


def test_the_dashboard_shows_what_is_running_failing_and_overdue(operator):
    add_runs("plain", 3, first=timezone.now() - timedelta(days=2, seconds=30), error="customers: gone")
    TaskState.objects.filter(task__name="nightly").update(overdue_since=FIRST_DAY)
    operator.start("task_start", "europe")

    page = operator.read("dashboard")

    assert re.search("Running 1 .* Failing 1 .* Overdue 1 .* Rows in 24 hours 997 ", page)
    assert re.search("Needs attention plain customers: gone .* nightly Due 1 Mar .* Running now europe", page)
    assert ": 998 rows" in page
    assert "Failed: 8.0 s" in operator.read("dashboard", task="plain")
    assert listed(operator.get("explore", status="overdue")) == ["nightly"]


def test_the_timeline_gives_overlapping_jobs_lanes_of_their_own(viewer):
    run = add_runs("world", 1, jobs_total=4)
    for name, group, start, end in [("a", 0, 0, 4), ("b", 0, 1, 2), ("c", 0, 2, 6), ("d", 1, 6, 8)]:
        times = {"started": run.started + timedelta(seconds=start), "ended": run.started + timedelta(seconds=end)}
        JobRun.objects.create(run=run, name=name, group=f"g{group}", group_index=group, status="Completed", **times)

    bars = re.findall(r'<rect x="([\d.]+)%" y="(\d+)" width="([\d.]+)%"', viewer.get("run_details", "world", 1).text)

    assert [tuple(map(float, bar)) for bar in bars] == [(0, 2, 50), (12.5, 28, 12.5), (25, 28, 50), (75, 2, 25)]


def test_no_grid_asks_more_of_the_database_as_it_grows(designer):
    nightly = Task.objects.get(name="nightly")
    stream = streams_of(nightly)[0][1]
    first = add_runs("nightly", 1, jobs_total=2, status="Failed")
    pages = [("explore",), ("runs",), ("dashboard",), ("run_details", "nightly", 1)]
    pages += [(name, "nightly") for name in ("run_overview", "task_details", "task_positions", "task_targets")]
    pages += [("position_history", "nightly", stream.pk)]

    def grow(numbers):
        for number in numbers:
            save.copy_task(nightly, f"copy-{number}", None)
            add_runs(f"copy-{number}", 3)
            run = add_runs("nightly", 1)
            other = Stream.objects.create(
                id=number, task=nightly, key=number, name=number, writes="lake/t", load="keys"
            )
            asking = {"status": "Failed", "question": {"kind": "approve"}, "started": first.started}
            JobRun.objects.create(run=first, stream=other, name=number, **asking)
            Receipt.objects.create(stream=stream, number=number, run=run, run_number=run.number)
        JobRun.objects.create(run=first, name="broken", status="Failed")

    def queries(page):
        with CaptureQueriesContext(connection) as captured:
            assert designer.get(*page).status_code == 200
        return len(captured)

    grow(range(1))
    few = {page[0]: queries(page) for page in pages}
    grow(range(1, 4))

    assert {page[0]: queries(page) for page in pages} == few
    assert max(few.values()) <= 20
