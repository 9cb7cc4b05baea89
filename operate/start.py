"""The one way to start a task, for the dialog, the command line, the API and schedules."""

import logging

from django.utils import timezone

from operate import dispatch, planning, recovery, streams
from operate.models import Run, Stream, TaskState
from operate.request import AlreadyRunning, CannotStart, Request
from operate.turn import turn
from tasks import audit
from tasks.models import Task

logger = logging.getLogger(__name__)

MAX_KEY = 200
MAX_PREVIEWS = 3


def start(task: Task, request: Request, user: audit.Actor | str, *, key: str = "", foreground: str = "") -> Run:
    """Raises `CannotStart`. A start that repeats an earlier one's `key` returns that run and does nothing.

    `foreground` names the process that will run the jobs, in place of the workers.
    """
    if len(key) > MAX_KEY or not key.isprintable():
        raise CannotStart(f"An idempotency key has at most {MAX_KEY} printable characters.")
    options = request.model_dump(mode="json", exclude_defaults=True)
    streams.match_changed(but=task)
    with turn():
        if key and (earlier := Run.with_previews.filter(task=task, key=key).exclude(key="").first()):
            if earlier.request != options:
                raise CannotStart(f"The idempotency key was used for {earlier}, with other options.")
            return earlier
        current = Task.objects.select_related("source", "mapping").filter(pk=task.pk).first()
        if current is None:
            raise CannotStart(f"Task {task} has been deleted.")
        _require_room(current, request)
        state, _ = TaskState.objects.get_or_create(task=current)
        run = Run.with_previews.create(
            task=current,
            number=None if request.preview else state.last_number + 1,
            action=request.action,
            request=options,
            started_by=audit.name_of(user),
            key=key,
            foreground=foreground,
            heartbeat=timezone.now() if foreground else None,
        )
        planning.add_jobs(run, request)
        if run.number:
            TaskState.objects.filter(task=current).update(last_number=run.number, last_run=run, last_status=run.status)
            _audit(run, request, user)
        dispatch.wake(run)
    logger.info("run=%s %s started by %s", run.pk, run, run.started_by)
    return run


def _require_room(task: Task, request: Request) -> None:
    active = Run.with_previews.filter(task=task, ended=None)
    for run in active.all():
        recovery.recover_run(run)
    if other := active.filter(number__isnull=False).first():
        raise AlreadyRunning(f"Run {other.number} of {task} is still {other.status}. Wait for it to end, or stop it.")
    if request.preview and active.count() >= MAX_PREVIEWS:
        raise AlreadyRunning(f"{MAX_PREVIEWS} previews of {task} are in progress. Wait for one to end.")


def _audit(run: Run, request: Request, user: audit.Actor | str) -> None:
    options = "".join(f"\n  {name}: {value}" for name, value in run.request.items() if name != "zone")
    audit.record(user, "started", "task", run.task.name, f"  Run {run.number}{options}")
    if request.approve:
        audit.record(
            user, "approved", "task", run.task.name, f"  Run {run.number} may empty a target or delete most of it"
        )
    if request.action == "edit":
        stream = Stream.objects.get(jobs__run=run)
        lines = [f"- {label}: {value}" for label, value in stream.position.items()]
        lines += [f"+ {label}: {value}" for label, value in request.new_values.items()]
        audit.record(user, "edited", "position", f"{run.task.name}/{stream.name}", "\n".join(lines))
