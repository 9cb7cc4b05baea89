import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse
from django.utils import timezone

from engine.load import execute
from engine.plan import Options, Plan
from operate.file_jobs import jobs_of
from operate.models import JobRun, Reject, Run, Status
from operate.request import CannotStart, Request
from operate.start import start
from operate.streams import streams_of
from operate.views.filters import CompareFilters
from tasks.apply import apply, located, read_text
from tasks.models import Document, Task

FEBRUARY = {"span": "interval", "reprocess_from": "2022-02-01T00:00", "reprocess_to": "2022-03-01T00:00"}


@pytest.fixture(autouse=True)
def applied(db, definitions, tmp_path, settings, tmp_path_factory):
    settings.STATE_URL = str(tmp_path_factory.mktemp("state"))
    apply(located(read_text(definitions), tmp_path), None)


@pytest.fixture
def load(settings, tmp_path, warehouse):
    """Loads in this process, and records each position as a worker would."""

    def load(name):
        task = Task.objects.get(name=name)
        for job, (_, stream) in zip(jobs_of(task, connecting=True), streams_of(task), strict=True):
            receipt = (stream.seen or 0) + 100
            places = {"state_url": settings.STATE_URL, "scratch": str(tmp_path / "scratch")}
            plan = Plan(
                work=job.work,
                options=Options(),
                stream=stream.id,
                receipt=receipt,
                seen=stream.seen,
                job=str(receipt),
                run=1,
                **places,
            )
            events = []
            assert execute(plan, events.append).error is None
            for commit in (event for event in events if event.event == "committed"):
                stream.seen, stream.position = commit.receipt, commit.position
                stream.save()

    return load


def text(response):
    assert response.status_code == 200
    return response.text


@pytest.mark.parametrize(
    ("task", "reason"), [("daily", "never run"), ("everything", "full load"), ("index", "has none")]
)
def test_reprocessing_is_unavailable_with_one_reason_on_the_page_and_at_the_start(client_as, task, reason):
    assert reason in text(client_as("Operator").get(reverse("task_advanced_run", args=[task])))
    with pytest.raises(CannotStart, match=reason):
        start(Task.objects.get(name=task), Request(reprocess_from=timezone.now()), "operator")


@pytest.mark.parametrize(
    ("day", "words", "offset", "listed"),
    [
        ("2022-10-30", "occurs twice", "+02:00", True),
        ("2022-10-30", "occurs twice", "+01:00", False),
        ("2022-03-27", "does not exist", "+02:00", True),
    ],
)
def test_a_time_in_a_clock_change_is_asked_about(client_as, inbox, load, day, words, offset, listed):
    inbox.write("sales/a.csv", "n\n1\n", "2022-10-30T00:45Z")
    load("daily")
    client, url = client_as("Operator"), reverse("task_advanced_run", args=["daily"])
    client.cookies["loaderui_zone"] = "Europe/Berlin"
    asked = {"span": "after", "reprocess_from": f"{day}T02:30", "place": "target"}

    assert words in text(client.post(url, asked))
    assert not Run.objects.exists()
    answered = asked | {"reprocess_from_means": f"{day}T02:30:00{offset}"}
    assert ("sales/a.csv" in text(client.get(url, answered))) == listed
    client.post(url, answered)
    assert [run.request["reprocess_from"] for run in Run.objects.all()] == [f"{day}T02:30:00{offset}"] * listed


def test_only_a_snapshot_is_offered_where_a_step_dropped_the_source_file(client_as, inbox, load):
    inbox.write("sales/a.csv", "n\n1\n", "2022-02-02T00:00Z")
    load("totals")
    client, url = client_as("Operator"), reverse("task_advanced_run", args=["totals"])

    assert "Write to another table" in text(client.post(url, FEBRUARY | {"place": "target"}))
    client.post(url, FEBRUARY | {"place": "other", "into": "snapshot"})
    assert Run.objects.get().request["into"] == "snapshot"


def test_a_snapshot_cannot_go_into_a_table_that_a_task_loads(inbox, load):
    inbox.write("sales/a.csv", "n\n1\n", "2022-02-02T00:00Z")
    load("daily")
    streams_of(Task.objects.get(name="index"))

    with pytest.raises(CannotStart, match="Task index loads the table Companies"):
        start(Task.objects.get(name="daily"), Request.of(reprocess_from="2022-01-01T00:00Z", into="Companies"), None)


def test_a_data_loader_reprocesses_its_file_documents_but_snapshots_one_at_a_time(client_as, inbox, load):
    inbox.write("sales/a.csv", "n\n1\n", "2022-02-02T00:00Z")
    inbox.write("strict.csv", "n\n1\n", "2022-02-02T00:00Z")
    load("both")
    client, url = client_as("Operator"), reverse("task_advanced_run", args=["both"])

    assert len(client.get(url, FEBRUARY | {"place": "target"}).context["outlook"].files) == 2
    assert "cannot share" in text(client.post(url, FEBRUARY | {"place": "other", "into": "x"}))
    client.post(url, FEBRUARY | {"place": "other", "into": "x", "only": "strict"})
    assert [job.name for job in Run.objects.get().jobs.all()] == ["strict"]


def test_the_files_tab_says_how_each_file_stands(client_as, inbox, load):
    for name, number in (("loaded", 1), ("held", 1), ("changed", 2)):
        inbox.write(f"sales/{name}.csv", f"n\n{number}\n")
    load("daily")
    inbox.write("sales/changed.csv", "n\n3\n")
    inbox.write("sales/new.csv", "n\n4\n")
    inbox.write("sales/waiting.csv", "n\n5\n", "2200-01-01T00:00Z")
    viewer, url = client_as("Viewer"), reverse("task_files", args=["daily"])

    response = viewer.get(url)
    assert {row["path"]: row["status"] for row in response.context["grid"].page} == {
        f"sales/{status}.csv": status for status in ("loaded", "held", "changed", "new", "waiting")
    }
    assert "same rows as sales/loaded.csv" in response.text
    assert "upload/?folder=sales" in text(client_as("Designer").get(url))
    assert viewer.post(url, {"load": "sales/held.csv"}).status_code == 403


def test_skipping_a_second_bad_file_remembers_the_first(client_as):
    client, url = client_as("Operator"), reverse("task_files", args=["daily"])
    client.post(url, {"skip": "sales/a.csv"})
    for rows in (Run.objects, JobRun.objects):
        rows.update(status=Status.FAILED, ended=timezone.now())
    client.post(url, {"skip": "sales/b.csv"})

    assert Run.objects.get(number=2).request["file_decisions"] == {"sales/a.csv": "skip", "sales/b.csv": "skip"}


def test_a_folder_that_is_gone_is_explained_on_the_files_tab(client_as, inbox):
    inbox.path.rmdir()
    assert "does not exist" in text(client_as("Viewer").get(reverse("task_files", args=["daily"])))


def test_applications_lists_only_compared_documents(client_as):
    rows = client_as("Viewer").get(reverse("applications")).context["rows"]
    assert [(task.name, application.name) for task, application in rows] == [("index", "companies")]


def test_applications_takes_no_more_queries_for_more_tasks(client_as, django_assert_max_num_queries):
    client = client_as("Viewer")
    with django_assert_max_num_queries(30) as few:
        client.get(reverse("applications"))
    count = len(few)
    loader = {"kind": "loader", "source": "inbox", "documents": ["companies"], "target": "warehouse"}
    apply(read_text(str({"tasks": [{"name": name, "table_prefix": name, **loader} for name in "abc"]})), None)

    with django_assert_max_num_queries(count):
        assert len(client.get(reverse("applications")).context["rows"]) == 4


def test_options_refuse_another_process_id_and_an_operator_cannot_save_the_sort(client_as):
    client, url = client_as("Operator"), reverse("application_details", args=["index", "companies"])
    assert "set it to 0" in text(client.post(url, {"last_process_id": 9, "initial-last_process_id": 0}))
    client.post(url, {"sort": "yes"})

    assert not Document.objects.get(name="companies").definition.sort
    assert not Run.objects.exists()


def test_filters_pass_on_only_what_was_changed(inbox, load):
    inbox.write("companies.csv", "Symbol\nA\n")
    load("index")

    def options(file, sort, shown, entered):
        data = {"filters-source_file": file, "filters-sort": sort, "filters-last_process_id": entered}
        form = CompareFilters(Task.objects.get(name="index"), data | {"initial-filters-last_process_id": shown})
        assert form.is_valid()
        return form.options()

    assert options("companies.csv", "no", "1", "1") == {}
    assert options("companies.csv", "no", "0", "0") == {}
    assert options("b.csv", "yes", "1", "0") == {"source_file": "b.csv", "sort": True, "last_process_id": 0}


def test_rejected_rows_show_and_download_as_text(client_as):
    job = start(Task.objects.get(name="daily"), Request(), "operator").jobs.get()
    Reject.objects.create(job=job, file="a.csv", line=3, column="n", value="=<b>1", reason="it is no integer")
    client, url = client_as("Viewer"), reverse("job_rejects", args=[job.pk])

    assert "=&lt;b&gt;1" in text(client.get(url))
    lines = client.get(url, {"download": "csv"}).getvalue().decode().splitlines()
    assert lines[1:] == ['"a.csv",3,"n","\'=<b>1","it is no integer",""']


def test_an_upload_replaces_only_when_asked_and_stays_in_the_folder(client_as, inbox):
    def upload(content, role="Designer", **options):
        files = SimpleUploadedFile("a.csv", content)
        return client_as(role).post(
            reverse("file_upload", args=["inbox"]), {"uploads": files, "folder": "new"} | options
        )

    assert upload(b"0", "Operator").status_code == 403
    upload(b"1")
    assert "already in the folder" in text(upload(b"2"))
    assert upload(b"2", folder="../out").context["form"].errors
    assert [path.read_bytes() for path in inbox.path.parent.rglob("a.csv")] == [b"1"]
    upload(b"3", replace="on")
    assert (inbox.path / "new/a.csv").read_bytes() == b"3"


def test_editing_a_document_keeps_the_types_that_no_preview_showed(client_as):
    client, url = client_as("Designer"), reverse("file_document_edit", args=["inbox", "strict"])
    entered = {"name": "strict", "files": "*.tsv", "load": "files", "format-delimiter": "tab", "version": 1}
    assert "ASCII" in text(client.post(url, entered | {"format-delimiter": ";;"}))
    client.post(url, entered)

    saved = Document.objects.get(name="strict").definition
    assert (saved.files, saved.format.delimiter, saved.types) == ("*.tsv", "\t", {"n": "integer"})
    assert 'value="tab"' in text(client.get(url))
    assert client.post(url, entered | {"files": "x.csv"}).context["form"].errors


def test_a_document_made_from_a_data_loader_is_selected_there(client_as):
    url = reverse("file_document_new", args=["inbox"], query={"task": "index"})
    response = client_as("Designer").post(url, {"name": "more", "files": "more.csv", "load": "full"})

    assert response.url == reverse("loader_documents", args=["index"])
    assert Task.objects.get(name="index").spec["documents"] == ["companies", "more"]
