"""The charts of past runs."""

from collections import defaultdict
from datetime import datetime, time, timedelta

from django.db.models import Case, Count, Sum, When
from django.urls import reverse
from django.utils import timezone

from engine.words import plural
from operate.models import Action, Run, Status
from operate.views.charts import Chart, Column, bar_chart
from tasks.models import Task
from tasks.templatetags.ui import STATUSES
from tasks.ui import formats

DAYS, RUNS = 14, 30
_ENDED = (Status.COMPLETED, Status.STOPPED, Status.FAILED)


def _tone(status: str) -> str:
    return "accent" if status == Status.COMPLETED else STATUSES[status.lower()][0]


def of_task(task: Task) -> dict[str, Chart]:
    """The duration and rows of its latest loads."""
    loads = Run.objects.filter(task=task, action=Action.LOAD, ended__isnull=False).order_by("-number")
    durations, rows = [], []
    for run in reversed(loads.only("number", "status", "started", "ended", "rows")[:RUNS]):
        url, tone = reverse("run_details", args=[task.name, run.number]), _tone(run.status)
        seconds = run.duration.total_seconds() if run.duration else 0
        about = f"Run {run.number}, {timezone.localtime(run.started):%d %b %H:%M}, {run.status}"
        durations.append(Column(str(run.number), f"{about}: {formats.duration(seconds)}", [(tone, seconds)], url))
        rows.append(Column(str(run.number), f"{about}: {plural(run.rows, 'row')}", [(tone, run.rows)], url))
    if not rows:
        return {}
    return {
        "Duration by run": bar_chart(durations, formats.duration, least=0.1),
        "Rows by run": bar_chart(rows, formats.compact),
    }


def of_all() -> dict[str, Chart]:
    """Runs and rows on each of the last days, in the user's zone."""
    days = [timezone.localdate() - timedelta(days=back) for back in range(DAYS)]
    midnights = [timezone.make_aware(datetime.combine(day, time())) for day in days]
    # SQLite would call back into Python to truncate each row's time to its day.
    back = Case(*(When(started__gte=midnight, then=index) for index, midnight in enumerate(midnights)))
    recent = Run.objects.filter(started__gte=midnights[-1]).annotate(back=back)
    counts: dict[int, dict[str, int]] = defaultdict(dict)
    written: dict[int, int] = defaultdict(int)
    for index, status, count, total in recent.values_list("back", "status").annotate(Count("pk"), Sum("rows")):
        counts[index][status] = count
        written[index] += total
    if not counts:
        return {}
    runs, rows = [], []
    for index, day in reversed(list(enumerate(days))):
        label, url = f"{day.day} {day:%b}", f"{reverse('runs')}?from={day}&to={day}"
        ended = [(status, counts[index][status]) for status in _ENDED if status in counts[index]]
        words = ", ".join(f"{count:,} {status.lower()}" for status, count in ended) or "no runs"
        runs.append(Column(label, f"{label}: {words}", [(_tone(status), count) for status, count in ended], url))
        parts = [("accent", written[index])] if written[index] else []
        rows.append(Column(label, f"{label}: {plural(written[index], 'row')}", parts, url))
    return {"Runs by day": bar_chart(runs, formats.compact), "Rows by day": bar_chart(rows, formats.compact)}
