"""What `serve` and `worker` share."""

import signal
from collections.abc import Iterator
from contextlib import closing, contextmanager

from operate.station import Station


@contextmanager
def open_station() -> Iterator[Station]:
    """Its `closing` is set by Ctrl-C or SIGTERM."""
    with closing(Station()) as station:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: station.closing.set())
        yield station
