"""What `serve` and `worker` share."""

import signal
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager

from operate.station import Station


@contextmanager
def open_station() -> Iterator[Station]:
    """Its `closing` is set by Ctrl-C or SIGTERM."""
    with closing(Station()) as station:
        for each in (signal.SIGINT, signal.SIGTERM):
            # The main thread may hold the event's lock when the signal interrupts it.
            signal.signal(each, lambda *_: threading.Thread(target=station.closing.set).start())
        yield station
