"""Says how each file stands against the ledger, for a job and for the pages that look ahead of one."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from engine.document import Document
from engine.formats.read import FileChanged, content_hash
from engine.plan import Options, Reprocess
from engine.source import FileInfo, Folder
from engine.tracking.files_ledger import Ledger, Record

type Status = Literal["loaded", "new", "changed", "waiting", "held", "skipped"]

BY_OPERATOR = "An operator skipped it."
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Standing(NamedTuple):
    """`record` is a blank one for a file that the ledger lacks."""

    file: FileInfo
    record: Record
    status: Status
    reason: str = ""


def instant(nanoseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def survey(
    folder: Folder,
    ledger: Ledger,
    document: Document,
    options: Options,
    unsettled: Callable[[list[FileInfo]], set[str]],
) -> list[Standing]:
    """Every file that matches. The ledger is amended with those that were only touched, or are now skipped."""
    files = folder.files(document.files or "")
    records = ledger.records([file.path for file in files])
    standings = [_classify(file, records.get(file.path) or Record(file.path), document, options) for file in files]
    busy = unsettled([each.file for each in standings if each.status in ("new", "changed")])
    for index, standing in enumerate(standings):
        if standing.file.path in busy:
            standings[index] = _waiting(standing)
        elif _needs_a_look(standing):
            standings[index] = _after_a_look(standing, folder, ledger, document, options)
    return standings


def _classify(file: FileInfo, record: Record, document: Document, options: Options) -> Standing:
    known, decision = record.describes(file) and bool(record.times), options.file_decisions.get(file.path)
    if known and record.state == "loaded":
        return Standing(file, record, "loaded")
    if decision == "skip":
        return Standing(file, record, "skipped", BY_OPERATOR)
    if known and decision is None and (record.state == "skipped" or document.on_duplicate == "skip"):
        return Standing(file, record, "skipped", record.reason)
    if known and decision is None and document.on_duplicate != "load":
        return Standing(file, record, "held", record.reason)
    if options.modified_after and decision is None and instant(file.modified) <= options.modified_after:
        return Standing(file, record, "skipped", "It is older than the time from which this task loads files.")
    if record.deliveries:
        return Standing(file, record, "changed", f"It changed after run {record.run} loaded it.")
    return Standing(file, record, "new", "An operator asked for it to load." if decision else "")


def _needs_a_look(standing: Standing) -> bool:
    file, record = standing.file, standing.record
    if standing.reason == BY_OPERATOR:
        return record.reason != BY_OPERATOR or not record.describes(file)
    touched = bool(record.times) and record.size == file.size and not record.describes(file)
    return touched and standing.status in ("new", "changed")


def _after_a_look(standing: Standing, folder: Folder, ledger: Ledger, document: Document, options: Options) -> Standing:
    file, record = standing.file, standing.record
    try:
        content = content_hash(folder, file)
    except FileChanged:
        return _waiting(standing)
    same, skipped = content == record.content, standing.reason == BY_OPERATOR
    if not (same or skipped):
        return standing
    record = record.seen_as(file, content)
    if skipped and not (same and record.state == "loaded"):
        record = record._replace(state="skipped", reason=BY_OPERATOR)
    ledger.amend(record)
    return _classify(file, record, document, options)


def _waiting(standing: Standing) -> Standing:
    return standing._replace(status="waiting", reason="It has just arrived, or is still being written.")


def within(times: Iterable[int], reprocess: Reprocess) -> bool:
    """Both ends count, and an end given in whole seconds includes that second, as times are shown so."""
    start, end = reprocess.start, reprocess.end
    if end and not end.microsecond:
        end += timedelta(microseconds=999_999)
    return any(start <= instant(each) and (end is None or instant(each) <= end) for each in times)
