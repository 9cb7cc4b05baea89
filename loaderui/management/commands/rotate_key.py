import os
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from loaderui.keys import rotate_key
from tasks.errors import Refused


class Command(BaseCommand):
    help = "Encrypt every stored secret with a new secret key. Everybody signs in again."
    requires_system_checks = []

    def handle(self, *arguments: Any, **options: Any) -> None:
        try:
            count = rotate_key()
        except Refused as error:
            raise CommandError(str(error), returncode=2) from None
        if os.environ.get("LOADERUI_SECRET_KEY"):
            self.stdout.write(
                f"Secrets now under the first key of LOADERUI_SECRET_KEY: {count}. Remove the other keys."
            )
        else:
            self.stdout.write(f"The secret key is new. Secrets encrypted with it: {count}.")
