from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from engine.connectors.sql.stop import stoppable
from engine.errors import LoadError
from engine.report import Report


class Session(Protocol):
    @property
    def is_open(self) -> bool: ...

    def execute(self, sql: str, /) -> int: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...


@contextmanager
def reading(session: Session, begin: str, report: Report) -> Iterator[None]:
    """A transaction that keeps nothing. A failure closes the connection, whatever state that is in."""
    try:
        with stoppable(report, session.cancel):
            session.execute(begin)
            yield
    except BaseException:
        session.close()
        raise
    try:
        if session.is_open:
            session.execute("ROLLBACK")
    except LoadError:
        # The rows have all been read, and may be committed elsewhere by now.
        session.close()
