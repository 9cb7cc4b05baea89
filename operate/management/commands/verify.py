from argparse import ArgumentParser
from typing import Any

from operate.management.running import RunningCommand
from operate.models import Action, Run, Status


class Command(RunningCommand):
    help = "Compare a task's targets with their sources. Exits with 0 if they are equal. Example: verify shop-to-lake"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        parser.add_argument("--repair", action="store_true", help="Correct the rows that differ.")
        self.add_flag(parser, "approve")

    def choices(self, options: dict[str, Any]) -> dict[str, Any]:
        return super().choices(options) | {"action": "repair" if options["repair"] else "verify"}

    def exit_status(self, run: Run) -> int:
        if run.status != Status.COMPLETED:
            return super().exit_status(run)
        found = (details.get("verify", {}) for details in run.jobs.values_list("details", flat=True))
        differs = any(each.get(kind) for each in found for kind in ("missing", "extra", "different"))
        return int(differs and run.action == Action.VERIFY)
