"""A target's connection to PostgreSQL. It is psycopg's, since ADBC takes no COPY data that it has not encoded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
import pyarrow as pa

from engine.connectors.postgres import PostgresSettings, copy_format
from engine.connectors.postgres.errors import explain, explain_connecting
from engine.connectors.postgres.session import SPELLING, address
from engine.errors import LoadError
from engine.quoting import quote


def connect(settings: PostgresSettings, application: str, **options: Any) -> psycopg.Connection[Any]:
    uri = address(settings, application)
    try:
        return psycopg.connect(uri, autocommit=True, prepare_threshold=None, **options)
    except psycopg.Error as error:
        raise explain_connecting(error, uri, settings.url) from None
    except UnicodeError:
        raise LoadError(f"{settings.url} has a malformed host name or % escape. Check the address.") from None


class Writer:
    """Connects on first use. Outside an explicit BEGIN, each statement commits."""

    def __init__(self, settings: PostgresSettings) -> None:
        self._settings = settings
        self._connection: psycopg.Connection[Any] | None = None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def cancel(self) -> None:
        if connection := self._connection:
            connection.cancel_safe()

    def execute(self, sql: str) -> int:
        """Runs one or more statements, and gives the last one's count of rows."""
        with self._cursor() as cursor:
            try:
                return cursor.execute(sql).set_result(-1).rowcount
            except psycopg.ProgrammingError as error:
                # The driver's own refusal has no SQLSTATE, and so would pass for a lost connection.
                if error.sqlstate:
                    raise
                raise LoadError("A script cannot COPY from STDIN or to STDOUT.") from error

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._cursor() as cursor:
            return cursor.execute(sql).fetchall()

    def copy(self, table: str, rows: pa.RecordBatchReader) -> int:
        columns = ", ".join(map(quote, rows.schema.names))
        with self._cursor() as cursor:
            with cursor.copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT binary)") as copy:
                for piece in copy_format.pieces(rows):
                    copy.write(piece)
            return cursor.rowcount

    @contextmanager
    def _cursor(self) -> Iterator[psycopg.Cursor[Any]]:
        try:
            if self._connection is None:
                self._connection = connect(self._settings, "LoaderUI writer")
                # The driver reads nothing while it waits to send, so a COPY's notices would block both ends for good.
                self._connection.execute(f"{SPELLING}; SET client_min_messages = error")
            with self._connection.cursor() as cursor:
                yield cursor
        except psycopg.Error as error:
            raise explain(error) from error
