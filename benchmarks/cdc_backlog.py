"""Change capture to the lake: a backlog beside pg_recvlogical, and the delay while following."""

import argparse
import os
import signal
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import duckdb
from deltalake import DeltaTable

from benchmarks.bench import WORK, Bench, in_lake, kept, point, prepare
from benchmarks.measure import Contender, in_turns
from benchmarks.workloads import Workload
from tests.support.programs import wait_for
from tests.support.servers import Database, postgres_program, start_postgres

CHANGES = 1_000_000
LONGEST_DELAY = 5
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


def _captured(bench: Bench, rows: int, *, follow: bool = False) -> tuple[Database, Contender]:
    server = bench.stack.enter_context(start_postgres(fsync="on", full_page_writes="on", autovacuum="off"))
    server.execute(f"{TABLE}; {INSERT.format(first=0, last=rows - 1)}")
    return server, bench.product(point(server, {"name": "orders", "table": "orders", "load": "cdc", "follow": follow}))


def cdc_backlog(bench: Bench) -> Workload:
    """The table starts with as many rows as there are changes. Half of these are one transaction of inserts."""
    changes = int(CHANGES * bench.scale)
    server, product = _captured(bench, changes)
    product.run()
    put_back = kept(bench.folder / "product")
    ((slot,),) = server.rows("SELECT slot_name FROM pg_replication_slots")
    server.execute(f"SELECT pg_copy_logical_replication_slot('{slot}', 'start')")
    server.execute(INSERT.format(first=changes, last=changes + changes // 2 - 1))
    insert = INSERT.format(first=f"{2 * changes} + t * 30", last=f"{2 * changes} + t * 30 + 29")
    server.execute(SMALL_TRANSACTIONS.format(count=changes // 200, insert=insert))
    server.execute("CHECKPOINT")
    ((end,),) = server.rows("SELECT pg_current_wal_flush_lsn()::text")

    def rewind() -> None:
        wait_for(lambda: not server.rows("SELECT FROM pg_replication_slots WHERE active"))
        server.execute(f"SELECT pg_drop_replication_slot('{slot}')")
        server.execute(f"SELECT pg_copy_logical_replication_slot('start', '{slot}')")

    def outputs(_: object) -> list[object]:
        with duckdb.connect() as connection:
            connection.register("orders", in_lake(bench.folder / "product/lake/orders"))
            return [*connection.sql(f"{TOTALS} FROM orders").fetchall(), *server.rows(f"{TOTALS} FROM orders")]

    drain = [
        *(postgres_program("pg_recvlogical"), f"--dbname={server.url_with_password}", f"--slot={slot}", "--start"),
        *("--no-loop", f"--endpos={end}", f"--file={os.devnull}", "--fsync-interval=0"),
        *("--option=proto_version=1", f"--option=publication_names={slot}"),
    ]
    return Workload(
        f"{changes:,} logged changes to lake",
        replace(product, reset=lambda: (put_back(), rewind())),
        Contender(drain, rewind),
        None,
        outputs,
        required=1 / 3,
        megabytes=1000,
        peer_name="pg_recvlogical",
    )


def delays(bench: Bench, count: int = 20) -> list[float]:
    """The seconds from each of some commits in the source to the lake's next version."""
    server, product = _captured(bench, int(CHANGES * bench.scale), follow=True)
    lake, found = bench.folder / "product/lake/orders", []

    def loads() -> int:
        return DeltaTable(lake).version() if DeltaTable.is_deltatable(str(lake)) else -1

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(product.command, env=os.environ | product.environment, **quiet) as process:
        try:
            wait_for(lambda: loads() >= 0 and next(iter(in_lake(lake)), None), 300)
            for number in range(count):
                # Uneven pauses meet the job at every point of its cycle.
                time.sleep(number * 0.37 % 1)
                before, started = loads(), time.perf_counter()
                server.execute(f"UPDATE orders SET total = total + 1 WHERE id = {number}")
                wait_for(lambda before=before: loads() > before)
                found.append(time.perf_counter() - started)
        finally:
            process.send_signal(signal.SIGINT)
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.cdc_backlog", description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="1 is a million changes")
    options = parser.parse_args()
    prepare()
    with ExitStack() as stack:
        bench = Bench(stack, Path(stack.enter_context(TemporaryDirectory(dir=WORK))), options.scale)
        workload = cdc_backlog(bench)
        ran = in_turns({"LoaderUI": workload.product, workload.peer_name: workload.peer}, options.runs)
        if len(set(outputs := workload.outputs(ran))) != 1:
            raise SystemExit(f"The lake differs from the source: {outputs}")
        ours, peer = ran.values()
        print(f"{workload.title}: {ours}; pg_recvlogical: {peer}; {ours.seconds / peer.seconds:.2f} times its time")
        found = delays(bench)
    print(f"Delay while following: median {median(found):.1f} s, longest {max(found):.1f} s")
    held = peer.seconds / ours.seconds >= workload.required and ours.megabytes < workload.megabytes
    return 0 if held and max(found) < LONGEST_DELAY else 1


if __name__ == "__main__":
    raise SystemExit(main())
