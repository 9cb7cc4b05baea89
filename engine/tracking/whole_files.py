"""`load: full` of a file document: every file that matches, oldest first."""

from collections.abc import Iterator
from contextlib import contextmanager

from engine.errors import LoadError
from engine.pool import connected
from engine.tracking.file_reading import read_narrowed, still_written
from engine.tracking.tracker import Changes, Reading


@contextmanager
def track(reading: Reading) -> Iterator[Changes]:
    pattern = reading.document.files or ""
    with connected("folder", reading.endpoint) as folder:
        files = sorted(folder.files(pattern), key=lambda file: (file.modified, file.path))
        if not files:
            raise LoadError(f"No file in {reading.endpoint.name} matches {pattern}.")
        # Leaving one out would take its rows from a table that is being replaced.
        if busy := still_written(reading, folder, files):
            raise LoadError(f"{min(busy)} is still being written, and a full load needs all of it.", transient=True)
        with read_narrowed(reading, folder, files, None) as narrowed:
            yield Changes(rows=narrowed.rows, position=lambda: None, primary_key=narrowed.key)
