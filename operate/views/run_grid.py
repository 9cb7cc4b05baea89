"""What the grids of runs share: filters read from the URL, and the export."""

from contextlib import suppress
from datetime import date, datetime, time
from functools import cached_property
from typing import Any, cast

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.utils import timezone

from operate.models import RUN_STATUSES, Action, Run
from tasks.ui import Grid, Request
from tasks.ui.export import download

SORTS = {
    "run": "number",
    "status": "status",
    "documents": "jobs_ok",
    "rows": "rows",
    "objects": "data_objects",
    "start": "started",
    "end": "ended",
    "started_by": "started_by",
    "stopped_by": "stopped_by",
    "point": "connection_point",
}
EXPORTED = {
    "Task": "task__name",
    "Run": "number",
    "Kind": "action",
    "Status": "status",
    "Documents processed": "jobs_ok",
    "Documents selected": "jobs_total",
    "Rows": "rows",
    "Data Objects": "data_objects",
    "Start Time": "started",
    "End Time": "ended",
    "Started by": "started_by",
    "Stopped by": "stopped_by",
    "Connection Point": "connection_point",
    "Warnings": "warnings",
    "Error": "error",
}
FILTER_CHOICES = {"statuses": [status.value for status in RUN_STATUSES], "kinds": Action.choices}


# Ties are settled in the order of the index that holds the field, so that the database need not sort.
_TIES = {"status": ("started", "number", "pk")}


class RunGrid(Grid):
    """For a great many runs: a page is found by ids alone, counted from the nearer end, and only then read."""

    @cached_property
    def matches(self) -> QuerySet[Run]:
        field = self.sorts[self.sort.removeprefix("-")]
        ordered = cast(QuerySet[Run], super().matches).order_by(field, *_TIES.get(field, ("number", "pk")))
        return ordered.reverse() if self.sort.startswith("-") else ordered

    @cached_property
    def page(self) -> Page[Any]:
        page = Paginator(self.matches, self.size).get_page(self.request.GET.get("page"))
        count, ids = page.paginator.count, self.matches.values_list("pk", flat=True)
        first, last = (page.number - 1) * self.size, page.end_index()
        wanted = (
            list(ids[first:last]) if first <= count - last else list(ids.reverse()[count - last : count - first])[::-1]
        )
        found = Run.objects.select_related("task").defer("request", "task__spec_text").in_bulk(wanted)
        page.object_list = [found[pk] for pk in wanted if pk in found]
        return page


def filtered(request: Request, runs: QuerySet[Run]) -> QuerySet[Run]:
    if (status := request.GET.get("status")) in RUN_STATUSES:
        runs = runs.filter(status=status)
    if (action := request.GET.get("kind")) in Action.values:
        runs = runs.filter(action=action)
    if start := _on_day(request.GET.get("from", ""), time.min):
        runs = runs.filter(started__gte=start)
    if end := _on_day(request.GET.get("to", ""), time.max):
        runs = runs.filter(started__lte=end)
    return runs


def _on_day(text: str, clock: time) -> datetime | None:
    """A year is typed digit by digit, so a date that is not yet a real one narrows nothing."""
    with suppress(ValueError):
        day = date.fromisoformat(text)
        if 1900 < day.year < 9000:
            return timezone.make_aware(datetime.combine(day, clock))
    return None


def export(grid: RunGrid, name: str) -> HttpResponseBase:
    rows = grid.matches.values_list(*EXPORTED.values())
    return download(grid.request.GET["export"], name, list(EXPORTED), rows.iterator())
