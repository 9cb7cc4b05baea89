"""What a load type is given, and what it answers. It never sees a target.

The module `engine.tracking.<load>` has a context manager `track(reading)` that yields `Changes`.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from engine.document import Document
from engine.plan import Endpoint, Plan
from engine.report import Report
from engine.state import Drawer, Position


@dataclass(frozen=True)
class Reading:
    """`position` is None at first and after a reset. `memo` survives `StartOver`, and the commits of one job."""

    plan: Plan
    endpoint: Endpoint
    document: Document
    position: Position | None
    drawer: Drawer
    report: Report
    memo: dict[str, Any]
    # Set when the operator starts afresh, so that what must outlive a reset can.
    discarded: Position | None = None
    # Only a sample is wanted. More rows do no harm.
    limit: int | None = None
    # Names in lower case outside which no column matters to the steps. More columns do no harm.
    used: frozenset[str] | None = None


@dataclass(frozen=True)
class Changes:
    """The tracker counts what it reads in `report.read`, and rows apply in the order given.

    `rows` may carry `marks.SOURCE_FILE`, `RECORD` and `DELETED`. A schema with no columns means that there was nothing
    to read. `position` is called once the rows have ended, and returns None if it need not move; with no rows and
    nothing to retract, nothing is then committed.
    """

    rows: pa.RecordBatchReader
    position: Callable[[], Position | None]
    primary_key: tuple[str, ...] = ()
    # The source guarantees that no primary key comes twice.
    unique: bool = False
    # The rows take the place of all the stream's earlier ones, or of those from these files.
    retract_all: bool = False
    retract_files: tuple[str, ...] = ()
    # Set when older files are read again: each file's place in the order of arrival. Under a key, the later one wins.
    arrival: Mapping[str, int] = field(default_factory=dict)
    # Called if a key of the retracted files does not come again. Rows of `fallback_files` land only under such a key.
    keys_lost: Callable[[], None] = lambda: None
    fallback_files: tuple[str, ...] = ()
    # Called when the pass has ended well, with or without a commit. True asks for another pass.
    done: Callable[[], bool] = lambda: False


type Tracker = Callable[[Reading], AbstractContextManager[Changes]]


def no_rows() -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(pa.schema([]), [])


def counted(rows: pa.RecordBatchReader, report: Report) -> pa.RecordBatchReader:
    def batches() -> Iterator[pa.RecordBatch]:
        for batch in rows:
            report.read += len(batch)
            report.tick()
            yield batch

    return pa.RecordBatchReader.from_batches(rows.schema, batches())
