"""Reads a document's files as one stream of typed rows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from engine import marks
from engine.document import Document
from engine.errors import LoadError, StartOver
from engine.formats import times
from engine.formats.chunk import Chunk
from engine.formats.content import Content, FileChanged
from engine.formats.options import Format
from engine.formats.scan import Scan
from engine.formats.table import Ready, Table
from engine.report import Report
from engine.source import FileInfo, Folder

__all__ = ["Description", "FileChanged", "FileRead", "FileRows", "content_hash", "describe", "read_files"]

# Types are decided on this many chunks. A later surprise costs a second pass.
_FIRST_CHUNKS = 2


@dataclass(frozen=True, slots=True)
class FileRead:
    """`rows` counts those delivered, without rejects. `hash` is as from `content_hash`."""

    rows: int
    hash: bytes


@dataclass
class FileRows:
    """`rows` ends with the columns `marks.SOURCE_FILE` (string) and `marks.RECORD`. A batch may span files.

    `learned` (JSON, to pass as `known` next time) and `files` (by path) are complete once the rows have ended.
    """

    rows: pa.RecordBatchReader
    learned: dict[str, Any] = field(default_factory=dict)
    files: dict[str, FileRead] = field(default_factory=dict)


@dataclass(frozen=True)
class Description:
    """`format` has what was found filled in, and `types` a `ColumnType` for each column, in order.

    `problem` is what would fail a load; the rest is then filled in as far as it is known, the rows perhaps as text.
    """

    format: Format
    sheets: tuple[str, ...]
    types: dict[str, str]
    rows: pa.Table
    problem: str | None = None


@contextmanager
def read_files(
    folder: Folder,
    files: Sequence[FileInfo],
    document: Document,
    known: dict[str, Any] | None,
    report: Report,
    memo: dict[str, Any],
    used: frozenset[str] | None = None,
) -> Iterator[FileRows]:
    """Raises `FileChanged`, `LoadError` and `StartOver`, on entry or from `rows`. Leave `folder` alone meanwhile.

    A column outside `used` (casefolded, after renames) may be left out, or left as text.
    """
    surveys, question = memo.setdefault("surveys", {}), (document, list(files), known, used)
    surveyed, table = surveys.get(document.name, (None, None))
    if surveyed != question:
        table = Table(document, known, used)
    scan = Scan(folder, files, document.format, report, table.wants)

    def survey(rest: Iterator[Chunk]) -> None:
        """Looks at all that is left, so that one more pass is enough."""
        for chunk in rest:
            report.tick()
            table.observe(chunk)
        _require_no_doubt(table, scan)
        surveys[document.name] = question, table

    def batches(first: list[tuple[Chunk, Ready]], rest: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        readings, counts = table.readings, Counter[str]()
        for chunk, ready in chain(_emptied(first), ((chunk, table.observe(chunk)) for chunk in rest)):
            report.tick()
            if table.readings != readings or table.doubts:
                survey(rest)
                raise StartOver(f"{chunk.paths[-1]} has a further column, or values that need a wider type.")
            batch = table.convert(chunk, ready)
            _tell(chunk, report)
            counts.update(dict(zip(chunk.paths, np.bincount(chunk.files).tolist(), strict=False)))
            if len(batch):
                yield batch
        _tell_of_columns(table, report)
        read.learned = table.learned()
        read.files.update({path: FileRead(counts[path], digest) for path, digest in scan.hashes.items()})

    locate_others = report.locate
    report.locate = lambda rejects: locate_others(scan.locate(rejects))
    table.rewind()
    chunks = scan.chunks()
    try:
        first = [(chunk, table.observe(chunk)) for chunk in islice(chunks, _FIRST_CHUNKS)]
        if table.doubts:
            survey(chunks)
            table.rewind()
            first, chunks = [], scan.chunks()
        read = FileRows(pa.RecordBatchReader.from_batches(table.schema, batches(first, chunks)))
        yield read
        report.rejects = scan.locate(report.rejects)
    finally:
        report.locate = locate_others
        chunks.close()


def _emptied[T](items: list[T]) -> Iterator[T]:
    while items:
        yield items.pop(0)


def _tell(chunk: Chunk, report: Report) -> None:
    for note in chunk.notes:
        report.note(note)
    for warning in chunk.warnings:
        report.warn(warning)
    for reject in chunk.rejects:
        report.reject(reject)


def _tell_of_columns(table: Table, report: Report) -> None:
    for note in table.notes:
        report.note(note)
    for name in table.unknown_types():
        report.warn(f"The document sets a type for {name}, but no file has that column.")


def _require_no_doubt(table: Table, scan: Scan) -> None:
    if table.doubts:
        raise LoadError(str(scan.locate(table.doubts[:1])[0]))


def content_hash(folder: Folder, file: FileInfo) -> bytes:
    """16 bytes. Raises `FileChanged`."""
    with Content(folder, file) as content:
        return content.hash()


def describe(folder: Folder, file: FileInfo, document: Document, rows: int = 20) -> Description:
    """Judges by the start of the file, and reads on only while something is ambiguous."""
    # Columns that the document leaves out are shown too, so that they can be chosen.
    table = Table(document, None)
    scan = Scan(folder, [file], document.format, Report(), lambda name: True)
    shown, problem, first = pa.table({}), None, None
    try:
        with closing(scan.chunks()) as chunks:
            for chunk in chunks:
                table.observe(chunk)
                first = first or chunk
                if not table.doubts:
                    break
        if first:
            shown = pa.table({table.columns[key].name: cells.values[:rows] for key, cells in first.columns.items()})
            _require_no_doubt(table, scan)
            shown = pa.table(table.convert(first, {})[:rows]).drop_columns([marks.SOURCE_FILE, marks.RECORD])
            if len(first.rejects) > document.max_rejects:
                problem = str(scan.locate(first.rejects[:1])[0])
    except LoadError as error:
        problem = str(error)
    found = {"kind": scan.kind(file.path), **scan.reader.found, **_found_ways(table, first)}
    options = document.format.model_copy(update=found | document.format.model_dump(exclude_none=True))
    types = {column.name: column.declared or column.reading.name for column in table.columns.values()}
    return Description(options, scan.reader.sheets, types, shown, problem)


def _found_ways(table: Table, first: Chunk | None) -> dict[str, str | None]:
    found: dict[str, str | None] = {"decimal": table.ways.get("decimal")}
    if first and (order := table.ways.get("date_format")) in times.ORDERS:
        dates = (cells for key, cells in first.columns.items() if table.columns[key].reading.way == order)
        samples = (value for cells in dates for value in cells.values.drop_null()[:1].to_pylist())
        found["date_format"] = next(filter(None, (times.matching_format(each, order) for each in samples)), None)
    return found
