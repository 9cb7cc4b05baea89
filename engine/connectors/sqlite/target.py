"""SQLite's dialect of the SQL target. Decimals and times are stored as text, for want of an exact type."""

import re
import sqlite3
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from secrets import token_hex
from typing import Any

import pyarrow as pa

from engine import target
from engine.connectors.sql.dialect import STAGE, Column, Dialect, Place, Shape, described
from engine.connectors.sql.select import outline, select
from engine.connectors.sql.target import SqlTarget
from engine.connectors.sqlite import SqliteSettings, values
from engine.connectors.sqlite.file import BUSY_SECONDS, code_of, connect, explained, summary, table_names
from engine.errors import LoadError, Stopped
from engine.names import match_name
from engine.quoting import quote
from engine.text import as_text, is_binary

# SQLite keeps a table's definition as it was written, so a comment there can tell one creation from another.
_IDENTITY = re.compile(r"/\* LoaderUI table (\w+) \*/")
_ROWS_AT_A_TIME = 10_000
_POLL_MILLISECONDS = 200
_SIZED_TEXT = re.compile(r"CHAR[A-Z ]*\(\s*([1-9]\d*)\s*\)", re.IGNORECASE)
# Programs write a time with no fraction, with milliseconds or with microseconds, and after a space or a T.
_TIME_SPELLINGS = [
    form
    for fraction in (
        "{}",
        "replace({}, '.000000', '')",
        "iif(substr({}, 24, 3) = '000', substr({}, 1, 23) || substr({}, 27), {})",
    )
    for form in (fraction, f"replace({fraction}, ' ', 'T')")
][1:]


class SqliteTarget(SqlTarget):
    def __init__(self, settings: SqliteSettings) -> None:
        super().__init__(lambda: SqliteDialect(Path(settings.url)))


class SqliteDialect(Dialect):
    stage = f"temp.{STAGE}"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._open: sqlite3.Connection | None = None
        self._has_turn = self._cancelled = False

    @property
    def _connection(self) -> sqlite3.Connection:
        if self._open is None:
            try:
                self._path.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise LoadError(f"The folder of {self._path} cannot be created: {error.strerror}.") from error
            self._open = connect(self._path, "rwc")
            self._open.create_function("loader_text", 1, values.spelled, deterministic=True)
        return self._open

    def check(self) -> str:
        return summary(self._path)

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open, self._has_turn, self._cancelled = None, False, False

    def cancel(self) -> None:
        self._cancelled = True
        if self._open:
            self._open.interrupt()

    def execute(self, sql: str) -> int:
        with explained(self._path):
            return self._connection.execute(sql).rowcount

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        with explained(self._path):
            return self._connection.execute(sql).fetchall()

    def run_script(self, script: str) -> None:
        with explained(self._path):
            self._connection.executescript(script)

    def read(self, place: Place, schema: pa.Schema, where: str | None) -> Generator[pa.RecordBatch]:
        with explained(self._path):
            cursor = self._connection.execute(select(map(quote, schema.names), self.name(place), [where]))
            yield from values.batches(cursor, schema)

    def copy(self, place: Place | None, rows: pa.RecordBatchReader) -> int:
        insert, count = f"INSERT INTO {self.stage} VALUES ({', '.join('?' * len(rows.schema))})", 0
        for batch in rows:
            for start in range(0, len(batch), _ROWS_AT_A_TIME):
                columns = map(_bindable, batch.slice(start, _ROWS_AT_A_TIME).columns)
                with explained(self._path):
                    count += self._connection.executemany(insert, zip(*columns, strict=True)).rowcount
        return count

    def locate(self, table: str) -> Place:
        # The file may have been replaced since the last job.
        self.close()
        with explained(self._path):
            names = table_names(self._connection) if self._path.exists() else {}
        return Place("main", match_name(table, names) or table)

    @contextmanager
    def settled(self, name: str) -> Iterator[None]:
        """A commit is never in flight without its process, so one consistent view is enough."""
        if exists := self._path.exists():
            self.begin()
        yield
        if exists:
            self.commit()

    def exists(self, place: Place) -> bool:
        return self._definition(place) is not None

    def shape(self, place: Place) -> Shape | None:
        if (definition := self._definition(place)) is None:
            return None
        name = self.literal(place.name)
        listed = self.rows(f"SELECT * FROM pragma_table_xinfo({name}, 'main') WHERE hidden <> 1")
        key = tuple(row[1] for row in sorted(listed, key=lambda row: row[5]) if row[5])
        columns, has_collation = {}, re.search(r"\bCOLLATE\b", outline(definition), re.IGNORECASE)
        for _, column, declared, required, default, _, generated in listed:
            # It is the rowid, which would turn NULL into a new number.
            is_rowid = key == (column,) and declared.upper() == "INTEGER"
            has_default = is_rowid or default is not None or bool(generated)
            columns[column] = _column(column, declared, not (required or is_rowid), has_default)
            # No pragma tells which column has the collation.
            if has_collation:
                columns[column] = replace(columns[column], exact="{} COLLATE BINARY")
        indexes = frozenset(index for (index,) in self.rows(f"SELECT name FROM pragma_index_list({name}, 'main')"))
        return Shape(columns, marked[1] if (marked := _IDENTITY.search(definition)) else "", key, indexes)

    def column_for(self, field: pa.Field) -> Column:
        kind = field.type
        if pa.types.is_integer(kind) and kind != pa.uint64():
            return _column(field.name, "INTEGER")
        if pa.types.is_floating(kind):
            return _column(field.name, "REAL")
        return _column(field.name, "BOOLEAN" if kind == pa.bool_() else "BLOB" if is_binary(kind) else "TEXT")

    def create(self, place: Place, columns: Iterable[Column]) -> None:
        definitions = ", ".join(map(self.definition, columns))
        self.execute(f"CREATE TABLE {self.name(place)} (/* LoaderUI table {token_hex(16)} */ {definitions})")

    def create_index(self, place: Place, name: str, columns: list[Column]) -> None:
        key = ", ".join(quote(column.field.name) for column in columns)
        self.execute(f"CREATE INDEX {quote(name)} ON {quote(place.name)} ({key})")

    def strictly(self, verb: str, place: Place) -> str:
        """A table's own rule may drop a row in silence. OR ABORT also overrules triggers, so is kept for that case."""
        has_rule = re.search(r"\bON\s+CONFLICT\b", outline(self._definition(place) or ""), re.IGNORECASE)
        return f"{verb} OR ABORT" if has_rule else verb

    def prepare_upsert(self, place: Place, key: list[Column]) -> None:
        """A time in the key takes the spelling that the table has for it, since as text the two would differ."""
        table, names = self.name(place), [quote(column.field.name) for column in key]
        times = [values.declared_type(column.declared) == pa.timestamp("us") for column in key]
        for form in _TIME_SPELLINGS if any(times) else ():
            listed = ", ".join(names)
            spelled = ", ".join(
                form.replace("{}", name) if time else name for name, time in zip(names, times, strict=True)
            )
            self.execute(
                f"UPDATE {self.stage} SET ({listed}) = ({spelled}) WHERE ({spelled}) IN (SELECT {listed} FROM {table})"
            )
        super().prepare_upsert(place, key)

    def begin(self) -> None:
        self.execute("BEGIN")

    def take_turn(self, *names: str) -> None:
        """The file has one lock for all its writers. Like a server, this waits for it until the job is stopped."""
        if self._connection_in_transaction():
            if self._has_turn:
                return
            self.commit()
        self.execute(f"PRAGMA busy_timeout = {_POLL_MILLISECONDS}")
        with explained(self._path):
            while not self._try_to_lock():
                if self._cancelled:
                    raise Stopped
        self.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000}")
        self._has_turn = True

    def commit(self) -> None:
        self.execute("COMMIT")
        self._has_turn = False

    def change_type(self, place: Place, column: Column, *, emptied: bool) -> None:
        """SQLite cannot alter a type, so the table is built again with its indexes and triggers."""
        name, changed, old = self.literal(place.name), column.field.name, Place("main", "_loader_old")
        shape, definition = self.shape(place), self._definition(place)
        assert shape
        assert definition
        before = self.definition(shape.columns[changed])
        if definition.count(f" {before}") != 1:
            raise LoadError(f"Column {changed} must become {column.declared}, but the table was redefined by hand.")
        dependants = self.rows(
            f"SELECT sql FROM sqlite_schema WHERE tbl_name = {name} AND type <> 'table' AND sql > ''"
        )
        # Views and foreign keys must go on naming the table, not follow it.
        self.execute("PRAGMA legacy_alter_table = ON")
        self.execute(f"ALTER TABLE {self.name(place)} RENAME TO {old.name}")
        self.execute("PRAGMA legacy_alter_table = OFF")
        self.execute(definition.replace(f" {before}", f" {self.definition(column)}"))
        converted = {changed: f"loader_text({quote(changed)})"} if column.declared == "TEXT" else {}
        selected = ", ".join(converted.get(each) or quote(each) for each in shape.columns)
        self.execute(f"INSERT INTO {self.name(place)} SELECT {selected} FROM {old.name}")
        self.execute(f"DROP TABLE {old.name}")
        for (statement,) in dependants:
            self.execute(statement)

    def _connection_in_transaction(self) -> bool:
        return self._open is not None and self._open.in_transaction

    def _try_to_lock(self) -> bool:
        try:
            self._connection.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            if code_of(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        return True

    def _definition(self, place: Place) -> str | None:
        if not self._path.exists():
            return None
        named = f"name = {self.literal(place.name)} COLLATE NOCASE AND type IN ('table', 'view')"
        return next((sql for (sql,) in self.rows(f"SELECT sql FROM sqlite_schema WHERE {named}")), None)


def _column(name: str, declared: str, nullable: bool = True, has_default: bool = False) -> Column:
    if not declared:
        return Column(described(name, pa.string(), {target.ANY_TYPE: ""}, nullable, has_default), declared)
    kind, altered = values.declared_type(declared), None
    if pa.types.is_decimal(kind):
        # Such a column stores a double.
        altered = f"length(trim(replace(ltrim({{}}, '-'), '.', ''), '0')) > {values.REAL_DIGITS}"
        altered += " AND CAST(CAST({} AS NUMERIC) AS TEXT) <> {}"
    elif pa.types.is_null(kind) or pa.types.is_temporal(kind):
        kind = pa.string()
        # Such a column turns text that looks like a number into one. Zeros at the end of a fraction are no loss.
        number, plain = "CAST({} AS NUMERIC)", "iif({} GLOB '*.*', rtrim(rtrim({}, '0'), '.'), {})"
        altered = f"{number} = {{}} AND CAST({number} AS TEXT) NOT IN ({{}}, {plain})"
    limits: dict[bytes, object] = {target.FINITE: ""} if kind == pa.float64() else {}
    if sized := _SIZED_TEXT.search(declared):
        limits[target.MAX_LENGTH] = sized[1]
    field = described(name, kind, limits, nullable, has_default)
    return Column(field, declared, "TEXT" if altered else None, altered=altered)


def _bindable(column: pa.Array) -> list[Any]:
    return list((as_text(column) if pa.types.is_decimal(column.type) else column).to_pylist())
