"""What a connector supplies in order to be read. Every failure is a `LoadError` that says what to correct."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import IO, TYPE_CHECKING, Protocol

from engine.document import Document
from engine.names import require_names
from engine.report import Report

if TYPE_CHECKING:
    import pyarrow as pa

type Floor = int | float | Decimal | date | datetime


class Connected(Protocol):
    """A part lives across jobs, on one thread at a time. It connects on first use."""

    def check(self) -> str:
        """Connect, and say in a line what was found there."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class ColumnInfo:
    name: str
    type: str
    nullable: bool = True


@dataclass(frozen=True)
class TableInfo:
    """`name` is what a document's `table` would say: with its schema only outside the default one."""

    name: str
    columns: tuple[ColumnInfo, ...]
    primary_key: tuple[str, ...] = ()
    rows: int | None = None
    is_view: bool = False


@dataclass(frozen=True)
class Selection:
    """Which of a document's rows to read.

    With `floors`, at least those rows where any of these columns is at or past its floor, or the first is NULL. More
    rows do no harm. A `datetime` floor for a text column means ISO 8601 text in any zone, and includes all other text.
    `types` are those of the stream's last read, for a source whose columns have no fixed type.
    """

    floors: Mapping[str, Floor] = field(default_factory=dict)
    limit: int | None = None
    types: pa.Schema | None = None
    # Names in lower case outside which no column is wanted. A source may ignore it.
    used: frozenset[str] | None = None


@dataclass(frozen=True)
class Selected:
    """Rows under one snapshot, with the document's columns and filter applied.

    They have plain Arrow types (no extension or dictionary types), and every value is exact. `primary_key` is the
    table's own. `open_for` is the age of the oldest transaction that was open just before the snapshot.
    """

    rows: pa.RecordBatchReader
    primary_key: tuple[str, ...] = ()
    estimate: int | None = None
    now: datetime = field(default_factory=lambda: datetime.now(UTC))
    open_for: timedelta = timedelta()

    def key_of(self, document: Document) -> tuple[str, ...]:
        """The document's primary key as the rows spell it. The table's own counts only if all of it is read."""
        names = self.rows.schema.names
        if document.primary_key is not None:
            return require_names(document.primary_key, names, "primary key column")
        return self.primary_key if set(self.primary_key) <= set(names) else ()

    def is_unique_by(self, document: Document) -> bool:
        return bool(self.primary_key) and set(self.primary_key) <= set(self.key_of(document))


class Source(Connected, Protocol):
    def tables(self) -> list[TableInfo]:
        """Every table and view that can be read, less the product's own."""

    def read(self, document: Document, selection: Selection, report: Report) -> AbstractContextManager[Selected]: ...


@dataclass(frozen=True, slots=True)
class FileInfo:
    """`path` is relative to the root, with forward slashes. `modified` is in nanoseconds since 1970."""

    path: str
    size: int
    modified: int
    # Changes whenever the file is written, even if size and time stay. Empty where the storage has no such thing.
    # Only the ledger heeds it: a chmod changes it too, and some stores list another than they give for one file.
    stamp: str = field(default="", compare=False)


class Folder(Connected, Protocol):
    """No path leaves the root."""

    def files(self, pattern: str) -> list[FileInfo]:
        """The complete list of matches, less hidden files and lock files."""

    def info(self, path: str) -> FileInfo | None: ...

    def open(self, path: str) -> IO[bytes]: ...

    def put(self, path: str, content: IO[bytes], *, replace: bool) -> None: ...
