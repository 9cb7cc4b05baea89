"""One connection to MySQL or MariaDB."""

import socket
import ssl
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pymysql
from pymysql.constants import CLIENT
from pymysql.converters import escape_string

from engine import quoting
from engine.connectors.mysql import MysqlSettings, wire
from engine.connectors.mysql.errors import explain
from engine.errors import LoadError

# TIMESTAMP values are exact only in UTC. The server would drop a client that is slower than a minute to take rows.
_SETUP = "SET time_zone = '+00:00', net_write_timeout = 86400, sql_select_limit = 18446744073709551615, sql_mode = {}"
_READING_MODE = "REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '')"
WRITING_MODE = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION'"
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}


def quote(name: str) -> str:
    return quoting.quote(name, "`")


def literal(text: str) -> str:
    return f"'{escape_string(text)}'"


class Session:
    """Connects on first use. Only a writer's connection takes several statements at once."""

    def __init__(self, settings: MysqlSettings, *, read_only: bool) -> None:
        self._settings, self._read_only = settings, read_only
        self._open: Any = None
        self.database = unquote(urlsplit(settings.url).path.strip("/"))

    @property
    def is_mariadb(self) -> bool:
        with self._connection() as connection:
            return "MariaDB" in connection.get_server_info()

    def close(self) -> None:
        connection, self._open = self._open, None
        if connection:
            # Otherwise the driver would first read the rest of an unfinished result.
            if connection._result:
                connection._result.unbuffered_active = False
            with suppress(pymysql.Error):
                connection.close()

    def cancel(self) -> None:
        if connection := self._open:
            with closing(Session(self._settings, read_only=True)) as other:
                other.execute(f"KILL QUERY {connection.thread_id():d}")

    def execute(self, sql: str | bytes) -> int:
        with self._connection() as connection, connection.cursor() as cursor:
            return int(cursor.execute(sql))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with self._connection() as connection, connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def bound(self, value: object) -> str:
        """A value as the driver binds it."""
        with self._connection() as connection, connection.cursor() as cursor:
            return str(cursor.mogrify("%s", [value]))

    def describe(self, query: str) -> list[Any]:
        """The protocol's description of each column, which has the character set and sign that DB-API's lacks."""
        with self._connection() as connection:
            connection.query(query)
            return list(connection._result.fields)

    def stream(self, query: str) -> Generator[list[pa.Array]]:
        """Left unfinished, it closes the connection, which is the quick way to end a transfer."""
        try:
            with self._connection() as connection:
                connection.query(query, unbuffered=True)
                connection._result.unbuffered_active = False
                yield from wire.blocks(connection._rfile.read1, len(connection._result.fields))
        except BaseException:
            self.close()
            raise

    @contextmanager
    def _connection(self) -> Iterator[Any]:
        try:
            yield self._open or self._connect()
        except (pymysql.Error, OSError) as error:
            raise explain(error) from error

    def _connect(self) -> Any:
        address, settings = urlsplit(self._settings.url), self._settings
        connection = pymysql.connect(
            host=address.hostname,
            port=address.port or 3306,
            user=unquote(address.username or ""),
            password=settings.secret.encode(),
            database=self.database,
            charset="utf8mb4",
            autocommit=True,
            program_name="LoaderUI",
            client_flag=0 if self._read_only else CLIENT.MULTI_STATEMENTS | CLIENT.FOUND_ROWS,
            init_command=_SETUP.format(_READING_MODE if self._read_only else WRITING_MODE),
            ssl=_tls(settings),
            ssl_disabled=settings.tls == "off",
        )
        for option, seconds in _KEEPALIVE.items():
            if hasattr(socket, option):
                connection._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), seconds)
        self._open = connection
        self.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED" + ", READ ONLY" * self._read_only)
        return connection


def _tls(settings: MysqlSettings) -> ssl.SSLContext | None:
    """Given a context, the driver insists on TLS. Given none, it uses TLS where the server offers it."""
    if settings.tls == "require":
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    if settings.tls != "verify":
        return None
    try:
        context = ssl.create_default_context(cadata=settings.tls_ca)
    except (ssl.SSLError, TypeError) as error:
        raise LoadError("tls_ca is not a certificate. Give the text from -----BEGIN CERTIFICATE----- on.") from error
    # The certificates that these servers make for themselves lack extensions that the strict check demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
