"""The page of a run or a preview, and of one of its jobs."""

from typing import Any

from django.db.models import Count, Q, Sum
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import path

from operate import follow_up
from operate.models import Action, Run, Status
from operate.views.links import run_url
from operate.views.lookup import job_with_id, run_with_id
from operate.views.timeline import timeline
from operate.views.wording import options_of
from tasks.ui import Grid, Request, render_page, requires
from tasks.ui.export import download

SORTS = {"order": "pk", "name": "name", "status": "status", "read": "read", "written": "written"}
EXPORTED = ("name", "group", "status", "read", "written", "deleted", "rejected", "started", "ended", "error")
MOST_PROBLEMS = 5


@requires("tasks.view_task")
def run_details(request: Request, name: str, number: int) -> HttpResponseBase:
    return _run_page(request, get_object_or_404(Run.objects.select_related("task"), task__name=name, number=number))


@requires("tasks.view_task")
def run_by_id(request: Request, pk: int) -> HttpResponseBase:
    run = run_with_id(pk)
    return _run_page(request, run) if run.preview else redirect(run_url(run))


def _run_page(request: Request, run: Run) -> HttpResponseBase:
    jobs = run.jobs.defer("plan", "log")
    if (status := request.GET.get("status")) in Status.values:
        jobs = jobs.filter(status=status)
    grid = Grid(request, jobs, SORTS, "order", ["name", "group"], default_size=50)
    if "export" in request.GET:
        rows = ([getattr(job, name) for name in EXPORTED] for job in grid.matches)
        return download(request.GET["export"], str(run), [name.capitalize() for name in EXPORTED], rows)
    context = {
        "run": run,
        "task": run.task,
        "grid": grid,
        "statuses": Status.values,
        "options": options_of(run),
        "timeline": timeline(run) if run.jobs_total > 1 else None,
        "unfinished": follow_up.unfinished(run).count(),
        "differing": list(follow_up.differing(run).defer("plan", "log").order_by("pk")[:MOST_PROBLEMS]),
        **_totals(run),
        **_problems(run),
    }
    return render_page(request, "operate/run_details.html", context, "run")


def _totals(run: Run) -> dict[str, Any]:
    totals = run.jobs.aggregate(
        all_read=Sum("read", default=0),
        all_rejected=Sum("rejected", default=0),
        all_deleted=Sum("deleted", default=0),
        failures=Count("pk", filter=Q(status=Status.FAILED)),
    )
    if run.preview or run.action == Action.VERIFY:
        found = [each.get("verify", each) for each in run.jobs.values_list("details", flat=True)]
        names = ("added", "changed", "removed", "missing", "extra", "different")
        totals["found"] = {name: sum(each.get(name) or 0 for each in found) for name in names}
        totals["differences"] = any(totals["found"].values())
    return totals


def _problems(run: Run) -> dict[str, Any]:
    """The jobs to show above the grid: first those that wait for a decision, then other failures."""
    questions = run.jobs.all() if run.preview else follow_up.standing(run).filter(status=Status.FAILED)
    asking = list(questions.filter(question__has_key="kind").defer("log").order_by("pk")[:MOST_PROBLEMS])
    others = run.jobs.filter(status=Status.FAILED).exclude(pk__in=[job.pk for job in asking])
    failed = list(others.defer("plan", "log").order_by("pk")[: MOST_PROBLEMS - len(asking)])
    return {
        "asking": asking,
        "failed": failed,
        "shown_failures": sum(job.status == Status.FAILED for job in asking + failed),
    }


@requires("tasks.view_task")
def job_details(request: Request, pk: int) -> HttpResponse:
    job = job_with_id(pk)
    work = job.plan.get("work", {})
    source = work.get("inputs", [{}])[0]
    context = {
        "job": job,
        "run": job.run,
        "run_url": run_url(job.run),
        "task": job.run.task,
        "work": work,
        "source": source,
        "asking": follow_up.is_asking(job),
        "can_restart": follow_up.restartable(job.run).filter(pk=job.pk).exists(),
    }
    return render_page(request, "operate/job_details.html", context, "job")


urlpatterns = [
    path("tasks/<str:name>/runs/<int:number>/", run_details, name="run_details"),
    path("runs/<int:pk>/", run_by_id, name="run_by_id"),
    path("jobs/<int:pk>/", job_details, name="job_details"),
]
