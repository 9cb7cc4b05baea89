"""Rows that wait in a temporary table, and the statements that move them into place."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.ahead import read_ahead
from engine.connectors.sql.dialect import Column, Dialect, Place, matching
from engine.errors import LoadError

# For each column of a key, whether it is NULL.
type Nulls = tuple[bool, ...]

_LOOSE_KEYS = (
    "The table may count keys as one that differ only in letter case, accents or spaces at the end. If so, spell them "
    "alike, or give its key an exact collation."
)


def copy(database: Dialect, place: Place | None, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> int:
    with closing(read_ahead(batches)) as ahead:
        return database.copy(place, pa.RecordBatchReader.from_batches(schema, ahead))


class Stage:
    def __init__(self, database: Dialect, columns: list[Column], key: tuple[str, ...]) -> None:
        self._database, self._columns, self._key = database, columns, key
        self._values = {
            database.quote(column.field.name): self._about(column, column.assigned) for column in self._columns
        }
        self._key_columns = [column for column in columns if column.field.name in key]
        self._exact = {database.quote(column.field.name): column.exact for column in self._key_columns}
        self._live = "1 = 1"
        self._kept: set[Nulls] = set()
        self._removed: set[Nulls] = set()
        self.names = [column.field.name for column in columns]
        self.rows = 0

    def fill(self, rows: pa.RecordBatchReader, foreign: Place | None) -> None:
        database = self._database
        # Unless it says NULL, a TIMESTAMP column of some MySQL servers stores the present time in place of one.
        definitions = [
            f"{database.quote(each.field.name)} {each.staged or each.declared} NULL" for each in self._columns
        ]
        if marks.DELETED in rows.schema.names:
            definitions.append(f"{marks.DELETED} boolean")
            self._live = f"NOT s.{marks.DELETED}"
        database.create_stage(", ".join(definitions), foreign, self._key_columns)
        copy(database, None, rows.schema, map(self._survey, rows))
        for column in self._columns:
            if column.altered:
                self._refuse_altered(column, column.altered)

    def drop(self) -> None:
        self._database.drop_stage()

    def insert(self, place: Place, constants: Mapping[str, str], absent: str | None = None) -> int:
        values, database = {**self._values, **constants}, self._database
        into = f"{database.strictly('INSERT', place)} INTO {database.name(place)}"
        return database.execute(
            f"{into} ({', '.join(values)}){database.insert_options} SELECT {', '.join(values.values())} "
            f"FROM {database.stage} AS s {absent or f'WHERE {self._live}'}"
        )

    def upsert(self, place: Place, constants: Mapping[str, str], blanked: list[str]) -> tuple[int, int]:
        """The rows written and deleted. Updating in place spares the table's other columns and what refers to it."""
        database, table, deleted, written = self._database, self._database.name(place), 0, 0
        if self._removed or self._kept:
            database.prepare_upsert(place, self._key_columns)
        for nulls in self._removed:
            keys, staged, held = self._match(nulls)
            deleted += database.delete(table, keys, f"s.{marks.DELETED} AND {staged}", held)
        key = [database.quote(name) for name in self._key]
        changes = {name: value for name, value in self._values.items() if name not in key}
        changes |= {**dict.fromkeys(map(database.quote, blanked), "NULL"), **constants}
        for nulls in self._kept:
            keys, staged, held = self._match(nulls)
            same, mine = matching(keys, held), f"{self._live} AND {staged}"
            if changes:
                written += database.update(place, changes, f"{same} AND {mine}")
            else:
                joined = f"SELECT count(*) FROM {database.stage} AS s JOIN {table} AS t ON {same} WHERE {mine}"
                written += database.rows(joined)[0][0]
            try:
                written += self.insert(place, constants, database.absent(table, keys, mine, held))
            except LoadError as error:
                if any(self._exact.values()) and re.search("unique|duplicate", str(error), re.IGNORECASE):
                    raise LoadError(f"{error} {_LOOSE_KEYS}") from error
                raise
        # A table with no unique index may hold a key twice, and then both rows are updated.
        return min(written, self.rows), deleted

    def _match(self, nulls: Nulls) -> tuple[dict[str, str], str, str]:
        """The key's values that are set, and conditions on the stage and the table for those that are not.

        A comparison in which NULL equals NULL would keep the database from using an index or a hash join.
        """
        names = dict(zip(map(self._database.quote, self._key), nulls, strict=True))
        keys = {
            form.replace("{}", f"t.{name}"): form.replace("{}", self._values[name])
            for name, null in names.items()
            for form in ("{}", self._exact[name])
            if form and not null
        }
        staged = " AND ".join(f"s.{name} IS {'NULL' if null else 'NOT NULL'}" for name, null in names.items())
        return keys, staged, " AND ".join(f"t.{name} IS NULL" for name, null in names.items() if null) or "1 = 1"

    def _survey(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        keys = batch.select(self._key)
        if marks.DELETED in batch.schema.names:
            self._removed |= _nulls_of(keys.filter(batch[marks.DELETED]))
            keys = keys.filter(pc.invert(batch[marks.DELETED]))
        self._kept |= _nulls_of(keys)
        self.rows += len(keys) if self._key else len(batch)
        return batch

    def _refuse_altered(self, column: Column, altered: str) -> None:
        subject = f"Column {column.field.name} ({column.declared})"
        try:
            found = self._database.rows(
                f"SELECT {self._about(column, '{}')} FROM {self._database.stage} AS s "
                f"WHERE {self._live} AND ({self._about(column, altered)}) LIMIT 1"
            )
        except LoadError as error:
            if error.transient:
                raise
            raise LoadError(f"{subject} cannot hold one of the values. {error}") from error
        if found:
            raise LoadError(f"{subject} cannot hold the value {str(found[0][0])[:100]} unchanged.")

    def _about(self, column: Column, template: str) -> str:
        return template.replace("{}", f"s.{self._database.quote(column.field.name)}")


def _nulls_of(keys: pa.RecordBatch) -> set[Nulls]:
    if not len(keys) or not any(values.null_count for values in keys.columns):
        return {(False,) * keys.num_columns} if len(keys) else set()
    return set(zip(*(values.is_null().to_pylist() for values in keys.columns), strict=True))
