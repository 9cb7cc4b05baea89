"""PostgreSQL's replication protocol, which psycopg leaves to its libpq layer."""

import select
import struct
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa
from psycopg.errors import error_from_result
from psycopg.pq import ExecStatus

from engine.connectors.postgres.log_decode import BEGIN, COMMIT
from engine.connectors.postgres.log_split import HEADER

CHUNK_BYTES = 8 << 20
WAIT_SECONDS = 0.2
# Well within any sensible wal_sender_timeout.
STATUS_SECONDS = 1.0
_DATA = ord("w")


def parse_lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def format_lsn(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


class Replication:
    """A connection made with replication=database. `tick` is called while waiting, and may raise."""

    def __init__(self, connection: psycopg.Connection[Any], tick: Callable[[], None]) -> None:
        self._connection, self._wire, self._tick = connection, connection.pgconn, tick

    def command(self, text: str) -> list[str]:
        """Run a command that may wait long, and return its one row, if any."""
        self._wire.send_query(text.encode())
        try:
            while self._wire.flush() or self._wire.is_busy():
                self._wait()
        except BaseException:
            with suppress(psycopg.Error):
                self._connection.cancel_safe(timeout=5)
            raise
        result = self._result()
        if result.status == ExecStatus.COPY_BOTH:
            return []
        while self._wire.get_result():
            pass
        return [(result.get_value(0, column) or b"").decode() for column in range(result.nfields)]

    def frames(self, slot: str, start: int, goal: int) -> Iterator[tuple[pa.LargeBinaryArray, int]]:
        """Chunks of frames, until every transaction that committed before `goal` has come whole.

        With each comes the position up to which that holds. Nothing is confirmed, so the slot stays where it is.
        """
        options = f"proto_version '1', publication_names '{slot}'"
        self.command(f"START_REPLICATION SLOT {slot} LOGICAL {format_lsn(start)} ({options})")
        receive, content, ends = self._wire.get_copy_data, bytearray(), [0]
        reached, in_transaction, status_sent = start, False, 0.0
        while reached < goal:
            size, frame = receive(1)
            if size <= 0:
                status_sent = self._idle(size, status_sent)
            elif frame[0] != _DATA:
                if not in_transaction:
                    reached = max(reached, struct.unpack_from(">Q", frame, 1)[0])
            else:
                content += frame
                ends.append(ends[-1] + size)
                if (kind := frame[HEADER]) == BEGIN:
                    in_transaction = True
                elif kind == COMMIT:
                    in_transaction, reached = False, struct.unpack_from(">Q", frame, HEADER + 10)[0]
                if ends[-1] >= CHUNK_BYTES:
                    yield _array(content, ends), reached
                    content, ends = bytearray(), [0]
        yield _array(content, ends), reached

    def _idle(self, size: int, status_sent: float) -> float:
        if size < 0:
            self._result()
            raise psycopg.OperationalError("the server ended the replication stream")
        if time.monotonic() - status_sent >= STATUS_SECONDS:
            # Positions of zero confirm nothing. The last byte asks the server to say how far it has read.
            self._wire.put_copy_data(struct.pack(">cQQQQ?", b"r", 0, 0, 0, 0, True))
            self._wire.flush()
            status_sent = time.monotonic()
        self._wait()
        return status_sent

    def _wait(self) -> None:
        self._tick()
        waiter = select.poll()
        waiter.register(self._wire.socket, select.POLLIN)
        waiter.poll(WAIT_SECONDS * 1000)
        self._wire.consume_input()

    def _result(self) -> Any:
        result = self._wire.get_result()
        if result is None:
            raise psycopg.OperationalError("the server closed the replication connection")
        if result.status == ExecStatus.FATAL_ERROR:
            raise error_from_result(result)
        return result


def _array(content: bytearray, ends: list[int]) -> pa.LargeBinaryArray:
    buffers = [None, pa.py_buffer(np.array(ends, np.int64)), pa.py_buffer(content)]
    return pa.Array.from_buffers(pa.large_binary(), len(ends) - 1, buffers)
