"""The runs of one task, and of all."""

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path

from operate.models import Run
from operate.views import run_grid
from operate.views.lookup import task_named
from tasks.ui import Request, render_page, requires

INDEXED_SORTS = {"task": "task__name", "status": "status", "rows": "rows", "start": "started"}


@requires("tasks.view_task")
def run_overview(request: Request, name: str) -> HttpResponseBase:
    task = task_named(name)
    found = run_grid.filtered(request, Run.objects.filter(task=task))
    grid = run_grid.RunGrid(request, found, run_grid.SORTS, "-run", ["started_by", "stopped_by", "connection_point"])
    if "export" in request.GET:
        return run_grid.export(grid, f"{task.name} runs")
    context = {"task": task, "grid": grid, "follows_grid": True, **run_grid.FILTER_CHOICES}
    return render_page(request, "operate/run_overview.html", context, "live")


@requires("tasks.view_task")
def runs(request: Request) -> HttpResponseBase:
    found = run_grid.filtered(request, Run.objects.all())
    grid = run_grid.RunGrid(request, found, INDEXED_SORTS, "-start", ["task__name"])
    if "export" in request.GET:
        return run_grid.export(grid, "runs")
    return render_page(request, "operate/runs.html", {"grid": grid, **run_grid.FILTER_CHOICES}, "runs")


@requires("tasks.view_task")
def task_heading(request: Request, name: str) -> HttpResponse:
    return render(request, "tasks/_task_header.html#heading", {"task": task_named(name)})


urlpatterns = [
    path("runs/", runs, name="runs"),
    path("tasks/<str:name>/runs/", run_overview, name="run_overview"),
    path("tasks/<str:name>/heading/", task_heading, name="task_heading"),
]
