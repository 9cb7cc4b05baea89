"""What `serve` and `worker` keep going on one machine: the django-q2 cluster, and the loops beside it."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import timedelta

from django.conf import settings
from django.db import DatabaseError, InterfaceError, close_old_connections, connection
from django.utils import timezone
from django_q.brokers import get_broker

from operate import captures, claims, delivery, dispatch, recovery, retention, scheduler, streams
from operate.claims import Claim
from operate.crew import Crew
from operate.models import JobRun, Run, Worker
from operate.outcomes import HANDED_BACK
from operate.presence import Presence, has_died, sweep
from operate.processes import Tethered, close_engines, own_environment, python
from operate.turn import turn

logger = logging.getLogger(__name__)

# A cluster with a free worker that answers no message for this long is hung.
HUNG_SECONDS = 20
# By then a message is lost, or held by another machine whose workers are all busy.
RESEND_AFTER = timedelta(seconds=3)
SHUTDOWN_SECONDS = 10
MOST_FOLLOWERS = 1000


@dataclass
class Cluster:
    name: str
    family: Tethered
    waiting_since: float = field(default_factory=time.monotonic)

    def busy(self) -> int:
        return JobRun.objects.filter(heartbeat__isnull=False, worker__startswith=f"{self.name}.").count()


class Station:
    def __init__(self) -> None:
        self.closing = threading.Event()
        self._presence = Presence()
        self._started = timezone.now()
        self._clusters_made = 0
        self._cluster = self._new_cluster()
        self._retired: list[Cluster] = []
        self._shown_alive = 0.0
        self._followers = Crew(self._hire_followers)
        self._repeat(0.25, lambda: scheduler.fire_due(timezone.now()))
        self._repeat(1, delivery.deliver_due)
        self._repeat(5, self._errands)
        self._repeat(5, captures.release_due)
        self._repeat(300, captures.watch_logs)
        self._repeat(3600, retention.clean_up)
        self._supervising = self._repeat(0.5, self._keep_work_moving)
        self._following = threading.Thread(target=self._follow, daemon=True)
        self._following.start()

    def close(self) -> None:
        """Running jobs end with nothing half written, and wait for the next worker."""
        self.closing.set()
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        self._supervising.join(2)
        clusters = [self._cluster, *self._retired]
        for cluster in clusters:
            cluster.family.process.terminate()
        self._following.join(deadline - time.monotonic())
        for cluster in clusters:
            cluster.family.wait(max(0, deadline - time.monotonic()))
            cluster.family.kill()
        _guarded(lambda: Worker.objects.filter(pk=self._presence.name).delete())
        _guarded(recovery.recover)
        self._presence.close()
        sweep()

    def _repeat(self, seconds: float, duty: Callable[[], object]) -> threading.Thread:
        """Each duty has a thread, so that one which waits for a server holds up no other."""

        def loop() -> None:
            # Slow chores wait a little, so that they are not part of starting up.
            pause = min(seconds, 60) if seconds > 1 else 0
            while not self.closing.wait(pause):
                pause = seconds if _guarded(duty) else max(seconds, 2)

        thread = threading.Thread(target=loop, daemon=True)
        thread.start()
        return thread

    def _new_cluster(self) -> Cluster:
        self._clusters_made += 1
        name = f"{self._presence.name}.{self._clusters_made}"
        return Cluster(name, Tethered(python("operate.cluster", self._presence.name, name), env=own_environment()))

    def _keep_work_moving(self) -> None:
        if time.monotonic() - self._shown_alive > 5:
            self._shown_alive = time.monotonic()
            alive = {"host": socket.gethostname(), "slots": settings.WORKERS, "started": self._started}
            Worker.objects.update_or_create(pk=self._presence.name, defaults=alive | {"last_seen": timezone.now()})
        recovery.recover()
        has_room = self._cluster.busy() < settings.WORKERS
        self._wake_waiting_runs(has_room)
        self._supervise(has_room)

    def _wake_waiting_runs(self, has_room: bool) -> None:
        starved = has_room and not get_broker().queue_size()
        long_ago = timezone.now() - RESEND_AFTER
        for run in Run.with_previews.filter(ended=None, foreground=""):
            if (starved and run.queued < long_ago) if run.queued else claims.ready(run.pk, 1, follows=False):
                with turn():
                    if Run.with_previews.filter(pk=run.pk, ended=None, queued=run.queued).exists():
                        dispatch.wake(run, again=True)

    def _supervise(self, has_room: bool) -> None:
        cluster, now = self._cluster, time.monotonic()
        if not (has_room and Run.with_previews.filter(ended=None, queued__isnull=False).exists()):
            cluster.waiting_since = now
        if not cluster.family.is_running:
            logger.error("The cluster of workers ended. Starting another.")
            cluster.family.kill()
            self._cluster = self._new_cluster()
        elif now - cluster.waiting_since > HUNG_SECONDS:
            answered = Worker.objects.get(pk=self._presence.name).answered
            if (timezone.now() - answered).total_seconds() > HUNG_SECONDS:
                logger.error("The cluster of workers takes no messages. Starting another.")
                self._retired.append(cluster)
                self._cluster = self._new_cluster()
        # A hung cluster's busy workers are sound, so it stays until they have finished.
        for old in [each for each in self._retired if not each.busy()]:
            old.family.kill()
            self._retired.remove(old)

    def _errands(self) -> None:
        scheduler.notice_overdue(timezone.now())
        streams.match_changed()
        Worker.objects.filter(pk__in=[each.name for each in Worker.objects.all() if has_died(each.name)]).delete()
        sweep()

    def _follow(self) -> None:
        """Jobs that never end run here, where they keep no other job from the cluster's workers."""
        crew = self._followers
        while crew.claims or not self.closing.is_set():
            if self.closing.is_set():
                crew.end_all(HANDED_BACK)
            if not _guarded(lambda: (crew.claims or _runs_with_followers()) and crew.step()):
                time.sleep(1)
            close_engines()
            crew.wait()

    def _hire_followers(self, running: list[Claim]) -> list[Claim]:
        return [
            claim
            for run in ([] if self.closing.is_set() else _runs_with_followers())
            for claim in claims.take(run, claims.ready(run.pk, MOST_FOLLOWERS, follows=True), self._presence)
        ]


def _runs_with_followers() -> list[Run]:
    due = JobRun.objects.filter(due__isnull=False, due__lte=timezone.now(), follows=True)
    return list(Run.objects.filter(pk__in=due.values("run"), foreground="", stopped_by=""))


def _guarded(duty: Callable[[], object]) -> bool:
    try:
        # A connection that has lain idle for an hour may have been closed by its server.
        if connection.vendor == "postgresql":
            close_old_connections()
        duty()
    except (DatabaseError, InterfaceError) as error:
        logger.warning("The control database did not answer: %s", error)
    except Exception:
        logger.exception("A background duty failed, and will be tried again")
    else:
        return True
    connection.close()
    return False
