"""One load's transaction. Rows arrive under no lock, so a slow or dead attempt holds up no other writer."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from secrets import token_hex

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_hexdigest

from engine import marks
from engine.connectors.sql.dialect import KEY_INDEX, Column, Dialect, Place, Shape
from engine.connectors.sql.receipts import OVERTAKEN, Receipt, Receipts
from engine.connectors.sql.select import select
from engine.connectors.sql.stage import Stage, copy
from engine.errors import LoadError, StartOver
from engine.report import Report
from engine.target import HAS_DEFAULT, Rows, Write, Written, is_own
from engine.text import is_binary


@dataclass(frozen=True)
class Found:
    """What a stream found when it opened a table."""

    place: Place
    stream: str
    receipts: Receipts
    receipt: Receipt | None
    shape: Shape | None


class Commit:
    def __init__(self, database: Dialect, found: Found, write: Write, report: Report) -> None:
        self._database, self._found, self._write, self._report = database, found, write, report
        self._place, self._table = found.place, database.name(found.place)
        self._before = found.shape.columns if found.shape else {}
        self._columns = {field.name: self._column_for(field) for field in write.schema}
        self._own, self._empties = is_own(write.schema), write.clear == Rows()
        self._stamps: dict[str, str | int] = (
            {marks.STREAM_ID: found.stream, marks.LOAD_ID: write.receipt} if self._own else {}
        )
        # A new table is filled under this name, and takes its own in its turn.
        self._draft: Place | None = None
        self._copied: int | None = None
        self._stage: Stage | None = None

    def run(self, rows: pa.RecordBatchReader, ready: Callable[[], None]) -> Written:
        database = self._database
        if database.copies_in_place:
            # Creating it commits, which would take the copied rows along.
            self._found.receipts.create()
        database.begin()
        self._receive(rows)
        ready()
        self._found.receipts.create()
        if self._found.shape:
            database.claim(self._place, to_alter=self._alters(self._found.shape))
        database.take_turn(self._table, self._found.stream)
        self._report.tick()
        shape = self._still_as_found()
        retyped = self._reshape(shape)
        made = database.shape(self._place) if shape is None or self._alters(shape) else shape
        assert made
        try:
            if index := self._missing_index(made):
                database.create_index(self._place, index, [self._columns[name] for name in self._write.key])
            written = self._apply(made.identity, retyped)
        except BaseException:
            if shape is None and not database.transactional_ddl:
                self._take_back_creation(made.identity)
            raise
        if retyped and not database.transactional_ddl:
            self._finish_retyping(retyped)
        if self._write.pre_sql or self._write.post_sql:
            # What a script set, such as a search path or checks turned off, must not reach the next job.
            database.close()
        return written

    def _column_for(self, field: pa.Field) -> Column:
        column = self._before.get(field.name)
        return column if column and column.field.type == field.type else self._database.column_for(field)

    def _missing_index(self, shape: Shape) -> str | None:
        """A name for the index by which an upsert finds its rows, if a table that the product made lacks it."""
        if not (self._own and self._write.key) or self._empties:
            return None
        stem = KEY_INDEX + xxh3_64_hexdigest("\0".join(self._write.key).encode())
        # Index names may be shared by a whole schema, and stay behind when a table is renamed.
        return None if any(index.startswith(stem) for index in shape.indexes) else f"{stem}_{token_hex(6)}"

    def _alters(self, shape: Shape) -> bool:
        changed = any(column is not self._before.get(name) for name, column in self._columns.items())
        return changed or self._missing_index(shape) is not None

    def _receive(self, rows: pa.RecordBatchReader) -> None:
        columns = [self._columns[name] for name in rows.schema.names if name != marks.DELETED]
        if not columns:
            rows.read_all()
        elif self._can_copy_in_place(columns):
            if self._found.shape is None:
                self._draft = Place(self._place.schema, f"_loader_new_{token_hex(8)}")
                self._database.create(self._draft, self._columns.values())
            schema = pa.schema([*(column.field for column in columns), *map(self._write.schema.field, self._stamps)])
            self._copied = copy(self._database, self._draft or self._place, schema, self._stamped(rows, schema))
        else:
            self._stage = Stage(self._database, columns, self._write.key)
            self._stage.fill(rows, None if self._own else self._place)

    def _can_copy_in_place(self, columns: list[Column]) -> bool:
        shape, write = self._found.shape, self._write
        if not self._database.copies_in_place or write.pre_sql or any(column.staged for column in columns):
            return False
        # Old rows can be cleared after the new ones are in only where the marks tell them apart.
        return shape is None or (
            shape.is_plain and not write.key and not self._alters(shape) and (write.clear is None or self._own)
        )

    def _stamped(self, rows: pa.RecordBatchReader, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        for batch in rows:
            if marks.DELETED in batch.schema.names:
                batch = batch.filter(pc.invert(batch[marks.DELETED])).drop_columns(marks.DELETED)
            stamps = [pa.repeat(value, len(batch)) for value in self._stamps.values()]
            yield pa.record_batch([*batch.columns, *stamps], schema=schema)

    def _still_as_found(self) -> Shape | None:
        """The table as it is now. Others may have added columns meanwhile, or made the very change that is wanted."""
        found, shape = self._found, self._database.shape(self._place)
        if found.receipts.last() != found.receipt:
            raise StartOver(OVERTAKEN)
        if (shape and shape.identity) != (found.shape and found.shape.identity):
            raise StartOver("another writer created or dropped the table.")
        now = {name.casefold(): column for name, column in shape.columns.items()} if shape else {}
        for name, wanted in self._columns.items():
            if now.get(name.casefold()) not in (wanted, self._before.get(name)):
                raise StartOver(f"another writer changed column {name}.")
        return shape

    def _reshape(self, shape: Shape | None) -> list[Column]:
        """Makes every change that keeps the old values. Gives the columns whose new type need not hold them."""
        database, retyped = self._database, []
        if self._draft:
            database.execute(f"ALTER TABLE {database.name(self._draft)} RENAME TO {database.quote(self._place.name)}")
        elif shape is None:
            database.create(self._place, self._columns.values())
        for name, column in self._columns.items() if shape else ():
            assert shape
            if name not in shape.columns:
                database.execute(f"ALTER TABLE {self._table} ADD COLUMN {database.definition(column)}")
            elif shape.columns[name] != column and not self._empties:
                database.change_type(self._place, column, emptied=False)
            elif shape.columns[name] != column:
                retyped.append(column)
                if not database.transactional_ddl:
                    database.change_type(self._place, self._holding_both(shape.columns[name], column), emptied=False)
        return retyped

    def _holding_both(self, old: Column, new: Column) -> Column:
        """Where a change of type commits at once, the old rows must survive it in case the load then fails."""
        binary = is_binary(old.field.type) or is_binary(new.field.type)
        return self._database.column_for(new.field.with_type(pa.binary() if binary else pa.string()))

    def _apply(self, identity: str, retyped: list[Column]) -> Written:
        database, write, found = self._database, self._write, self._found
        if write.pre_sql:
            self._run_script("Pre SQL", write.pre_sql)
        if write.clear is not None:
            self._clear(write.clear)
        for column in retyped if database.transactional_ddl else ():
            database.change_type(self._place, column, emptied=True)
        rows, deleted = self._move_in(is_empty=not write.pre_sql and (found.shape is None or self._empties))
        # Before Post SQL, which may hold a statement that commits.
        found.receipts.move(found.receipt, Receipt(write.receipt, identity))
        if write.post_sql:
            self._run_script("Post SQL", write.post_sql)
        database.commit()
        return Written(rows, deleted, data_objects=1)

    def _run_script(self, title: str, script: str) -> None:
        try:
            self._database.run_script(script)
        except LoadError as error:
            raise LoadError(f"{title} failed. {error}", transient=error.transient) from error
        # The script may have committed, and so ended the turn.
        self._database.take_turn(self._table, self._found.stream)

    def _clear(self, rows: Rows) -> None:
        self._refuse_cascades()
        terms = [rows.where(self._database.literal)]
        if self._copied is not None:
            constants = self._constants()
            terms.append(f"({', '.join(constants)}) IS DISTINCT FROM ({', '.join(constants.values())})")
        where = " AND ".join(filter(None, terms))
        # TRUNCATE would show an empty table to a reader with an earlier snapshot.
        self._database.execute(f"DELETE FROM {self._table}{where and ' WHERE '}{where}")

    def _refuse_cascades(self) -> None:
        database = self._database
        for other, column in database.cascades(self._place):
            if database.rows(select(["1"], database.name(other), [f"{database.quote(column)} IS NOT NULL"], 1)):
                raise LoadError(
                    f"Replacing the rows of {self._place.name} would also delete or change rows of {other.name}, by "
                    f"the ON DELETE rule of its column {column}. Use write: upsert, or empty {other.name} in Pre SQL."
                )

    def _constants(self) -> dict[str, str]:
        quote, literal = self._database.quote, self._database.literal
        return {
            quote(name): literal(each) if isinstance(each, str) else str(each) for name, each in self._stamps.items()
        }

    def _move_in(self, *, is_empty: bool) -> tuple[int, int]:
        if (stage := self._stage) is None:
            return self._copied or 0, 0
        if self._write.key and not is_empty:
            rows, deleted = stage.upsert(self._place, self._constants(), self._blanked(stage))
        else:
            rows, deleted = stage.insert(self._place, self._constants()), 0
        if rows != stage.rows:
            raise LoadError(
                f"The table took {rows:,} of {stage.rows:,} rows, so none were kept. Either a trigger or a rule turns "
                "rows away, or the table counts different spellings of a key as one."
            )
        stage.drop()
        return rows, deleted

    def _blanked(self, stage: Stage) -> list[str]:
        """The columns that the source no longer has. Someone else's table keeps what it holds in them."""
        filled = {*stage.names, *self._stamps}
        return [
            name
            for name, column in self._columns.items()
            if self._own and name not in filled and HAS_DEFAULT not in (column.field.metadata or {})
        ]

    def _take_back_creation(self, identity: str) -> None:
        database = self._database
        database.close()
        with suppress(LoadError):
            database.take_turn(self._table)
            # A commit whose answer was lost may have gone through, and so may another stream's.
            shape = database.shape(self._place)
            if shape and shape.identity == identity and self._found.receipts.is_unused(identity):
                database.execute(f"DROP TABLE {self._table}")

    def _finish_retyping(self, columns: list[Column]) -> None:
        try:
            self._database.take_turn(self._table)
            for column in columns:
                self._database.change_type(self._place, column, emptied=True)
            self._database.commit()
        except LoadError as error:
            self._database.close()
            self._report.warn(f"The rows are loaded, but a column stays text until the next load. {error}")
