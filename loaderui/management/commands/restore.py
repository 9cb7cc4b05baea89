from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from loaderui.backup import restore
from tasks.errors import Refused


class Command(BaseCommand):
    help = "Put a backup into the home. Example: restore loaderui.tar.gz"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="Allow it although the home has definitions.")

    def handle(self, *arguments: Any, file: Path, replace: bool, **options: Any) -> None:
        try:
            restore(file, replace=replace)
        except Refused as error:
            raise CommandError(str(error), returncode=2) from None
        except OSError as error:
            raise CommandError(f"{file} could not be restored: {error.strerror}.") from None
        self.stdout.write(f"Restored {file}.")
