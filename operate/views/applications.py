"""Applications: the documents that each task loads by comparison."""

import heapq
import posixpath
from contextlib import suppress

from django.db import transaction
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.utils.html import format_html_join

from engine.errors import LoadError
from engine.pool import connected
from engine.source import FileInfo
from engine.tracking.file_labels import LAST_PROCESS_ID
from operate import request as starts
from operate.file_jobs import FileJob, jobs_of, tasks_that_may_compare, with_streams
from operate.models import ACTIVE, Action, JobRun
from operate.start import start
from operate.views.filters import CompareOptions
from tasks.catalog import Catalog
from tasks.errors import Refused
from tasks.models import Document, Task
from tasks.save import change_document
from tasks.ui import Grid, Request, done, posted, render_page, requires

_RUNS_SHOWN = 10
_FILES_SUGGESTED = 100


def _applications_of(task: Task, catalog: Catalog | None = None) -> list[FileJob]:
    with suppress(Refused):  # The task's own page says what is wrong with it.
        return with_streams(task, jobs_of(task, catalog=catalog), "compare")
    return []


@requires("tasks.view_task")
def applications(request: Request) -> HttpResponse:
    grid = Grid(request, tasks_that_may_compare(), {"task": "name"}, default="task", search=["name", "spec_text"])
    catalog = Catalog(with_secrets=False)
    rows = [(task, each) for task in grid.page for each in _applications_of(task, catalog)]
    return render_page(request, "operate/applications.html", {"grid": grid, "rows": rows}, "applications")


@requires("tasks.view_task", post="operate.start_run")
def application_details(request: Request, name: str, job: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    application = next((each for each in _applications_of(task) if each.name == job), None)
    if application is None:
        raise Http404
    form = CompareOptions([application], posted(request))
    form.fields["sort"].disabled = not request.user.has_perm("tasks.change_task")
    form.fields["last_process_id"].disabled = not request.user.has_perm("operate.start_run")
    if form.is_valid():
        try:
            _save(request, task, application, form)
        except (starts.CannotStart, Refused) as error:
            form.add_error(None, str(error))
        else:
            return done(request, request.path, "Saved. The next run reloads all data." if form.reloads else "Saved.")
    runs = (
        JobRun.objects.filter(stream=application.stream, run__number__isnull=False)
        if application.stream
        else JobRun.objects.none()
    )
    recent = list(runs.select_related("run").defer("plan", "log").order_by("-id")[:_RUNS_SHOWN])
    edit = recent[0] if recent and recent[0].run.action == Action.EDIT else None
    context = {"task": task, "application": application, "form": form, "runs": recent, "edit": edit}
    context["saving"] = bool(edit and edit.status in ACTIVE)
    if context["saving"]:
        form.initial["last_process_id"] = 0
    return render(request, "operate/application.html", context)


@requires("operate.start_run")
def source_files(request: Request, name: str) -> HttpResponse:
    """The newest files beside those that the task compares, as suggestions."""
    task, files = get_object_or_404(Task, name=name), set[FileInfo]()
    with suppress(Refused, LoadError):  # The start itself says what is wrong.
        for each in with_streams(task, jobs_of(task, connecting=True), "compare"):
            if pattern := each.document.files:
                with connected("folder", each.job.work.source.endpoint) as folder:
                    files.update(folder.files(posixpath.join(posixpath.dirname(pattern), "*")))
    newest = heapq.nlargest(_FILES_SUGGESTED, files, key=lambda file: file.modified)
    return HttpResponse(format_html_join("", '<option value="{}"></option>', ((file.path,) for file in newest)))


@transaction.atomic
def _save(request: Request, task: Task, application: FileJob, form: CompareOptions) -> None:
    if form.new_sort is not None:
        document = Document.objects.get(point__name=application.point, name=application.document.name)
        change_document(document, request.user, sort=form.new_sort)
    if form.reloads and application.last_process_id:
        edit = starts.Request(action="edit", only=(application.name,), new_values={LAST_PROCESS_ID: "0"})
        start(task, edit, request.user)


urlpatterns = [
    path("tasks/<str:name>/source-files/", source_files, name="source_files"),
    path("applications/", applications, name="applications"),
    path("applications/<str:name>/<str:job>/", application_details, name="application_details"),
]
