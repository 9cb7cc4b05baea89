"""What a change of definition means for schedules, streams and change capture."""

from typing import Any

from django.db import transaction
from django.dispatch import receiver
from django.utils import timezone

from operate import captures, recovery, timers
from operate.models import Run, TaskState
from operate.turn import turn
from tasks.errors import InUse
from tasks.models import Task
from tasks.signals import task_deleting, task_saved


@receiver(task_saved)
def _saved(task: Task, **_: Any) -> None:
    if not TaskState.objects.filter(task=task).update(streams_current=False):
        TaskState.objects.create(task=task)
    timers.set_timers(task)
    _review_captures(task)


@receiver(task_deleting)
def _deleting(task: Task, **_: Any) -> None:
    with turn():
        for run in Run.with_previews.filter(task=task, ended=None):
            recovery.recover_run(run)
        if active := Run.with_previews.filter(task=task, ended=None).first():
            raise InUse(f"{active} is still {active.status}. Stop it first.")
    _review_captures(task)


def _review_captures(task: Task) -> None:
    if task.captures.update(due=timezone.now()):
        transaction.on_commit(captures.release_due, robust=True)
