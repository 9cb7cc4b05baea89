"""The groups and jobs of a dynamic task. Each has its own version, so that people can edit side by side."""

from collections.abc import Sequence
from itertools import count

from django.db.models import F, Max, QuerySet

from tasks.audit import Actor
from tasks.definitions import MAX_NAME, GroupDefinition, JobDefinition, spelled
from tasks.errors import Refused, about
from tasks.models import Group, Job, Task
from tasks.save.change import DESIGNER, check_commands, check_free, fresh, new_key, require, seen, together
from tasks.save.environment import check_limits


def save_group(
    task: Task, definition: GroupDefinition, user: Actor, existing: Group | None = None, *, version: int | None = None
) -> Group:
    """Its jobs are saved apart. A new group comes last."""
    require(user, DESIGNER, "change a group")
    if task.kind != Task.Kind.DYNAMIC:
        raise Refused("Only a dynamic mapping task has groups.")
    with together() as change:
        row = fresh(existing) if existing else Group(task=task, position=_end(task.groups.all()))
        check_free(task.groups.all(), row, definition.name)
        change.write(user, row, spelled(definition.model_copy(update={"jobs": ()})), seen(existing, version))
        change.jobs.setdefault(task.pk, set())
    return row


def save_job(
    group: Group, definition: JobDefinition, user: Actor, existing: Job | None = None, *, version: int | None = None
) -> Job:
    """A new job comes last in `group`. One that exists stays where it is."""
    require(user, DESIGNER, "change a job")
    spec = {"name": definition.name} | spelled(definition)
    with together() as change:
        others = Job.objects.filter(task_id=group.task_id)
        if existing:
            row = fresh(existing)
        else:
            key, position = new_key(others, definition.name), _end(group.jobs.all())
            row = Job(task=group.task, group=fresh(group), key=key, position=position)
        check_free(others, row, definition.name)
        check_commands(user, row, spec)
        check_limits(definition, row.spec)
        change.write(user, row, spec, seen(existing, version))
        change.jobs.setdefault(row.task_id, set()).add(row.pk)
    return row


def copy_job(job: Job, user: Actor, group: Group | None = None) -> Job:
    """The copy follows the original, unless it goes to another group."""
    with together():
        row = fresh(job)
        name = free_name(Job.objects.filter(task_id=row.task_id), row.name)
        copy = save_job(group or row.group, row.definition.model_copy(update={"name": name}), user)
        if group is None:
            _place(copy, row.group.jobs.all(), row.position + 1)
    return copy


def copy_group(group: Group, user: Actor) -> Group:
    with together():
        row = fresh(group)
        definition = GroupDefinition(name=free_name(row.task.groups.all(), row.name), enabled=row.enabled)
        copy = save_group(row.task, definition, user)
        _place(copy, row.task.groups.all(), row.position + 1)
        for job in row.jobs.all():
            copy_job(job, user, copy)
    return copy


def move_job(job: Job, group: Group, user: Actor, *, before: Job | None = None) -> Job:
    require(user, DESIGNER, "move a job")
    with together() as change:
        row, group, before = fresh(job), fresh(group), before and fresh(before)
        if group.task_id != row.task_id or (before and before.group_id != group.pk):
            raise Refused("That place is not in this task and group any more.")
        if row.group_id != group.pk:
            change.record(user, "moved", row, f"- group: {row.group.name}\n+ group: {group.name}")
        row.group = group
        _place(row, group.jobs.all(), before.position if before else _end(group.jobs.all()))
        change.jobs.setdefault(row.task_id, set())
    return row


def move_group(group: Group, user: Actor, *, before: Group | None = None) -> Group:
    require(user, DESIGNER, "move a group")
    with together() as change:
        row, before = fresh(group), before and fresh(before)
        others = row.task.groups.all()
        _place(row, others, before.position if before else _end(others))
        change.record(user, "moved", row, f"Now runs before {before.name}." if before else "Now runs last.")
        change.jobs.setdefault(row.task_id, set())
    return row


def delete_job(job: Job, user: Actor, *, version: int | None = None) -> None:
    require(user, DESIGNER, "delete a job")
    with together() as change:
        change.jobs.setdefault(job.task_id, set())
        change.delete(user, fresh(job), seen(job, version))


def delete_group(group: Group, user: Actor) -> None:
    require(user, DESIGNER, "delete a group")
    with together() as change:
        row = fresh(group)
        for job in row.jobs.all():
            change.delete(user, job)
        change.jobs.setdefault(row.task_id, set())
        change.delete(user, row)


def replace_groups(task: Task, definitions: Sequence[GroupDefinition], user: Actor) -> None:
    """Groups and jobs are matched by name, so that they keep their streams."""
    groups = {group.name: group for group in task.groups.all()}
    jobs = {job.name: job for job in task.jobs.all()}
    wanted = {job.name for group in definitions for job in group.jobs}
    for name in jobs.keys() - wanted:
        delete_job(jobs[name], user)
    saved = []
    for definition in definitions:
        saved.append(group := save_group(task, definition, user, groups.pop(definition.name, None)))
        rows = []
        for job in definition.jobs:
            row = jobs.get(job.name)
            with about(f"Job {job.name}"):
                row = row if row and row.definition == job else save_job(group, job, user, row)
            rows.append(row if row.group_id == group.pk else move_job(row, group, user))
        if [row.position for row in rows] != sorted(row.position for row in rows):
            for position, row in enumerate(rows):
                row.position = position
            Job.objects.bulk_update(rows, ["position"])
    for group in groups.values():
        delete_group(group, user)
    if list(task.groups.all()) != saved:
        for group in saved:
            move_group(group, user)


def free_name(others: QuerySet[Job] | QuerySet[Group], wanted: str) -> str:
    """`wanted`, or else the first of wanted-2, wanted-3, ... that is free."""
    stem = wanted[: MAX_NAME - 8]
    taken = {name.casefold() for name in others.filter(name__istartswith=stem).values_list("name", flat=True)}
    names = (f"{stem}-{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if name.casefold() not in taken)


def _end(rows: QuerySet[Job] | QuerySet[Group]) -> int:
    return int(rows.aggregate(last=Max("position", default=-1))["last"]) + 1


def _place(row: Job | Group, others: QuerySet[Job] | QuerySet[Group], position: int) -> None:
    others.filter(position__gte=position).update(position=F("position") + 1)
    row.position = position
    row.save()
