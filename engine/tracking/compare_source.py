"""Opens today's version of a compared source: a file, a table or a query."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from engine.errors import LoadError
from engine.formats.read import content_hash
from engine.pool import connected
from engine.settle import digest_of
from engine.source import FileInfo, Folder, Selection
from engine.tracking.file_reading import read_narrowed, starting_over, still_written
from engine.tracking.tracker import Reading, counted


@dataclass(frozen=True)
class Version:
    """`noted` is called once the rows have ended, for what the next run is to know of this file."""

    rows: pa.RecordBatchReader
    key: tuple[str, ...]
    noted: Callable[[], dict[str, Any]] = dict


def newest(folder: Folder, pattern: str) -> FileInfo | None:
    return max(folder.files(pattern), key=lambda file: (file.modified, file.path), default=None)


@contextmanager
def open_table(reading: Reading, types: pa.Schema | None) -> Iterator[Version]:
    document, report = reading.document, reading.report
    with (
        connected("source", reading.endpoint) as source,
        source.read(document, Selection(types=types), report) as selected,
    ):
        report.expected = selected.estimate
        yield Version(counted(selected.rows, report), selected.key_of(document))


@contextmanager
def open_file(reading: Reading, saved: dict[str, Any], *, required: bool) -> Iterator[Version | None]:
    """None if there is nothing to compare, having said why. A `required` file must be there."""
    chosen = reading.plan.options.source_file
    pattern = reading.document.files or ""
    with connected("folder", reading.endpoint) as folder:
        file = folder.info(chosen) if chosen else newest(folder, pattern)
        if file is None or still_written(reading, folder, [file]):
            absent = f"{chosen or pattern} was not found in {reading.endpoint.name}"
            problem = f"{file.path} is still being written" if file else absent
            if required:
                raise LoadError(f"{problem}, so nothing was loaded.", transient=file is not None)
            reading.report.warn(f"{problem}, so nothing was loaded and Last Process ID stays.")
            yield None
            return
        reading.report.details["source_file"] = file.path
        settings = digest_of(reading.document.model_dump(mode="json", exclude={"sort", "settle_seconds"}))
        if _is_as_before(reading, folder, file, saved.get("version"), settings):
            reading.report.note(f"{file.path} is identical to the prior version.")
            same = {"new": 0, "changed": 0, "deleted": 0, "unchanged": saved["records"]}
            reading.report.details["compare"] = {**same}
            yield None
            return
        with read_narrowed(reading, folder, [file], saved.get("learned")) as narrowed:

            def noted() -> dict[str, Any]:
                version = [file.size, settings, narrowed.read.files[file.path].hash.hex()]
                complete = not reading.report.rejects
                return {"file": file.path, "learned": narrowed.read.learned, "version": version if complete else None}

            yield Version(narrowed.rows, narrowed.key, noted)


def _is_as_before(reading: Reading, folder: Folder, file: FileInfo, version: list[Any] | None, settings: str) -> bool:
    if not version or version[:2] != [file.size, settings]:
        return False
    with starting_over(reading):
        return bool(version[2] == content_hash(folder, file).hex())
