"""Each workload sets up the product, its peer and its limit, and says how to check what they left."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from pyarrow import csv

from benchmarks.bench import ORDERS_COLUMNS, PEERS, Bench, digest, in_lake, in_postgres, kept, point, psql, tpch
from benchmarks.measure import Contender, Timing
from tests.support.servers import Database

# In megabytes.
COMPUTE_UNIT = 2147


@dataclass(frozen=True)
class Workload:
    """`outputs` gives values that must all be equal. The product must be `required` times as fast as the peer."""

    title: str
    product: Contender
    peer: Contender
    limit: Contender | None
    outputs: Callable[[dict[str, Timing]], list[object]]
    required: float
    megabytes: int = 600
    peer_name: str = "dlt"


def _lakes(bench: Bench, table: str) -> list[object]:
    return [digest(in_lake(bench.folder / path / table)) for path in ("product/lake", "dlt/lake/peer")]


def _from_now(contender: Contender, folder: Path) -> Contender:
    """Runs it once, and makes what that left the start of each further run."""
    contender.run()
    return replace(contender, reset=kept(folder))


def _also(contender: Contender, database: Database, sql: str) -> Contender:
    return replace(contender, reset=lambda: (contender.reset(), database.execute(sql), database.execute("checkpoint")))


def postgres_to_lake(bench: Bench) -> Workload:
    source = bench.orders
    return Workload(
        "orders, PostgreSQL to lake",
        bench.product(point(source)),
        bench.dlt("full", source.url_with_password, "orders"),
        psql(source, f"\\copy orders to '{os.devnull}' binary"),
        lambda _: [digest(in_postgres(source, "orders")), *_lakes(bench, "orders")],
        required=2,
    )


def mysql_to_lake(bench: Bench) -> Workload:
    source = bench.mysql_orders
    account = [f"--{name}={getattr(source, name)}" for name in ("host", "port", "user", "password")]
    dump = ["mariadb-dump", "--no-defaults", *account, f"--result-file={os.devnull}", source.name, "orders"]
    return Workload(
        "orders, MariaDB to lake",
        bench.product(point(source)),
        bench.dlt("full", source.url_with_password, "orders"),
        Contender(dump),
        lambda _: [digest(csv.read_csv(tpch("orders", bench.scale))), *_lakes(bench, "orders")],
        required=2,
    )


def _files_to_postgres(bench: Bench, title: str, inbox: Path, whole: Path, required: float) -> Workload:
    target, binary = bench.database(), bench.folder / "orders.binary"
    target.execute(f"create table bare ({ORDERS_COLUMNS})")
    psql(target, f"\\copy bare from '{whole}' csv header", f"\\copy bare to '{binary}' binary").run()
    documents = [{"name": "orders", "files": "*.csv", "load": "files"}]
    product = bench.product({"kind": "folder", "url": str(inbox), "documents": documents}, point(target))
    return Workload(
        title,
        _also(product, target, "drop table if exists orders, _loader_receipts"),
        _also(bench.dlt("files", target.url_with_password, inbox), target, "drop schema if exists peer cascade"),
        _also(psql(target, f"\\copy bare from '{binary}' binary"), target, "truncate bare"),
        lambda _: [
            digest(csv.read_csv(whole)),
            *(digest(in_postgres(target, name)) for name in ("orders", "peer.orders")),
        ],
        required,
    )


def csv_to_postgres(bench: Bench) -> Workload:
    inbox, whole = tpch("orders", bench.scale, parts=20), tpch("orders", bench.scale)
    return _files_to_postgres(bench, "orders, 20 CSV files to PostgreSQL", inbox, whole, 1.5)


def small_files(bench: Bench) -> Workload:
    count, inbox, whole = int(10_000 * bench.scale), bench.fresh("inbox"), bench.folder / "small.csv"
    with tpch("orders", bench.scale).open() as source:
        header, *lines = (next(source) for _ in range(count * 10 + 1))
    whole.write_text("".join([header, *lines]))
    for number in range(count):
        (inbox / f"{number:06}.csv").write_text("".join([header, *lines[number * 10 : number * 10 + 10]]))
        os.utime(inbox / f"{number:06}.csv", (time.time() - count + number - 60,) * 2)
    return _files_to_postgres(bench, f"{count:,} small CSV files to PostgreSQL", inbox, whole, 2)


def nothing_new(bench: Bench) -> Workload:
    first = small_files(bench)
    product, peer = _from_now(first.product, bench.folder / "product"), _from_now(first.peer, bench.folder / "dlt")
    return replace(first, title="The same with nothing new", product=product, peer=peer, limit=None)


def _dated_orders(bench: Bench) -> tuple[Database, Contender]:
    source = bench.orders
    source.execute(
        """drop table if exists dated;
        create table dated as select *, o_orderdate + o_orderkey % 86400 * interval '1 s' as updated_at from orders;
        alter table dated add primary key (o_orderkey); create index on dated (updated_at)"""
    )
    source.execute("vacuum analyze dated")
    document = {"name": "dated", "table": "dated", "load": "keys", "incremental_keys": ["updated_at"]}
    return source, _from_now(bench.product(point(source, document), documents=["dated"]), bench.folder / "product")


def upsert(bench: Bench) -> Workload:
    source, product = _dated_orders(bench)
    peer = _from_now(bench.dlt("upsert", source.url_with_password, "dated"), bench.folder / "dlt")
    source.execute(
        """update dated set o_totalprice = o_totalprice + 1,
            updated_at = '2020-01-01'::timestamp + o_custkey * interval '1 s'
        where abs(hashint8(o_orderkey)) % 100 = 0"""
    )
    source.execute("vacuum analyze dated")
    return Workload(
        "1% of orders changed, upsert to lake",
        product,
        peer,
        None,
        lambda _: [digest(in_postgres(source, "dated")), *_lakes(bench, "dated")],
        required=2,
        megabytes=COMPUTE_UNIT,
    )


def many_tables(bench: Bench) -> Workload:
    source, names = bench.database(), [f"orders_{number:04}" for number in range(int(200 * bench.scale))]
    source.execute(f"create table whole ({ORDERS_COLUMNS})")
    psql(
        source, f"\\copy whole from program 'head -n {len(names) * 1000 + 1} {tpch('orders', bench.scale)}' csv header"
    ).run()
    for number, name in enumerate(names):
        source.execute(f"create table {name} as select * from whole offset {number * 1000} limit 1000")
    source.execute("drop table whole")
    source.execute("vacuum analyze")
    return Workload(
        f"{len(names):,} tables of 1,000 rows to lake",
        bench.product(point(source)),
        bench.dlt("tables", source.url_with_password),
        psql(source, *(f"\\copy {name} to '{os.devnull}' binary" for name in names)),
        lambda _: list(
            zip(*([digest(in_postgres(source, name)), *_lakes(bench, name)] for name in names), strict=True)
        ),
        required=2.5,
    )


def compare(bench: Bench) -> Workload:
    before, inbox = tpch("orders", bench.scale), bench.fresh("inbox")
    after, changed = inbox / "orders.csv", 0
    after.hardlink_to(before)
    document = {
        "name": "orders",
        "files": "orders.csv",
        "load": "compare",
        "primary_key": ["o_orderkey"],
        "write": "append",
    }
    product = bench.product({"kind": "folder", "url": str(inbox), "documents": [document]})
    product = _from_now(product, bench.folder / "product")
    after.unlink()
    with before.open() as old, after.open("w") as new:
        for number, line in enumerate(old):
            changed += number % 100 == 50
            new.write(line.replace("Clerk#", "Agent#") if number % 100 == 50 else line)
    os.utime(after, (time.time() - 60,) * 2)
    return Workload(
        "orders as a file, 1% changed, compare",
        product,
        Contender([PEERS / "csv-diff", before, after, "--key=o_orderkey", "--json"]),
        None,
        lambda ran: [
            changed,
            json.loads(ran["product"].output)["rows"],
            len(json.loads(ran["peer"].output)["changed"]),
        ],
        required=7,
        megabytes=600 if bench.scale <= 1 else COMPUTE_UNIT,
        peer_name="csv-diff",
    )


def verify(bench: Bench) -> Workload:
    source, loaded = _dated_orders(bench)
    source.execute(
        """update dated set o_comment = 'changed' where o_orderkey = 3; delete from dated where o_orderkey = 7;
        insert into dated select 0, o_custkey, o_orderstatus, o_totalprice, o_orderdate, o_orderpriority, o_clerk,
            o_shippriority, o_comment, updated_at from dated where o_orderkey = 1"""
    )
    verifying = replace(loaded, command=[*loaded.command[:2], "verify", "bench", "--json"], exits_with=1)

    def outputs(ran: dict[str, Timing]) -> list[object]:
        found = json.loads(ran["product"].output)["jobs"][0]["verify"]
        replace(verifying, command=[*verifying.command, "--repair"], exits_with=0).run()
        replace(verifying, exits_with=0).run()
        return [1, found["missing"], found["extra"], found["different"]]

    full = bench.product(point(source, {"name": "dated", "table": "dated"}), name="full", documents=["dated"])
    return Workload("Verify of orders, 3 rows wrong", verifying, full, None, outputs, 0.5, COMPUTE_UNIT, "a full load")


WORKLOADS = {
    each.__name__: each
    for each in (
        postgres_to_lake,
        csv_to_postgres,
        upsert,
        many_tables,
        small_files,
        nothing_new,
        compare,
        mysql_to_lake,
        verify,
    )
}
