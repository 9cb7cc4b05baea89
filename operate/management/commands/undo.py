from argparse import ArgumentParser

from operate.management.running import RunningCommand


class Command(RunningCommand):
    help = "Take back a task's latest load: its rows and its position. Example: undo shop-to-lake"
    action = "undo"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        self.add_flag(parser, "preview")
