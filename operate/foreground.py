"""Running a task in this process, with no server."""

import os
import time
from collections.abc import Callable

from django.conf import settings
from django.utils import timezone

from operate import claims, recovery
from operate.attempt import STOPPED
from operate.claims import Claim
from operate.crew import TICK, Crew
from operate.models import JobRun, Run
from operate.presence import Presence, sweep
from operate.request import Request
from operate.start import start
from operate.stop import stop
from tasks.models import Task

ALL = 10_000
# Reading many waiting jobs at once costs little more than reading one.
READ_AHEAD = 30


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
        self._began = self._looked = time.monotonic()
        self._next: list[JobRun] = []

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
        taken = []
        if not (running and self._next) or time.monotonic() - self._looked > TICK:
            self._look(idle=not running)
            if self.run.ended or self.run.stopped_by:
                return []
            taken = claims.take(self.run, claims.ready(self.run.pk, ALL, follows=True), self._presence)
        room = max(0, self._width() - sum(not claim.job.follows for claim in running))
        if self.interrupted or not room:
            return taken
        jobs = self._next or claims.ready(self.run.pk, room + READ_AHEAD, follows=False)
        # Whether a connection point has room for a job is true only within this turn.
        self._next = [] if any(job.points for job in jobs) else jobs[room:]
        return taken + claims.take(self.run, jobs[:room], self._presence)

    def _look(self, *, idle: bool) -> None:
        self._looked = time.monotonic()
        this = Run.with_previews.filter(pk=self.run.pk)
        self.run = this.get()
        if self.run.heartbeat and (timezone.now() - self.run.heartbeat).total_seconds() > 1:
            this.update(heartbeat=timezone.now())
            if idle:
                # A dead process's job may be what fills a connection point.
                recovery.recover()

    def _width(self) -> int:
        """Each engine costs its start-up, which many small jobs would not repay beyond one for each core."""
        workers: int = settings.WORKERS
        few = self.run.jobs_total <= 2 * workers
        slow = time.monotonic() - self._began > 1.5 + 0.1 * self.crew.finished
        return workers if few or slow else min(workers, max(2, os.process_cpu_count() or 1))
