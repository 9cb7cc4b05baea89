"""What all saves share: one transaction, versions, the audit entry, and checks that wait for the end."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from engine.words import listed
from tasks import audit, references, signals
from tasks.audit import Actor
from tasks.definitions import COMMAND_KEYS
from tasks.errors import InUse, NotAllowed, Refused, Stale
from tasks.models import AuditEntry, ConnectionPoint, Document, Group, Job, Mapping, Named, Task
from tasks.save import checks

DESIGNER = "tasks.change_task"
ADMIN = "tasks.change_connectionpoint"
COMMANDS = "tasks.set_commands"
ADVISORY_LOCK = 0x4C55496465667321


@dataclass
class Change:
    """What one transaction has done, and what it must check before it ends."""

    entries: list[AuditEntry] = field(default_factory=list)
    points: set[int] = field(default_factory=set)
    mappings: set[int] = field(default_factory=set)
    tasks: set[int] = field(default_factory=set)
    # By task: the only jobs that changed, which spares a check of its hundreds of others.
    jobs: dict[int, set[int]] = field(default_factory=dict)

    def write(self, user: Actor, row: Named, spec: dict[str, Any], version: int | None = None, note: str = "") -> None:
        """Store `spec` in a new or an existing row. `note` tells of a change that the spec does not show."""
        is_new, before = row.pk is None, row.spec
        if not is_new:
            check_version(row, version)
            if list(_ordered(before)) == list(_ordered(spec)) and not note:
                return
            row.version += 1
        row.name, row.spec = spec.get("name", row.name), spec
        row.updated, row.updated_by = timezone.now(), audit.name_of(user)
        row.save()
        difference = "\n".join(filter(None, (audit.difference(before, spec), note)))
        self.record(user, "created" if is_new else "changed", row, difference)

    def delete(self, user: Actor, row: Named, version: int | None = None) -> None:
        check_version(row, version)
        self.record(user, "deleted", row, audit.difference(row.spec, {}))
        row.delete()

    def record(self, user: Actor, action: str, row: Named, difference: str = "") -> None:
        name = f"{row.task.name}/{row.name}" if isinstance(row, Job | Group) else str(row)
        self.entries.append(audit.record(user, action, kind_of(row), name, difference))

    def finish(self) -> None:
        for point in ConnectionPoint.objects.filter(pk__in=self.points):
            for dependent in references.dependents(point):
                (self.tasks if isinstance(dependent, Task) else self.mappings).add(dependent.pk)
        for mapping in Mapping.objects.filter(pk__in=self.mappings):
            checks.check_mapping(mapping)
            self.tasks.update(mapping.tasks.values_list("pk", flat=True))
        for task in Task.objects.filter(pk__in=self.tasks | self.jobs.keys()).select_related("mapping"):
            checks.check_task(task, None if task.pk in self.tasks else self.jobs[task.pk])
            signals.task_saved.send(Task, task=task)


_current: ContextVar[Change | None] = ContextVar("change", default=None)


@contextmanager
def together() -> Iterator[Change]:
    """Saves inside are one transaction, and are checked against each other only at its end."""
    if (outer := _current.get()) is not None:
        yield outer
        return
    token = _current.set(change := Change())
    try:
        with transaction.atomic():
            if connection.vendor == "postgresql":
                # Checks read other definitions, so writers take turns, as they do in SQLite.
                with connection.cursor() as cursor:
                    cursor.execute("SELECT pg_advisory_xact_lock(%s)", [ADVISORY_LOCK])
            yield change
            change.finish()
    finally:
        _current.reset(token)


def kind_of(row: Named) -> str:
    return str(row._meta.verbose_name)


def fresh[N: Named](row: N) -> N:
    """A copy to change, so that a refusal leaves the caller's row as it was."""
    found = type(row)._default_manager.filter(pk=row.pk).first()
    if found is None:
        raise Stale(f"Somebody deleted {kind_of(row)} {row.name} meanwhile.")
    return found


def check_version(row: Named, version: int | None) -> None:
    if version is not None and version != row.version:
        raise Stale(
            f"{kind_of(row).capitalize()} {row.name} was changed by {row.updated_by} meanwhile, so nothing was saved. "
            "Look at the new version, then make your change again."
        )


def seen(row: Named | None, version: int | None) -> int | None:
    return row.version if row and version is None else version


def require(user: Actor, permission: str, doing: str) -> None:
    if user is not None and not user.has_perm(permission):
        raise NotAllowed(f"Only {'a Designer or ' if permission == DESIGNER else ''}an Admin can {doing}.")


def check_commands(user: Actor, row: Task | Job, spec: dict[str, Any]) -> None:
    before = row.spec
    if any((before.get(key) or None) != (spec.get(key) or None) for key in COMMAND_KEYS):
        require(user, COMMANDS, f"set, change or copy a command, as in {kind_of(row)} {spec['name']}")


def check_free(others: QuerySet[Any], row: Named, name: str) -> None:
    if name != row.name and others.filter(name__iexact=name).exclude(pk=row.pk).exists():
        raise Refused(f"There is already a {kind_of(row)} named {name}.", "name")


def check_unused(row: ConnectionPoint | Document | Mapping) -> None:
    if users := references.dependents(row):
        names = listed([f"{kind_of(each)} {each.name}" for each in users])
        raise InUse(f"{kind_of(row).capitalize()} {row} is used by {names}. Change or delete those first.")


def new_key(others: QuerySet[Any], name: str) -> str:
    """The name where it is free, so that something deleted and made again finds its stream, and doubles no rows."""
    return f"{name}/{uuid.uuid4().hex}" if others.filter(key=name).exists() else name


def _ordered(value: object) -> Iterator[object]:
    """Equal dictionaries can differ in order, and the order of sources and columns matters."""
    if isinstance(value, dict | list):
        yield len(value)
        for each in (part for item in value.items() for part in item) if isinstance(value, dict) else value:
            yield from _ordered(each)
    else:
        yield value
