from typing import Any

from django.conf import settings
from django.core.management.base import BaseCommand

from engine.words import plural
from operate.management.serving import open_station


class Command(BaseCommand):
    help = "Run workers and schedules without the web server, on a further machine."
    requires_system_checks = []

    def handle(self, *arguments: Any, **options: Any) -> None:
        with open_station() as station:
            self.stdout.write(f"Waiting for jobs with {plural(settings.WORKERS, 'worker')}. Ctrl-C stops.")
            self.stdout.flush()
            station.closing.wait()
