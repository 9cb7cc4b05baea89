"""Running a task in this process, with no server."""

import os
import time
from collections.abc import Callable

from django.conf import settings
from django.utils import timezone

from operate import claims, recovery
from operate.attempt import STOPPED
from operate.claims import Claim
from operate.crew import Crew
from operate.models import Run
from operate.presence import Presence, sweep
from operate.request import Request
from operate.start import start
from operate.stop import stop
from tasks.models import Task

ALL = 10_000


class Foreground:
    """Starts the task when it is made, which raises `CannotStart`."""

    def __init__(self, task: Task, request: Request) -> None:
        sweep()
        self._presence = Presence()
        try:
            self.run = start(task, request, None, foreground=self._presence.name)
        except BaseException:
            self._presence.close()
            raise
        self.crew = Crew(self._hire)
        self.interrupted = False
        self._began = self._shown_alive = time.monotonic()

    def finish(self, show: Callable[[Foreground], None]) -> Run:
        while True:
            if self.interrupted and not self.run.stopped_by:
                self.crew.end_all(STOPPED)
                stop(self.run, None)
            self.crew.step()
            show(self)
            if self.run.ended and not self.crew.claims:
                self._presence.close()
                return self.run
            self.crew.wait()

    def _hire(self, running: list[Claim]) -> list[Claim]:
        this = Run.with_previews.filter(pk=self.run.pk)
        self.run = this.get()
        if time.monotonic() - self._shown_alive > 1:
            self._shown_alive = time.monotonic()
            this.filter(ended=None).update(heartbeat=timezone.now())
            if not running:
                # A dead process's job may be what fills a connection point.
                recovery.recover()
        if self.run.ended or self.run.stopped_by or self.interrupted:
            return []
        room = self._width() - sum(not claim.job.follows for claim in running)
        jobs = claims.ready(self.run.pk, room, follows=False) if room > 0 else []
        if len(jobs) < room or room <= 0 or not running:
            jobs += claims.ready(self.run.pk, ALL, follows=True)
        return claims.take(self.run, jobs, self._presence)

    def _width(self) -> int:
        """Each engine costs its start-up, which many small jobs would not repay beyond one for each core."""
        workers: int = settings.WORKERS
        few = self.run.jobs_total <= 2 * workers
        slow = time.monotonic() - self._began > 1.5 + 0.1 * self.crew.finished
        return workers if few or slow else min(workers, max(2, os.process_cpu_count() or 1))
