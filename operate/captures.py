"""Change capture leaves a slot and a publication in its source. They go when the task no longer needs them."""

import logging
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from engine.errors import LoadError
from engine.plan import Endpoint
from operate import alerts, streams
from operate.models import Capture, Run
from operate.turn import turn
from tasks.compile import CompiledJob
from tasks.errors import Refused
from tasks.models import ConnectionPoint, Task
from tasks.secrets import decrypt, encrypt

logger = logging.getLogger(__name__)

RETRY = timedelta(minutes=1)


def remember(task: Task, jobs: Sequence[CompiledJob]) -> None:
    """Note what these change-capture jobs may create, before they do."""
    for endpoint in {_url(job.work.source.endpoint): job.work.source.endpoint for job in jobs}.values():
        capture = task.captures.filter(url=_url(endpoint)).first() or Capture(task=task, url=_url(endpoint))
        capture.task_uid, capture.task_name, capture.endpoint = task.uid, task.name, encrypt(endpoint.model_dump_json())
        capture.tables = sorted({*capture.tables, *_tables(jobs, capture.url)})
        capture.save()


def release_due() -> None:
    """A source that cannot be reached is tried again later, and the Workers page says so meanwhile."""
    for capture in Capture.objects.filter(due__lte=timezone.now()).select_related("task"):
        if capture.task and Run.with_previews.filter(task=capture.task, ended=None).exists():
            continue
        later = timezone.now() + RETRY
        if not Capture.objects.filter(pk=capture.pk, due=capture.due).update(due=later):
            continue
        this = Capture.objects.filter(pk=capture.pk, due=later)
        try:
            kept = _release(capture)
        except (LoadError, Refused) as error:
            logger.warning("The replication slot of %s is still in its source: %s", capture.task_name, error)
            this.update(error=str(error))
            continue
        if kept:
            this.update(tables=kept, due=None, error="")
        else:
            this.delete()


def watch_logs() -> None:
    """A slot retains most while its task does not run, and then no job is there to say so."""
    for capture in Capture.objects.select_related("task"):
        if capture.task is None:
            continue
        from engine.tracking.cdc import excess_wal  # This loads Arrow.

        try:
            excess = excess_wal(_endpoint(capture), capture.task_uid)
        except (LoadError, Refused) as error:
            logger.info("The replication slot of %s could not be measured: %s", capture.task, error)
            continue
        with turn():
            alerts.retained_log(capture.task, capture.url, excess)


def _endpoint(capture: Capture) -> Endpoint:
    """With today's password, if the connection point still leads there."""
    then = Endpoint.model_validate_json(decrypt(capture.endpoint))
    point = ConnectionPoint.objects.filter(name=then.name).first()
    return point.endpoint() if point and point.url == capture.url else then


def _release(capture: Capture) -> list[str]:
    kept = _tables(streams.defined_jobs(capture.task), capture.url) if capture.task else []
    if set(capture.tables) - set(kept):
        from engine.tracking.cdc import release  # This loads Arrow.

        release(_endpoint(capture), capture.task_uid, kept, settings.STATE_URL)
    return kept


def _url(endpoint: Endpoint) -> str:
    return str(endpoint.settings["url"])


def _tables(jobs: Sequence[CompiledJob], url: str) -> list[str]:
    sources = (job.work.source for job in jobs if job.work.source.document.load == "cdc")
    return sorted({each.document.table or "" for each in sources if _url(each.endpoint) == url})
