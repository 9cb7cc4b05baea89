"""PostgreSQL's dialect of the SQL target."""

import json
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any

import pyarrow as pa
from xxhash import xxh3_64_intdigest

from engine.connectors.postgres import PostgresSettings, catalog, columns, types
from engine.connectors.postgres.columns import Declaration, checked_name
from engine.connectors.postgres.session import Session, literal
from engine.connectors.postgres.writer import Writer
from engine.connectors.sql.dialect import STAGE, Column, Dialect, Place, Shape
from engine.connectors.sql.select import select
from engine.connectors.sql.target import SqlTarget
from engine.errors import LoadError

# The server ends a writer that falls silent in its turn, so that a frozen machine cannot block a table for good.
_SILENCE = "60s"

_SHAPE = f"""
    SELECT c.oid::text, {catalog.KEY}, (
        SELECT coalesce(json_agg(json_build_array(
            a.attname, format_type(a.atttypid, a.atttypmod), b.typname,
            CASE WHEN b.typname = 'money' THEN scale(0::money::numeric) ELSE b.typmod END, format_type(b.oid, -1),
            EXISTS (SELECT FROM pg_collation WHERE oid = a.attcollation AND NOT collisdeterministic),
            (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = b.oid),
            NOT a.attnotnull, a.atthasdef OR a.attidentity <> ''
        ) ORDER BY a.attnum), '[]')
        FROM pg_attribute a, LATERAL (
            WITH RECURSIVE under AS (
                SELECT oid, typname, typbasetype, typtypmod, a.atttypmod AS typmod FROM pg_type WHERE oid = a.atttypid
                UNION ALL
                SELECT t.oid, t.typname, t.typbasetype, t.typtypmod, greatest(u.typmod, u.typtypmod)
                FROM under u JOIN pg_type t ON t.oid = u.typbasetype)
            SELECT * FROM under WHERE typbasetype = 0) b
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped)::text,
        (SELECT coalesce(json_agg(i.relname), '[]') FROM pg_index JOIN pg_class i ON i.oid = indexrelid
            WHERE indrelid = c.oid)::text,
        c.relkind = 'r' AND NOT (c.relhasrules OR c.relrowsecurity OR c.relhastriggers) AND NOT EXISTS
            (SELECT FROM pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE """


class PostgresTarget(SqlTarget):
    def __init__(self, settings: PostgresSettings) -> None:
        super().__init__(lambda: PostgresDialect(settings))


class PostgresDialect(Dialect):
    copies_in_place = True
    stage = f"pg_temp.{STAGE}"
    insert_options = " OVERRIDING SYSTEM VALUE"

    def __init__(self, settings: PostgresSettings) -> None:
        self._settings, self._session = settings, Writer(settings)

    def check(self) -> str:
        return catalog.summary(self._session)

    def close(self) -> None:
        self._session.close()

    def cancel(self) -> None:
        self._session.cancel()

    def literal(self, text: str) -> str:
        return literal(text)

    def execute(self, sql: str) -> int:
        return self._session.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def run_script(self, script: str) -> None:
        self.execute(script)

    def read(self, place: Place, schema: pa.Schema, where: str | None) -> Generator[pa.RecordBatch]:
        with closing(Session(self._settings)) as reader:
            described = {column.name: column for column in types.describe(reader, self.name(place))}
            wanted = [replace(described[field.name], kind=field.type) for field in schema]
            query = select([column.selected for column in wanted], self.name(place), [where])
            yield from types.read(reader, query, wanted)

    def copy(self, place: Place | None, rows: pa.RecordBatchReader) -> int:
        return self._session.copy(self.name(place) if place else self.stage, rows)

    def locate(self, table: str) -> Place:
        if found := catalog.find(self._session, table):
            return Place(found.schema, found.name)
        schema, _, name = table.partition(".")
        if not (schema and name):
            schema, name = self.rows("SELECT current_schema()::text")[0][0], table
        if schema is None:
            raise LoadError(f"This user has no default schema. Name the table with one, as in public.{table}.")
        return Place(checked_name(schema), checked_name(name))

    def exists(self, place: Place) -> bool:
        return bool(
            self.rows(f"SELECT 1 FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE {_is(place)}")
        )

    def shape(self, place: Place) -> Shape | None:
        for oid, key, listed, indexes, is_plain in self.rows(_SHAPE + _is(place)):
            found = {
                name: columns.column(name, Declaration(*declaration), nullable, has_default)
                for name, *declaration, nullable, has_default in json.loads(listed)
            }
            return Shape(found, oid, tuple(json.loads(key)), frozenset(json.loads(indexes)), is_plain)
        return None

    def column_for(self, field: pa.Field) -> Column:
        return columns.column(checked_name(field.name), columns.declaration_for(field.type))

    def create_receipts(self, place: Place, definitions: str) -> None:
        # IF NOT EXISTS would need the right to create schemas even where this one is there.
        if not self.rows(f"SELECT 1 FROM pg_namespace WHERE nspname = {literal(place.schema)}"):
            self.execute(f"CREATE SCHEMA {self.quote(place.schema)}")
        super().create_receipts(place, definitions)

    def begin(self) -> None:
        # Each statement must see what was committed while it waited for its turn, whatever the server's default.
        self.execute("BEGIN ISOLATION LEVEL READ COMMITTED")

    def claim(self, place: Place, *, to_alter: bool) -> None:
        # Others copy into the table before their turn, so to wait for them while holding it would be a deadlock.
        if self.exists(place):
            name = self.name(place)
            self.execute(f"LOCK TABLE {name}" if to_alter else f"LOCK TABLE {name} IN ROW EXCLUSIVE MODE")

    def cascades(self, place: Place) -> list[tuple[Place, str]]:
        found = self.rows(
            "SELECT n.nspname::text, c.relname::text, a.attname::text FROM pg_constraint k "
            "JOIN pg_class c ON c.oid = conrelid JOIN pg_namespace n ON n.oid = c.relnamespace "
            "JOIN pg_attribute a ON a.attrelid = conrelid AND a.attnum = conkey[1] "
            f"WHERE confrelid = {literal(self.name(place))}::regclass AND confdeltype IN ('c', 'n', 'd') "
            "AND coalesce(pg_partition_root(conrelid), conrelid) <> confrelid "
            "AND current_setting('session_replication_role') <> 'replica'"
        )
        return [(Place(schema, table), column) for schema, table, column in found]

    def take_turn(self, *names: str) -> None:
        locks = (f"SELECT pg_advisory_xact_lock({xxh3_64_intdigest(name.encode()) >> 1})" for name in names)
        self.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED; "
            f"SET LOCAL idle_in_transaction_session_timeout = '{_SILENCE}'; {'; '.join(locks)}"
        )

    def commit(self) -> None:
        self.execute("COMMIT")

    def change_type(self, place: Place, column: Column, *, emptied: bool) -> None:
        name = self.quote(column.field.name)
        using = "NULL" if emptied else f"{name}::{column.declared}"
        self.execute(f"ALTER TABLE {self.name(place)} ALTER COLUMN {name} TYPE {column.declared} USING {using}")


def _is(place: Place) -> str:
    return f"n.nspname = {literal(place.schema)} AND c.relname = {literal(place.name)}"
