"""The dialogs that start a run."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path, reverse

from operate import follow_up, streams
from operate.choice import latest_load
from operate.models import Action
from operate.request import CannotStart
from operate.request import Request as Options
from operate.start import start
from operate.views.filters import CompareFilters
from operate.views.links import run_url
from operate.views.lookup import job_with_id, task_named
from operate.views.start_form import FORMS
from tasks.errors import Refused
from tasks.models import Task
from tasks.ui import RadioCards, Request, done, posted, requires

START = "operate.start_run"


class VerifyForm(forms.Form):
    action = forms.ChoiceField(
        label="What to do",
        choices={"verify": "Verify", "repair": "Verify and repair"},
        initial="verify",
        widget=RadioCards(
            {
                "verify": "Report missing, extra and different rows. Nothing changes.",
                "repair": "Also make the target equal to the source, which can delete rows.",
            }
        ),
    )


class RestartForm(forms.Form):
    restart = forms.ChoiceField(
        label="Where to begin",
        choices={"resume": "Resume where it left off", "beginning": "From the beginning"},
        initial="resume",
        widget=RadioCards(
            {
                "resume": "Apply the changes that the source has logged since the last commit.",
                "beginning": "Take a new snapshot, which replaces the rows that were loaded.",
            }
        ),
    )
    whole_run = forms.BooleanField(label="Do the same for the run's other change-capture jobs", required=False)


def start_dialog(
    request: Request, task: Task, template: str, context: dict[str, Any], options: Callable[[], Options], valid: bool
) -> HttpResponse:
    """Start the task once the dialog is `valid`, or as a preview if that was the button. A refusal shows in place."""
    if valid:
        try:
            asked = options()
            run = start(
                task, asked.model_copy(update={"preview": asked.preview or "preview" in request.POST}), request.user
            )
        except CannotStart as error:
            context |= {"refusal": str(error)}
        else:
            if run.preview or run.action != Action.LOAD or asked.restart:
                return done(request, run_url(run))
            return done(request, reverse("run_overview", args=[task.name]), f"Run {run.number} started.")
    return render(request, template, {"task": task, **context})


@requires(START)
def task_start(request: Request, name: str) -> HttpResponse:
    task = task_named(name)
    context: dict[str, Any] = {"verb": "Start" if task.kind == Task.Kind.LOADER else "Run"}
    try:
        jobs = [job for job in streams.defined_jobs(task) if job.enabled]
    except Refused as error:
        jobs, context["refusal"] = [], str(error)
    form, filters = FORMS[task.kind](task, jobs, posted(request)), CompareFilters(task, posted(request))
    valid = form.is_valid() and (not filters.applies or filters.is_valid())

    def options() -> Options:
        return Options.of(**form.options() | (filters.options() if filters.applies else {}))

    context |= {"form": form, "filters": filters}
    return start_dialog(request, task, "operate/start.html", context, options, valid)


@requires(START)
def task_verify(request: Request, name: str) -> HttpResponse:
    form = VerifyForm(posted(request))
    return start_dialog(
        request,
        task_named(name),
        "operate/verify.html",
        {"form": form},
        lambda: Options.of(**form.cleaned_data),
        form.is_valid(),
    )


@requires(START)
def task_undo(request: Request, name: str) -> HttpResponse:
    task = task_named(name)
    receipts = latest_load(task)

    def options() -> Options:
        if receipts and request.POST.get("run") != str(receipts[0].run_number):
            raise CannotStart("The latest load is no longer the one that was shown. Look again before you undo it.")
        return Options.of(action="undo")

    return start_dialog(request, task, "operate/undo.html", {"receipts": receipts}, options, request.method == "POST")


@requires(START)
def job_restart(request: Request, pk: int) -> HttpResponse:
    job, form = job_with_id(pk), RestartForm(posted(request))
    if follow_up.restartable(job.run).count() < 2:
        del form.fields["whole_run"]

    def options() -> Options:
        return follow_up.restarted(
            job, form.cleaned_data["restart"], whole_run=form.cleaned_data.get("whole_run", False)
        )

    context = {"job": job, "form": form}
    return start_dialog(request, job.run.task, "operate/restart.html", context, options, form.is_valid())


urlpatterns = [
    path("tasks/<str:name>/start/", task_start, name="task_start"),
    path("tasks/<str:name>/verify/", task_verify, name="task_verify"),
    path("tasks/<str:name>/undo/", task_undo, name="task_undo"),
    path("jobs/<int:pk>/restart/", job_restart, name="job_restart"),
]
