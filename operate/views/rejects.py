"""The rows that a job kept aside, or failed on."""

from django.contrib import messages
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import path

from operate.models import JobRun
from operate.views.links import run_url
from tasks.ui import Grid, Request, render_page, requires
from tasks.ui.export import TooLargeForExcel, download

COLUMNS = ("file", "line", "column", "value", "reason", "row")


@requires("tasks.view_task")
def job_rejects(request: Request, pk: int) -> HttpResponseBase:
    job = get_object_or_404(JobRun.objects.select_related("run__task").defer("plan", "log"), pk=pk)
    sorts = {"found": "id", "file": "file", "line": "line", "column": "column", "reason": "reason"}
    grid = Grid(request, job.rejects.all(), sorts, default="found", search=COLUMNS[:1] + COLUMNS[2:])
    if "download" in request.GET:
        rows = ([getattr(reject, column) for column in COLUMNS] for reject in grid.matches)
        name = f"{job.run.task.name}-{job.name}-rejects"
        try:
            return download(request.GET["download"], name, [column.capitalize() for column in COLUMNS], rows)
        except TooLargeForExcel as error:
            messages.error(request, str(error))
            return redirect("job_rejects", pk)
    context = {"job": job, "task": job.run.task, "run_url": run_url(job.run), "grid": grid}
    return render_page(request, "operate/rejects.html", context, "rejects")


urlpatterns = [path("jobs/<int:pk>/rejects/", job_rejects, name="job_rejects")]
