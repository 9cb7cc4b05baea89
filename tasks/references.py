"""Definitions name the connection points and documents that they use. This finds those names, and follows a rename."""

from collections.abc import Iterator
from typing import Any

from tasks.models import ConnectionPoint, Document, Job, Mapping, Task

type Referrer = Mapping | Task | Job
type Spec = dict[str, Any]


def dependents(thing: ConnectionPoint | Document | Mapping | Task) -> list[Mapping | Task]:
    """What would break without it."""
    if isinstance(thing, Task):
        return []
    if isinstance(thing, Mapping):
        return list(thing.tasks.all())
    found = (row.task if isinstance(row, Job) else row for row, _ in respelled(thing, thing.name + "/"))
    return list(dict.fromkeys(found))


def respelled(thing: ConnectionPoint | Document, new_name: str) -> Iterator[tuple[Referrer, Spec]]:
    """Each definition that names it, and how that definition would read with the new name."""
    rename = _Rename(thing, new_name)
    types: dict[int | None, dict[str, str]] = {}
    for mapping in Mapping.objects.all():
        types[mapping.pk] = {each["name"]: each.get("type", "text") for each in mapping.spec.get("parameters", ())}
        if (spec := rename.in_mapping(mapping.spec)) != mapping.spec:
            yield mapping, spec
    for task in Task.objects.all():
        used = types.get(task.mapping_id, {})
        spec = rename.in_values(task.spec, used) if task.mapping_id else rename.in_loader(task.spec)
        if spec != task.spec:
            yield task, spec
        if {"document", "connection_point"} & set(used.values()):
            for job in task.jobs.all():
                if (spec := rename.in_values(job.spec, used)) != job.spec:
                    yield job, spec


class _Rename:
    def __init__(self, thing: ConnectionPoint | Document, new_name: str) -> None:
        self._point = thing.point.name if isinstance(thing, Document) else thing.name
        self._document = thing.name if isinstance(thing, Document) else None
        self._new = new_name

    def in_mapping(self, spec: Spec) -> Spec:
        spec["sources"] = {alias: self._value(each, "document") for alias, each in spec["sources"].items()}
        spec["target"]["connection_point"] = self._value(spec["target"]["connection_point"], "connection_point")
        for parameter in spec.get("parameters", ()):
            if "default" in parameter:
                parameter["default"] = self._value(parameter["default"], parameter.get("type"))
        return spec

    def in_values(self, spec: Spec, types: dict[str, str]) -> Spec:
        for name, value in spec.get("parameters", {}).items():
            spec["parameters"][name] = self._value(value, types.get(name))
        return spec

    def in_loader(self, spec: Spec) -> Spec:
        for key in ("documents", "exclude"):
            if spec["source"] == self._point and isinstance(spec.get(key), list):
                spec[key] = [self._new if name == self._document else name for name in spec[key]]
        return spec | {key: self._value(spec[key], "connection_point") for key in ("source", "target")}

    def _value(self, value: str, kind: str | None) -> str:
        point, slash, document = value.strip().partition("/")
        if kind not in ("document", "connection_point") or point != self._point:
            return value
        if self._document is None:
            return self._new + slash + document
        return f"{point}/{self._new}" if document == self._document else value
