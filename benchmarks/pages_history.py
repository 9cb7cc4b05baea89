"""An installation with a long history: 1,000 tasks, 100,000 runs and a million job runs."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from tests.support.product import Product

TASKS, RUNS_EACH, BUSY_RUNS, DOCUMENTS = 1000, 90, 10_000, 10
MANY_JOBS, SMALL_JOBS = 1000, 200
ENDLESS = "with recursive n(i) as (select 1 union all select i + 1 from n limit 1e9) select i, hex(i) as text from n"


def control(product: Product) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(product.home / "loaderui.sqlite3", timeout=60, autocommit=True))


def build(product: Product) -> None:
    """Tasks are applied and one is really run. The history is copies of that run and of its jobs."""
    with closing(sqlite3.connect(product.folder / "shop.db")) as shop:
        for index in range(DOCUMENTS):
            shop.executescript(f"create table t{index} as select 1 as id, 'a' as name union select 2, 'b'")
    product.apply(yaml.safe_dump(_definitions(product.folder)))
    product.run("busy")
    with control(product) as database:
        database.execute("begin")
        _copy_runs(database)
        _copy_jobs(database)
        database.execute(
            """update operate_taskstate set (last_number, last_run_id, last_status) =
            (select number, id, status from operate_run r where r.task_id = operate_taskstate.task_id
             order by number desc limit 1)
            where task_id in (select task_id from operate_run)"""
        )
        database.execute("commit")
        database.execute("pragma wal_checkpoint(truncate)")


def _definitions(folder: Path) -> dict[str, Any]:
    tables = [f"t{index}" for index in range(DOCUMENTS)]
    documents = [*({"name": name, "table": name} for name in tables), {"name": "endless", "query": ENDLESS}]

    def loader(name: str, chosen: list[str], **more: Any) -> dict[str, Any]:
        names = {"name": name, "table_prefix": f"{name.replace('-', '_')}_"}
        return {"kind": "loader", "source": "shop", "target": "lake", "documents": chosen, **names, **more}

    def dynamic(name: str, count: int, groups: int) -> dict[str, Any]:
        jobs = [{"name": f"job-{index}", "parameters": {"table": f"{name}_{index}"}} for index in range(count)]
        grouped = [{"name": f"group-{index}", "jobs": jobs[index::groups]} for index in range(groups)]
        return {"name": name, "kind": "dynamic", "mapping": "copy", "groups": grouped}

    mapping = {
        "name": "copy",
        "parameters": [{"name": "table", "type": "table"}, {"name": "feed", "type": "document", "default": "shop/t0"}],
        "sources": {"rows": "$feed"},
        "target": {"connection_point": "lake", "table": "$table"},
    }
    new_year = {"cron": "0 0 1 1 *"}
    return {
        "connection_points": [
            {"name": "shop", "kind": "sqlite", "url": str(folder / "shop.db"), "documents": documents},
            {"name": "lake", "kind": "lake", "url": str(folder / "lake")},
        ],
        "mappings": [mapping],
        "tasks": [
            *(loader(f"task-{n}", tables, folder=f"team-{n % 20}", schedule=new_year) for n in range(TASKS)),
            *(loader("busy", tables), loader("tiny", tables[:1]), loader("long", ["endless"])),
            *(dynamic("many", MANY_JOBS, 10), dynamic("small", SMALL_JOBS, 1)),
        ],
    }


def _copy(database: sqlite3.Connection, table: str, beside: str, **changed: str) -> None:
    """Adds the table's first row again for each row of `beside`, with some columns changed."""
    names = [name for _, name, *_ in database.execute(f"pragma table_info({table})") if name != "id"]
    columns = ", ".join(f'"{name}"' for name in names)
    values = ", ".join(changed.get(name, f'model."{name}"') for name in names)
    model = f"(select * from {table} order by id limit 1) as model"
    database.execute(f"insert into {table} ({columns}) select {values} from {model} cross join {beside}")


def _numbers(first: int, last: int) -> str:
    return f"(with recursive n(i) as (select {first} union all select i + 1 from n where i < {last}) select i from n)"


def _copy_runs(database: sqlite3.Connection) -> None:
    """Each task has run daily, and the busy one every ten minutes."""
    for names, first, last, seconds in [
        ("task-%", 1, RUNS_EACH, 86400),
        ("busy", 2, BUSY_RUNS, 600),
        ("many", 1, 1, 1),
    ]:
        ago = f"(({last} - i) * {seconds} + task.id * 37 + 600)"
        _copy(
            database,
            "operate_run",
            f"{_numbers(first, last)} cross join tasks_task task where task.name like '{names}'",
            task_id="task.id",
            number="i",
            status="iif((i + task.id) % 19, 'Completed', 'Failed')",
            rows="(i * 7919 + task.id * 104729) % 1000000",
            started=f"datetime('now', -{ago} || ' seconds')",
            ended=f"datetime('now', (300 - {ago}) || ' seconds')",
            jobs_total=str(MANY_JOBS if names == "many" else DOCUMENTS),
        )


def _copy_jobs(database: sqlite3.Connection) -> None:
    for count in (DOCUMENTS, MANY_JOBS):
        _copy(
            database,
            "operate_jobrun",
            f"operate_run run cross join {_numbers(0, count - 1)} where run.id > 1 and run.jobs_total = {count}",
            run_id="run.id",
            name="'job-' || i",
            group_index="i / 100",
            status="iif(i, 'Completed', run.status)",
            started="datetime(run.started, (i / 4) || ' seconds')",
            ended="datetime(run.started, (i / 4 + 1) || ' seconds')",
        )
