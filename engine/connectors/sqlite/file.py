"""Opens a SQLite file, and explains its errors."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from engine.connectors.sql.select import is_internal
from engine.errors import LoadError
from engine.words import plural

BUSY_SECONDS = 30

_TRANSIENT = (
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PROTOCOL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_FULL,
)
_ADVICE = {
    sqlite3.SQLITE_NOTADB: "{path} is not a SQLite database. Check the path.",
    sqlite3.SQLITE_CANTOPEN: "{path} cannot be opened. Check the path and its permissions.",
    sqlite3.SQLITE_READONLY: "{path} cannot be written. Check the permissions of the file and its folder.",
    sqlite3.SQLITE_CORRUPT: "{path} is damaged. Restore it from a backup.",
    sqlite3.SQLITE_BUSY: "{path} is locked by another program.",
}


def code_of(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        advice = _ADVICE.get(code_of(error))
        message = advice.format(path=path) if advice else f"SQLite says: {str(error)[:500].rstrip('.')}."
        raise LoadError(message, transient=code_of(error) in _TRANSIENT) from error


def connect(path: Path, mode: str) -> sqlite3.Connection:
    if mode != "rwc" and not path.is_file():
        raise LoadError(f"There is no file {path}. Check the path.")
    address = f"{path.absolute().as_uri()}?mode={mode}"
    connection = sqlite3.connect(address, timeout=BUSY_SECONDS, uri=True, autocommit=True, check_same_thread=False)
    # Otherwise a misspelt column in double quotes is taken for text.
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
    return connection


def table_names(connection: sqlite3.Connection) -> dict[str, bool]:
    """Each table and view, with whether it is a view."""
    listed = "SELECT name, type = 'view' FROM pragma_table_list WHERE schema = 'main' AND type <> 'shadow' ORDER BY 1"
    return {name: bool(is_view) for name, is_view in connection.execute(listed) if not name.startswith("sqlite_")}


def summary(path: Path) -> str:
    if not path.exists() and path.parent.is_dir():
        return f"There is no file {path} yet. A load into it will create it."
    with explained(path), closing(connect(path, "ro")) as connection:
        tables = [name for name in table_names(connection) if not is_internal(name)]
    return f"SQLite {sqlite3.sqlite_version}, {plural(len(tables), 'table')}."
