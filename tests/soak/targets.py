"""Reads each target with its own library, and none of the product's code."""

import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from tests.support.servers import Database

COLUMNS = ["id", "amount", "note"]


@dataclass
class Lake:
    folder: Path

    @property
    def settings(self):
        return {"kind": "lake", "url": str(self.folder)}

    def rows(self, table):
        from deltalake import DeltaTable

        found = DeltaTable(self.folder / table).to_pyarrow_table(columns=COLUMNS, engine="datafusion")
        return zip(*found.to_pydict().values(), strict=True)


@dataclass
class Sqlite:
    path: Path

    @property
    def settings(self):
        return {"kind": "sqlite", "url": str(self.path)}

    def rows(self, table):
        with closing(sqlite3.connect(self.path, timeout=60)) as connection:
            return connection.execute(f"SELECT {', '.join(COLUMNS)} FROM {table}").fetchall()


@dataclass
class Server:
    database: Database

    @property
    def settings(self):
        return {"kind": self.database.kind, **self.database.settings}

    def rows(self, table):
        return self.database.rows(f"SELECT {', '.join(COLUMNS)} FROM {table}")


def counted(rows):
    return Counter((int(key), Decimal(amount), note) for key, amount, note in rows)


def difference(source, target):
    """In words, or None where the two multisets are equal."""
    lost, extra = source - target, target - source
    if not (lost or extra):
        return None
    return f"{lost.total()} rows lost, such as {list(lost)[:3]}; {extra.total()} extra, such as {list(extra)[:3]}"
