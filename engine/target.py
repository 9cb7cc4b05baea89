"""What a connector supplies in order to be written. Every failure is a `LoadError` that says what to correct."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import pyarrow as pa

from engine import marks
from engine.report import Report
from engine.source import Connected

# Field metadata by which a target describes a column beyond its Arrow type and nullability.
MAX_LENGTH = b"max_length"  # The most characters that it holds.
PADDED = b"padded"  # It fills text with spaces up to MAX_LENGTH.
TIME_DIGITS = b"time_digits"  # The fractional digits of a second that it holds, if fewer than its unit.
HAS_DEFAULT = b"has_default"  # It fills itself when a load leaves it out.
FINITE = b"finite"  # It holds no NaN and no infinity.
NO_NUL = b"no_nul"  # Its text cannot hold the character NUL.
PATTERN = b"pattern"  # A regular expression that its text must match, as for a UUID or an enumeration.
ANY_TYPE = b"any_type"  # It keeps numbers and bytes as such, beside text.


def is_own(schema: pa.Schema) -> bool:
    """Whether the product created the table, and so may alter it and can tell its rows apart."""
    return marks.STREAM_ID in schema.names and marks.LOAD_ID in schema.names


@dataclass(frozen=True)
class Rows:
    """Some of a table's rows, told by their marks. With nothing set, all of them."""

    stream: str | None = None
    other_than: tuple[str, ...] = ()
    files: tuple[str, ...] | None = None
    after_load: int | None = None

    def where(self, literal: Callable[[str], str]) -> str | None:
        """The SQL condition, or None for all rows."""
        terms = []
        if self.stream:
            terms.append(f"{marks.STREAM_ID} = {literal(self.stream)}")
        if self.other_than:
            streams = ", ".join(map(literal, self.other_than))
            terms.append(f"({marks.STREAM_ID} IS NULL OR {marks.STREAM_ID} NOT IN ({streams}))")
        if self.files is not None:
            terms.append(f"{marks.SOURCE_FILE} IN ({', '.join(map(literal, self.files))})" if self.files else "1 = 0")
        if self.after_load is not None:
            terms.append(f"{marks.LOAD_ID} > {self.after_load:d}")
        return " AND ".join(terms) or None


@dataclass(frozen=True)
class Write:
    """One atomic commit: remove `clear`, then add the rows, matching on `key` if there is one.

    `schema` is the table's whole schema after the commit: the target creates the table, adds columns and widens types
    to reach it. The rows arrive in exactly those types. They leave out the columns that are to be NULL or take their
    default, and `_stream_id` and `_load_id`, which the target fills with the stream and `receipt` where the table has
    them. With a key, each key comes once, NULL matches NULL, and the rows may end with `marks.DELETED`.
    """

    schema: pa.Schema
    receipt: int
    clear: Rows | None = None
    key: tuple[str, ...] = ()
    pre_sql: str | None = None
    post_sql: str | None = None


@dataclass(frozen=True)
class Written:
    """`rows` is the target's own count of the rows that it added or updated. `deleted` counts those deleted by key."""

    rows: int
    deleted: int
    data_objects: int


def rows_of(stream: str, schema: pa.Schema | None) -> Rows:
    """The stream's rows, which in a table without marks are all of them."""
    return Rows(stream=stream) if schema is not None and is_own(schema) else Rows()


class Table(Protocol):
    """One table as one stream finds it. Opening it waits for any commit of that stream that is in flight."""

    # None if there is no such table.
    schema: pa.Schema | None
    # The stream's last receipt for this table. It may outlive the table.
    receipt: int | None
    # The key that a table of someone else's making declares.
    primary_key: tuple[str, ...]

    def disturbance(self) -> str | None:
        """What happened to the table since that receipt, such as "was dropped and created again", if anything did."""

    def store_as(self, field: pa.Field) -> pa.Field:
        """The column that would be created for `field`, as `schema` would then show it. Text, if no type fits."""

    def has(self, rows: Rows) -> bool: ...

    def count(self, rows: Rows) -> int: ...

    def read(self, rows: Rows, columns: list[str]) -> AbstractContextManager[pa.RecordBatchReader]:
        """Those rows, in the types of `schema`."""

    def commit(self, write: Write, rows: pa.RecordBatchReader, ready: Callable[[], None], report: Report) -> Written:
        """Stage all the rows, call `ready`, then commit them with the receipt, or change nothing.

        `ready` may call `has` and `count`, which still show the table as it was, and may raise. What it or `rows`
        raises comes out as it is. Writers of one table take turns. Raises `StartOver` if the stream's receipt is no
        longer `receipt`, or if another writer changed the table so that `write` no longer holds.
        """


@runtime_checkable
class Versioned(Protocol):
    """A table that remembers its earlier states."""

    def before(self, receipt: int) -> AbstractContextManager[pa.RecordBatchReader]:
        """The stream's rows as they were before that commit, with `_load_id`, which `commit` then keeps."""


class Target(Connected, Protocol):
    def open(self, table: str, stream: str) -> Table:
        """Changes nothing."""
