"""Definitions as a file that `apply` reads. Secrets are left out."""

from collections.abc import Sequence
from typing import Any

from engine.words import listed
from tasks import references, yaml_text
from tasks.compile import compile_task
from tasks.definitions import EVERY
from tasks.errors import Refused
from tasks.models import ConnectionPoint, Document, Mapping, Task


def export(task_names: Sequence[str] = ()) -> str:
    """Everything; or these tasks and what they need, with connection points by name only."""
    tasks = list(Task.objects.filter(name__in=task_names) if task_names else Task.objects.all())
    if unknown := sorted(set(task_names) - {task.name for task in tasks}):
        raise Refused(f"There is no task {listed(unknown)}.")
    mappings = list(Mapping.objects.filter(tasks__in=tasks).distinct() if task_names else Mapping.objects.all())
    if task_names:
        points = _needed(tasks, mappings)
    else:
        points = [_point(point.spec, list(point.documents.all())) for point in ConnectionPoint.objects.all()]
    sections = {
        "connection_points": points,
        "mappings": [mapping.spec for mapping in mappings],
        "tasks": [task_spec(task) for task in tasks],
    }
    return yaml_text.dump({key: section for key, section in sections.items() if section})


def task_spec(task: Task) -> dict[str, Any]:
    """The task as a file spells it, with its groups and jobs."""
    if task.kind != Task.Kind.DYNAMIC:
        return task.spec
    groups = task.groups.prefetch_related("jobs")
    return task.spec | {"groups": [group.spec | {"jobs": [job.spec for job in group.jobs.all()]} for group in groups]}


def _point(spec: dict[str, Any], documents: list[Document]) -> dict[str, Any]:
    return spec | ({"documents": [document.spec for document in documents]} if documents else {})


def _needed(tasks: list[Task], mappings: list[Mapping]) -> list[dict[str, Any]]:
    works = [job.work for task in tasks for group in compile_task(task, to_run=False) for job in group.jobs]
    read = {f"{each.endpoint.name}/{each.document.name}" for work in works for each in work.inputs}
    # A mapping's defaults must exist too, even where every job overrides them.
    for definition in (mapping.definition for mapping in mappings):
        read |= {*definition.sources.values(), *(each.default or "" for each in definition.parameters)}
    whole = {task.source_id for task in tasks if task.spec.get("documents") == EVERY}
    exported = {*tasks, *mappings}
    return [
        _point({"name": point.name}, [each for each in point.documents.all() if str(each) in read or point.pk in whole])
        for point in ConnectionPoint.objects.all()
        if exported.intersection(references.dependents(point))
    ]
