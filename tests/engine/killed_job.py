"""Runs the plan on standard input, and dies without warning at the named step of the receipt protocol."""

import os
import signal
import sys

from engine import commit, load
from engine.events import Committed
from engine.guard import Tally
from engine.plan import Plan
from engine.state import Drawer


def die(*args, **kwargs):
    os.kill(os.getpid(), signal.SIGKILL)


def die_after(owner, name):
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: die(original(*args, **kwargs)))


def die_after_one_batch(self, batches, *args):
    yield next(iter(batches))
    die()


STEPS = {
    "after settling": lambda: die_after(load, "settle"),
    "while staging": lambda: setattr(Tally, "count", die_after_one_batch),
    "before saving the position": lambda: die_after(commit, "check_guards"),
    "just before the commit": lambda: die_after(Drawer, "save_entry"),
    "just after the commit": lambda: None,
}

if __name__ == "__main__":
    STEPS[sys.argv[1]]()
    plan = Plan.model_validate_json(sys.stdin.read())
    sys.exit(load.execute(plan, lambda event: isinstance(event, Committed) and die()).error)
