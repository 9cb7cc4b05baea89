"""Makes 1,000 small loads into one lake table, and times a further one beside the tenth."""

import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

from deltalake import DeltaTable

from tests.support.engine import Loader, endpoint

LOADS = 1000
# Upkeep falls on some loads only, so each figure is the mean of enough neighbours to include it.
NEIGHBOURS = 16


def main() -> int:
    """The engine alone: a command's start-up would hide the growth."""
    with TemporaryDirectory() as folder, closing(sqlite3.connect(Path(folder, "shop.db"), autocommit=True)) as shop:
        shop.execute("create table events (id integer primary key, day text, note text)")
        source = endpoint("sqlite", Path(folder, "shop.db"))
        job, seconds = Loader(Path(folder)).job(source, table="events", load="keys", incremental_keys=["id"]), []
        for load in range(LOADS + NEIGHBOURS):
            rows = [(load * 20_000 + row, f"note {row}") for row in range(100)]
            shop.executemany("insert into events values (?, date(), ?)", rows)
            started = time.perf_counter()
            assert job.run().counts.written == len(rows)
            seconds.append(time.perf_counter() - started)
        files = len(DeltaTable(Path(folder, "lake", "events")).file_uris())
    early, late = mean(seconds[2 : 2 + NEIGHBOURS]), mean(seconds[LOADS:])
    print(f"Around the tenth load: {early * 1000:.0f} ms.")
    print(f"After {LOADS:,}: {late * 1000:.0f} ms ({late / early:.2f}x), with {files} files in the table.")
    return int(late > 1.5 * early)


if __name__ == "__main__":
    sys.exit(main())
