"""Moves rows. Knows nothing of Django."""

from contextlib import suppress

# On some Python builds, SQLite's module fails to load once Arrow has brought in the system's older C++ library.
with suppress(ImportError):
    import sqlite3  # noqa: F401
