"""Change capture to the lake: a backlog beside pg_recvlogical, and the delay while following.

Run it with `python -m benchmarks.cdc_backlog [--changes N]`.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support.product import Product
from tests.support.programs import wait_for
from tests.support.servers import postgres_program, start_postgres

DEFINITIONS = """
connection_points:
  - name: shop
    kind: postgres
    url: {url}
    password: {password}
    documents: [{{name: orders, table: orders, load: cdc, follow: {follow}}}]
  - {{name: lake, kind: lake, url: ./lake}}
tasks:
  - {{name: capture, kind: loader, source: shop, documents: [orders], target: lake}}
"""
TABLE = """CREATE TABLE orders (
    id bigint PRIMARY KEY, customer int, status text, total numeric(12,2), placed date, updated timestamptz, note text
)"""
INSERT = """INSERT INTO orders SELECT n, n % 150000, 'open', n % 500000 / 100.0, date '2020-01-01' + (n % 2000)::int,
    now(), md5(n::text) FROM generate_series({first}, {last}) n"""
# Of each hundred changes, 60 are updates, 30 inserts and 10 deletes.
SMALL_TRANSACTIONS = """DO $$ BEGIN FOR t IN 0..{count} - 1 LOOP
    UPDATE orders SET status = 'paid', total = total + 1, updated = now() WHERE id BETWEEN t * 100 AND t * 100 + 59;
    DELETE FROM orders WHERE id BETWEEN t * 100 + 60 AND t * 100 + 69;
    {insert};
    COMMIT;
END LOOP; END $$"""
TOTALS = "SELECT count(*), sum(id), sum(total)"


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:.0f} MB"


def timed(command, **options):
    """The memory is the sum of the peaks of the process and its children."""
    started, peaks = time.perf_counter(), {}
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.Error, OSError):
            for each in (process, *process.children(recursive=True)):
                if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{each.pid}/status").read_text()):
                    peaks[each.pid] = int(peak[1])
        time.sleep(0.03)
    assert process.returncode == 0, command
    return Timing(time.perf_counter() - started, sum(peaks.values()) / 1024)


def write_backlog(server, changes):
    server.execute(INSERT.format(first=changes, last=changes + changes // 2 - 1))
    insert = INSERT.format(first=f"{2 * changes} + t * 30", last=f"{2 * changes} + t * 30 + 29")
    server.execute(SMALL_TRANSACTIONS.format(count=changes // 200, insert=insert))
    server.execute("CHECKPOINT")


def drain(server, publication):
    ((end,),) = server.rows("SELECT pg_current_wal_flush_lsn()::text")
    options = ["--option=proto_version=1", f"--option=publication_names={publication}", "--fsync-interval=0"]
    command = [postgres_program("pg_recvlogical"), "--dbname", server.url, "--slot=rival", "--start", "--no-loop"]
    environment = os.environ | {"PGPASSWORD": server.password}
    return timed([*command, f"--endpos={end}", f"--file={os.devnull}", *options], env=environment)


def lake_totals(lake):
    import duckdb
    from deltalake import DeltaTable

    with duckdb.connect() as connection:
        connection.register("orders", DeltaTable(lake).to_pyarrow_dataset())
        return connection.sql(f"{TOTALS} FROM orders").fetchall()


def delays(product, server, count=10):
    """The seconds from each commit in the source to a new version of the lake's table."""
    from deltalake import DeltaTable

    table, found = DeltaTable(product.folder / "lake/orders"), []

    def version():
        table.update_incremental()
        return table.version()

    with product.popen("run", "capture", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for number in range(count + 1):
                before, started = version(), time.perf_counter()
                server.execute(f"UPDATE orders SET total = total + 1 WHERE id = {number}")
                wait_for(lambda before=before: version() > before)
                found.append(time.perf_counter() - started)
                time.sleep(number * 0.37 % 1)
        finally:
            process.send_signal(signal.SIGINT)
    # The first includes the start of the command.
    return found[1:]


def measure(changes):
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home, start_postgres() as server:
        product, lake = Product(Path(folder), Path(home)), Path(folder, "lake/orders")
        server.execute(f"{TABLE}; {INSERT.format(first=0, last=changes - 1)}")
        product.apply(DEFINITIONS.format(url=server.url, password=server.password, follow="false"))
        assert product.run("capture")[0] == 0
        server.execute("SELECT pg_create_logical_replication_slot('rival', 'pgoutput')")
        write_backlog(server, changes)
        rival = drain(server, server.rows("SELECT pubname FROM pg_publication")[0][0])
        ours = timed(product.arguments("run", "capture"), env=product.env)
        assert lake_totals(lake) == server.rows(f"{TOTALS} FROM orders")
        product.apply(DEFINITIONS.format(url=server.url, password=server.password, follow="true"))
        following = delays(product, server)
        assert lake_totals(lake) == server.rows(f"{TOTALS} FROM orders")
    return rival, ours, following


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=1_000_000, help="also the rows in the table beforehand")
    rival, ours, following = measure(parser.parse_args().changes)
    print(f"pg_recvlogical: {rival}\nLoaderUI: {ours}\nRatio: {ours.seconds / rival.seconds:.2f}")
    print(f"Delay while following: median {statistics.median(following):.1f} s, longest {max(following):.1f} s")


if __name__ == "__main__":
    main()
