"""When each job of a run ran: a band for each group, with jobs that overlap in lanes of their own."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from html import escape
from itertools import groupby
from typing import Any

from django.urls import reverse
from django.utils import timezone
from django.utils.safestring import SafeString, mark_safe

from operate.models import Run
from tasks.templatetags.ui import STATUSES
from tasks.ui.formats import duration

LANE_HEIGHT = 26
TICKS = 4
# In percent of the run's length.
NARROWEST, NARROWEST_NAMED = 0.15, 4


@dataclass(frozen=True)
class Band:
    name: str
    jobs: int
    statuses: dict[str, int]
    height: int
    bars: SafeString


@dataclass(frozen=True)
class Timeline:
    bands: list[Band]
    ticks: list[str]


def timeline(run: Run) -> Timeline:
    fields = ("pk", "name", "group", "group_index", "status", "started", "ended")
    jobs = list(run.jobs.order_by("group_index", "started", "pk").values_list(*fields, named=True))
    end = run.ended or timezone.now()
    length = max((end - run.started).total_seconds(), 0.001)
    groups = [list(group) for _, group in groupby(jobs, key=lambda job: job.group_index)]
    ticks = [duration(length * tick / TICKS) if tick else "0" for tick in range(TICKS + 1)]
    return Timeline([_band(group, run.started, end, length) for group in groups], ticks)


def _band(jobs: list[Any], start: datetime, end: datetime, length: float) -> Band:
    # A template, or reverse(), for each of a thousand jobs would take longer than the rest of the page.
    before, after = reverse("job_details", args=[0]).rsplit("0", 1)
    free_from: list[datetime] = []
    bars = []
    for job in (job for job in jobs if job.started):
        ended = job.ended or end
        lane = next((index for index, time in enumerate(free_from) if time <= job.started), len(free_from))
        free_from[lane : lane + 1] = [ended]
        seconds = (ended - job.started).total_seconds()
        width = max(100 * seconds / length, NARROWEST)
        x = min(100 * (job.started - start).total_seconds() / length, 100 - width)
        box = f'x="{x:.2f}%" y="{lane * LANE_HEIGHT + 2}" width="{width:.2f}%" height="{LANE_HEIGHT - 4}"'
        name = escape(job.name)
        label = f'<svg {box}><text x="7" y="15">{name}</text></svg>' if width >= NARROWEST_NAMED else ""
        bars.append(
            f'<a href="{before}{job.pk}{after}" class="{STATUSES[job.status.lower()][0]}" tabindex="-1">'
            f'<title>{name}: {job.status}, {duration(seconds)}</title><rect {box} rx="4"/>{label}</a>'
        )
    statuses = dict(Counter(job.status for job in jobs))
    return Band(jobs[0].group, len(jobs), statuses, max(len(free_from), 1) * LANE_HEIGHT, mark_safe("".join(bars)))
