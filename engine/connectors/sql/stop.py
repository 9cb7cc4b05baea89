from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from engine.errors import LoadError, Stopped
from engine.report import Report

POLL_SECONDS = 0.2


@contextmanager
def stoppable(report: Report, cancel: Callable[[], None]) -> Iterator[None]:
    """Honours Stop while a driver waits for its database, by cancelling the statement from another thread."""
    ended = Event()

    def watch() -> None:
        while not ended.wait(POLL_SECONDS):
            if report.stop.is_set():
                # If the request does not get through, the next one may.
                with suppress(Exception):
                    cancel()

    watcher = Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except LoadError as error:
        if report.stop.is_set():
            raise Stopped from error
        raise
    finally:
        ended.set()
        watcher.join()
