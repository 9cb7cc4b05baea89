"""The target browser."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import path

from engine.errors import LoadError
from operate.targets import Target, targets_of
from operate.views.lookup import task_named
from tasks.errors import Refused
from tasks.models import Task
from tasks.ui import Grid, Request, render_page, requires, wants_partial
from tasks.ui.export import TooLargeForExcel, download

PREVIEWED = 100


@requires("tasks.view_task")
def task_targets(request: Request, name: str) -> HttpResponse:
    context: dict[str, Any] = {"task": task_named(name)}
    try:
        targets = targets_of(context["task"])
    except Refused as error:
        targets, context["refusal"] = [], str(error)
    sorts = {"table": "table", "point": "point", "written": "written"}
    context["grid"] = Grid(request, targets, sorts, "table", ["table", "point"])
    return render_page(request, "operate/targets.html", context, "targets")


@requires("tasks.view_task")
def target_table(request: Request, name: str, target_id: str) -> HttpResponse:
    """Its partial is the table's size, which the list of tables asks for row by row."""
    task = task_named(name)
    target = _target(task, target_id)
    context: dict[str, Any] = {"task": task, "target": target}
    try:
        context["table"] = target.look(0 if wants_partial(request) else PREVIEWED)
    except LoadError as error:
        context["error"] = str(error)
    return render(request, "operate/targets.html#size" if wants_partial(request) else "operate/target.html", context)


@requires("operate.start_run")
def target_download(request: Request, name: str, target_id: str) -> HttpResponseBase:
    target = _target(task_named(name), target_id)
    try:
        kind = request.GET.get("export", "csv")
        rows = target.rows(dates=kind == "xlsx")
        return download(kind, target.table, next(rows), rows)
    except (LoadError, TooLargeForExcel) as error:
        messages.error(request, str(error))
        return redirect("target_table", name, target_id)


def _target(task: Task, target_id: str) -> Target:
    try:
        return next(target for target in targets_of(task) if target.id == target_id)
    except StopIteration, Refused:
        raise Http404 from None


urlpatterns = [
    path("tasks/<str:name>/target/", task_targets, name="task_targets"),
    path("tasks/<str:name>/target/<slug:target_id>/", target_table, name="target_table"),
    path("tasks/<str:name>/target/<slug:target_id>/download/", target_download, name="target_download"),
]
