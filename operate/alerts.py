"""What is worth telling. A trouble is told when it begins or changes, and again when it ends.

Alerts are only written down here, within the turn that causes them. `operate.delivery` sends them.
"""

from collections.abc import Mapping
from datetime import datetime

from django.conf import settings
from django.db.models import TextChoices

from engine.words import plural
from operate.failing import failed_runs
from operate.models import Action, Alert, Channel, JobRun, Run, Status, TaskState
from tasks.models import Task

MAX_JOBS_NAMED = 10


class Event(TextChoices):
    FAILURE = "failure", "A run fails"
    WARNING = "warning", "A run ends with warnings"
    RECOVERY = "recovery", "A task is well again"
    OVERDUE = "overdue", "A scheduled load is overdue"
    WAL = "wal", "A source retains a growing log (WAL)"


def run_ended(run: Run) -> None:
    if run.status == Status.FAILED:
        if _begins(run.task_id, run.action, run.error):
            _tell(Event.FAILURE, run.task, f"run {run.number} failed", _account(run, Status.FAILED), run)
    elif run.status == Status.COMPLETED:
        late = run.action == Action.LOAD and _ends(run.task_id, Event.OVERDUE)
        if run.warnings:
            account = _account(run, Status.WARNING)
            if _begins(run.task_id, run.action, account):
                _tell(Event.WARNING, run.task, f"run {run.number} ended with warnings", account, run)
        elif not _left_failing(run) and (_ends(run.task_id, run.action) or late):
            text = f"Run {run.number} completed with {plural(run.rows, 'row')}."
            _tell(Event.RECOVERY, run.task, "recovered", text, run)


def _left_failing(run: Run) -> bool:
    return run.action == Action.LOAD and bool(failed_runs(run.task_id))


def could_not_start(task: Task, action: str, reason: str) -> None:
    if _begins(task.pk, action, reason):
        _tell(Event.FAILURE, task, "could not start on its schedule", reason)


def overdue(task: Task, owed: datetime) -> None:
    if _begins(task.pk, Event.OVERDUE):
        _tell(Event.OVERDUE, task, "is overdue", f"The load due at {owed:%Y-%m-%d %H:%M} UTC has not completed.")


def watch_log(job: JobRun, details: Mapping[str, object]) -> None:
    if "retained_wal_bytes" in details:
        warning = details.get("wal_warning")
        source = job.plan["work"]["inputs"][0]["endpoint"]["settings"]["url"]
        retained_log(job.run.task, source, details["retained_wal_bytes"] if warning else None)


def retained_log(task: Task, source: str, too_many_bytes: object) -> None:
    trouble = f"{Event.WAL} {source}"
    if not isinstance(too_many_bytes, int):
        _ends(task.pk, trouble)
    elif _begins(task.pk, trouble):
        body = (
            f"Its replication slot keeps {too_many_bytes / (1 << 30):,.1f} GiB of WAL on the source, whose disk may "
            "fill. Run the task, or remove its change capture to drop the slot."
        )
        _tell(Event.WAL, task, "makes its source retain a growing log", body)


def _begins(task_id: int, trouble: str, how: str = "") -> bool:
    state, _ = TaskState.objects.get_or_create(task_id=task_id)
    if state.alerted.get(trouble) == how:
        return False
    state.alerted[trouble] = how
    state.save(update_fields=["alerted"])
    return True


def _ends(task_id: int, trouble: str) -> bool:
    state = TaskState.objects.filter(task=task_id).first()
    if state is None or state.alerted.pop(trouble, None) is None:
        return False
    state.save(update_fields=["alerted"])
    return True


def _account(run: Run, status: str) -> str:
    lines = []
    for job in run.jobs.filter(status=status).defer("plan", "log").order_by("pk")[:MAX_JOBS_NAMED]:
        warnings = " ".join(note["text"] for note in job.notes if note["warning"])
        lines.append(f"{job.name}: {(job.error or warnings or status)[:1000]}")
    return "\n".join(lines) or run.error


def _tell(event: Event, task: Task, what: str, body: str, run: Run | None = None) -> None:
    channels = [channel for channel in Channel.objects.all() if event in channel.events]
    if channels and settings.PUBLIC_URL:
        from django.urls import reverse  # Only an alert that has a link needs the pages' addresses.

        path = reverse("run_by_id", args=[run.pk]) if run else reverse("run_overview", args=[task.name])
        body += f"\n\n{settings.PUBLIC_URL}{path}"
    title = f"LoaderUI: {task.name} {what}"
    Alert.objects.bulk_create(Alert(channel=channel, event=event, title=title, body=body) for channel in channels)
