"""A reader's connection to PostgreSQL, through ADBC's low-level interface, since its DB-API imports pandas."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import parse_qs, quote, urlencode, urlsplit

import adbc_driver_postgresql
import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcStatement, Error

from engine import quoting
from engine.connectors.postgres import PostgresSettings
from engine.connectors.postgres.errors import explain, explain_connecting
from engine.errors import LoadError

READER_NAME = "LoaderUI reader"
BATCH_BYTES = 4 << 20

# Values that travel as text are spelt the same whatever the server's defaults.
SPELLING = (
    "SET DateStyle = ISO; SET IntervalStyle = postgres; SET extra_float_digits = 3; SET bytea_output = hex; "
    "SET standard_conforming_strings = on"
)
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 6}


def address(settings: PostgresSettings, application: str) -> str:
    """A libpq URI with the password in it, so never to be shown."""
    given = parse_qs(urlsplit(settings.url).query)
    options = {name: value for name, value in _DEFAULTS.items() if name not in given}
    fixed = {"application_name": application, "client_encoding": "UTF8"}
    password = {"password": settings.secret} if settings.secret else {}
    url = settings.url.rstrip("?&")
    return f"{url}{'&' if '?' in url else '?'}{urlencode(options | fixed | password, quote_via=quote)}"


def literal(text: str) -> str:
    if "\0" in text:
        raise LoadError("PostgreSQL cannot hold a name with the character NUL in it.")
    return quoting.literal(text)


class Session:
    """Connects on first use. Outside an explicit BEGIN, each statement commits."""

    def __init__(self, settings: PostgresSettings) -> None:
        self._settings = settings
        self._handles = ExitStack()
        self._connection: Any = None

    def close(self) -> None:
        self._connection = None
        self._handles.close()

    def cancel(self) -> None:
        if self._connection:
            self._connection.cancel()

    def execute(self, sql: str) -> int:
        """Runs one or more statements, and gives the last one's count of rows."""
        with self._statement(sql) as statement:
            return int(statement.execute_update())

    def rows(self, sql: str, *parameters: str) -> list[tuple[Any, ...]]:
        with self._statement(sql) as statement:
            statement.set_options(**{"adbc.postgresql.use_copy": False})
            if parameters:
                bound = pa.record_batch({str(place): [value] for place, value in enumerate(parameters)})
                statement.bind_stream(bound.__arrow_c_stream__())
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                return list(zip(*(column.to_pylist() for column in reader.read_all().columns), strict=True))

    def describe(self, query: str) -> pa.Schema:
        """Inside a transaction this also locks the query's tables against being altered."""
        with self._statement(query) as statement:
            return pa.schema(statement.execute_schema())

    def stream(self, query: str) -> Generator[pa.RecordBatch]:
        """Left unfinished, it closes the connection, which is the quick way to end a transfer."""
        try:
            with self._statement(query) as statement:
                statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
                with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                    yield from reader
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _statement(self, sql: str) -> Iterator[Any]:
        try:
            with AdbcStatement(self._connection or self._connect()) as statement:
                statement.set_sql_query(sql)
                yield statement
        except (Error, OSError, pa.ArrowException) as error:
            raise explain(error) from error

    def _connect(self) -> Any:
        uri = address(self._settings, READER_NAME)
        try:
            database = self._handles.enter_context(adbc_driver_postgresql.connect(uri))
            self._connection = self._handles.enter_context(AdbcConnection(database))
        except Error as error:
            self.close()
            raise explain_connecting(error, uri, self._settings.url) from None
        # The driver would print the server's notices.
        self.execute(f"{SPELLING}; SET client_min_messages = error")
        return self._connection
