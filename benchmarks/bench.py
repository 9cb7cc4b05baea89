"""What the workloads share: the peers' environment, the data, throwaway servers, and a home for the product."""

import compileall
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pymysql
import yaml
from adbc_driver_postgresql import dbapi
from deltalake import DeltaTable

from benchmarks.measure import Contender
from tests.support.servers import Database, start_mysql, start_postgres

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "benchmarks" / ".work"
PEERS = WORK / "peers" / "bin"

ORDERS = {
    "o_orderkey": "bigint",
    "o_custkey": "bigint",
    "o_orderstatus": "varchar(1)",
    "o_totalprice": "decimal(15,2)",
    "o_orderdate": "date",
    "o_orderpriority": "varchar(15)",
    "o_clerk": "varchar(15)",
    "o_shippriority": "integer",
    "o_comment": "varchar(79)",
}
ORDERS_COLUMNS = ", ".join(f"{name} {kind}" for name, kind in ORDERS.items())


def prepare() -> None:
    """Installs the peers, and compiles both sides: a Python that may not write bytecode is slow to start."""
    pins, installed = ROOT / "benchmarks" / "peers" / "requirements.txt", PEERS.parent / "requirements.txt"
    if not installed.exists() or installed.read_text() != pins.read_text():
        subprocess.run([sys.executable, "-m", "venv", PEERS.parent], check=True)
        subprocess.run([PEERS / "pip", "install", "--quiet", "--requirement", pins], check=True)
        shutil.copy(pins, installed)
    for package in ("engine", "loaderui", "operate", "tasks"):
        compileall.compile_dir(ROOT / package, quiet=1)
    for module in Path(sysconfig.get_path("stdlib")).iterdir():
        if module.name not in ("site-packages", "test"):
            (compileall.compile_dir if module.is_dir() else compileall.compile_file)(module, quiet=2)


def tpch(table: str, scale: float, kind: str = "csv", parts: int = 1) -> Path:
    """The table's file, or with parts their folder."""
    folder = WORK / "tpch" / f"{table}-{scale:g}-{parts}.{kind}"
    if not folder.exists():
        options = ["--scale-factor", str(scale), "--tables", table, "--output-dir", folder.with_suffix(".new")]
        split = ["--parts", str(parts)] if parts > 1 else []
        subprocess.run([PEERS / "tpchgen-cli", kind, *options, *split], check=True, capture_output=True)
        folder.with_suffix(".new").rename(folder)
    return folder / (table if parts > 1 else f"{table}.{kind}")


def digest(rows: Any) -> tuple[int, int]:
    """Of the orders among these rows, in any order and in whichever types hold their values."""
    values = ", ".join(f"{name}::{kind}" for name, kind in ORDERS.items())
    with duckdb.connect() as connection:
        connection.register("rows", rows)
        return connection.sql(f"select count(*), sum(hash({values})) from rows").fetchall()[0]


def in_lake(folder: Path) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_stream(DeltaTable(folder).scan())


def in_postgres(database: Database, table: str) -> pa.Table:
    columns = ", ".join(f"{name}::text" if "decimal" in kind else name for name, kind in ORDERS.items())
    with dbapi.connect(database.url_with_password) as connection, connection.cursor() as cursor:
        cursor.execute(f"select {columns} from {table}")
        return cursor.fetch_arrow_table()


def kept(folder: Path) -> Callable[[], None]:
    """Copies a folder as it is now, and returns the function that puts it back."""
    copy = folder.with_suffix(".kept")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy)

    def put_back() -> None:
        shutil.rmtree(folder)
        shutil.copytree(copy, folder)

    return put_back


@dataclass
class Bench:
    """Servers have their makers' durable settings. All of it ends with `stack`."""

    stack: ExitStack
    folder: Path
    scale: float = 1

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.folder / name, ignore_errors=True)
        (self.folder / name).mkdir(parents=True)
        return self.folder / name

    @cached_property
    def postgres(self) -> Database:
        return self.stack.enter_context(start_postgres(fsync="on", full_page_writes="on", wal_level="replica"))

    def database(self) -> Database:
        return self.stack.enter_context(self.postgres.another())

    @cached_property
    def orders(self) -> Database:
        database = self.database()
        database.execute(f"create table orders ({ORDERS_COLUMNS})")
        psql(database, f"\\copy orders from '{tpch('orders', self.scale)}' csv header").run()
        database.execute("alter table orders add primary key (o_orderkey)")
        database.execute("vacuum analyze orders")
        return database

    @cached_property
    def mysql_orders(self) -> Database:
        server = self.stack.enter_context(start_mysql("--innodb-buffer-pool-size=1G", "--local-infile"))
        database = self.stack.enter_context(server.another())
        database.execute(f"create table orders ({ORDERS_COLUMNS}, primary key (o_orderkey))")
        account = {name: getattr(database, name) for name in ("host", "port", "user", "password")}
        with pymysql.connect(**account, database=database.name, local_infile=True, autocommit=True) as connection:
            connection.query(
                f"load data local infile '{tpch('orders', self.scale)}' into table orders "
                "fields terminated by ',' optionally enclosed by '\"' ignore 1 lines"
            )
        return database

    def product(
        self, source: dict[str, Any], target: dict[str, Any] | None = None, name: str = "product", **task: Any
    ) -> Contender:
        """`run` of a Data Loader over the source's documents, from a home that holds nothing else."""
        folder = self.fresh(name)
        target = target or {"kind": "lake", "url": str(folder / "lake")}
        definitions = {
            "connection_points": [{"name": "source", **source}, {"name": "target", **target}],
            "tasks": [
                {"name": "bench", "kind": "loader", "source": "source", "target": "target", "documents": "*"} | task
            ],
        }
        (folder / "definitions.yaml").write_text(yaml.safe_dump(definitions))
        manage = [sys.executable, ROOT / "manage.py"]
        applying = Contender(
            [*manage, "apply", folder / "definitions.yaml"], environment={"LOADERUI_HOME": str(folder / "home")}
        )
        applying.run()
        return replace(applying, command=[*manage, "run", "bench", "--json"], reset=kept(folder))

    def dlt(self, workload: str, *arguments: str | Path) -> Contender:
        folder = self.fresh("dlt")
        script = ROOT / "benchmarks" / "peers" / "with_dlt.py"
        return Contender([PEERS / "python", script, workload, folder, *arguments], kept(folder))


def point(database: Database, *documents: dict[str, Any]) -> dict[str, Any]:
    return {"kind": database.kind, **database.settings, "documents": list(documents)}


def psql(database: Database, *commands: str) -> Contender:
    options = [part for command in commands for part in ("--command", command)]
    return Contender(["psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", database.url_with_password, *options])
