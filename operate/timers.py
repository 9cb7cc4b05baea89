"""When each of a task's schedules fires next."""

from datetime import datetime

from operate.models import Action, TaskState, Timer
from tasks.definitions import Schedule, spelled
from tasks.firings import upcoming
from tasks.models import Task


def set_timers(task: Task) -> None:
    """A schedule that is as it was keeps its timer, and with it any firing that is due."""
    timers = {timer.action: timer for timer in task.timers.all()}
    for schedule in task.schedules:
        timer = timers.pop(schedule.action, None) or Timer(task=task, action=schedule.action)
        if timer.schedule != spelled(schedule):
            _forgive(timer)
            timer.schedule, timer.next_firing = spelled(schedule), next_firing(schedule)
            timer.save()
    for timer in timers.values():
        _forgive(timer)
        timer.delete()


def next_firing(schedule: Schedule, after: datetime | None = None) -> datetime | None:
    return next(iter(upcoming(schedule, 1, after)), None)


def _forgive(timer: Timer) -> None:
    if timer.action == Action.LOAD and timer.owed:
        timer.owed = timer.deadline = None
        TaskState.objects.filter(task=timer.task_id).update(overdue_since=None)
