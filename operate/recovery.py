"""Jobs and runs whose process has died."""

from django.db.models import QuerySet
from django.utils import timezone

from operate import outcomes, runs
from operate.attempt import STOPPED, failure
from operate.models import JobRun, Run, Status, silence_began
from operate.presence import has_died
from operate.turn import turn

_LOST = failure("The worker running this job was lost.", transient=True)
_KILLED = failure("The command running this job was ended before it finished.")


def recover() -> None:
    """Safe to call on every machine at once."""
    running = JobRun.objects.filter(heartbeat__isnull=False)
    commands = Run.with_previews.filter(ended=None).exclude(foreground="")
    suspects = {job.run_id for job in _lost(running.only("run", "worker", "heartbeat"))}
    suspects |= {run.pk for run in commands if _is_abandoned(run)}
    for run_id in suspects:
        with turn():
            if run := Run.with_previews.filter(pk=run_id, ended=None).first():
                recover_run(run)


def recover_run(run: Run) -> None:
    """Call it within a turn."""
    running = run.jobs.filter(heartbeat__isnull=False)
    if _is_abandoned(run):
        for job in running:
            outcomes.finish(job, STOPPED if run.stopped_by else _KILLED)
        if not run.stopped_by:
            waiting = run.jobs.filter(due__isnull=False)
            waiting.filter(attempt=0).update(status=Status.SKIPPED, due=None)
            waiting.update(status=Status.FAILED, due=None, ended=timezone.now())
            runs.change(run, halted=True, error="The command that ran it was ended before it finished.")
    elif run.foreground or not (lost := _lost(running)):
        return
    else:
        for job in lost:
            outcomes.finish(job, STOPPED if run.stopped_by else _LOST)
    runs.advance(run.pk)


def _lost(running: QuerySet[JobRun]) -> list[JobRun]:
    silent = silence_began()
    return [job for job in running if (job.heartbeat and job.heartbeat < silent) or has_died(job.worker)]


def _is_abandoned(run: Run) -> bool:
    return bool(run.foreground) and ((run.heartbeat or run.started) < silence_began() or has_died(run.foreground))
