from argparse import ArgumentParser
from pathlib import Path
from textwrap import indent
from typing import Any

from django.core.management import BaseCommand, CommandError

from tasks.apply import apply, read_file
from tasks.errors import Refused


class Command(BaseCommand):
    help = "Create or update what a definition file names, all or nothing. Example: loaderui apply shop.yaml --dry-run"
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="a definition file in YAML")
        parser.add_argument("--dry-run", action="store_true", help="print the difference, and change nothing")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            changes = apply(read_file(options["file"]), None, dry_run=options["dry_run"])
        except Refused as error:
            raise CommandError(f"{error}\nNothing was changed.", returncode=2) from None
        for change in changes:
            self.stdout.write(f"{change.action.capitalize()} {change.kind} {change.name}")
            self.stdout.write(indent(change.difference, "  "))
        if not changes:
            self.stdout.write("No changes.")
        elif options["dry_run"]:
            self.stdout.write("This was a dry run: nothing was changed.")
