"""Moves rows. Knows nothing of Django."""

# On some Python builds, SQLite's module fails to load once Arrow has brought in the system's older C++ library.
import sqlite3  # noqa: F401
