from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from tasks.errors import Refused
from tasks.export import export


class Command(BaseCommand):
    help = "Print definitions as a file that apply reads, without secrets. Example: loaderui export shop-to-lake"
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("tasks", nargs="*", metavar="TASK", help="only these, with connection points by name")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            self.stdout.write(export(options["tasks"]))
        except Refused as error:
            raise CommandError(str(error), returncode=2) from None
