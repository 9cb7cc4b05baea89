"""The schedules of any kind of task."""

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import path
from django.views.decorators.http import require_POST

from tasks import save
from tasks.definitions import MAX_TIMEOUT_MINUTES, Schedule, spelled
from tasks.errors import Refused
from tasks.forms.schedule import ACTIONS, ScheduleForm, outlook
from tasks.models import Task
from tasks.ui import Request, done, posted, requires

_PURPOSES = {
    "load": "Runs the task with its default options.",
    "verify": "Compares targets with sources, and warns of differences.",
    "repair": "Compares targets with sources, and corrects the differences.",
}


class OverdueForm(forms.Form):
    overdue_minutes = forms.FloatField(
        label="Overdue after, in minutes",
        help_text="A load that is unfinished this long after its time is flagged. Empty means never.",
        min_value=0.01,
        max_value=MAX_TIMEOUT_MINUTES,
        required=False,
    )


def posted_version(request: Request) -> int | None:
    version = request.POST.get("version", "")
    return int(version) if version.isdecimal() and len(version) < 10 else None


@requires("tasks.view_task")
def schedules(request: Request, name: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    cards = [
        {"action": action, "title": title, "purpose": _PURPOSES[action], "outlook": schedule and outlook(schedule)}
        for action, title in ACTIONS.items()
        for schedule in [_schedule(task, action)]
    ]
    return render(request, "tasks/schedules/page.html", {"task": task, "cards": cards})


@requires("tasks.change_task")
def edit(request: Request, name: str, action: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    data = posted(request)
    form = ScheduleForm(data, _schedule(task, action), action=action)
    minutes = task.definition.overdue_minutes
    overdue = OverdueForm(data, initial={"overdue_minutes": minutes and f"{minutes:g}"}) if action == "load" else None
    if form.is_valid() and (overdue is None or overdue.is_valid()):
        try:
            _put(request, task, action, form.value, **(overdue.cleaned_data if overdue else {}))
        except Refused as refusal:
            form.add_error(None, str(refusal))
        else:
            return done(request, message="Saved the schedule.")
    version = posted_version(request) or task.version
    context = {"task": task, "form": form, "overdue": overdue, "title": ACTIONS[action], "version": version}
    return render(request, "tasks/schedules/edit.html", context)


@require_POST
@requires("tasks.change_task")
def change(request: Request, name: str, action: str, verb: str) -> HttpResponse:
    task = get_object_or_404(Task, name=name)
    schedule = _schedule(task, action)
    if verb not in ("pause", "resume", "remove"):
        raise Http404
    changed = schedule.model_copy(update={"paused": verb == "pause"}) if schedule and verb != "remove" else None
    try:
        _put(request, task, action, changed)
    except Refused as refusal:
        messages.error(request, str(refusal))
        return done(request)
    return done(request, message=f"{verb.capitalize()}d the schedule.")


@require_POST
@requires("tasks.change_task")
def firings(request: Request) -> HttpResponse:
    form = ScheduleForm(request.POST, None, optional=True)
    return render(request, "tasks/schedules/_outlook.html", {"outlook": form.outlook()})


def _schedule(task: Task, action: str) -> Schedule | None:
    if action not in ACTIONS:
        raise Http404
    return next((each for each in task.schedules if each.action == action), None)


def _put(request: Request, task: Task, action: str, schedule: Schedule | None, **more: float | None) -> None:
    wanted = {each.action: each for each in task.schedules} | {action: schedule}
    kept = [spelled(each) for each in wanted.values() if each]
    save.change_task(task, request.user, version=posted_version(request) or task.version, schedule=kept, **more)


urlpatterns = [
    path("new/schedule/firings/", firings, name="schedule_firings"),
    path("tasks/<str:name>/schedule/", schedules, name="task_schedule"),
    path("tasks/<str:name>/schedule/<str:action>/", edit, name="schedule_edit"),
    path("tasks/<str:name>/schedule/<str:action>/<str:verb>/", change, name="schedule_change"),
]
