"""Fires schedules, and notices loads that are overdue. Safe to run on every machine at once."""

import logging
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef

from operate import alerts
from operate.models import Action, JobRun, Run, SkippedFiring, TaskState, Timer
from operate.request import AlreadyRunning, CannotStart, Request
from operate.start import start
from operate.timers import next_firing
from operate.turn import turn
from tasks.definitions import Schedule

logger = logging.getLogger(__name__)

SCHEDULE = "schedule"


def fire_due(now: datetime) -> None:
    """Where a task's own schedules coincide, the load goes first and the others wait for it, rather than be skipped."""
    beside = Run.objects.filter(
        task=OuterRef("task"), ended=None, started_by=SCHEDULE, started__gte=OuterRef("next_firing")
    )
    due = Timer.objects.filter(~Exists(beside), next_firing__lte=now)
    for pk in list(due.order_by("action", "next_firing").values_list("pk", flat=True)):
        with turn():
            if timer := due.filter(pk=pk).select_related("task").first():
                _fire(timer, now)


def _fire(timer: Timer, now: datetime) -> None:
    due, task = timer.next_firing, timer.task
    assert due
    # Counting from now turns every firing that was missed into this one.
    timer.next_firing = next_firing(Schedule.model_validate(timer.schedule), now)
    if timer.action == Action.LOAD and not timer.owed and (minutes := task.definition.overdue_minutes):
        timer.owed, timer.deadline = due, now + timedelta(minutes=minutes)
    timer.save()
    try:
        start(task, Request.of(action=timer.action), SCHEDULE)
    except Exception as error:
        if not isinstance(error, CannotStart):
            logger.exception("The schedule of %s could not start it", task)
        reason = str(error).partition(" Wait for")[0]
        SkippedFiring.objects.create(task=task, action=timer.action, due=due, reason=reason)
        if not isinstance(error, AlreadyRunning):
            alerts.could_not_start(task, timer.action, reason)


def notice_overdue(now: datetime) -> None:
    for pk in list(Timer.objects.filter(deadline__lte=now).values_list("pk", flat=True)):
        with turn():
            timer = Timer.objects.filter(pk=pk, deadline__lte=now).select_related("task").first()
            if timer is None or timer.owed is None:
                continue
            if JobRun.objects.filter(run__task=timer.task, follows=True, heartbeat__isnull=False).exists():
                timer.owed = None
            else:
                TaskState.objects.filter(task=timer.task).update(overdue_since=timer.owed)
                alerts.overdue(timer.task, timer.owed)
            timer.deadline = None
            timer.save()
