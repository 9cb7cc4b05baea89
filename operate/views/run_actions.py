"""The buttons of a run's page: Stop, and the starts that follow from it."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import path
from django.views.decorators.http import require_POST

from operate import follow_up
from operate.answers import redefine_and_run
from operate.models import Run
from operate.request import CannotStart
from operate.request import Request as Options
from operate.start import start
from operate.stop import stop
from operate.views.links import run_url
from operate.views.lookup import job_with_id, run_with_id
from tasks.errors import Refused
from tasks.ui import Request, done, requires

# Answer: (the question that it answers, its options)
ANSWERS: dict[str, tuple[str, dict[str, Any]]] = {
    "approve": ("approve", {"approve": True}),
    "carry-on": ("reload", {"carry_on": True}),
    "reload": ("reload", {"clear_incremental": True, "earlier_rows": "remove"}),
    "reload-keeping": ("reload", {"clear_incremental": True, "earlier_rows": "keep"}),
    "restart": ("restart", {"restart": "beginning"}),
}


def _follow(request: Request, earlier: Run, begin: Callable[[], Run]) -> HttpResponse:
    """Go to the run that `begin` starts, or stay and say why not."""
    try:
        return done(request, run_url(begin()))
    except (CannotStart, Refused) as error:
        messages.error(request, str(error))
        return HttpResponse(status=204) if request.htmx else redirect(run_url(earlier))


@requires("operate.start_run")
@require_POST
def run_stop(request: Request, pk: int) -> HttpResponse:
    run = run_with_id(pk)
    messages.info(request, f"Stopping {run}." if stop(run, request.user) else f"{run} had already ended.")
    return HttpResponse(status=204) if request.htmx else redirect(run_url(run))


@requires("operate.start_run")
@require_POST
def run_follow_up(request: Request, pk: int, options: Callable[[Run], Options]) -> HttpResponse:
    run = run_with_id(pk)
    return _follow(request, run, lambda: start(run.task, options(run), request.user))


@requires("operate.start_run")
@require_POST
def job_answer(request: Request, pk: int, answer: str) -> HttpResponse:
    job = job_with_id(pk)
    if answer not in ANSWERS or ANSWERS[answer][0] != (job.question or {}).get("kind"):
        raise Http404
    options = ANSWERS[answer][1]
    return _follow(request, job.run, lambda: start(job.run.task, follow_up.answered(job, **options), request.user))


@requires("tasks.change_task")
@require_POST
def job_redefine(request: Request, pk: int) -> HttpResponse:
    if not request.user.has_perm("operate.start_run"):
        raise PermissionDenied
    job, was, on_change = job_with_id(pk), request.POST.getlist("was"), request.POST.get("on_change")
    return _follow(request, job.run, lambda: redefine_and_run(job, request.user, was=was, on_change=on_change))


urlpatterns = [
    path("runs/<int:pk>/stop/", run_stop, name="run_stop"),
    path("runs/<int:pk>/again/", run_follow_up, {"options": follow_up.rerun}, name="run_again"),
    path("runs/<int:pk>/repair/", run_follow_up, {"options": follow_up.repair}, name="run_repair"),
    path("runs/<int:pk>/confirm/", run_follow_up, {"options": follow_up.confirmed}, name="run_confirm"),
    path("jobs/<int:pk>/answer/<str:answer>/", job_answer, name="job_answer"),
    path("jobs/<int:pk>/redefine/", job_redefine, name="job_redefine"),
]
