"""What `run`, `undo` and `verify` share: start a task here, show its progress, and report."""

import json
import signal
import sys
from argparse import ArgumentParser
from contextlib import closing
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from operate import delivery
from operate.foreground import Foreground
from operate.management.report import Bar, account
from operate.models import Run, Status
from operate.request import CannotStart, Request
from operate.summary import summary
from tasks.models import Task

COULD_NOT_START = 2


def task_named(name: str) -> Task:
    task = Task.objects.filter(name=name).first()
    if task is None:
        raise CommandError(f"There is no task {name}.", returncode=COULD_NOT_START)
    return task


class RunningCommand(BaseCommand):
    """Options that are named like a field of `Request` go into it."""

    requires_system_checks = []
    suppressed_base_arguments = {
        *("--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color")
    }
    action = "load"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("task")
        parser.add_argument("--json", action="store_true", help="Print the outcome as one JSON object.")
        parser.add_argument("--only", nargs="+", action="extend", metavar="NAME", help="Only these documents or jobs.")

    def add_flag(self, parser: ArgumentParser, *fields: str) -> None:
        for field in fields:
            meaning = Request.model_fields[field].description
            parser.add_argument(f"--{field.replace('_', '-')}", action="store_true", help=meaning)

    def choices(self, options: dict[str, Any]) -> dict[str, Any]:
        given = {name: options[name] for name in Request.model_fields if options.get(name) is not None}
        return {"action": self.action} | given

    def exit_status(self, run: Run) -> int:
        if run.status == Status.COMPLETED:
            return 3 if run.warnings else 0
        return 4 if run.status == Status.STOPPED else 1

    def handle(self, *arguments: Any, **options: Any) -> None:
        try:
            foreground = Foreground(task_named(options["task"]), Request.of(**self.choices(options)))
        except CannotStart as error:
            raise CommandError(str(error), returncode=COULD_NOT_START) from None
        signals = (signal.SIGINT, signal.SIGTERM)
        earlier = [signal.signal(each, lambda *_: setattr(foreground, "interrupted", True)) for each in signals]
        try:
            with closing(Bar(sys.stderr)) as bar:
                run = foreground.finish(bar.show)
        finally:
            for each, handler in zip(signals, earlier, strict=True):
                signal.signal(each, handler)
        outcome = summary(run)
        self.stdout.write(json.dumps(outcome) if options["json"] else account(outcome))
        self.stdout.flush()
        delivery.deliver_due()
        if status := self.exit_status(run):
            raise SystemExit(status)
