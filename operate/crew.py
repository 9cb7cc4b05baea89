"""The jobs that one process is running, and its dealings with the control database on their behalf."""

import logging
import threading
import time
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

from engine.events import Result
from operate import outcomes, runs
from operate.attempt import LOG_CHARACTERS, STOPPED
from operate.claims import Claim
from operate.models import Run
from operate.turn import turn

logger = logging.getLogger(__name__)

TICK = 0.25
HEARTBEAT = 0.5

type Hire = Callable[[list[Claim]], list[Claim]]


class Crew:
    """`hire` is given the claims that are still running, within a turn, and returns any new ones."""

    def __init__(self, hire: Hire) -> None:
        self.hire = hire
        self.claims: list[Claim] = []
        self.finished = 0
        self._woken = threading.Event()
        self._advanced = time.monotonic()

    def wait(self) -> None:
        self._woken.wait(TICK)
        self._woken.clear()

    def end_all(self, verdict: Result) -> None:
        for claim in self.claims:
            claim.attempt.end(verdict)

    def step(self) -> bool:
        """One transaction records all that has happened and takes the next jobs. False if the database is away."""
        ended = [claim for claim in self.claims if claim.attempt.result]
        running = [claim for claim in self.claims if claim not in ended]
        for claim in self.claims:
            _collect(claim)
        try:
            with turn():
                hired = self._exchange(ended, running)
        except (OperationalError, InterfaceError) as error:
            logger.warning("The control database did not answer: %s", error)
            connection.close()
            time.sleep(1)
            return False
        for claim in self.claims:
            claim.commits.clear()
        self.claims = running + hired
        self.finished += len(ended)
        for claim in hired:
            claim.attempt.start(self._woken.set)
        return True

    def _exchange(self, ended: list[Claim], running: list[Claim]) -> list[Claim]:
        for claim in self.claims:
            for commit in claim.commits:
                outcomes.record_commit(claim.job, commit)
        for claim in ended:
            _finish(claim)
        _keep_alive(running)
        hired = self.hire(running)
        # Totals wait while small jobs succeed in quick succession.
        going_on = {claim.job.run_id for claim in hired}
        smooth = all(claim.attempt.loaded and claim.job.run_id in going_on for claim in ended)
        retried = any(claim.job.attempt > 1 for claim in hired)
        if retried or not smooth or time.monotonic() - self._advanced > 1:
            self._advanced = time.monotonic()
            for run_id in {claim.job.run_id for claim in self.claims + hired}:
                runs.advance(run_id)
            if ended:
                hired += self.hire(running + hired)
        return hired


def _collect(claim: Claim) -> None:
    job, attempt = claim.job, claim.attempt
    if attempt.lines:
        new = "".join(attempt.lines.popleft() for _ in range(len(attempt.lines)))
        job.log = (job.log + new.replace("\0", ""))[-LOG_CHARACTERS:]
    while attempt.commits:
        claim.commits.append(commit := attempt.commits.popleft())
        if commit.job == job.uid:
            claim.own_commit = commit
            # Retries are for one trouble, and a job that follows a log for months meets many.
            job.failures = 0 if job.follows else job.failures


def _finish(claim: Claim) -> None:
    result, commit = claim.attempt.result, claim.own_commit
    assert result
    if commit and not claim.attempt.loaded and not result.position_after:
        # The engine was ended after a commit, so its rows are in the target.
        result = result.model_copy(update={"counts": commit.counts, "position_after": commit.position})
    if claim.job.follows and claim.attempt.progress and not result.details:
        result = result.model_copy(update={"details": claim.attempt.progress.details})
    outcomes.finish(claim.job, result, landed=bool(claim.attempt.loaded), ended=claim.attempt.ended)


def _keep_alive(running: list[Claim]) -> None:
    now = time.monotonic()
    due = [claim for claim in running if now - claim.saved > HEARTBEAT - TICK / 2]
    if not due:
        return
    asked = Run.with_previews.filter(pk__in={claim.job.run_id for claim in due}).exclude(stopped_by="")
    stopping = set(asked.values_list("pk", flat=True))
    for claim in due:
        claim.saved = now
        if not outcomes.beat(claim.job, claim.attempt.progress, claim.attempt.loaded) or claim.job.run_id in stopping:
            claim.attempt.end(STOPPED)
