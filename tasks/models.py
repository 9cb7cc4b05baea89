"""What to load. Write through `tasks.save`, which validates, checks versions and keeps the audit log."""

import json
import uuid
from typing import Any

from django.db import models
from django.utils import timezone

from engine.connectors import CONNECTORS
from engine.connectors.connector import Connector
from engine.plan import Endpoint
from tasks import secrets
from tasks.definitions import (
    EVERY,
    MAX_NAME,
    TASK_KINDS,
    DocumentDefinition,
    EnvironmentDefinition,
    GroupDefinition,
    JobDefinition,
    MappingDefinition,
    PointDefinition,
    Schedule,
    TaskDefinition,
)
from tasks.errors import Refused


class Named(models.Model):
    """`spec` holds the definition as a file spells it. It is JSON kept as text, since jsonb would reorder its keys."""

    name = models.CharField(max_length=MAX_NAME)
    spec_text = models.TextField(default="{}")
    version = models.PositiveIntegerField(default=1)
    updated = models.DateTimeField(default=timezone.now)
    updated_by = models.CharField(max_length=200, blank=True)

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    @property
    def spec(self) -> dict[str, Any]:
        spec: dict[str, Any] = json.loads(self.spec_text)
        return spec

    @spec.setter
    def spec(self, spec: dict[str, Any]) -> None:
        self.spec_text = json.dumps(spec)


class ConnectionPoint(Named):
    name = models.CharField(max_length=MAX_NAME, unique=True)
    kind = models.CharField(max_length=20)
    max_parallel = models.PositiveIntegerField(null=True)
    sealed_secrets = models.TextField(blank=True)

    class Meta:
        ordering = ["name"]
        default_permissions = ("change",)

    @property
    def connector(self) -> Connector:
        return CONNECTORS[self.kind]

    @property
    def definition(self) -> PointDefinition:
        """Without secrets and documents."""
        return PointDefinition.model_validate(self.spec)

    @property
    def settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.spec.items() if key not in PointDefinition.model_fields}

    @property
    def url(self) -> str:
        return str(self.spec["url"])

    @property
    def secrets(self) -> dict[str, str]:
        return json.loads(secrets.decrypt(self.sealed_secrets)) if self.sealed_secrets else {}

    @property
    def readable_secrets(self) -> dict[str, str]:
        """Secrets that the key cannot open must not stand in the way of entering them again."""
        try:
            return self.secrets
        except Refused:
            return {}

    def endpoint(self, *, with_secrets: bool = True) -> Endpoint:
        known = self.secrets if with_secrets else {}
        return Endpoint(name=self.name, kind=self.kind, settings=self.settings, secrets=known)


class Document(Named):
    point = models.ForeignKey(ConnectionPoint, models.CASCADE, related_name="documents", db_index=False)
    key = models.TextField(help_text="Identifies its jobs. A rename keeps it.")

    class Meta:
        ordering = ["name"]
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["point", "name"], name="document_name"),
            models.UniqueConstraint(fields=["point", "key"], name="document_key"),
        ]

    def __str__(self) -> str:
        return f"{self.point.name}/{self.name}"

    @property
    def definition(self) -> DocumentDefinition:
        return DocumentDefinition.model_validate_json(self.spec_text)


class Filed(Named):
    name = models.CharField(max_length=MAX_NAME, unique=True)
    folder = models.CharField(max_length=MAX_NAME, blank=True)
    description = models.TextField(blank=True)

    class Meta:
        abstract = True


class Mapping(Filed):
    class Meta:
        ordering = ["name"]
        default_permissions = ()

    @property
    def definition(self) -> MappingDefinition:
        return MappingDefinition.model_validate_json(self.spec_text)


def new_uid() -> str:
    return uuid.uuid4().hex


class Task(Filed):
    class Kind(models.TextChoices):
        LOADER = "loader", "Data Loader"
        MAPPING = "mapping", "Mapping task"
        DYNAMIC = "dynamic", "Dynamic mapping task"

    uid = models.CharField(max_length=32, unique=True, default=new_uid)
    kind = models.CharField(max_length=7, choices=Kind)
    source = models.ForeignKey(ConnectionPoint, models.PROTECT, null=True, related_name="reading_tasks")
    target = models.ForeignKey(ConnectionPoint, models.PROTECT, null=True, related_name="writing_tasks")
    mapping = models.ForeignKey(Mapping, models.PROTECT, null=True, related_name="tasks")

    class Meta:
        ordering = ["name"]
        default_permissions = ("view", "change")
        permissions = [("set_commands", "Can set shell commands")]

    @property
    def definition(self) -> TaskDefinition:
        """Without groups, so that saving it back leaves the jobs alone."""
        return TASK_KINDS[self.kind].model_validate_json(self.spec_text)

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        return self.definition.schedule

    @property
    def lists_tables(self) -> bool:
        """Its jobs are known only once the source has been asked for its tables."""
        return self.spec.get("documents") == EVERY and self.source is not None and bool(self.source.connector.source)

    def group_definitions(self) -> tuple[GroupDefinition, ...]:
        return tuple(
            GroupDefinition(
                name=group.name, enabled=group.enabled, jobs=tuple(job.definition for job in group.jobs.all())
            )
            for group in self.groups.prefetch_related("jobs")
        )


class Group(Named):
    task = models.ForeignKey(Task, models.CASCADE, related_name="groups", db_index=False)
    position = models.IntegerField(default=0)

    class Meta:
        ordering = ["position", "id"]
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["task", "name"], name="group_name")]

    @property
    def enabled(self) -> bool:
        return bool(self.spec.get("enabled", True))


class Job(Named):
    task = models.ForeignKey(Task, models.CASCADE, related_name="jobs", db_index=False)
    group = models.ForeignKey(Group, models.CASCADE, related_name="jobs")
    position = models.IntegerField(default=0)
    key = models.TextField(help_text="Identifies its stream. A rename or a move keeps it.")

    class Meta:
        ordering = ["position", "id"]
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["task", "name"], name="job_name"),
            models.UniqueConstraint(fields=["task", "key"], name="job_key"),
        ]

    @property
    def definition(self) -> JobDefinition:
        return JobDefinition.model_validate_json(self.spec_text)


class Environment(Named):
    """The limits of this installation. There is at most one row."""

    class Meta:
        default_permissions = ()

    @classmethod
    def current(cls) -> Environment:
        return cls.objects.first() or cls(name="limits", version=0)

    @property
    def definition(self) -> EnvironmentDefinition:
        return EnvironmentDefinition.model_validate_json(self.spec_text)


class AuditEntry(models.Model):
    at = models.DateTimeField(default=timezone.now, db_index=True)
    user = models.CharField(max_length=200)
    action = models.CharField(max_length=40, help_text="In the past tense: created, changed, deleted, started, ...")
    kind = models.CharField(max_length=40, help_text="What it was done to: task, mapping, document, ...")
    name = models.TextField()
    difference = models.TextField(blank=True, help_text="Lines that begin with +, - or a space; or plain words.")

    class Meta:
        ordering = ["-id"]
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.action} {self.kind} {self.name}"

    @property
    def is_a_sentence(self) -> bool:
        return "\n" not in self.difference and not self.difference.startswith(("+", "-"))
