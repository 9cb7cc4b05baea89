"""What an address names, with all that its page's heading shows."""

from django.shortcuts import get_object_or_404

from operate.models import JobRun, Run
from tasks.models import Task


def task_named(name: str) -> Task:
    return get_object_or_404(Task.objects.select_related("state__last_run", "source", "target", "mapping"), name=name)


def run_with_id(pk: int) -> Run:
    return get_object_or_404(Run.with_previews.select_related("task"), pk=pk)


def job_with_id(pk: int) -> JobRun:
    return get_object_or_404(JobRun.objects.select_related("run__task"), pk=pk)
