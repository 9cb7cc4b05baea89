"""What the SQL target needs of a database. The defaults are standard SQL."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from engine import target
from engine.quoting import literal, quote

STAGE = "_loader_stage"
KEY_INDEX = "_loader_key_"
UUID = r"^(?:\{(?:[[:xdigit:]]{4}-?){7}[[:xdigit:]]{4}\}|(?:[[:xdigit:]]{4}-?){7}[[:xdigit:]]{4})$"


@dataclass(frozen=True)
class Place:
    """Where a table is, or would be created."""

    schema: str
    name: str


@dataclass(frozen=True)
class Column:
    """`field` is the Arrow type in which the column takes and gives values, with its limits.

    Values that the bulk copy cannot put straight into the `declared` type wait in a column of type `staged`. In the
    other two, {} stands for such a value: `assigned` converts it, and `altered` is true if storing would change it.
    Where the column counts different texts as equal, `exact` gives a value in a form that tells them apart.
    """

    field: pa.Field
    declared: str
    staged: str | None = None
    assigned: str = "{}"
    altered: str | None = None
    exact: str | None = None


@dataclass(frozen=True)
class Shape:
    """A table as it stands. `identity` changes when it is dropped and created again, where the database can tell."""

    columns: dict[str, Column]
    identity: str
    primary_key: tuple[str, ...] = ()
    indexes: frozenset[str] = field(default_factory=frozenset)
    # Only new rows decide whether it accepts them: it has no unique index, rule or row security, and is no view.
    is_plain: bool = False

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.columns.values()])


def described(
    name: str, kind: pa.DataType, limits: Mapping[bytes, object], nullable: bool = True, has_default: bool = False
) -> pa.Field:
    facts = {**limits, **({target.HAS_DEFAULT: ""} if has_default else {})}
    return pa.field(name, kind, bool(nullable), {key: str(value) for key, value in facts.items()} or None)


def one_of(members: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, members))})"


def matching(keys: Mapping[str, str], held: str) -> str:
    """`keys` pairs values of the table's row with those of the stage's, and `held` is a condition on the former."""
    return " AND ".join([*(f"{name} = {value}" for name, value in keys.items()), held])


class Dialect(ABC):
    """One connection, made on first use. Closing it rolls back. Every failure is a `LoadError`."""

    # Whether CREATE and ALTER roll back with the rows.
    transactional_ddl = True
    # Whether rows can be copied into the table itself without holding up its other writers.
    copies_in_place = False
    stage = STAGE
    insert_options = ""

    @property
    def table_options(self) -> str:
        return ""

    @abstractmethod
    def check(self) -> str: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def cancel(self) -> None:
        """Called from another thread."""

    @abstractmethod
    def execute(self, sql: str) -> int:
        """Gives the number of rows matched."""

    @abstractmethod
    def rows(self, sql: str) -> Sequence[tuple[Any, ...]]: ...

    @abstractmethod
    def run_script(self, script: str) -> None:
        """A user's statements, in the open transaction."""

    @abstractmethod
    def read(self, place: Place, schema: pa.Schema, where: str | None) -> Generator[pa.RecordBatch]: ...

    @abstractmethod
    def copy(self, place: Place | None, rows: pa.RecordBatchReader) -> int:
        """Bulk copy into a table, or else into the stage."""

    @abstractmethod
    def locate(self, table: str) -> Place: ...

    @abstractmethod
    def shape(self, place: Place) -> Shape | None: ...

    @abstractmethod
    def exists(self, place: Place) -> bool: ...

    @abstractmethod
    def column_for(self, field: pa.Field) -> Column:
        """The column to create for such values, exactly as `shape` will then describe it."""

    @abstractmethod
    def begin(self) -> None:
        """Takes no lock."""

    @abstractmethod
    def take_turn(self, *names: str) -> None:
        """Waits for these locks, in order, and holds them until `commit`. Begins a transaction if none is open."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def change_type(self, place: Place, column: Column, *, emptied: bool) -> None: ...

    @contextmanager
    def settled(self, name: str) -> Iterator[None]:
        """No commit that holds this lock is in flight."""
        self.take_turn(name)
        yield
        self.commit()

    def claim(self, place: Place, *, to_alter: bool) -> None:  # noqa: B027
        """Takes the locks on the table that must come before its turn."""

    def cascades(self, place: Place) -> list[tuple[Place, str]]:
        """Other tables that a delete from this one would change, each with a column by which its rows refer to it."""
        return []

    def quote(self, name: str) -> str:
        return quote(name)

    def literal(self, text: str) -> str:
        return literal(text)

    def name(self, place: Place) -> str:
        return f"{self.quote(place.schema)}.{self.quote(place.name)}"

    def definition(self, column: Column) -> str:
        return f"{self.quote(column.field.name)} {column.declared}"

    def create(self, place: Place, columns: Iterable[Column]) -> None:
        definitions = ", ".join(map(self.definition, columns))
        self.execute(f"CREATE TABLE {self.name(place)} ({definitions}){self.table_options}")

    def create_receipts(self, place: Place, definitions: str) -> None:
        self.execute(f"CREATE TABLE IF NOT EXISTS {self.name(place)} ({definitions}){self.table_options}")

    def create_index(self, place: Place, name: str, columns: list[Column]) -> None:
        key = ", ".join(self.quote(column.field.name) for column in columns)
        self.execute(f"CREATE INDEX {self.quote(name)} ON {self.name(place)} ({key})")

    def strictly(self, verb: str, place: Place) -> str:
        """INSERT or UPDATE, in a form that fails where a row breaks one of the table's constraints."""
        return verb

    def update(self, place: Place, values: Mapping[str, str], match: str) -> int:
        """The table is `t`, and the stage is `s`."""
        assignments = ", ".join(f"{name} = {value}" for name, value in values.items())
        update = self.strictly("UPDATE", place)
        return self.execute(f"{update} {self.name(place)} AS t SET {assignments} FROM {self.stage} AS s WHERE {match}")

    def delete(self, table: str, keys: Mapping[str, str], staged: str, held: str) -> int:
        """Deletes the rows that meet `held`, and whose `keys` equal those of a row of the stage that meets `staged`."""
        names, values = ", ".join(keys) or "1", ", ".join(keys.values()) or "1"
        listed = f"SELECT {values} FROM {self.stage} AS s WHERE {staged}"
        return self.execute(f"DELETE FROM {table} AS t WHERE {held} AND ({names}) IN ({listed})")

    def searched(self, table: str) -> str:
        """The table as `t`, in a join that looks up each key of the stage."""
        return f"{table} AS t"

    def absent(self, table: str, keys: Mapping[str, str], staged: str, held: str) -> str:
        """The end of a query of the stage that gives those of its rows that match none of the table's."""
        same = matching(keys, held)
        if not keys:
            return f"WHERE {staged} AND NOT EXISTS (SELECT 1 FROM {table} AS t WHERE {same})"
        return f"LEFT JOIN {self.searched(table)} ON {same} WHERE {next(iter(keys))} IS NULL AND {staged}"

    def create_stage(self, definitions: str, foreign: Place | None, key: list[Column]) -> None:
        """`foreign` is the table to be written if it is someone else's, and so may have no index on `key`."""
        self.execute(f"CREATE TEMPORARY TABLE {STAGE} ({definitions})")

    def prepare_upsert(self, place: Place, key: list[Column]) -> None:
        self.execute(f"ANALYZE {self.stage}")

    def drop_stage(self) -> None:
        self.execute(f"DROP TABLE {self.stage}")
