"""How far each of a task's streams has got, how it got there, and moving it."""

from django import forms
from django.db.models import OuterRef, Subquery
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path

from operate.models import Receipt, Stream
from operate.request import Request as Options
from operate.views.lookup import task_named
from operate.views.starting import start_dialog
from tasks.ui import Grid, Request, posted, render_page, requires


@requires("tasks.view_task")
def task_positions(request: Request, name: str) -> HttpResponse:
    task = task_named(name)
    last = Receipt.objects.filter(stream=OuterRef("pk"), number=OuterRef("seen"))
    streams = task.streams.exclude(writes="").annotate(
        run_number=Subquery(last.values("run_number")), user=Subquery(last.values("user"))
    )
    grid = Grid(request, streams, {"name": "name", "load": "load", "moved": "moved"}, "name", ["name"])
    return render_page(request, "operate/positions.html", {"task": task, "grid": grid}, "positions")


@requires("tasks.view_task")
def position_history(request: Request, name: str, stream_id: str) -> HttpResponse:
    task = task_named(name)
    stream = get_object_or_404(Stream, task=task, pk=stream_id)
    grid = Grid(request, stream.receipts.all(), {"when": "number", "written": "written"}, "-when")
    context = {"task": task, "stream": stream, "grid": grid}
    return render_page(request, "operate/position_history.html", context, "history")


@requires("operate.start_run")
def position_edit(request: Request, name: str, stream_id: str) -> HttpResponse:
    """Always a preview: its page shows the effect, and has the button that moves the position."""
    task = task_named(name)
    stream = get_object_or_404(Stream, task=task, pk=stream_id, load="keys")
    form = forms.Form(posted(request))
    keys = {f"key-{index}": key for index, key in enumerate(stream.position)}
    for field, key in keys.items():
        form.fields[field] = forms.CharField(label=key, initial=stream.position[key], max_length=1000)

    def options() -> Options:
        values = {key: form.cleaned_data[field] for field, key in keys.items()}
        return Options.of(action="edit", preview=True, only=[stream.name], new_values=values)

    context = {"form": form, "stream": stream}
    return start_dialog(request, task, "operate/position_edit.html", context, options, form.is_valid())


urlpatterns = [
    path("tasks/<str:name>/positions/", task_positions, name="task_positions"),
    path("tasks/<str:name>/positions/<slug:stream_id>/", position_history, name="position_history"),
    path("tasks/<str:name>/positions/<slug:stream_id>/edit/", position_edit, name="position_edit"),
]
