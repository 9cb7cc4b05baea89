"""MySQL's and MariaDB's dialect of the SQL target."""

import re
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from secrets import token_hex
from typing import Any

import pyarrow as pa
from xxhash import xxh3_128_hexdigest

from engine import marks
from engine.connectors.mysql import MysqlSettings, catalog, columns, types, values
from engine.connectors.mysql.session import WRITING_MODE, Session, literal, quote
from engine.connectors.sql.dialect import KEY_INDEX, Column, Dialect, Place, Shape, matching
from engine.connectors.sql.select import select
from engine.connectors.sql.target import SqlTarget
from engine.errors import LoadError
from engine.report import Report
from engine.target import MAX_LENGTH

# The server keeps no lasting id of a table, so the product's own carry one in the comment of a mark.
_IDENTITY = "LoaderUI table "
# The server ends a writer that falls silent in its turn, so that a frozen machine cannot block a table for good.
_SILENT_SECONDS = 60
_YEAR_SECONDS = 31_536_000
# An index entry has 3,072 bytes, and a character takes four.
_INDEXED_CHARACTERS = 640


class MysqlTarget(SqlTarget):
    def __init__(self, settings: MysqlSettings) -> None:
        super().__init__(lambda: MysqlDialect(settings))


class MysqlDialect(Dialect):
    transactional_ddl = False

    def __init__(self, settings: MysqlSettings) -> None:
        self._session = Session(settings, read_only=False)
        # The table's index on an upsert's key. Where it has none, the stage gets one.
        self._index: str | None = None

    @cached_property
    def _collation(self) -> str:
        """Under which keys that differ in letter case, or in spaces at the end, are different keys."""
        return "utf8mb4_nopad_bin" if self._session.is_mariadb else "utf8mb4_0900_bin"

    @property
    def table_options(self) -> str:
        return f" ENGINE = InnoDB COLLATE = {self._collation}"

    def check(self) -> str:
        return catalog.summary(self._session)

    def close(self) -> None:
        self._session.close()

    def cancel(self) -> None:
        self._session.cancel()

    def quote(self, name: str) -> str:
        return quote(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def execute(self, sql: str) -> int:
        return self._session.execute(sql)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self._session.rows(sql)

    def run_script(self, script: str) -> None:
        self.execute("SET sql_mode = DEFAULT")
        self.execute(script.strip())
        self.execute(f"SET sql_mode = {WRITING_MODE}")

    def read(self, place: Place, schema: pa.Schema, where: str | None) -> Generator[pa.RecordBatch]:
        described = types.describe(self._session, self.name(place))
        wanted = [replace(described[field.name], kind=field.type) for field in schema]
        query = select([column.selected for column in wanted], self.name(place), [where])
        with closing(types.read(self._session, query, wanted, Report())) as batches:
            yield from batches

    def copy(self, place: Place | None, rows: pa.RecordBatchReader) -> int:
        insert = f"INSERT INTO {self.stage} VALUES ".encode()
        return sum(self._session.execute(insert + each) for batch in rows if batch for each in values.tuples(batch))

    def locate(self, table: str) -> Place:
        place = catalog.locate(self._session, table)
        columns.checked_name(place.name)
        return place

    def exists(self, place: Place) -> bool:
        return catalog.hold(self._session, place)

    def shape(self, place: Place) -> Shape | None:
        if not self.exists(place):
            return None
        ((engine, transactions),) = self.rows(
            "SELECT t.engine, e.transactions FROM information_schema.tables t "
            f"LEFT JOIN information_schema.engines e ON e.engine = t.engine WHERE {catalog.about(place)}"
        )
        if transactions == "NO":
            raise LoadError(
                f"Table {place.name} uses the {engine} engine, which cannot take back a load that fails. "
                "Convert it to InnoDB."
            )
        listed = self.rows(
            "SELECT column_name, column_type, collation_name, column_comment, is_nullable = 'YES', "
            "coalesce(column_default, 'NULL') <> 'NULL' OR extra REGEXP 'auto_increment|generated' "
            f"FROM information_schema.columns WHERE {catalog.about(place)} ORDER BY ordinal_position"
        )
        found = {row[0]: columns.column(*row) for row in listed}
        comment = next((row[3] for row in listed if row[0] == marks.LOAD_ID), "")
        indexes = catalog.indexes(self._session, place)
        identity = comment.removeprefix(_IDENTITY)[:64] if comment.startswith(_IDENTITY) else ""
        return Shape(found, identity, indexes.get("PRIMARY", ()), frozenset(indexes))

    def column_for(self, field: pa.Field) -> Column:
        return columns.column_for(field, self._collation)

    def create(self, place: Place, columns: Iterable[Column]) -> None:
        comment = f" COMMENT '{_IDENTITY}{token_hex(16)}'"
        marked = (
            replace(each, declared=each.declared + comment) if each.field.name == marks.LOAD_ID else each
            for each in columns
        )
        super().create(place, marked)

    def create_index(self, place: Place, name: str, columns: list[Column]) -> None:
        self.execute(f"CREATE INDEX {quote(name)} ON {self.name(place)} ({_indexed(columns)})")

    def begin(self) -> None:
        # So a new transaction follows each statement that commits by itself.
        self.execute("SET autocommit = 0")

    def take_turn(self, *names: str) -> None:
        self.execute(f"SET autocommit = 0, wait_timeout = {_SILENT_SECONDS}")
        for name in names:
            if self.rows(f"SELECT get_lock('loader {xxh3_128_hexdigest(name.encode())}', {_YEAR_SECONDS})") != [(1,)]:
                raise LoadError("The wait for another writer of this table was ended.", transient=True)

    def commit(self) -> None:
        self.execute("COMMIT; DO release_all_locks(); SET autocommit = 1, wait_timeout = DEFAULT")

    def change_type(self, place: Place, column: Column, *, emptied: bool) -> None:
        """Text is indexed by its beginning only, so a key's index goes, and the next upsert makes it anew."""
        dropped = "".join(
            f"DROP INDEX {quote(index)}, "
            for index, key in catalog.indexes(self._session, place).items()
            if index.startswith(KEY_INDEX) and column.field.name in key
        )
        self.execute(f"ALTER TABLE {self.name(place)} {dropped}MODIFY {self.definition(column)}")

    def update(self, place: Place, values: Mapping[str, str], match: str) -> int:
        assignments = ", ".join(f"t.{name} = {value}" for name, value in values.items())
        return self.execute(f"UPDATE {self._joined(self.name(place))} ON {match} SET {assignments}")

    def delete(self, table: str, keys: Mapping[str, str], staged: str, held: str) -> int:
        return self.execute(f"DELETE t FROM {self._joined(table)} ON {matching(keys, held)} WHERE {staged}")

    def searched(self, table: str) -> str:
        return super().searched(table) + (f" FORCE INDEX ({quote(self._index)})" if self._index else "")

    def absent(self, table: str, keys: Mapping[str, str], staged: str, held: str) -> str:
        if self._index or not keys:
            return super().absent(table, keys, staged, held)
        # An outer join would go through the whole table for each row of the stage.
        self.execute(f"DELETE s FROM {self._joined(table)} ON {matching(keys, held)} WHERE {staged}")
        return f"WHERE {staged}"

    def cascades(self, place: Place) -> list[tuple[Place, str]]:
        rules = self.rows(
            "SELECT constraint_schema, table_name, constraint_name FROM information_schema.referential_constraints "
            f"WHERE unique_constraint_schema = {literal(place.schema)} AND @@foreign_key_checks "
            f"AND referenced_table_name = {literal(place.name)} AND delete_rule NOT IN ('RESTRICT', 'NO ACTION')"
        )
        return [
            (other, column)
            for schema, table, rule in rules
            if (other := Place(schema, table)) != place
            for (column,) in self.rows(
                f"SELECT column_name FROM information_schema.key_column_usage WHERE {catalog.about(other)} "
                f"AND constraint_name = {literal(rule)} AND ordinal_position = 1"
            )
        ]

    def create_stage(self, definitions: str, foreign: Place | None, key: list[Column]) -> None:
        options = self.table_options
        if foreign and key and not self._index_on(foreign, key):
            # Otherwise each of the table's rows would be compared with each of the stage's.
            definitions += f", KEY ({_indexed(key)})"
        elif self._session.is_mariadb:
            # This fills faster than InnoDB, and keeps the rows' order. MySQL's replication forbids such a mix.
            options = f" ENGINE = Aria ROW_FORMAT = DYNAMIC COLLATE = {self._collation}"
        self.execute(f"CREATE TEMPORARY TABLE {self.stage} ({definitions}){options}")

    def prepare_upsert(self, place: Place, key: list[Column]) -> None:
        self._index = self._index_on(place, key)

    def drop_stage(self) -> None:
        self.execute(f"DROP TEMPORARY TABLE {self.stage}")

    def _index_on(self, place: Place, key: list[Column]) -> str | None:
        names, indexes = {column.field.name for column in key}, catalog.indexes(self._session, place)
        return next((index for index, each in indexes.items() if set(each[: len(names)]) == names), None)

    def _joined(self, table: str) -> str:
        """Statistics lag behind a load, and ANALYZE would commit. By itself, the server may try every pair."""
        if self._index:
            return f"{self.stage} AS s STRAIGHT_JOIN {self.searched(table)}"
        return f"{table} AS t STRAIGHT_JOIN {self.stage} AS s"


def _indexed(key: list[Column]) -> str:
    """Long values are indexed by their beginning."""
    length = min(_INDEXED_CHARACTERS // len(key), 191)
    parts = []
    for column in key:
        most = int((column.field.metadata or {}).get(MAX_LENGTH, 0))
        is_long = most > length or re.match(r"\w*(text|blob|json)", column.staged or column.declared)
        parts.append(quote(column.field.name) + (f"({length})" if is_long else ""))
    return ", ".join(parts)
