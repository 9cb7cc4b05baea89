"""Reads a SQLite file. It is opened for each read, since it may have been replaced since the last."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from decimal import Decimal
from math import floor as round_down
from pathlib import Path

import pyarrow as pa

from engine.connectors.sql import select as sql
from engine.connectors.sql.stop import stoppable
from engine.connectors.sqlite import SqliteSettings, values
from engine.connectors.sqlite.file import connect, explained, summary, table_names
from engine.document import Document
from engine.names import match_name
from engine.quoting import quote
from engine.report import Report
from engine.source import ColumnInfo, Floor, Selected, Selection, TableInfo


class SqliteSource:
    def __init__(self, settings: SqliteSettings) -> None:
        self._path = Path(settings.url)

    def check(self) -> str:
        return summary(self._path)

    def close(self) -> None:
        pass

    def tables(self) -> list[TableInfo]:
        found = []
        with self._opened() as connection:
            for name, is_view in table_names(connection).items():
                # A view over a dropped table, or a virtual table whose module is missing, cannot be read.
                with suppress(sqlite3.OperationalError):
                    if not sql.is_internal(name):
                        found.append(_describe(connection, name, is_view))
        return found

    @contextmanager
    def read(self, document: Document, selection: Selection, report: Report) -> Iterator[Selected]:
        with self._opened() as connection, stoppable(report, connection.interrupt):
            with explained(self._path):
                table = _table_of(connection, document)
                schema, cursor = _query(connection, table, document, selection)
            rows = pa.RecordBatchReader.from_batches(schema, self._batches(cursor, schema))
            yield Selected(rows, table.primary_key, None if document.filter else table.rows)

    def _batches(self, cursor: sqlite3.Cursor, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        with explained(self._path):
            yield from values.batches(cursor, schema)
            # The target may be this same file, which cannot commit while it is being read.
            cursor.execute("ROLLBACK")

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with explained(self._path), closing(connect(self._path, "ro")) as connection:
            connection.execute("BEGIN")
            yield connection


def _describe(connection: sqlite3.Connection, name: str, is_view: bool) -> TableInfo:
    listed = 'SELECT name, type, "notnull", pk FROM pragma_table_xinfo(?) WHERE hidden <> 1'
    columns = connection.execute(listed, [name]).fetchall()
    key = tuple(column for column, *_, place in sorted(columns, key=lambda each: each[3]) if place)
    rows = None
    # Views and WITHOUT ROWID tables have no rowid to estimate by.
    with suppress(sqlite3.OperationalError):
        span = f"SELECT (SELECT max(_rowid_) FROM {quote(name)}) - (SELECT min(_rowid_) FROM {quote(name)}) + 1"
        rows = None if is_view else int(connection.execute(span).fetchone()[0] or 0)
    infos = tuple(ColumnInfo(column, kind.lower(), not required) for column, kind, required, _ in columns)
    return TableInfo(name, infos, key, rows, is_view)


def _table_of(connection: sqlite3.Connection, document: Document) -> TableInfo:
    if document.query:
        # A view tells the declared types of the query's columns, which a cursor does not.
        connection.execute(f"CREATE TEMP VIEW _loader_query AS SELECT * FROM {sql.subquery(document.query)}")
        view = _describe(connection, "_loader_query", True)
        names = [column.name for column in view.columns]
        # SQLite tells twin columns apart by a number after a colon.
        twins = [stem for name in names if name.endswith(":1") and (stem := name[:-2]) in names]
        sql.chosen_columns(document, names + twins)
        return view
    assert document.table
    tables = table_names(connection)
    name = match_name(document.table, tables) or match_name(document.table.removeprefix("main."), tables)
    if name is None:
        raise sql.no_table(document.table)
    return _describe(connection, name, tables[name])


def _query(
    connection: sqlite3.Connection, table: TableInfo, document: Document, selection: Selection
) -> tuple[pa.Schema, sqlite3.Cursor]:
    """Surveys the values first, under the same snapshot, since a declaration binds none of them."""
    promised = {column.name: values.declared_type(column.type) for column in table.columns}
    names, texts = sql.chosen_columns(document, [*promised], selection.used), sql.text_columns(document, [*promised])
    # Told in so many words to look for NULL in a column that cannot hold it, SQLite scans the whole table.
    bound: dict[str, object] = {"nothing": None}

    def at_or_past(name: str, floor: Floor) -> str | None:
        column, parameter = quote(name), f"floor{len(bound)}"
        if isinstance(floor, date):
            bound[parameter] = sql.day_before(floor)
            return f"{column} >= :{parameter} OR date({column}) IS NOT substr({column}, 1, 10)"
        if promised[name] == pa.string() or not -(2**63) <= floor < 2**63:
            return None
        bound[parameter] = round_down(floor) if isinstance(floor, Decimal) else floor
        return f"{column} >= :{parameter}"

    conditions = [document.filter, sql.window(selection, [*promised], quote, at_or_past, ":nothing")]
    query = sql.select(map(quote, names), quote(table.name), conditions, selection.limit)
    survey = ", ".join(f"group_concat(DISTINCT {values.class_of(quote(name), promised[name])})" for name in names)
    surveyed = connection.execute(f"SELECT {survey} FROM ({query})", bound).fetchone()
    before = {field.name: field.type for field in selection.types or ()}
    kinds = [
        pa.string()
        if name in texts
        else values.type_of(set(filter(None, (classes or "").split(","))), promised[name], before.get(name))
        for name, classes in zip(names, surveyed, strict=True)
    ]
    return pa.schema(zip(names, kinds, strict=True)), connection.execute(query, bound)
