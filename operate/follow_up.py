"""The starts that follow from an earlier run: a rerun, a repair, the real thing after a preview, and an answer."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Exists, OuterRef, QuerySet

from operate.models import SUCCEEDED, Action, JobRun, Run, Status
from operate.request import CannotStart, Request

_CHOICES = ("only", "without_keys", "with_keys", "unprocessed", "failed")
_RESETS = ("clear_incremental", "earlier_rows", "last_process_id", "restart")


def standing(run: Run) -> QuerySet[JobRun]:
    """Its jobs that no later run has tried again. An answer to any other would be about data that has moved on."""
    later = JobRun.objects.filter(stream=OuterRef("stream"), pk__gt=OuterRef("pk"), run__number__isnull=False)
    return run.jobs.filter(~Exists(later.exclude(run__action=Action.VERIFY)))


def unfinished(run: Run) -> QuerySet[JobRun]:
    if run.preview or run.action != Action.LOAD or run.status not in (Status.FAILED, Status.STOPPED):
        return run.jobs.none()
    return standing(run).exclude(status__in=SUCCEEDED)


def differing(run: Run) -> QuerySet[JobRun]:
    if run.preview or run.action != Action.VERIFY or run.is_active:
        return run.jobs.none()
    return run.jobs.filter(status=Status.WARNING)


def restartable(run: Run) -> QuerySet[JobRun]:
    if run.preview or run.action != Action.LOAD:
        return run.jobs.none()
    return run.jobs.filter(stream__load="cdc", status__in=(Status.STOPPED, Status.FAILED))


def rerun(run: Run) -> Request:
    """Its failed, stopped and skipped jobs, with the options that they had. An approval is not carried over."""
    jobs = list(unfinished(run).select_related("stream").defer("plan", "log"))
    if not jobs:
        raise CannotStart("Nothing of this run is left to do: later runs have taken up its jobs.")
    options = _again(run, jobs)
    options.pop("approve", None)
    # Other options would make a new load of a job whose rows have landed.
    landed = any(job.landed for job in jobs) and "reprocess_from" not in options
    if all(job.stream for job in jobs) and (landed or options.keys() <= {"only", "params", "zone"}):
        return Request.of(failed=True, params=options.get("params", {}))
    return Request.of(**options)


def repair(run: Run) -> Request:
    names = [job.stream.name for job in differing(run).select_related("stream").defer("plan", "log") if job.stream]
    if not names:
        raise CannotStart("This run found no difference to repair.")
    return Request.of(action="repair", only=names)


def confirmed(preview: Run) -> Request:
    if not preview.preview:
        raise CannotStart("This run is not a preview.")
    if preview.action != Action.LOAD and Run.objects.filter(task=preview.task_id, pk__gt=preview.pk).exists():
        raise CannotStart("The task has run since this preview, so the effect may be another now. Preview it again.")
    return Request.of(**preview.request | {"preview": False})


def is_asking(job: JobRun) -> bool:
    asked = job.question and job.status == Status.FAILED and not job.run.preview
    return bool(asked) and standing(job.run).filter(pk=job.pk).exists()


def answered(job: JobRun, **answer: Any) -> Request:
    """That job again, as it was asked for, with the answer."""
    if not is_asking(job):
        raise CannotStart("This question is no longer open: a later run has taken up the job.")
    options = _again(job.run, [job])
    if answer.get("clear_incremental") or answer.get("restart"):
        options = {"only": options["only"], "params": options.get("params", {})}
    return Request.of(**options | answer)


def restarted(job: JobRun, restart: str, *, whole_run: bool) -> Request:
    jobs = restartable(job.run) if whole_run else restartable(job.run).filter(pk=job.pk)
    if not (names := list(jobs.values_list("stream__name", flat=True))):
        raise CannotStart("Only a stopped or failed change-capture job can be restarted.")
    return Request.of(only=names, restart=restart)


def _again(run: Run, jobs: Sequence[JobRun]) -> dict[str, Any]:
    names = [job.stream.name for job in jobs if job.stream]
    if len(names) < len(jobs):
        return dict(run.request)
    # A reset that has been committed must not be made twice.
    committed = set(run.receipts.values_list("stream", flat=True))
    dropped = (*_CHOICES, *_RESETS) if any(job.stream_id in committed for job in jobs) else _CHOICES
    return {name: value for name, value in run.request.items() if name not in dropped} | {"only": names}
