"""Operate: what is running, failing or overdue now, and how it has been going."""

from datetime import timedelta
from typing import Any

from django.db.models import Count, Sum
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone

from operate.failing import failed_runs
from operate.models import Run, TaskState, Timer, Worker, silence_began
from operate.views import trends
from tasks.models import Task
from tasks.ui import Request, render_page, requires, wants_partial

LISTED = 6


@requires("tasks.view_task")
def dashboard(request: Request) -> HttpResponse:
    part = "trends" if request.htmx.target == "trends" else "now"
    parts = {"now": _now, "trends": _trends}
    context: dict[str, Any] = {}
    for name in [part] if wants_partial(request) else parts:
        context |= parts[name](request)
    return render_page(request, "operate/dashboard.html", context, part)


def _now(request: Request) -> dict[str, Any]:
    states = TaskState.objects.select_related("task")
    running = Run.objects.filter(ended=None).select_related("task").order_by("started")
    failing = Run.objects.filter(pk__in=failed_runs().values()).select_related("task").order_by("-started")
    overdue = states.filter(overdue_since__isnull=False).order_by("overdue_since")
    lists = {"running": running, "failing": failing, "overdue": overdue}
    today = Run.objects.filter(started__gte=timezone.now() - timedelta(days=1))
    return {
        **{name: list(rows[:LISTED]) for name, rows in lists.items()},
        "counts": {name: rows.count() for name, rows in lists.items()},
        "day": today.aggregate(runs=Count("pk"), written=Sum("rows", default=0)),
        "upcoming": Timer.objects.exclude(next_firing=None).select_related("task").order_by("next_firing")[:LISTED],
        "has_workers": Worker.objects.filter(last_seen__gt=silence_began()).exists(),
    }


def _trends(request: Request) -> dict[str, Any]:
    names = list(Task.objects.values_list("name", flat=True))
    task = Task.objects.get(name=request.GET["task"]) if request.GET.get("task") in names else None
    charts = trends.of_task(task) if task else trends.of_all()
    return {"names": names, "task": task, "chosen": task.name if task else "", "charts": charts}


urlpatterns = [path("operate/", dashboard, name="dashboard")]
