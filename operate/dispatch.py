"""Telling workers that a run has jobs to take. A message holds only the run's id, so a spare one does nothing."""

from django.utils import timezone

from operate import runs
from operate.models import Run


def wake(run: Run, *, again: bool = False) -> None:
    """Call it within a turn. The queue is a table of the control database, so the message is sent by the commit."""
    if run.foreground or (run.queued and not again):
        return
    from django_q.tasks import async_task  # A command that runs in the foreground does without the queue.

    runs.change(run, queued=timezone.now())
    async_task("operate.worker.work", run.pk)
