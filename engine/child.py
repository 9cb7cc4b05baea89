"""The process that runs the engine for a worker: `python -m engine.child`.

It reads orders from standard input, a line each: `plan <JSON>`, `tables <JSON>` or `stop`. It answers with events as
JSON lines, of which a `Result` is the last for each order. It ends when its input closes, so also with its parent.
"""

import gc
import os
import queue
import signal
import sys
import threading
from typing import TYPE_CHECKING, BinaryIO

if TYPE_CHECKING:
    from engine.events import Event, Result

type Order = tuple[bytes, bytes, threading.Event]


class Answers:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def send(self, event: Event) -> None:
        line = event.model_dump_json().encode() + b"\n"
        with self._lock:
            try:
                self._pipe.write(line)
                self._pipe.flush()
            except BrokenPipeError:
                os._exit(0)


def main() -> None:
    # Libraries print, so the protocol moves to a descriptor of its own and standard output joins standard error.
    answers = Answers(os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    # The parent decides when a job stops, also when a service manager signals every process.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    _work(orders, answers)


def _listen(orders: queue.SimpleQueue[Order]) -> None:
    stop = threading.Event()
    for line in sys.stdin.buffer:
        verb, _, subject = line.strip().partition(b" ")
        if verb == b"stop":
            stop.set()
        else:
            stop = threading.Event()
            orders.put((verb, subject, stop))
    os._exit(0)


def _work(orders: queue.SimpleQueue[Order], answers: Answers) -> None:
    # These imports are most of a small job's time. They come after `_listen`, so that an orphan ends during them too.
    gc.disable()
    from engine.lean import import_arrow_without_pandas

    import_arrow_without_pandas()
    from engine import pool
    from engine.load import execute
    from engine.plan import Plan

    gc.freeze()
    gc.enable()
    while True:
        try:
            verb, subject, stop = orders.get(timeout=pool.IDLE_SECONDS / 4)
        except queue.Empty:
            pool.close_idle()
            continue
        if verb == b"plan":
            answers.send(execute(Plan.model_validate_json(subject), answers.send, stop))
        else:
            answers.send(_tables(subject))


def _tables(endpoint: bytes) -> Result:
    from engine import pool
    from engine.errors import LoadError
    from engine.events import Result
    from engine.plan import Endpoint

    try:
        with pool.connected("source", Endpoint.model_validate_json(endpoint)) as source:
            tables = source.tables()
    except LoadError as error:
        return Result(status="Failed", error=str(error), transient=error.transient)
    return Result(status="Completed", details={"tables": [table.name for table in tables if not table.is_view]})


if __name__ == "__main__":
    main()
