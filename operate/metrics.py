"""Figures in Prometheus's text format. They come from the control database, so every machine gives the same."""

import json
from collections.abc import Callable

from django.db.models import Sum

from operate.failing import failed_runs
from operate.models import Alert, JobRun, Run, TaskState, Worker, silence_began

_OF_TASK: dict[str, tuple[str, Callable[[TaskState], float | None]]] = {
    "task_runs_total": ("Runs started.", lambda state: state.last_number),
    "task_overdue": ("1 if a scheduled load is overdue.", lambda state: int(bool(state.overdue_since))),
    "task_last_success_timestamp_seconds": (
        "When a load last completed.",
        lambda state: state.last_success.timestamp() if state.last_success else None,
    ),
    "task_last_run_rows": (
        "Rows written by the last run.",
        lambda state: state.last_run.rows if state.last_run else None,
    ),
    "task_last_run_duration_seconds": (
        "How long the last run took, or has taken so far.",
        lambda state: state.last_run.duration.total_seconds() if state.last_run and state.last_run.duration else None,
    ),
}


def exposition() -> str:
    alive = Worker.objects.filter(last_seen__gt=silence_began())
    overall = {
        "workers": ("Workers on machines that are alive.", alive.aggregate(all=Sum("slots", default=0))["all"]),
        "runs_active": ("Runs that have not ended.", Run.objects.filter(ended=None).count()),
        "jobs_running": ("Jobs being run.", JobRun.objects.filter(heartbeat__isnull=False).count()),
        "jobs_waiting": ("Jobs waiting for a worker or a retry.", JobRun.objects.filter(due__isnull=False).count()),
        "alerts_undelivered": ("Alerts that have not reached their channel.", Alert.objects.filter(sent=None).count()),
    }
    lines = []
    for name, (meaning, value) in overall.items():
        lines += [*_heading(name, meaning), f"loaderui_{name} {value}"]
    states = TaskState.objects.select_related("task", "last_run").order_by("task__name")
    failed = failed_runs()
    of_task = _OF_TASK | {"task_failed": ("1 if the task is failing.", lambda state: int(state.pk in failed))}
    for name, (meaning, read) in of_task.items():
        lines += _heading(name, meaning)
        for state in states:
            if (value := read(state)) is not None:
                # A name has no control characters, so JSON escapes just what Prometheus wants escaped.
                lines.append(f"loaderui_{name}{{task={json.dumps(state.task.name, ensure_ascii=False)}}} {value}")
    return "\n".join(lines) + "\n"


def _heading(name: str, meaning: str) -> list[str]:
    kind = "counter" if name.endswith("_total") else "gauge"
    return [f"# HELP loaderui_{name} {meaning}", f"# TYPE loaderui_{name} {kind}"]
