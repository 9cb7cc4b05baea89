from typing import Any

from tasks.audit import Actor
from tasks.bind import settings_of
from tasks.definitions import MappingDefinition, spelled
from tasks.errors import parse
from tasks.models import Job, Mapping, Task
from tasks.save.change import DESIGNER, Change, check_free, check_unused, fresh, require, seen, together


def save_mapping(
    definition: MappingDefinition, user: Actor, existing: Mapping | None = None, *, version: int | None = None
) -> Mapping:
    require(user, DESIGNER, "change a mapping")
    with together() as change:
        row = fresh(existing) if existing else Mapping()
        check_free(Mapping.objects.all(), row, definition.name)
        row.folder, row.description = definition.folder, definition.description
        change.write(user, row, spelled(definition), seen(existing, version))
        if not existing or row.version != existing.version:
            _update_tasks(change, user, row)
            change.mappings.add(row.pk)
    return row


def copy_mapping(mapping: Mapping, name: str, user: Actor) -> Mapping:
    return save_mapping(parse(MappingDefinition, mapping.spec | {"name": name}), user)


def delete_mapping(mapping: Mapping, user: Actor) -> None:
    require(user, DESIGNER, "delete a mapping")
    with together() as change:
        check_unused(row := fresh(mapping))
        change.delete(user, row)


def _update_tasks(change: Change, user: Actor, mapping: Mapping) -> None:
    """Follow a rename, and drop what tasks and jobs say of parameters that are gone."""
    definition = mapping.definition
    names = {parameter.name for parameter in definition.parameters}
    remaining = {"parameters": names, "parameter_settings": {name for name in names if settings_of(definition, name)}}
    rows: list[Task | Job] = [*mapping.tasks.all(), *Job.objects.filter(task__mapping=mapping)]
    for row in rows:
        spec: dict[str, Any] = row.spec | ({"mapping": mapping.name} if isinstance(row, Task) else {})
        for key in remaining.keys() & spec.keys():
            spec[key] = {name: value for name, value in spec[key].items() if name in remaining[key]}
            if not spec[key]:
                del spec[key]
        change.write(user, row, spec)
