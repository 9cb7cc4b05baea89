"""What PostgreSQL says of its tables."""

import json
import re
from dataclasses import dataclass
from typing import Any, Protocol

from engine.connectors.postgres.session import literal
from engine.connectors.sql.select import is_internal
from engine.quoting import quote
from engine.source import ColumnInfo, TableInfo
from engine.words import plural

_QUOTED = re.compile(r'((\w+|"[^"]+")\.)?"[^"]+"')
_READABLE = "c.relkind IN ('r', 'p', 'v', 'm', 'f')"
_RELATIONS = "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace"
_SHOWN_NAME = "CASE WHEN pg_table_is_visible(c.oid) THEN c.relname::text ELSE n.nspname || '.' || c.relname END"
KEY = """(
    SELECT coalesce(json_agg(a.attname ORDER BY array_position(k.conkey, a.attnum)), '[]')::text
    FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY (k.conkey)
    WHERE k.conrelid = c.oid AND k.contype = 'p')"""


class Asked(Protocol):
    def rows(self, sql: str) -> list[tuple[Any, ...]]: ...


@dataclass(frozen=True)
class Relation:
    oid: int
    schema: str
    name: str
    primary_key: tuple[str, ...]
    rows: int | None
    # A parent's key does not hold across the tables that inherit from it.
    is_inherited: bool

    @property
    def sql(self) -> str:
        return f"{quote(self.schema)}.{quote(self.name)}"


def find(session: Asked, table: str) -> Relation | None:
    """By its name, with or without a schema: as it is spelt, or else in the only other letter case that exists."""
    schema, dot, name = table.partition(".")
    spellings = [quote(table), *([f"{quote(schema)}.{quote(name)}"] if schema and name else [])]
    if _QUOTED.fullmatch(table):
        spellings.append(table)
    exact = f"c.oid = coalesce({', '.join(f'to_regclass({literal(each)})' for each in spellings)})"
    alike = f"lower(c.relname) = lower({literal(table)}) AND pg_table_is_visible(c.oid)"
    if dot:
        alike += f" OR lower(n.nspname || '.' || c.relname) = lower({literal(table)})"
    for condition in (exact, alike):
        found = session.rows(
            f"SELECT c.oid::int8, n.nspname::text, c.relname::text, {KEY}, c.reltuples::int8, "
            f"c.relhassubclass AND c.relkind = 'r' FROM {_RELATIONS} WHERE {_READABLE} AND ({condition})"
        )
        if len(found) == 1:
            oid, schema, name, key, rows, is_inherited = found[0]
            return Relation(oid, schema, name, tuple(json.loads(key)), rows if rows > 0 else None, is_inherited)
    return None


def tables(session: Asked) -> list[TableInfo]:
    """Partitions are left out, since their parent reads them."""
    columns = """(
        SELECT json_agg(json_build_array(attname, format_type(atttypid, atttypmod), NOT attnotnull) ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped)::text"""
    found = session.rows(
        f"SELECT {_SHOWN_NAME}, {columns}, {KEY}, c.reltuples::int8, c.relkind IN ('v', 'm') FROM {_RELATIONS} "
        f"WHERE {_READABLE} AND NOT c.relispartition AND n.nspname !~ '^pg_|^information_schema$' "
        "AND has_schema_privilege(n.oid, 'USAGE') AND has_any_column_privilege(c.oid, 'SELECT') AND NOT EXISTS "
        "(SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e') ORDER BY 1"
    )
    return [
        TableInfo(
            name,
            tuple(ColumnInfo(*each) for each in json.loads(columns)),
            tuple(json.loads(key)),
            rows if rows >= 0 else None,
            is_view,
        )
        for name, columns, key, rows, is_view in found
        if columns and not is_internal(name)
    ]


def summary(session: Asked) -> str:
    ((version, database),) = session.rows("SELECT current_setting('server_version'), current_database()::text")
    return f"PostgreSQL {version.split()[0]}, database {database}, {plural(len(tables(session)), 'table')}."
