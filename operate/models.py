"""What has happened and is happening. These tables are the truth; the queue carries only ids."""

from datetime import datetime, timedelta
from typing import ClassVar

from django.db import models
from django.db.models import Q
from django.utils import timezone

from operate.fields import OrderedJSONField


class Status(models.TextChoices):
    TRIGGERED = "Triggered"
    RUNNING = "Running"
    RETRYING = "Retrying"
    COMPLETED = "Completed"
    STOPPED = "Stopped"
    FAILED = "Failed"
    WARNING = "Warning"
    SKIPPED = "Skipped"


ACTIVE = (Status.TRIGGERED, Status.RUNNING, Status.RETRYING)
SUCCEEDED = (Status.COMPLETED, Status.WARNING)
RUN_STATUSES = (*ACTIVE, Status.COMPLETED, Status.STOPPED, Status.FAILED)


class Action(models.TextChoices):
    LOAD = "load"
    VERIFY = "verify"
    REPAIR = "repair"
    UNDO = "undo"
    EDIT = "edit", "Position edit"


# The actions of receipts that an undo takes back.
UNDOABLE = ("load", "reset", "reprocess", "repair")


class Timed(models.Model):
    status = models.CharField(max_length=9, choices=Status, default=Status.TRIGGERED)
    started = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)

    class Meta:
        abstract = True

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE

    @property
    def duration(self) -> timedelta | None:
        return (self.ended or timezone.now()) - self.started if self.started else None


class NumberedRuns(models.Manager["Run"]):
    def get_queryset(self) -> models.QuerySet[Run]:
        return super().get_queryset().filter(number__isnull=False)


class Run(Timed):
    """One execution of a task. `objects` leaves out previews, which have no number; `with_previews` has them too."""

    task = models.ForeignKey("tasks.Task", models.CASCADE, related_name="runs", db_index=False)
    number = models.PositiveIntegerField(null=True)
    action = models.CharField(max_length=6, choices=Action, default=Action.LOAD)
    request = models.JSONField(default=dict)
    started = models.DateTimeField(default=timezone.now)
    started_by = models.CharField(max_length=200)
    stopped_by = models.CharField(max_length=200, blank=True, help_text="Set as soon as a stop is asked for.")
    connection_point = models.TextField(blank=True)
    jobs_ok = models.PositiveIntegerField(default=0)
    jobs_total = models.PositiveIntegerField(default=0)
    rows = models.BigIntegerField(default=0)
    data_objects = models.BigIntegerField(default=0)
    warnings = models.PositiveIntegerField(default=0, help_text="The jobs that ended in Warning.")
    error = models.TextField(blank=True, help_text="Why the run failed, in a line.")
    halted = models.BooleanField(default=False, help_text="A job met its Stop on, so no later group begins.")
    trimmed = models.BooleanField(default=False, help_text="Its logs and rejected rows were removed as old.")
    key = models.CharField(max_length=200, blank=True, help_text="The idempotency key of its start.")
    secrets = models.TextField(blank=True, help_text="Of its connection points, encrypted. Erased when it ends.")
    foreground = models.CharField(max_length=200, blank=True, help_text="The command's process, if no server runs it.")
    heartbeat = models.DateTimeField(null=True, help_text="Of that process.")
    queued = models.DateTimeField(null=True, help_text="When a message was sent that no worker has taken yet.")

    objects: ClassVar[NumberedRuns] = NumberedRuns()
    with_previews: ClassVar[models.Manager[Run]] = models.Manager()

    class Meta:
        default_permissions = ()
        permissions = [("start_run", "Can start and stop runs")]
        constraints = [
            models.UniqueConstraint(fields=["task", "number"], name="run_number"),
            models.UniqueConstraint(
                fields=["task"], condition=Q(ended__isnull=True, number__isnull=False), name="one_active_run"
            ),
            models.UniqueConstraint(fields=["task", "key"], condition=~Q(key=""), name="run_key"),
        ]
        indexes = [
            models.Index(fields=["started", "number"], name="run_started"),
            models.Index(fields=["status", "started", "number"], name="run_status"),
            models.Index(fields=["action", "started", "number"], name="run_action"),
            models.Index(fields=["rows", "number"], name="run_rows"),
            models.Index(fields=["ended"], name="run_ended"),
        ]

    def __str__(self) -> str:
        return f"{self.task.name} {'preview' if self.preview else f'run {self.number}'}"

    @property
    def preview(self) -> bool:
        return self.number is None


class TaskState(models.Model):
    """What lists show of a task without reading its runs. A task that has never run may have none."""

    task = models.OneToOneField("tasks.Task", models.CASCADE, primary_key=True, related_name="state")
    last_number = models.PositiveIntegerField(default=0)
    last_run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="+")
    last_status = models.CharField(max_length=9, choices=Status, blank=True, help_text="That of `last_run`.")
    last_success = models.DateTimeField(null=True, help_text="When a load last completed.")
    overdue_since = models.DateTimeField(null=True, help_text="A scheduled time that no completed load has followed.")
    streams_current = models.BooleanField(default=False, help_text="No definition changed since streams were matched.")
    alerted = models.JSONField(default=dict, help_text="The troubles that were reported and have not ended.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.task)


class Stream(models.Model):
    """One job's source feeding its target."""

    id = models.CharField(primary_key=True, max_length=32)
    task = models.ForeignKey("tasks.Task", models.CASCADE, related_name="streams", db_index=False)
    key = models.TextField(help_text="The compiled job's key, which a rename keeps.")
    name = models.TextField()
    load = models.CharField(max_length=7, blank=True)
    writes = models.TextField(blank=True, db_index=True, help_text="Kind of target and table. Empty once undefined.")
    address = models.TextField(blank=True, help_text="The target's URL and the table's full name.")
    issued = models.BigIntegerField(default=0, help_text="The highest receipt number given to an attempt.")
    seen = models.BigIntegerField(null=True, help_text="The last receipt known to be in the target.")
    position = OrderedJSONField(default=dict)
    moved = models.DateTimeField(null=True, help_text="When `seen` was recorded.")
    pruned = models.BigIntegerField(default=0, help_text="What `seen` was when old state was last removed.")
    unfinished = models.BooleanField(default=False, help_text="Its last load failed or never finished.")
    landed = models.BooleanField(default=False, help_text="Of that load, only the post-command remains.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["task", "key"], name="stream_key")]

    def __str__(self) -> str:
        return self.name


class JobRun(Timed):
    """One job of a run, over all its attempts. Lists should defer `plan` and `log`."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="jobs", db_index=False)
    stream = models.ForeignKey(
        Stream, models.CASCADE, null=True, related_name="jobs", help_text="None while listing a source's tables."
    )
    uid = models.CharField(max_length=32)
    name = models.TextField()
    group = models.TextField(blank=True)
    group_index = models.PositiveIntegerField(default=0)
    due = models.DateTimeField(null=True, help_text="Set while it waits for a worker: the earliest time to begin.")
    follows = models.BooleanField(default=False, help_text="Change capture that runs until stopped.")
    points = models.JSONField(default=dict, help_text="Its connection points that have a limit: the limit by name.")
    attempt = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0, help_text="The attempts that count against its retries.")
    worker = models.CharField(max_length=200, blank=True)
    heartbeat = models.DateTimeField(null=True, help_text="Set while an attempt runs.")
    landed = models.BooleanField(default=False, help_text="The load is done, and only the post-command remains.")
    read = models.BigIntegerField(default=0)
    written = models.BigIntegerField(default=0)
    deleted = models.BigIntegerField(default=0)
    rejected = models.BigIntegerField(default=0)
    data_objects = models.BigIntegerField(default=0)
    expected = models.BigIntegerField(null=True)
    error = models.TextField(blank=True)
    question = models.JSONField(null=True, help_text="An engine.errors.Question.")
    notes = models.JSONField(default=list, help_text="Each has `text` and `warning`.")
    details = models.JSONField(default=dict)
    position_before = OrderedJSONField(default=dict)
    position_after = OrderedJSONField(default=dict)
    plan = models.JSONField(default=dict, help_text="`work` less secrets, `options` and `terms`.")
    log = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["run", "status"], name="job_status"),
            models.Index(fields=["run", "id"], condition=Q(due__isnull=False), name="job_waiting"),
            models.Index(fields=["heartbeat"], condition=Q(heartbeat__isnull=False), name="job_running"),
        ]

    def __str__(self) -> str:
        return self.name


class Receipt(models.Model):
    """One commit in a stream's history."""

    stream = models.ForeignKey(Stream, models.CASCADE, related_name="receipts", db_index=False)
    number = models.BigIntegerField()
    parent = models.BigIntegerField(null=True)
    run = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="receipts")
    run_number = models.PositiveIntegerField()
    user = models.CharField(max_length=200, blank=True)
    action = models.CharField(max_length=20, help_text="load, reset, reprocess, repair, undo or edit.")
    position = OrderedJSONField(default=dict)
    written = models.BigIntegerField(default=0)
    deleted = models.BigIntegerField(default=0)
    undone = models.BooleanField(default=False)
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["stream", "number"], name="receipt_number")]

    def __str__(self) -> str:
        return str(self.number)


class Reject(models.Model):
    """A row that a job kept aside, or failed on."""

    job = models.ForeignKey(JobRun, models.CASCADE, related_name="rejects")
    reason = models.TextField()
    file = models.TextField(blank=True)
    line = models.BigIntegerField(null=True)
    column = models.TextField(blank=True)
    value = models.TextField(blank=True)
    row = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.reason


class Capture(models.Model):
    """A replication slot and publication that a task may have made in a source, until they are released."""

    task = models.ForeignKey("tasks.Task", models.SET_NULL, null=True, related_name="captures")
    task_uid = models.CharField(max_length=32)
    task_name = models.TextField()
    url = models.TextField()
    endpoint = models.TextField(help_text="Encrypted. It is needed after the connection point has changed or gone.")
    tables = models.JSONField(default=list)
    due = models.DateTimeField(null=True, help_text="Set while it may hold tables that the task no longer captures.")
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Change capture of {self.task_name}"


class Timer(models.Model):
    """When one of a task's schedules fires next."""

    task = models.ForeignKey("tasks.Task", models.CASCADE, related_name="timers", db_index=False)
    action = models.CharField(max_length=6, choices=Action, default=Action.LOAD)
    schedule = models.JSONField()
    next_firing = models.DateTimeField(null=True, db_index=True)
    owed = models.DateTimeField(null=True, help_text="The first firing that no completed load has followed.")
    deadline = models.DateTimeField(null=True, db_index=True, help_text="When that makes the task overdue.")

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["task", "action"], name="timer_action")]

    def __str__(self) -> str:
        return f"{self.action} of {self.task}"


class SkippedFiring(models.Model):
    task = models.ForeignKey("tasks.Task", models.CASCADE, related_name="skipped_firings")
    action = models.CharField(max_length=6, choices=Action, default=Action.LOAD)
    due = models.DateTimeField(db_index=True)
    reason = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.reason


# A process that has said nothing for this long is given up for dead.
SILENCE = timedelta(seconds=30)


def silence_began() -> datetime:
    return timezone.now() - SILENCE


class Worker(models.Model):
    """A `serve` or `worker` process, with its django-q2 cluster."""

    name = models.CharField(primary_key=True, max_length=200)
    host = models.CharField(max_length=200)
    slots = models.PositiveIntegerField()
    started = models.DateTimeField(default=timezone.now)
    last_seen = models.DateTimeField(default=timezone.now)
    answered = models.DateTimeField(default=timezone.now, help_text="When its cluster last took a message.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name

    @property
    def process(self) -> str:
        return self.name.rsplit(":", 2)[1]

    @property
    def is_alive(self) -> bool:
        return self.last_seen > silence_began()


class Channel(models.Model):
    """Where alerts go."""

    name = models.CharField(max_length=100, unique=True)
    destination = models.TextField(help_text="An Apprise URL, encrypted.")
    shown = models.TextField(help_text="What may be shown of the destination.")
    events = models.JSONField(default=list)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Alert(models.Model):
    """One message for one channel."""

    channel = models.ForeignKey(Channel, models.CASCADE, related_name="alerts")
    event = models.CharField(max_length=20)
    title = models.TextField()
    body = models.TextField()
    created = models.DateTimeField(default=timezone.now)
    due = models.DateTimeField(null=True, default=timezone.now, db_index=True, help_text="None once it is settled.")
    attempts = models.PositiveIntegerField(default=0)
    sent = models.DateTimeField(null=True)
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.title
