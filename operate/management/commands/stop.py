import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from operate import recovery
from operate.management.running import task_named
from operate.models import Run
from operate.stop import stop


class Command(BaseCommand):
    help = "Stop a task's active run, and wait for it to end. Example: stop shop-to-lake"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("task")

    def handle(self, *arguments: Any, task: str, **options: Any) -> None:
        run = Run.objects.filter(task=task_named(task), ended=None).first()
        if run is None:
            self.stdout.write(f"{task} is not running.")
            return
        stop(run, None)
        while not run.ended:
            time.sleep(0.1)
            recovery.recover()
            run.refresh_from_db()
        self.stdout.write(f"{task}, run {run.number}: {run.status}.")
