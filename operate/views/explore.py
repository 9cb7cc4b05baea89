"""The home page: every task and mapping, in folders."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, F, Min
from django.http import HttpResponse
from django.urls import path

from operate.failing import failed_runs
from operate.models import ACTIVE, RUN_STATUSES, Action, Run, Timer
from tasks.models import ConnectionPoint, Mapping, Task
from tasks.ui import Grid, Request, render_page, requires

type Item = dict[str, Any]

KINDS = {**dict(Task.Kind.choices), "design": "Mapping"}
STATUSES = {
    "active": "In progress",
    **{status.value: status.value for status in RUN_STATUSES if status not in ACTIVE},
    "failing": "Failing",
    "overdue": "Overdue",
    "never": "Never run",
}
SORTS = {"name": "name", "kind": "label", "status": "status", "last": "last_run", "next": "next_run"}
HISTORY = 10


@dataclass(frozen=True)
class Folder:
    path: str
    name: str
    depth: int
    items: int


@requires("tasks.view_task")
def explore(request: Request) -> HttpResponse:
    items = _tasks() + _mappings()
    grid = Grid(request, _filtered(items, request), SORTS, "name", ["name", "description", "folder", "reads", "writes"])
    _add_history([item for item in grid.page if item["kind"] != "design"])
    context = {
        "grid": grid,
        "total": len(items),
        "folders": _folders(items),
        "kinds": KINDS,
        "statuses": STATUSES,
        "busy": any(item["status"] in ACTIVE for item in grid.page),
        "has_points": bool(items) or ConnectionPoint.objects.exists(),
    }
    return render_page(request, "operate/explore.html", context, "explorer")


def _tasks() -> list[Item]:
    firings = Timer.objects.filter(action=Action.LOAD).values_list("task").annotate(Min("next_firing"))
    next_runs, failed = dict(firings), failed_runs()
    tasks = Task.objects.order_by().values(
        *("pk", "name", "kind", "folder", "description", "mapping__name", "source__name"),
        writes=F("target__name"),
        status=F("state__last_status"),
        overdue=F("state__overdue_since"),
        last_run=F("state__last_run__started"),
    )
    return [
        {
            **task,
            "label": KINDS[task["kind"]],
            "reads": task["source__name"] or task["mapping__name"],
            "status": task["status"] or None,
            "next_run": next_runs.get(task["pk"]),
            "failing": failed.get(task["pk"]),
        }
        for task in tasks
    ]


def _mappings() -> list[Item]:
    mappings = Mapping.objects.order_by().values("pk", "name", "folder", "description").annotate(users=Count("tasks"))
    blank = dict.fromkeys(("reads", "writes", "status", "last_run", "next_run"))
    return [{**mapping, **blank, "kind": "design", "label": KINDS["design"]} for mapping in mappings]


def _filtered(items: list[Item], request: Request) -> list[Item]:
    if folder := request.GET.get("folder"):
        items = [item for item in items if f"{item['folder']}/".startswith(f"{folder}/")]
    if kind := request.GET.get("kind"):
        items = [item for item in items if item["kind"] == kind]
    if status := request.GET.get("status"):
        items = [item for item in items if item["kind"] != "design" and status in _standing(item)]
    return items


def _standing(task: Item) -> tuple[str, ...]:
    status = "active" if task["status"] in ACTIVE else task["status"] or "never"
    return (status, *(trouble for trouble in ("failing", "overdue") if task[trouble]))


def _folders(items: list[Item]) -> list[Folder]:
    counts: Counter[tuple[str, ...]] = Counter()
    for folder, count in Counter(item["folder"] for item in items if item["folder"]).items():
        parts = folder.split("/")
        counts.update({tuple(parts[: depth + 1]): count for depth in range(len(parts))})
    ordered = sorted(counts, key=lambda parts: [(part.casefold(), part) for part in parts])
    return [Folder("/".join(parts), parts[-1], min(len(parts) - 1, 3), counts[parts]) for parts in ordered]


def _add_history(tasks: list[Item]) -> None:
    recent = Run.objects.filter(
        task__in=[task["pk"] for task in tasks], number__gt=F("task__state__last_number") - HISTORY
    )
    history = defaultdict(list)
    for task_id, number, status in sorted(recent.values_list("task", "number", "status")):
        history[task_id].append((number, status))
    for task in tasks:
        task["history"] = history[task["pk"]]


urlpatterns = [path("", explore, name="explore")]
