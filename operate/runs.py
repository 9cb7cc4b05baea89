"""A run's course, which follows from its jobs. Call these within a turn."""

import logging

from django.db.models import Count, Min, Q, Sum
from django.utils import timezone

from operate import alerts
from operate.models import ACTIVE, SUCCEEDED, Action, JobRun, Run, Status, TaskState, Timer

logger = logging.getLogger(__name__)

# A job that follows a log commits as it goes.
_LANDED = Q(status__in=SUCCEEDED) | Q(follows=True) | Q(heartbeat=None)
_TOTALS = {
    "jobs_total": Count("pk"),
    "jobs_ok": Count("pk", filter=Q(status__in=SUCCEEDED)),
    "warnings": Count("pk", filter=Q(status=Status.WARNING)),
    "rows": Sum("written", filter=_LANDED, default=0),
    "data_objects": Sum("data_objects", filter=_LANDED, default=0),
}


def advance(run_id: int) -> Run | None:
    """Bring totals and status up to date. Once a group has finished, begin the next or end the run."""
    run = Run.with_previews.filter(pk=run_id, ended=None).first()
    if run is None:
        return None
    jobs = JobRun.objects.filter(run=run)
    if run.stopped_by:
        jobs.filter(due__isnull=False).update(status=Status.STOPPED, due=None, ended=timezone.now())
    found = jobs.aggregate(
        **{f"all_{name}": total for name, total in _TOTALS.items()},
        busy=Count("pk", filter=Q(due__isnull=False) | Q(heartbeat__isnull=False)),
        retrying=Count("pk", filter=Q(status=Status.RETRYING)),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
        next_group=Min("group_index", filter=Q(status__in=ACTIVE)),
    )
    changes = {name: found[f"all_{name}"] for name in _TOTALS}
    if found["busy"]:
        if run.status != Status.TRIGGERED:
            changes["status"] = Status.RETRYING if found["retrying"] else Status.RUNNING
    elif found["next_group"] is not None and not (run.halted or run.stopped_by):
        jobs.filter(group_index=found["next_group"]).update(due=timezone.now())
    else:
        jobs.filter(status__in=ACTIVE).update(status=Status.SKIPPED)
        stopped = run.stopped_by and changes["jobs_ok"] < changes["jobs_total"]
        failed = run.halted or found["failed"]
        changes["status"] = Status.STOPPED if stopped else Status.FAILED if failed else Status.COMPLETED
        changes |= {"ended": timezone.now(), "secrets": "", "queued": None, "heartbeat": None}
        changes["stopped_by"] = run.stopped_by if stopped else ""
    change(run, **changes)
    if run.ended:
        _conclude(run)
    return run


def change(run: Run, **changes: object) -> None:
    changes = {name: value for name, value in changes.items() if getattr(run, name) != value}
    if changes:
        Run.with_previews.filter(pk=run.pk, ended=None).update(**changes)
        vars(run).update(changes)
    if "status" in changes:
        TaskState.objects.filter(task=run.task_id, last_run=run).update(last_status=run.status)


def _conclude(run: Run) -> None:
    logger.info("run=%s %s ended %s with %s rows", run.pk, run, run.status, run.rows)
    if run.preview:
        return
    if run.status == Status.COMPLETED and run.action == Action.LOAD:
        TaskState.objects.filter(task=run.task_id).update(last_success=run.ended, overdue_since=None)
        Timer.objects.filter(task=run.task_id).update(owed=None, deadline=None)
    alerts.run_ended(run)
