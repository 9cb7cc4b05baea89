"""Keeps connections between the jobs of one process."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from engine.connectors import CONNECTORS
from engine.connectors.connector import Part
from engine.plan import Endpoint
from engine.source import Connected

# Shorter than the idle limits of servers and firewalls, so that a kept connection is a live one.
IDLE_SECONDS = 20

_idle: list[tuple[tuple[Part, Endpoint], Connected, float]] = []
_lock = threading.Lock()


@contextmanager
def connected(part: Part, endpoint: Endpoint) -> Iterator[Any]:
    """The `Source`, `Folder`, `Target` or log of a connection point, for the caller alone."""
    close_idle(IDLE_SECONDS)
    with _lock:
        kept = next((each for each in _idle if each[0] == (part, endpoint)), None)
        if kept:
            _idle.remove(kept)
    connection = kept[1] if kept else CONNECTORS[endpoint.kind].build(part, endpoint)
    try:
        yield connection
    except BaseException:
        _close(connection)
        raise
    with _lock:
        _idle.append(((part, endpoint), connection, time.monotonic()))


def close_idle(older_than: float = 0) -> None:
    limit = time.monotonic() - older_than
    with _lock:
        stale = [connection for _, connection, since in _idle if since <= limit]
        _idle[:] = [each for each in _idle if each[2] > limit]
    for connection in stale:
        _close(connection)


def _close(connection: Connected) -> None:
    # A broken connection may fail to close too, which would hide the error that matters.
    with suppress(Exception):
        connection.close()
