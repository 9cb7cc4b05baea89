from typing import Any

from tasks.audit import Actor
from tasks.bind import settings_of
from tasks.definitions import MappingDefinition, spelled
from tasks.errors import parse
from tasks.models import Job, Mapping, Task
from tasks.save.change import DESIGNER, Change, check_free, check_unused, fresh, require, seen, together


def save_mapping(
    definition: MappingDefinition,
    user: Actor,
    existing: Mapping | None = None,
    *,
    version: int | None = None,
    kept: dict[str, str] | None = None,
) -> Mapping:
    """`kept` has the new name of each earlier parameter that stays, where the caller knows it."""
    require(user, DESIGNER, "change a mapping")
    with together() as change:
        row = fresh(existing) if existing else Mapping()
        check_free(Mapping.objects.all(), row, definition.name)
        if kept is None:
            kept = _kept(row.definition, definition) if existing else {}
        row.folder, row.description = definition.folder, definition.description
        change.write(user, row, spelled(definition), seen(existing, version))
        if not existing or row.version != existing.version:
            _update_tasks(change, user, row, kept)
            change.mappings.add(row.pk)
    return row


def copy_mapping(mapping: Mapping, name: str, user: Actor) -> Mapping:
    return save_mapping(parse(MappingDefinition, mapping.spec | {"name": name}), user)


def delete_mapping(mapping: Mapping, user: Actor) -> None:
    require(user, DESIGNER, "delete a mapping")
    with together() as change:
        check_unused(row := fresh(mapping))
        change.delete(user, row)


def _kept(before: MappingDefinition, after: MappingDefinition) -> dict[str, str]:
    """One parameter gone and another new may be a rename. Its values then stay, and are refused until corrected."""
    old, new = ({each.name for each in mapping.parameters} for mapping in (before, after))
    return {name: name for name in (old if new - old else new)}


def _update_tasks(change: Change, user: Actor, mapping: Mapping, kept: dict[str, str]) -> None:
    """Follow renames, and drop what tasks and jobs say of parameters that are gone."""
    definition = mapping.definition
    unsettable = {each.name for each in definition.parameters if not settings_of(definition, each.name)}
    settable = {old: new for old, new in kept.items() if new not in unsettable}
    remaining = {"parameters": kept, "parameter_settings": settable}
    rows: list[Task | Job] = [*mapping.tasks.all(), *Job.objects.filter(task__mapping=mapping)]
    for row in rows:
        spec: dict[str, Any] = row.spec | ({"mapping": mapping.name} if isinstance(row, Task) else {})
        for key in remaining.keys() & spec.keys():
            spec[key] = {remaining[key][name]: value for name, value in spec[key].items() if name in remaining[key]}
            if not spec[key]:
                del spec[key]
        change.write(user, row, spec)
