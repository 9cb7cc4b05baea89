from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Protocol

import pyarrow as pa

from engine.connectors.sql.stop import stoppable
from engine.report import Report


class Session(Protocol):
    def execute(self, sql: str, /) -> int: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...


type Rows = Callable[[pa.Schema, Generator[pa.RecordBatch]], pa.RecordBatchReader]


@contextmanager
def reading(session: Session, begin: str, report: Report) -> Iterator[Rows]:
    """A transaction that keeps nothing, and a function that makes the reader of its rows.

    It ends with the last row, since its locks would hold up a load that alters one of the tables that it read. Left
    sooner, it closes the connection, whatever state that is in.
    """
    ended = False

    def to_the_end(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        nonlocal ended
        yield from batches
        session.execute("ROLLBACK")
        ended = True

    def rows(schema: pa.Schema, batches: Generator[pa.RecordBatch]) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(schema, to_the_end(unfinished.enter_context(closing(batches))))

    try:
        with stoppable(report, session.cancel), ExitStack() as unfinished:
            session.execute(begin)
            yield rows
    finally:
        if not ended:
            session.close()
