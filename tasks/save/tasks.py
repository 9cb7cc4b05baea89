from typing import Any

from tasks import signals
from tasks.audit import Actor
from tasks.bind import missing, values_for
from tasks.definitions import (
    TASK_KINDS,
    DynamicTask,
    LoaderTask,
    MappingTask,
    SessionSettings,
    TaskDefinition,
    spelled,
)
from tasks.errors import Refused, parse
from tasks.models import ConnectionPoint, Mapping, Task
from tasks.save.change import DESIGNER, check_commands, check_free, fresh, require, seen, together
from tasks.save.environment import check_limits
from tasks.save.jobs import replace_groups


def save_task(
    definition: TaskDefinition, user: Actor, existing: Task | None = None, *, version: int | None = None
) -> Task:
    require(user, DESIGNER, "change a task")
    spec = _spec(definition)
    with together() as change:
        row = fresh(existing) if existing else Task(kind=definition.kind)
        if row.kind != definition.kind:
            raise Refused(f"It is of kind {row.kind}, and a task cannot change its kind. Give a new name.", "kind")
        check_free(Task.objects.all(), row, definition.name)
        check_commands(user, row, spec)
        if isinstance(definition, SessionSettings):
            check_limits(definition, row.spec)
        _link(row, definition)
        row.folder, row.description = definition.folder, definition.description
        written = len(change.entries)
        change.write(user, row, spec, seen(existing, version))
        if isinstance(definition, DynamicTask) and definition.groups is not None:
            replace_groups(row, definition.groups, user)
        if len(change.entries) > written:
            change.tasks.add(row.pk)
    return row


def change_task(task: Task, user: Actor, *, version: int | None = None, **changes: object) -> Task:
    """Set some keys and leave the others as they now are."""
    with together():
        row = fresh(task)
        return save_task(parse(TASK_KINDS[row.kind], row.spec | changes), user, row, version=version)


def copy_task(task: Task, name: str, user: Actor) -> Task:
    """The copy has streams of its own, and its schedules are paused."""
    spec = task.spec | {"name": name, "schedule": [spelled(each) | {"paused": True} for each in task.schedules]}
    if task.kind == Task.Kind.DYNAMIC:
        spec["groups"] = task.group_definitions()
    return save_task(parse(TASK_KINDS[task.kind], spec), user)


def delete_task(task: Task, user: Actor) -> None:
    require(user, DESIGNER, "delete a task")
    with together() as change:
        signals.task_deleting.send(Task, task=(row := fresh(task)))
        change.delete(user, row)


def _spec(definition: TaskDefinition) -> dict[str, Any]:
    spec = definition.model_dump(mode="json", exclude_defaults=True, exclude={"groups"})
    schedules = spec.pop("schedule", ())
    first = {key: spec[key] for key in ("name", "kind", "mapping", "source") if key in spec}
    return first | spec | ({"schedule": schedules[0] if len(schedules) == 1 else schedules} if schedules else {})


def _link(row: Task, definition: TaskDefinition) -> None:
    if isinstance(definition, LoaderTask):
        row.source, row.target = _point(definition.source, "source"), _point(definition.target, "target")
        return
    row.mapping = Mapping.objects.filter(name=definition.mapping).first()
    if row.mapping is None:
        raise Refused(f"There is no mapping {definition.mapping}.", "mapping")
    mapping = row.mapping.definition
    values = values_for(mapping, definition.parameters)
    if isinstance(definition, MappingTask) and (names := missing(mapping, values)):
        raise Refused(f"Parameter {names[0]} has no default, so the task must give it a value.", "parameters")


def _point(name: str, key: str) -> ConnectionPoint:
    if (point := ConnectionPoint.objects.filter(name=name).first()) is None:
        raise Refused(f"There is no connection point {name}.", key)
    return point
