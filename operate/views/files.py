"""The Files tab: how each file stands, and an operator's decisions about them."""

from collections import Counter
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse

from engine.connectors.folder.pattern import Pattern
from engine.errors import LoadError
from operate import request as starts
from operate.file_jobs import FileJob, jobs_of, with_streams
from operate.start import start
from operate.views.links import run_url
from tasks.errors import Refused
from tasks.models import Task
from tasks.ui import Grid, Request, done, render_page, requires

TONES = {
    "loaded": "success",
    "new": "accent",
    "changed": "info",
    "waiting": "neutral",
    "held": "warning",
    "skipped": "neutral",
}
_SORTS = {name: name for name in ("path", "status", "modified", "size", "rows", "loaded")}


@requires("tasks.view_task", post="operate.start_run")
def task_files(request: Request, name: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    context: dict[str, Any] = {"task": task}
    try:
        jobs = with_streams(task, jobs_of(task, connecting=True), "files")
        job = next((each for each in jobs if request.GET.get("job", each.name) == each.name), None)
        if job is None and (jobs or request.method == "POST"):
            raise Http404
        if job and request.method == "POST":
            return _decide(request, task, job)
        context |= {"jobs": [each.name for each in jobs], "job": job}
        if job:
            context |= _listed(request, job)
    except (Refused, LoadError) as error:
        context["problem"] = str(error)
    return render_page(request, "operate/files.html", context, "files")


def _listed(request: Request, job: FileJob) -> dict[str, Any]:
    from engine.tracking.files_survey import instant  # It needs Arrow, which Django starts without.

    standings, wanted = job.listing().standings, request.GET.get("status")
    rows = [
        {
            "path": file.path,
            "size": file.size,
            "modified": instant(file.modified),
            "status": status,
            "tone": TONES[status],
            "reason": reason or ("The next run loads it." if status == "new" else ""),
            "run": record.run,
            "rows": record.rows if record.deliveries else None,
            "loaded": instant(record.loaded_at) if record.deliveries else None,
        }
        for file, record, status, reason in standings
        if not wanted or status == wanted
    ]
    counts = Counter[str](each.status for each in standings)
    return {
        "grid": Grid(request, rows, _SORTS, default="-modified", search=["path"]),
        "total": len(standings),
        "upload": reverse("file_upload", args=[job.point], query={"folder": Pattern(job.document.files or "").start}),
        "statuses": [(status, f"{status.capitalize()} ({counts[status]:,})") for status in TONES],
        "counts": [(status, counts[status], tone) for status, tone in TONES.items()],
    }


def _decide(request: Request, task: Task, job: FileJob) -> HttpResponse:
    """A decision moves the position, so like any such move it is a run."""
    decisions = job.open_decisions() | {path: each for each in ("skip", "load") for path in request.POST.getlist(each)}
    try:
        run = start(task, starts.Request.of(only=(job.name,), file_decisions=decisions), request.user)
    except starts.CannotStart as error:
        messages.error(request, str(error))
        return done(request, request.get_full_path())
    return done(request, run_url(run))


urlpatterns = [path("tasks/<str:name>/files/", task_files, name="task_files")]
