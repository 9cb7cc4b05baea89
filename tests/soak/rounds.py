"""A round injects faults while the sources change. Then every task runs once more, and every row is compared."""

import random
import re
import time
from collections import Counter

from tests.soak.control import now
from tests.soak.faults import DECK, Faults
from tests.soak.site import FOLLOWER
from tests.soak.sources import FILES, FOLLOWED, TABLES
from tests.soak.targets import counted, difference
from tests.support.programs import wait_for

STUCK_SECONDS = 60
RETRIES = 3


class Soak:
    def __init__(self, site, seed):
        self.site, self.control = site, site.control
        self.faults = Faults(site, random.Random(seed))
        self._order = random.Random(seed)
        self.injected, self.failures, self.surprises = Counter(), Counter(), Counter()
        self.rows_compared = 0

    def deal(self, count):
        """The kinds of fault, in the order that the seed decides."""
        deck = [kind for kind, times in DECK.items() if self.faults.is_possible(kind) for _ in range(times)]
        dealt = []
        while len(dealt) < count:
            dealt += self._order.sample(deck, len(deck))
        return dealt[:count]

    def play(self, kinds, log=lambda kind: None):
        """One round. Raises AssertionError if it does harm."""
        began, kinds = now(), list(kinds)
        with self.control.timing_standstills():
            with self.site.sources.changing():
                while kinds:
                    kind = next((kind for kind in kinds if not self.faults.must_wait(kind)), None)
                    if kind is None:
                        self.faults.wait_for_pause()
                        continue
                    self.faults.inject(kind)
                    kinds.remove(kind)
                    self.injected[kind] += 1
                    log(kind)
                self.faults.wait_for_pause()
            self._wait_for_runs()
            self._note_failures(began)
            self._run_every_task()
        seconds, run = self.control.longest_standstill, self.control.stillest_run
        assert seconds < STUCK_SECONDS, f"The run with the id {run} stood still for {seconds:.0f} s"
        self._compare()

    def _wait_for_runs(self):
        wait_for(lambda: not self.control.active_tasks() - {FOLLOWER}, 3 * STUCK_SECONDS, "the runs to end")

    def _note_failures(self, since):
        """Faults may use up a job's retries. Any other failure took a passing trouble for a lasting one."""
        for task, job, attempts, error in self.control.unsuccessful(since):
            retried = attempts > RETRIES or re.search("disk is full|No space left", error)
            (self.failures if retried else self.surprises)[f"{task}/{job}: {error}"] += 1

    def _run_every_task(self):
        """With no fault and no option, each must succeed."""
        began = now()
        for task in sorted(self.site.tasks):
            wait_for(lambda task=task: self.site.start(task), what=f"{task} to start")
        if FOLLOWER not in self.control.active_tasks():
            assert self.site.start(FOLLOWER)
        self._wait_for_runs()
        failed = [job for job in self.control.unsuccessful(began) if job[0] != FOLLOWER]
        assert not failed, f"Jobs failed after the faults had ended: {failed}"

    def _compare(self):
        sources, targets = self.site.sources, self.site.targets
        for document in TABLES | FILES:
            expected = counted(sources.rows(document))
            for name, target in targets.items():
                wrong = difference(expected, counted(target.rows(document)))
                assert not wrong, f"{document} in {name}: {wrong}"
                self.rows_compared += expected.total()
        for document in FOLLOWED:
            expected, deadline = counted(sources.rows(document)), time.monotonic() + STUCK_SECONDS
            while wrong := difference(expected, counted(targets["lake"].rows(document))):
                assert time.monotonic() < deadline, f"{document} in lake, after following for a minute: {wrong}"
                if FOLLOWER not in self.control.active_tasks():
                    self.site.start(FOLLOWER)
                time.sleep(0.5)
            self.rows_compared += expected.total()
