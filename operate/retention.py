"""Removes old history. It never removes what a position or an undo needs."""

import fcntl
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import batched

from django.conf import settings
from django.db.models import F
from django.utils import timezone
from django_q.conf import Conf
from django_q.models import OrmQ
from django_q.models import Task as QueueResult

from engine.errors import LoadError
from operate.models import UNDOABLE, Alert, JobRun, Receipt, Reject, Run, SkippedFiring, Stream, Worker
from operate.turn import turn
from tasks.models import Task

logger = logging.getLogger(__name__)

DAY = timedelta(days=1)
KEEP_RUNS = 20
KEEP_LOADS = 5
# A job that follows a log commits every few seconds.
MOST_RECEIPTS = 1000
BATCH = 200


def clean_up(now: datetime | None = None) -> None:
    now = now or timezone.now()
    old, stale = now - settings.KEEP_RUNS_DAYS * DAY, now - settings.KEEP_LOGS_DAYS * DAY
    _remove_runs(Run.with_previews.filter(number=None, ended__lt=now - DAY).values_list("pk", flat=True))
    for task in Task.objects.filter(state__last_number__gt=KEEP_RUNS).values("pk", "state__last_number"):
        runs = Run.objects.filter(task=task["pk"], number__lte=task["state__last_number"] - KEEP_RUNS, ended__lt=old)
        _remove_runs(runs.values_list("pk", flat=True))
    for batch in batched(
        Run.objects.filter(ended__lt=stale, trimmed=False).values_list("pk", flat=True), BATCH, strict=False
    ):
        with turn():
            Reject.objects.filter(job__run__in=batch).delete()
            JobRun.objects.filter(run__in=batch).update(log="")
            Run.objects.filter(pk__in=batch).update(trimmed=True)
    SkippedFiring.objects.filter(due__lt=stale).delete()
    Alert.objects.filter(created__lt=stale).delete()
    Worker.objects.filter(last_seen__lt=now - DAY).delete()
    QueueResult.objects.filter(stopped__lt=stale).delete()
    # Messages that a killed worker had taken stay locked, far into the future.
    locked_for = timedelta(seconds=Conf.RETRY)
    OrmQ.objects.filter(lock__gt=now, lock__lt=now + locked_for - DAY).delete()
    for stream in Stream.objects.filter(seen__isnull=False).exclude(pruned=F("seen")):
        _prune(stream, old)


def _remove_runs(ids: Iterable[int]) -> None:
    for batch in batched(list(ids), BATCH, strict=False):
        with turn():
            Run.with_previews.filter(pk__in=batch).delete()


def _prune(stream: Stream, old: datetime) -> None:
    from engine.retention import prune  # An S3 state store loads its client.

    history = Receipt.objects.filter(stream=stream).order_by("-number")
    loads = history.filter(action__in=UNDOABLE, undone=False).values_list("number", flat=True)
    keep = {stream.seen or 0, *loads[:KEEP_LOADS]}
    try:
        with backing_up(shared=True):
            prune(settings.STATE_URL, stream.pk, keep)
    except (LoadError, OSError) as error:
        logger.warning("The state of %s was not pruned: %s", stream, error)
        return
    recent = history.filter(created__gte=old).values("pk")[:MOST_RECEIPTS]
    history.filter(number__lt=stream.seen or 0).exclude(number__in=keep).exclude(pk__in=recent).delete()
    Stream.objects.filter(pk=stream.pk).update(pruned=stream.seen)


@contextmanager
def backing_up(*, shared: bool = False) -> Iterator[None]:
    """A backup holds this alone, so that no state file that it needs is pruned while it is taken."""
    with (settings.HOME / "backup.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
