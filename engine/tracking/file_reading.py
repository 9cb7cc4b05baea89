"""What every load type of a file document shares: waiting for files to settle, and reading them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from engine import marks
from engine.errors import StartOver
from engine.formats.read import FileChanged, FileRows, read_files
from engine.names import require_names
from engine.source import FileInfo, Folder
from engine.tracking.tracker import Reading, counted, no_rows
from engine.transform.narrow import narrow

# Up to this many files are looked at one by one. For more, a listing is cheaper.
_FEW_FILES = 20
_PAUSE_SECONDS = 0.05


@dataclass(frozen=True)
class Narrowed:
    """`rows` has the document's columns and filter applied. `key` is its primary key as the files spell it."""

    rows: pa.RecordBatchReader
    key: tuple[str, ...]
    read: FileRows


def seconds_to_settle(file: FileInfo, settle_seconds: float) -> float:
    if not file.stamp:
        # Its time may be in whole seconds, and nothing else would show a rewrite within that second.
        settle_seconds = max(settle_seconds, 1)
    return max(0, min(settle_seconds, file.modified / 1e9 + settle_seconds - time.time()))


def still_written(reading: Reading, folder: Folder, files: Sequence[FileInfo]) -> set[str]:
    """Waits for those that have just arrived, and returns the paths of those that did not keep still.

    A job waits once. In a later pass, a file is settled only if it still is as it was then.
    """
    if "settled" not in reading.memo:
        moving = _changed_in_waiting(reading, folder, files)
        reading.memo["settled"] = {file.path: file for file in files if file.path not in moving}
    settled = reading.memo["settled"]
    return {file.path for file in files if settled.get(file.path) != file}


def _changed_in_waiting(reading: Reading, folder: Folder, files: Sequence[FileInfo]) -> set[str]:
    seconds = reading.document.settle_seconds
    young = [file for file in files if seconds_to_settle(file, seconds)]
    if not young:
        return set()
    newest = max(young, key=lambda file: file.modified)
    reading.report.log(f"Waiting for {newest.path}, which has just arrived.")
    deadline = time.monotonic() + seconds_to_settle(newest, seconds)
    while (left := deadline - time.monotonic()) > 0:
        reading.report.tick()
        time.sleep(min(left, _PAUSE_SECONDS))
    if len(young) > _FEW_FILES and reading.document.files:
        return {file.path for file in set(young) - set(folder.files(reading.document.files))}
    return {file.path for file in young if folder.info(file.path) != file}


@contextmanager
def read_narrowed(
    reading: Reading,
    folder: Folder,
    files: Sequence[FileInfo],
    known: dict[str, Any] | None,
    watch: Callable[[pa.RecordBatch], None] = lambda batch: None,
) -> Iterator[Narrowed]:
    """Counts the rows in `report.read`. `watch` sees them before they are narrowed.

    A file that changes meanwhile starts the pass over, and is then among those `still_written`.
    """
    document, report = reading.document, reading.report

    def watched(rows: pa.RecordBatchReader) -> Iterator[pa.RecordBatch]:
        with starting_over(reading):
            for batch in rows:
                watch(batch)
                yield batch

    with (
        starting_over(reading),
        read_files(folder, files, document, known, report, reading.memo, _used(reading)) as read,
    ):
        whole = pa.RecordBatchReader.from_batches(read.rows.schema, watched(read.rows))
        if not marks.others(whole.schema.names):
            whole.read_all()
            yield Narrowed(no_rows(), (), read)
            return
        with narrow(whole, document, reading.plan.scratch) as rows:
            key = require_names(document.primary_key or (), marks.others(rows.schema.names), "primary key column")
            yield Narrowed(counted(rows, report), key, read)
        report.rejects = report.locate(report.rejects)


def _used(reading: Reading) -> frozenset[str] | None:
    """The columns that matter, if not all. Copies and changes are told by whole rows, so only a full load has fewer."""
    document = reading.document
    if reading.used is None or document.load != "full":
        return None
    return reading.used | {name.casefold() for name in document.renames}


@contextmanager
def starting_over(reading: Reading) -> Iterator[None]:
    try:
        yield
    except FileChanged as changed:
        reading.memo["settled"].pop(changed.path, None)
        raise StartOver(str(changed)) from None
