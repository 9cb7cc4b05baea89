"""Recording what becomes of a job. Call these within a turn."""

import logging
from datetime import datetime, timedelta
from typing import Any, cast

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from engine.events import Committed, Counts, Progress, Result
from operate import alerts, planning
from operate.attempt import LOG_CHARACTERS, Terms, failure, log_line
from operate.models import SUCCEEDED, UNDOABLE, Action, JobRun, Receipt, Reject, Run, Status, Stream, TaskState
from operate.request import CannotStart

logger = logging.getLogger(__name__)

FIRST_BACKOFF, LONGEST_BACKOFF = 2, 60
_COMMITTED = ("written", "deleted", "data_objects")
_SHUT_DOWN = "The worker shut down."
# The worker is shutting down. The job waits for another, and loses none of its retries.
HANDED_BACK = failure(_SHUT_DOWN, transient=True)


def _held(job: JobRun) -> QuerySet[JobRun]:
    """Matches nothing once the attempt has been given up for dead."""
    return JobRun.objects.filter(pk=job.pk, attempt=job.attempt, heartbeat__isnull=False)


def beat(job: JobRun, progress: Progress | None, loaded: Result | None) -> bool:
    """Show that the attempt lives, and how far it is. False if the job is no longer this attempt's."""
    changes: dict[str, Any] = {"heartbeat": timezone.now(), "log": job.log, "failures": job.failures}
    if loaded and not job.landed:
        changes |= _findings(job, loaded) | {"landed": True}
    elif progress:
        changes |= _counts(job, progress.counts) | {
            "expected": progress.expected,
            "details": _storable(progress.details),
        }
        alerts.watch_log(job, progress.details)
    return bool(_held(job).update(**changes))


def finish(job: JobRun, result: Result, *, landed: bool = False, ended: datetime | None = None) -> None:
    """End an attempt: the job is over, or waits to be retried."""
    if job.stream_id is None and result.status == "Completed" and _held(job).exists():
        try:
            planning.replace_listing(job, cast(list[str], result.details["tables"]))
            return
        except CannotStart as error:
            result, landed = failure(str(error)), False
    terms, ended = Terms.model_validate(job.plan["terms"]), ended or timezone.now()
    changes: dict[str, Any] = {} if job.landed else _findings(job, result)
    changes |= {"heartbeat": None, "landed": landed or job.landed, "error": _storable(result.error or "")}
    log = job.log + (log_line("error", result.error) if result.error else "")
    handed_back = (result.error or "").startswith(_SHUT_DOWN)
    if result.transient and (handed_back or job.failures < terms.retries):
        wait = 0 if handed_back else min(FIRST_BACKOFF << job.failures, LONGEST_BACKOFF)
        log += log_line("warning", f"Trying again in {wait} s." if wait else "Waiting for another worker.")
        changes |= {"status": Status.RETRYING, "due": ended + timedelta(seconds=wait)}
        changes["failures"] = job.failures + (not handed_back)
    else:
        warned = result.status == "Completed" and job.landed and any(note["warning"] for note in job.notes)
        changes |= {"status": Status.WARNING if warned else result.status, "ended": ended}
    if not _held(job).update(**changes, log=_storable(log[-LOG_CHARACTERS:])):
        return
    # A command in the foreground prints its failures itself.
    level = logging.WARNING if result.status == "Failed" and not (handed_back or job.run.foreground) else logging.INFO
    logger.log(level, "run=%s job=%s %s: %s %s", job.run_id, job.pk, job.name, changes["status"], result.error or "")
    if result.rejects and (landed or changes["status"] != Status.RETRYING):
        rejects = (_storable(each.model_dump(exclude={"record"}, exclude_none=True)) for each in result.rejects)
        Reject.objects.bulk_create(Reject(job=job, **each) for each in rejects)
    if changes["status"] != Status.RETRYING:
        job.landed = changes["landed"]
        _consequences(job, changes["status"], result, terms)


def _findings(job: JobRun, result: Result) -> dict[str, Any]:
    shown = result.model_dump(include={"notes", "details", "question", "position_before", "position_after"})
    if job.stream and result.status in ("Failed", "Stopped"):
        # An engine that was killed, or never started, reports no position.
        shown["position_before"] = result.position_before or job.stream.position
        shown["position_after"] = result.position_after or job.stream.position
    return {**_counts(job, result.counts), **_storable(shown)}


def _counts(job: JobRun, counts: Counts) -> dict[str, Any]:
    """A job that follows a log outlives many attempts, so what it wrote is added up from its commits."""
    return counts.model_dump(exclude=set(_COMMITTED) if job.follows else None)


def _storable(value: Any) -> Any:
    """Values from a source may hold NUL, which PostgreSQL cannot store."""
    match value:
        case str():
            return value.replace("\0", "\N{SYMBOL FOR NULL}")
        case dict():
            return {_storable(key): _storable(each) for key, each in value.items()}
        case list() | tuple():
            return [_storable(each) for each in value]
    return value


def _consequences(job: JobRun, status: str, result: Result, terms: Terms) -> None:
    alerts.watch_log(job, result.details)
    run = Run.with_previews.filter(pk=job.run_id)
    if status == Status.FAILED:
        run.filter(error="").update(error=_storable(f"{job.name}: {result.error}"))
    if job.plan.get("ordinary") and job.landed:
        unfinished = status not in SUCCEEDED
        Stream.objects.filter(pk=job.stream_id).update(unfinished=unfinished, landed=unfinished)
    halts = {"never": (), "error": (Status.FAILED,), "warning": (Status.FAILED, Status.WARNING)}[terms.stop_on]
    if status in halts and job.run.action == Action.LOAD and not job.run.preview:
        run.update(halted=True)
        run.filter(error="").update(error=f"{job.name} ended with a warning, and is set to stop the task on one.")


def record_commit(job: JobRun, commit: Committed) -> None:
    """A commit is a fact of the target, so it is recorded whatever has become of the attempt."""
    assert job.stream_id
    stream = Stream.objects.filter(Q(seen=None) | Q(seen__lt=commit.receipt), pk=job.stream_id)
    position = _storable(commit.position)
    # The rows that an earlier job landed may be the ones that this commit took back.
    if not stream.update(seen=commit.receipt, position=position, moved=timezone.now(), landed=False):
        return
    own = commit.job == job.uid
    run = job.run if own else Run.objects.filter(task=job.run.task_id, number=commit.run, jobs__uid=commit.job).first()
    if own and job.follows:
        JobRun.objects.filter(pk=job.pk).update(**{name: F(name) + getattr(commit.counts, name) for name in _COMMITTED})
    if not own:
        # After a restore, the target may know runs that the control database does not.
        TaskState.objects.filter(task=job.run.task_id, last_number__lt=commit.run).update(last_number=commit.run)
    if commit.action == Action.UNDO:
        loads = Receipt.objects.filter(stream=job.stream_id, action__in=UNDOABLE, undone=False)
        Receipt.objects.filter(pk__in=loads.order_by("-number").values("pk")[:1]).update(undone=True)
    Receipt.objects.create(
        stream_id=job.stream_id,
        number=commit.receipt,
        parent=commit.parent,
        run=run,
        run_number=commit.run,
        user=run.started_by if run else "",
        action=commit.action,
        position=position,
        written=commit.counts.written,
        deleted=commit.counts.deleted,
    )
