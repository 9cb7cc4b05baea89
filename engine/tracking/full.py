"""Everything is new."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import pyarrow as pa

from engine.pool import connected
from engine.report import Report
from engine.source import Selection
from engine.tracking.tracker import Changes, Reading


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    document, report = reading.document, reading.report
    if document.files:
        with import_module("engine.tracking.whole_files").track(reading) as changes:
            yield changes
        return
    with (
        connected("source", reading.endpoint) as source,
        source.read(document, Selection(limit=reading.limit, used=reading.used), report) as selected,
    ):
        report.expected = selected.estimate
        yield Changes(
            rows=pa.RecordBatchReader.from_batches(selected.rows.schema, _counted(selected.rows, report)),
            position=lambda: None,
            primary_key=selected.key_of(document),
            unique=selected.is_unique_by(document),
        )


def _counted(rows: pa.RecordBatchReader, report: Report) -> Iterator[pa.RecordBatch]:
    for batch in rows:
        report.read += len(batch)
        report.tick()
        yield batch
