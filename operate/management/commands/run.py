from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from operate.management.running import RunningCommand


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time such as 2027-01-31T08:00:00+01:00") from None


def _end(text: str) -> datetime:
    """A day alone means all of that day."""
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), time.max)
    return _time(text)


class Command(RunningCommand):
    help = "Run a task in the foreground. No server is needed. Example: run shop-to-lake --only orders"

    def add_arguments(self, parser: ArgumentParser) -> None:
        super().add_arguments(parser)
        add = parser.add_argument
        self.add_flag(parser, "without_keys", "with_keys", "unprocessed", "failed", "clear_incremental")
        add("--earlier-rows", choices=["keep", "remove"], help="What a reset does to rows that were appended.")
        self.add_flag(parser, "carry_on", "approve", "preview")
        add("--reprocess-from", type=_time, metavar="TIME", help="Reprocess the files modified from this time on.")
        add("--reprocess-to", type=_end, metavar="TIME", help="And up to this time, inclusive.")
        add("--into", metavar="TABLE", help="Reprocess into this table, and leave the stream alone.")
        add("--zone", help="The zone of times that have no offset, such as Europe/Berlin. The default is UTC.")
        add("--skip-file", action="append", default=[], metavar="PATH", help="Never load this version of a file.")
        add("--load-file", action="append", default=[], metavar="PATH", help="Load a file that is held or skipped.")
        add("--last-process-id", type=int, metavar="0", help="0 reloads everything that is compared.")
        add("--source-file", metavar="PATH", help="The file to compare, within the connection point.")
        add("--sort", action=BooleanOptionalAction, help="Deliver differences in key order, or in file order.")
        add("--restart", choices=["resume", "beginning"], help="Restart change capture.")
        add("--param", type=_pair, action="append", default=[], metavar="NAME=VALUE", help="A value for this run.")
        moves = "Move one document's position instead of loading."
        add("--set-position", type=_pair, action="append", default=[], metavar="KEY=VALUE", help=moves)

    def choices(self, options: dict[str, Any]) -> dict[str, Any]:
        return super().choices(options) | {
            "action": "edit" if options["set_position"] else "load",
            "new_values": dict(options["set_position"]),
            "params": dict(options["param"]),
            "file_decisions": {path: verb for verb in ("skip", "load") for path in options[f"{verb}_file"]},
        }
