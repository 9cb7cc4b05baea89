from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from loaderui.backup import back_up, state_is_in_the_home
from tasks.errors import Refused


class Command(BaseCommand):
    help = "Write the home to one archive, while it runs. Example: backup loaderui.tar.gz"
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def handle(self, *arguments: Any, file: Path, **options: Any) -> None:
        try:
            back_up(file)
        except Refused as error:
            raise CommandError(str(error), returncode=2) from None
        except OSError as error:
            raise CommandError(f"{file} could not be written: {error.strerror}.") from None
        self.stdout.write(
            f"Wrote {file}. It gives access to every connection point, so keep it as you would a password."
        )
        if not state_is_in_the_home():
            self.stdout.write("The state store is outside the home, so it is not included. Copy it now.")
