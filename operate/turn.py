"""Changes to runs take turns, on every machine that shares the control database."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction

# A holder that is paused or cut off loses its session, and with it the lock.
_TAKE = """
SELECT set_config('idle_in_transaction_session_timeout', '20s', true), pg_advisory_xact_lock(5507727953021260622)
"""


@contextmanager
def turn() -> Iterator[None]:
    """A transaction that no other turn overlaps. SQLite's immediate transactions are like that already."""
    with transaction.atomic():
        if connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(_TAKE)
        yield
