"""Reads a document's files as one stream of typed rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from engine.document import Document
from engine.errors import LoadError
from engine.formats.options import Format
from engine.report import Report
from engine.source import FileInfo, Folder


class FileChanged(LoadError):
    """`path` is not, or no longer, as it was listed. Rows already delivered from it must not land."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read.", transient=True)
        self.path = path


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
) -> Iterator[FileRows]:
    """Raises `FileChanged`, `LoadError` and `StartOver`, on entry or from `rows`. Leave `folder` alone meanwhile."""
    raise NotImplementedError
    yield


def content_hash(folder: Folder, file: FileInfo) -> bytes:
    """16 bytes. Raises `FileChanged`."""
    raise NotImplementedError


def describe(folder: Folder, file: FileInfo, document: Document, rows: int = 20) -> Description:
    raise NotImplementedError
