"""The target for every SQL database."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

import pyarrow as pa

from engine.connectors.sql.commit import Commit, Found
from engine.connectors.sql.dialect import Dialect
from engine.connectors.sql.receipts import Receipts
from engine.connectors.sql.select import is_internal, select
from engine.connectors.sql.stop import stoppable
from engine.errors import LoadError
from engine.report import Report
from engine.target import Rows, Write, Written, is_own


class SqlTarget:
    def __init__(self, connect: Callable[[], Dialect]) -> None:
        self._connect, self._database = connect, connect()

    def check(self) -> str:
        return self._database.check()

    def close(self) -> None:
        self._database.close()

    def open(self, table: str, stream: str) -> SqlTable:
        if is_internal(table):
            raise LoadError(f"The table name {table} is reserved. Choose one that does not begin with _loader_.")
        database = self._database
        with _closed_on_failure(database):
            place = database.locate(table)
            receipts = Receipts(database, place, stream)
            with database.settled(stream):
                found = Found(place, stream, receipts, receipts.last(), database.shape(place))
        return SqlTable(database, self._connect, found)


class SqlTable:
    def __init__(self, database: Dialect, connect: Callable[[], Dialect], found: Found) -> None:
        self._database, self._connect, self._found = database, connect, found
        self._committing = False
        self.schema = found.shape.schema if found.shape else None
        self.receipt = found.receipt.number if found.receipt else None
        self.primary_key = found.shape.primary_key if found.shape and not is_own(found.shape.schema) else ()

    def disturbance(self) -> str | None:
        shape, receipt = self._found.shape, self._found.receipt
        if receipt is None or (shape and shape.identity == receipt.identity):
            return None
        return "was dropped and created again" if shape else "was dropped"

    def store_as(self, field: pa.Field) -> pa.Field:
        return self._database.column_for(field).field

    def has(self, rows: Rows) -> bool:
        return bool(self._ask("1", rows, limit=1))

    def count(self, rows: Rows) -> int:
        return self._ask("count(*)", rows)

    @contextmanager
    def read(self, rows: Rows, columns: list[str]) -> Iterator[pa.RecordBatchReader]:
        assert self.schema is not None
        schema = pa.schema([(name, self.schema.field(name).type) for name in columns])
        with (
            closing(self._connect()) as database,
            closing(database.read(self._found.place, schema, rows.where(database.literal))) as batches,
        ):
            yield pa.RecordBatchReader.from_batches(schema, batches)

    def commit(self, write: Write, rows: pa.RecordBatchReader, ready: Callable[[], None], report: Report) -> Written:
        self._committing = True
        try:
            with _closed_on_failure(self._database), stoppable(report, self._database.cancel):
                return Commit(self._database, self._found, write, report).run(rows, ready)
        finally:
            self._committing = False

    def _ask(self, number: str, rows: Rows, limit: int | None = None) -> int:
        if self.schema is None:
            return 0
        query = select([number], self._database.name(self._found.place), [rows.where(self._database.literal)], limit)
        if self._committing:
            # The commit's own connection is busy, or already sees the new rows.
            with closing(self._connect()) as database:
                found = database.rows(query)
        else:
            found = self._database.rows(query)
        return int(found[0][0]) if found else 0


@contextmanager
def _closed_on_failure(database: Dialect) -> Iterator[None]:
    try:
        yield
    except BaseException:
        database.close()
        raise
