"""What MySQL says of its tables."""

from collections import defaultdict

from engine.connectors.mysql.errors import NO_SUCH_TABLE, code_of
from engine.connectors.mysql.session import Session, literal, quote
from engine.connectors.sql.dialect import Place
from engine.connectors.sql.select import is_internal
from engine.errors import LoadError
from engine.names import match_name
from engine.source import ColumnInfo, TableInfo
from engine.words import plural


def name_of(place: Place) -> str:
    return f"{quote(place.schema)}.{quote(place.name)}"


def about(place: Place) -> str:
    return f"table_schema = {literal(place.schema)} AND table_name = {literal(place.name)}"


def locate(session: Session, table: str) -> Place:
    """A dot sets off a database only if there is one of that name."""
    schema, names = session.database, [name for (name,) in session.rows("SHOW TABLES")]
    other, dot, rest = table.partition(".")
    if dot and not match_name(table, names) and (other,) in session.rows("SHOW DATABASES"):
        schema, table, names = other, rest, [name for (name,) in session.rows(f"SHOW TABLES FROM {quote(other)}")]
    return Place(schema, match_name(table, names) or table)


def hold(session: Session, place: Place) -> bool:
    """Whether the table exists. It then stays as it is until the transaction ends.

    The catalog silently leaves out a table that is being altered, so this comes before any question about one.
    """
    try:
        session.rows(f"SELECT 1 FROM {name_of(place)} LIMIT 0")
    except LoadError as error:
        if error.__cause__ and code_of(error.__cause__) == NO_SUCH_TABLE:
            return False
        raise
    return True


def indexes(session: Session, place: Place) -> dict[str, tuple[str, ...]]:
    """Those that can look up a value, which MariaDB's unique index on long text cannot."""
    found: dict[str, tuple[str, ...]] = defaultdict(tuple)
    listed = f"SELECT index_name, column_name FROM information_schema.statistics WHERE {about(place)}"
    in_use = "/*M!100600 AND ignored = 'NO' */ /*!80000 AND is_visible = 'YES' */"
    for index, column in session.rows(
        f"{listed} {in_use} AND (index_type = 'BTREE' OR index_name = 'PRIMARY') ORDER BY seq_in_index"
    ):
        found[index] += (column,)
    return dict(found)


def estimate(session: Session, place: Place) -> int | None:
    found = session.rows(f"SELECT table_rows FROM information_schema.tables WHERE {about(place)}")
    return found[0][0] or None if found else None


def tables(session: Session) -> list[TableInfo]:
    here = "WHERE table_schema = DATABASE()"
    columns, keys = defaultdict(list), defaultdict(list)
    for table, name, kind, nullable in session.rows(
        f"SELECT table_name, column_name, column_type, is_nullable = 'YES' FROM information_schema.columns {here} "
        "ORDER BY ordinal_position"
    ):
        columns[table].append(ColumnInfo(name, kind, bool(nullable)))
    for table, name in session.rows(
        f"SELECT table_name, column_name FROM information_schema.statistics {here} AND index_name = 'PRIMARY' "
        "ORDER BY seq_in_index"
    ):
        keys[table].append(name)
    listed = f"SELECT table_name, table_rows, table_type FROM information_schema.tables {here} ORDER BY 1"
    return [
        TableInfo(name, tuple(columns[name]), tuple(keys[name]), rows, kind == "VIEW")
        for name, rows, kind in session.rows(listed)
        if columns[name] and kind != "SEQUENCE" and not is_internal(name)
    ]


def summary(session: Session) -> str:
    version = session.rows("SELECT version()")[0][0].partition("-")[0]
    encrypted = "encrypted" if session.rows("SHOW SESSION STATUS LIKE 'Ssl_cipher'")[0][1] else "not encrypted"
    product = "MariaDB" if session.is_mariadb else "MySQL"
    return f"{product} {version}, database {session.database}, {plural(len(tables(session)), 'table')}, {encrypted}."
