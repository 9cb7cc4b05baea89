"""Which tasks are failing. A job that failed stays so until it loads, whatever else the task has run since."""

from django.db.models import OuterRef, Q, Subquery

from operate.models import SUCCEEDED, JobRun, Status, Stream, TaskState
from tasks.models import Job


def failed_runs(task_id: int | None = None) -> dict[int, int]:
    """For each failing task, or only for this one, the id of the latest run whose failure still stands."""
    among = Q() if task_id is None else Q(task=task_id)
    loads = JobRun.objects.filter(stream=OuterRef("pk"), plan__ordinary=True, status__in=(Status.FAILED, *SUCCEEDED))
    last = loads.order_by("-pk")[:1]
    streams = (
        Stream.objects.filter(among, ~Q(writes=""), unfinished=True)
        .alias(outcome=Subquery(last.values("status")))
        .filter(outcome=Status.FAILED)
    )
    jobs = Job.objects.filter(task__in=streams.values("task"), key__in=streams.values("key")).select_related("group")
    disabled = {(job.task_id, job.key) for job in jobs if not (job.group.enabled and job.spec.get("enabled", True))}
    failed = streams.values_list("task", "key", Subquery(last.values("run")))
    standing = [(task, run) for task, key, run in failed if (task, key) not in disabled]
    states = TaskState.objects.filter(among, last_status=Status.FAILED, last_run__isnull=False)
    return dict(sorted([*standing, *states.values_list("task", "last_run")]))
