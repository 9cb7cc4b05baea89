"""Notices, by comparing the catalog with an earlier state of it, what changes a table's rows without logging them."""

from collections.abc import Collection

from pydantic import BaseModel

from engine.connectors.postgres.log_rows import RowMaker
from engine.connectors.postgres.log_table import CapturedTable
from engine.connectors.postgres.session import Session

# Attaching updates a table's columns in the catalog, so only one created as a partition still has a column that was
# written by the same command as its system columns. A table's first file has the table's own number.
_PARTITIONS = """
    SELECT c.oid::int8, c.oid::regclass::text, i.xmin::text, c.relfilenode::int8, c.relfilenode IN (0, c.oid) AND (
        EXISTS (SELECT FROM pg_attribute a JOIN pg_attribute s ON s.attrelid = c.oid AND s.attname = 'ctid'
            WHERE a.attrelid = c.oid AND a.attinhcount > 0 AND a.xmin = s.xmin AND a.cmin = s.cmin)
        OR NOT EXISTS (SELECT FROM pg_partition_tree(c.oid) WHERE pg_relation_size(relid) > 0))
    FROM pg_partition_tree({oid}::oid) t JOIN pg_class c ON c.oid = t.relid JOIN pg_inherits i ON i.inhrelid = c.oid"""
# An array, a domain and a range depend on the type that they are made of. Built-in types have numbers below 16384.
_TYPE_PARTS = """
    WITH RECURSIVE used(name, type) AS (
        SELECT attname, atttypid FROM pg_attribute WHERE attrelid = {oid}::oid AND atttypid >= 16384
        UNION SELECT name, inside FROM used, LATERAL (
            SELECT refobjid FROM pg_depend
            WHERE classid = 'pg_type'::regclass AND objid = type AND refclassid = classid
            UNION ALL SELECT atttypid FROM pg_type t JOIN pg_attribute ON attrelid = typrelid WHERE t.oid = type
        ) parts(inside) WHERE inside >= 16384)
    SELECT name::text, e.oid::text, enumlabel::text FROM used JOIN pg_enum e ON enumtypid = type
    UNION ALL SELECT name::text, 'fields of ' || type, string_agg(attnum::text, ' ' ORDER BY attnum)
    FROM used JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = typrelid AND NOT attisdropped
    GROUP BY name, type"""


class Column(BaseModel, defer_build=True):
    """`spelling` holds what decides how its values are printed: the labels of enums and the fields of composites."""

    number: int
    type: int
    version: str
    spelling: dict[str, str] = {}


class Partition(BaseModel, defer_build=True):
    """`link` differs each time that it is attached."""

    name: str
    link: str
    file: int


class Shape(BaseModel, defer_build=True):
    """What a position keeps of its table."""

    file: int
    key: list[str]
    columns: dict[str, Column]
    delivered: list[str]
    partitions: dict[int, Partition]


class Survey:
    """A table as it is now."""

    def __init__(self, session: Session, table: CapturedTable, maker: RowMaker) -> None:
        self._table, self._watched = table, maker.names
        oid = table.relation.oid
        columns = {
            name: Column(number=each.number, type=each.type, version=each.version)
            for name, each in table.attributes.items()
        }
        for name, part, text in session.rows(_TYPE_PARTS.format(oid=oid)):
            if name in columns:
                columns[name].spelling[part] = text
        found = session.rows(_PARTITIONS.format(oid=oid))
        partitions = {each: Partition(name=name, link=link, file=file) for each, name, link, file, _ in found}
        self._began_empty = {each for each, *_, began_empty in found if began_empty}
        self.shape = Shape(
            file=table.members[0]["file"],
            key=sorted(maker.key),
            columns=columns,
            delivered=[column.name for column in maker.columns],
            partitions=partitions,
        )

    def unlogged_change(self, then: Shape, written: Collection[int]) -> str | None:
        """What has happened that the log cannot repeat. It holds rows of the partitions in `written`."""
        relabelled_key = next((name for name in self.relabelled(then) if name in self.shape.key), None)
        if column := self._altered_column(then) or relabelled_key:
            return f"The log lacks the values of the new or altered column {column}"
        if then.key != self.shape.key:
            return f"The key changed to {', '.join(self.shape.key)}"
        now = self.shape.partitions
        for oid, before in then.partitions.items():
            if oid not in now or now[oid].link != before.link:
                return f"Partition {before.name} was detached or dropped"
            if now[oid].file != before.file:
                return f"Partition {now[oid].name} was truncated or rewritten"
        if attached := sorted(now.keys() - then.partitions.keys() - self._began_empty):
            return f"Partition {now[attached[0]].name} may hold rows that the log lacks"
        return "A partition was filled and then detached or dropped" if set(written) - now.keys() else None

    def relabelled(self, then: Shape) -> list[str]:
        """Columns with a new enum label, which may have been logged under an earlier name."""
        return [
            name
            for name in self._watched
            if name in then.columns and self.shape.columns[name].spelling != then.columns[name].spelling
        ]

    def _altered_column(self, then: Shape) -> str | None:
        rewritten = then.file != self.shape.file
        filled = {name for member in self._table.members for name in member["filled"]}
        last = max(column.number for column in then.columns.values())
        # A rewrite for a new column touches old ones too, so new ones are blamed first.
        for name in sorted(self._watched, key=lambda name: name in then.columns):
            now, before = self.shape.columns[name], then.columns.get(name)
            if before is None:
                if now.number <= last or rewritten or name in filled or self._table.attributes[name].generated:
                    return name
            elif (
                (name in self.shape.delivered and name not in then.delivered)
                or (before.number, before.type) != (now.number, now.type)
                or (rewritten and before.version != now.version)
                or not before.spelling.items() <= now.spelling.items()
            ):
                return name
        return None
