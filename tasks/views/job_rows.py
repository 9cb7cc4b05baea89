"""What the Jobs page shows of a dynamic task."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.shortcuts import get_object_or_404

from engine.words import plural
from tasks.bind import settings_of, values_for
from tasks.definitions import ParameterDefinition
from tasks.models import ConnectionPoint, Document, Group, Job, Task
from tasks.ui import Grid

PAGE_SIZE = 50
STATES = [("lacking", "Needs a value"), ("enabled", "Enabled"), ("disabled", "Disabled")]


@dataclass(frozen=True)
class Column:
    parameter: ParameterDefinition
    inherited: str | None
    has_settings: bool


@dataclass(frozen=True)
class Row:
    """A job, or the place of a group that has none."""

    group: Group
    pk: int | None
    spec: dict[str, Any]
    columns: list[Column]

    @property
    def text(self) -> str:
        return " ".join((self.group.name, self.spec.get("name", ""), *self.spec.get("parameters", {}).values()))

    @property
    def enabled(self) -> bool:
        return bool(self.spec.get("enabled", True))

    @property
    def lacks_a_value(self) -> bool:
        given = self.spec.get("parameters", {})
        return any(each.inherited is None and each.parameter.name not in given for each in self.columns)

    def cells(self) -> list[tuple[Column, str | None, bool]]:
        """For each parameter: the job's own value, and whether the job has settings for it."""
        given, settings = self.spec.get("parameters", {}), self.spec.get("parameter_settings", {})
        return [(each, given.get(each.parameter.name), each.parameter.name in settings) for each in self.columns]

    def notes(self) -> list[str]:
        """Its settings that differ from the defaults, in a few words."""
        spec = self.spec
        stop = {"warning": "Stops on warning", "never": "Never stops"}.get(spec.get("stop_on", ""))
        notes = [
            stop,
            "timeout_minutes" in spec and f"{spec['timeout_minutes']:g} min",
            "compute_units" in spec and plural(spec["compute_units"], "unit"),
            spec.keys() & {"pre_command", "post_command"} and "Commands",
            spec.keys() & {"pre_sql", "post_sql"} and "SQL",
            spec.keys() & {"max_rejects", "retries", "batch_size", "log_level"} and "Session",
        ]
        return [note for note in notes if isinstance(note, str)]


class Board:
    def __init__(self, name: str) -> None:
        self.task = get_object_or_404(Task.objects.select_related("mapping"), name=name, kind=Task.Kind.DYNAMIC)
        assert self.task.mapping is not None
        self.mapping = self.task.mapping.definition

    @cached_property
    def columns(self) -> list[Column]:
        inherited = values_for(self.mapping, self.task.spec.get("parameters", {}))
        return [
            Column(each, inherited.get(each.name), bool(settings_of(self.mapping, each.name)))
            for each in self.mapping.parameters
        ]

    @cached_property
    def groups(self) -> list[Group]:
        return list(self.task.groups.all())

    @cached_property
    def jobs(self) -> dict[int, list[Row]]:
        groups = {group.pk: group for group in self.groups}
        rows: dict[int, list[Row]] = {pk: [] for pk in groups}
        for job in Job.objects.filter(group__in=groups).only("group", "spec_text"):
            rows[job.group_id].append(self.row(job, groups[job.group_id]))
        return rows

    @property
    def takes_documents(self) -> bool:
        return any(each.type == "document" for each in self.mapping.parameters)

    def row(self, job: Job, group: Group) -> Row:
        return Row(group, job.pk, job.spec, self.columns)

    def rows(self, groups: list[Group]) -> list[Row]:
        return [row for group in groups for row in self.jobs[group.pk] or [Row(group, None, {}, [])]]

    def totals(self) -> dict[str, int]:
        running = [row for group in self.groups if group.enabled for row in self.jobs[group.pk] if row.enabled]
        return {
            "jobs": sum(map(len, self.jobs.values())),
            "enabled": len(running),
            "lacking": sum(row.lacks_a_value for row in running),
        }

    def page(self, request: HttpRequest) -> dict[str, Any]:
        groups = [each for each in self.groups if request.GET.get("group") in (None, "", str(each.pk))]
        rows = self.rows(groups)
        match request.GET.get("state"):
            case "lacking":
                rows = [row for row in rows if row.lacks_a_value]
            case "enabled" | "disabled" as state:
                rows = [row for row in rows if row.pk and (row.enabled and row.group.enabled) == (state == "enabled")]
        grid = Grid(request, rows, {}, search=["text"], default_size=PAGE_SIZE)
        numbers = {group.pk: number for number, group in enumerate(self.groups, 1)}
        sections = [
            {"group": group, "number": numbers[group.pk], "count": len(self.jobs[group.pk]), "rows": list(members)}
            for group, members in groupby(grid.page, lambda row: row.group)
        ]
        return {"grid": grid, "sections": sections}

    def suggestions(self) -> dict[str, list[str]]:
        """Values to offer while typing, by parameter type."""
        types = {each.type for each in self.mapping.parameters}
        offered = {"boolean": ["true", "false"]}
        if "document" in types:
            offered["document"] = document_names()
        if "connection_point" in types:
            offered["connection_point"] = list(ConnectionPoint.objects.values_list("name", flat=True))
        return offered


def document_names() -> list[str]:
    return [
        "/".join(pair) for pair in Document.objects.order_by("point__name", "name").values_list("point__name", "name")
    ]
