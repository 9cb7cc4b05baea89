"""Everything is new."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from engine.pool import connected
from engine.source import Selection
from engine.tracking.tracker import Changes, Reading, counted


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
            rows=counted(selected.rows, report),
            position=lambda: None,
            primary_key=selected.key_of(document),
            unique=selected.is_unique_by(document),
        )
