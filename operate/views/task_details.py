"""Task Details: the definition, schedule, position and history of one task."""

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from operate.models import Run
from operate.views import trends
from operate.views.lookup import task_named
from tasks.forms.schedule import outlook
from tasks.mapping_editor.diagram import stages
from tasks.mapping_editor.draft import Draft
from tasks.ui import Request, requires
from tasks.yaml_text import dump

LISTED = 5


@requires("tasks.view_task")
def task_details(request: Request, name: str) -> HttpResponse:
    task = task_named(name)
    definition = task.definition
    context = {
        "task": task,
        "definition": definition,
        "yaml": dump(task.spec),
        "schedules": [outlook(schedule) for schedule in definition.schedule],
        "stages": stages(Draft.of(task.mapping.definition)) if task.mapping else None,
        "skipped": task.skipped_firings.order_by("-due")[:LISTED],
        "streams": task.streams.exclude(writes="").exclude(load="full").order_by("name")[:LISTED],
        "runs": Run.objects.filter(task=task).order_by("-number")[:LISTED],
        "charts": trends.of_task(task),
    }
    return render(request, "operate/task_details.html", context)


urlpatterns = [path("tasks/<str:name>/", task_details, name="task_details")]
