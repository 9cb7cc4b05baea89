"""What a table's log says of a stream's commits, and of what others did since."""

import json
from collections.abc import Iterator
from typing import Any

from deltalake import DeltaTable

from engine.connectors.lake.place import LOG, Place, explained
from engine.errors import LoadError

FORMAT = 1

_LABEL = "loaderui"
_HARMLESS = ("OPTIMIZE", "VACUUM", "ADD COLUMN", "ADD FEATURE", "SET TBLPROPERTIES")


def application(stream: str) -> str:
    return f"loaderui:{stream}"


def receipt_of(table: DeltaTable, stream: str) -> int | None:
    return table.transaction_version(application(stream))


def label(stream: str | None, receipt: int | None, displaced: bool) -> dict[str, Any]:
    """For the commit's information. A commit of no stream changes no row."""
    return {_LABEL: json.dumps({"format": FORMAT, "stream": stream, "receipt": receipt, "displaced": displaced})}


def was_restored(table: DeltaTable, place: Place, receipt: int) -> bool:
    """A restore keeps the newest receipts, so only the log shows it."""
    return any(info.get("operation") == "RESTORE" for _, info, _ in _back_to(table, place, receipt))


def version_before(table: DeltaTable, place: Place, stream: str, receipt: int, *, marked: bool) -> int:
    """The version to take the stream's rows from in order to undo that commit exactly."""
    for version, info, own in _back_to(table, place, receipt):
        if own.get("displaced"):
            raise LoadError("This stream and another have replaced each other's rows, so an undo could not be exact.")
        if own.get("receipt") == receipt:
            return version - 1
        harmless = (
            (marked or own["stream"] in (stream, None)) if own else info.get("operation", "").startswith(_HARMLESS)
        )
        if not harmless:
            raise LoadError("Someone else has written to the table since that load, so an undo could not be exact.")
    raise LoadError("The table's history no longer reaches back to that load, so it cannot be undone.")


def _back_to(table: DeltaTable, place: Place, receipt: int) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
    """Each commit's version, information and label, from the newest back to that receipt's, as far as the log is kept.

    The library's own history lists the whole log first, which grows with every load.
    """
    for version in range(table.version(), -1, -1):
        with explained(place.subject):
            try:
                with place.files.open_input_stream(f"{LOG}/{version:020}.json") as file:
                    lines = file.read().splitlines()
            except FileNotFoundError:
                return
        info = json.loads(next((line for line in lines if line.startswith(b'{"commitInfo"')), "{}")).get(
            "commitInfo", {}
        )
        own = json.loads(info.get(_LABEL, "{}"))
        if own.get("format", FORMAT) > FORMAT:
            raise LoadError(f"{place.subject} has receipts of format {own['format']}, from a newer LoaderUI. Upgrade.")
        yield version, info, own
        if own.get("receipt") == receipt:
            return
