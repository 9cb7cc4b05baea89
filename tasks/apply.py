"""Creates or updates what a definition file names, all or nothing."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from django.db import transaction

from engine.connectors import CONNECTORS
from tasks import save, yaml_text
from tasks.audit import Actor
from tasks.definitions import Definitions, DynamicTask, JobSettings, MappingTask, PointDefinition, TaskDefinition
from tasks.errors import Refused, about, parse
from tasks.models import ConnectionPoint, Mapping, Task
from tasks.places import local_path


@dataclass(frozen=True)
class Applied:
    action: str
    kind: str
    name: str
    difference: str


def read_text(text: str | bytes) -> Definitions:
    """For text from elsewhere, which must not read this machine's environment or folders."""
    data = yaml_text.load(text)
    if not isinstance(data, dict):
        raise Refused("A definition file has the keys connection_points, mappings and tasks.")
    return parse(Definitions, {key: value for key, value in data.items() if value is not None})


def read_file(path: Path) -> Definitions:
    """For the command line: ${NAME} reads the environment, and relative paths start at the file."""
    try:
        with path.open("rb") as file:
            definitions = read_text(file.read(yaml_text.MAX_BYTES + 1))
    except OSError as error:
        raise Refused(f"{path} cannot be read: {error.strerror}.") from None
    return located(definitions, path.absolute().parent)


def located(definitions: Definitions, folder: Path) -> Definitions:
    points = tuple(_located_point(point, folder) for point in definitions.connection_points)
    tasks = tuple(_located_task(task, folder) for task in definitions.tasks)
    return definitions.model_copy(update={"connection_points": points, "tasks": tasks})


def apply(definitions: Definitions, user: Actor, *, dry_run: bool = False) -> list[Applied]:
    with transaction.atomic():
        with save.together() as change:
            for point in definitions.connection_points:
                with about(f"Connection point {point.name}"):
                    _apply_point(point, user)
            for mapping in definitions.mappings:
                with about(f"Mapping {mapping.name}"):
                    save.save_mapping(mapping, user, Mapping.objects.filter(name=mapping.name).first())
            for task in definitions.tasks:
                with about(f"Task {task.name}"):
                    save.save_task(task, user, Task.objects.filter(name=task.name).first())
        transaction.set_rollback(dry_run)
    return [Applied(entry.action, entry.kind, entry.name, entry.difference) for entry in change.entries]


def _apply_point(definition: PointDefinition, user: Actor) -> None:
    point = ConnectionPoint.objects.filter(name=definition.name).first()
    if point is None or definition.kind:
        point = save.save_point(definition, user, point)
    existing = {document.name: document for document in point.documents.all()}
    for document in definition.documents:
        save.save_document(point, document, user, existing.get(document.name))


def _located_point(point: PointDefinition, folder: Path) -> PointDefinition:
    with about(f"Connection point {point.name}"):
        settings = {key: _expanded(value) if isinstance(value, str) else value for key, value in point.settings.items()}
    url = settings.get("url")
    if point.kind in CONNECTORS and url and isinstance(url, str) and (path := local_path(point.kind, url)):
        settings["url"] = url if path.is_absolute() else str((folder / path.expanduser()).resolve())
    return point.model_copy(update=settings)


def _expanded(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise Refused(f"The environment variable {match[1]} is not set.")
        return os.environ[match[1]]

    return re.sub(r"\$\{([A-Za-z_]\w*)\}", value, text)


def _located_task(task: TaskDefinition, folder: Path) -> TaskDefinition:
    if isinstance(task, MappingTask):
        return _located_commands(task, folder)
    if isinstance(task, DynamicTask) and task.groups:
        groups = tuple(
            group.model_copy(update={"jobs": tuple(_located_commands(job, folder) for job in group.jobs)})
            for group in task.groups
        )
        return task.model_copy(update={"groups": groups})
    return task


def _located_commands[S: JobSettings](job: S, folder: Path) -> S:
    if not (job.pre_command or job.post_command):
        return job
    return job.model_copy(update={"working_folder": str((folder / (job.working_folder or "")).resolve())})
