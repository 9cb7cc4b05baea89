"""What a django-q2 worker does with a message."""

import ctypes
import os
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.sharedctypes import RawValue

from django.utils import timezone

from operate import claims, dispatch
from operate.claims import Claim
from operate.crew import Crew
from operate.models import Run, Worker
from operate.outcomes import HANDED_BACK
from operate.presence import Presence, new_name


@dataclass
class Membership:
    """A cluster fills this in before it forks its workers. `closing` is shared among them."""

    worker: str
    cluster: str
    closing: ctypes.c_bool


membership = Membership("", new_name(), RawValue(ctypes.c_bool, False))


@cache
def presence() -> Presence:
    return Presence(f"{membership.cluster}.{os.getpid()}")


def work(run_id: int) -> None:
    """Take the run's jobs one after another, until it has none ready or another run is waiting."""
    crew = Crew(partial(_answer, run_id))
    while not (crew.step() or membership.closing.value):
        crew.wait()
    crew.hire = partial(_continue, run_id)
    try:
        while crew.claims:
            crew.wait()
            if membership.closing.value:
                crew.end_all(HANDED_BACK)
            crew.step()
    finally:
        crew.end_all(HANDED_BACK)


def _answer(run_id: int, running: list[Claim]) -> list[Claim]:
    Worker.objects.filter(pk=membership.worker).update(answered=timezone.now())
    Run.with_previews.filter(pk=run_id).update(queued=None)
    return _take(run_id, give_way=False)


def _continue(run_id: int, running: list[Claim]) -> list[Claim]:
    return [] if running else _take(run_id, give_way=True)


def _take(run_id: int, *, give_way: bool) -> list[Claim]:
    active = Run.with_previews.filter(ended=None)
    run = active.filter(pk=run_id, stopped_by="").first()
    if run is None or not (jobs := claims.ready(run_id, 2, follows=False)):
        return []
    others_wait = give_way and active.filter(queued__isnull=False).exclude(pk=run_id).exists()
    taken = [] if others_wait or membership.closing.value else claims.take(run, jobs[:1], presence())
    if len(jobs) > len(taken):
        dispatch.wake(run)
    return taken
