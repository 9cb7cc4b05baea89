"""Tags for the pages of tasks and runs."""

import re
from collections import Counter
from contextlib import suppress
from datetime import datetime

from django import template
from django.urls import reverse
from django.utils.html import format_html, format_html_join

from operate.failing import failed_runs
from operate.models import ACTIVE, JobRun, Status
from tasks.models import Task
from tasks.templatetags.ui import STATUSES, icon
from tasks.ui.formats import when

register = template.Library()

_INSTANT = re.compile(r"[\d-]{10}T[\d:.]+\+00:00")
_OPTIONS = re.compile(r" \(--[^()]*\)")

KIND_ICONS = {"loader": "loader", "mapping": "task", "dynamic": "layers"}
LOADS = {
    "full": "Full",
    "keys": "Incremental keys",
    "files": "New files",
    "compare": "Compare",
    "cdc": "Change capture",
}


@register.filter
def kind_icon(kind: str) -> str:
    return KIND_ICONS[kind]


@register.filter
def load_label(load: str) -> str:
    return LOADS.get(load or "full", load)


@register.filter
def tone(status: str) -> str:
    return STATUSES[status.lower()][0]


@register.simple_tag
def edit_url(kind: str, name: str) -> str:
    return reverse("loader_edit" if kind == Task.Kind.LOADER else "task_wizard", args=[name])


@register.simple_tag
def history(runs: list[tuple[int, str]]) -> str:
    """A strip of recent runs, each a number and a status, with the oldest first."""
    if not runs:
        return ""
    marks = format_html_join("", '<i class="{}" title="Run {}: {}"></i>', ((tone(s), n, s) for n, s in runs))
    counts = ", ".join(f"{count} {status.lower()}" for status, count in Counter(s for _, s in runs).items())
    return format_html('<span class="history" role="img" aria-label="{}">{}</span>', counts, marks)


@register.filter
def failed_run(task: Task) -> int | None:
    return failed_runs(task.pk).get(task.pk)


@register.simple_tag
def still_failing(status: str, run_id: int | None) -> str:
    """Beside a last status that would hide it, a link to the run whose failure stands."""
    if not run_id or status in (*ACTIVE, Status.FAILED):
        return ""
    badge = '<a class="badge danger" href="{}" title="A job that failed earlier has not loaded since">{}Failing</a>'
    return format_html(badge, reverse("run_by_id", args=[run_id]), icon("error"))


@register.filter
def position_value(value: object) -> str:
    """An instant that the engine noted is shown in the user's zone. A key's value stays as the source spells it."""
    if isinstance(value, str) and _INSTANT.fullmatch(value):
        with suppress(ValueError, OverflowError):
            return when(datetime.fromisoformat(value))
    return "none yet" if value is None else str(value)


@register.filter
def moves(job: JobRun) -> list[tuple[str, object, object]]:
    """Each part of the job's position: its label, and its values before and after."""
    before, after = job.position_before, job.position_after or job.position_before
    return [(label, before.get(label), after.get(label)) for label in after | before]


@register.filter
def without_options(message: str) -> str:
    """Beside the buttons that answer it, a question need not name the command line's options."""
    return _OPTIONS.sub("", message)


@register.filter
def rate(job: JobRun) -> float | None:
    """Rows read in a second."""
    seconds = job.duration.total_seconds() if job.duration else 0
    return job.read / seconds if seconds else None


@register.simple_tag
def task_tabs(task: Task) -> list[tuple[str, str]]:
    """The tabs that depend on the kind of task, and on what it reads."""
    tabs = {
        ("Documents", "loader_documents"): task.kind == Task.Kind.LOADER,
        ("Jobs", "task_jobs"): task.kind == Task.Kind.DYNAMIC,
        ("Files", "task_files"): task.streams.filter(load="files").exists(),
        ("Schedule", "task_schedule"): True,
    }
    return [(label, reverse(name, args=[task.name])) for (label, name), shown in tabs.items() if shown]
