"""Times every format, connector, write mode and action on shapes of data that nothing was tuned to."""

import argparse
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import yaml

from benchmarks.bench import ROOT, WORK, Bench, point, prepare
from benchmarks.measure import Contender, Timing
from tests.support.servers import start_mysql

_VALUES = (
    "i * {n}",
    "'v' || (i * {n} % 977)",
    "(i * {n} % 9973 / 100)::decimal(9,2)",
    "date '2020-01-01' + ((i + {n}) % 999)::int",
)
_KEY = "i as a, i % 7 as b"


def _columns(count: int, wrap: str = "{}") -> str:
    return ", ".join(f"{wrap.format(_VALUES[n % 4], n=n).format(n=n)} as c{n}" for n in range(count))


# The name, the rows, and the columns of row i. Each has the key (a, b).
SHAPES = {
    "10 rows": (10, f"{_KEY}, {_columns(8)}"),
    "500 columns": (6_000, f"{_KEY}, {_columns(498)}"),
    "Long text": (2_000, f"{_KEY}, repeat(md5(i::text) || ' ä\"\n', 700) as text"),
    "Many NULLs": (100_000, f"{_KEY}, {_columns(28, 'case when (i + {n}) % 20 = 0 then {} end')}"),
    "Text keys": (300_000, f"'k' || md5(i::text) as a, 'région ' || i % 7 as b, {_columns(8)}"),
}
FORMATS = {"CSV": "csv", "gzip": "csv.gz", "JSON Lines": "jsonl", "JSON": "json", "Parquet": "parquet", "Excel": "xlsx"}
TARGETS = {"lake": "lake", "PostgreSQL": "postgres", "MariaDB": "mysql", "SQLite": "sqlite"}


def _write_files(inbox: Path, rows: int, columns: str) -> None:
    with duckdb.connect() as connection:
        connection.sql(f"create table t as select {columns} from range({rows}) r(i)")
        for ending in list(FORMATS.values())[:-1]:
            options = "(format json, array true)" if ending == "json" else ""
            connection.sql(f"copy t to '{inbox}/t.{ending}' {options}")
        connection.sql(f"from t limit {max(rows // 10, 10)}").df().to_excel(inbox / "t.xlsx", index=False)
    for path in inbox.iterdir():
        os.utime(path, (10**9, 10**9))


def _definitions(folder: Path, databases: dict[str, Any]) -> dict[str, Any]:
    def files(name: str, ending: str = "parquet", **more: Any) -> dict[str, Any]:
        return {"name": name, "files": f"t.{ending}", **more}

    def task(name: str, source: str, document: str, target: str) -> dict[str, Any]:
        return {"name": name, "kind": "loader", "source": source, "documents": [document], "target": target}

    key = {"primary_key": ["a", "b"]}
    documents = [files(ending.replace(".", "_"), ending) for ending in FORMATS.values()]
    documents += [files(mode, write=mode, **key) for mode in ("append", "replace", "upsert")]
    documents += [files("ledger", "csv", load="files", **key), files("compared", "csv", load="compare", **key)]
    points = {kind: {"kind": kind, "url": str(folder / kind)} for kind in ("lake", "sqlite")} | databases
    read_back = {"documents": [{"name": "back", "table": "replace"}]}
    return {
        "connection_points": [
            {"name": "inbox", "kind": "folder", "url": str(folder / "inbox"), "documents": documents},
            {"name": "out", "kind": "lake", "url": str(folder / "out")},
            *({"name": kind} | settings | read_back for kind, settings in points.items()),
        ],
        "tasks": [
            *(task(each["name"], "inbox", each["name"], "out") for each in documents),
            *(
                task(f"{mode}-{kind}", "inbox", mode, kind)
                for mode in ("append", "replace", "upsert")
                for kind in points
            ),
            *(task(f"from-{kind}", kind, "back", "out") | {"table_prefix": kind} for kind in points),
        ],
    }


def _timings(folder: Path, databases: dict[str, Any], rows: int) -> Iterator[tuple[str, Timing]]:
    def command(*arguments: str | Path, expect: int | None = None) -> Timing:
        home = {"LOADERUI_HOME": str(folder / "home")}
        timing = Contender([sys.executable, ROOT / "manage.py", *arguments], environment=home).run()
        if expect is not None and json.loads(timing.output)["rows"] != expect:
            raise SystemExit(f"{arguments} did not write {expect} rows: {timing.output}")
        return timing

    def run(task: str, *options: str, expect: int = rows) -> Timing:
        return command("run", task, "--json", *options, expect=expect)

    (folder / "wide.yaml").write_text(yaml.safe_dump(_definitions(folder, databases)))
    command("export")
    yield "apply", command("apply", folder / "wide.yaml")
    for title, ending in FORMATS.items():
        expect = max(rows // 10, 10) if title == "Excel" else rows
        yield f"{title}{' (a tenth)' * (title == 'Excel')} to lake", run(ending.replace(".", "_"), expect=expect)
    for title, kind in TARGETS.items():
        yield f"Append to {title}", run(f"append-{kind}")
        for mode in ("replace", "upsert"):
            run(f"{mode}-{kind}")
            yield f"{mode.capitalize()} every row in {title}", run(f"{mode}-{kind}")
        yield f"Read {title}, to lake", run(f"from-{kind}")
    yield "Preview", run("ledger", "--preview")
    yield "New file", run("ledger")
    yield "Reprocess", run("ledger", "--reprocess-from", "2000-01-01T00:00Z")
    yield "Verify", command("verify", "ledger")
    yield "Undo", command("undo", "ledger")
    yield "First comparison", run("compared")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.wide", description=__doc__)
    parser.add_argument("shapes", nargs="*", choices=SHAPES, help="default: all")
    shapes = parser.parse_args().shapes or list(SHAPES)
    prepare()
    table: dict[str, list[Timing]] = {}
    with ExitStack() as stack:
        bench = Bench(stack, Path(stack.enter_context(TemporaryDirectory(dir=WORK))))
        mysql = stack.enter_context(start_mysql("--innodb-buffer-pool-size=1G", "--innodb-log-file-size=256M"))
        for rows, columns in map(SHAPES.__getitem__, shapes):
            folder = bench.fresh("wide")
            _write_files(bench.fresh("wide/inbox"), rows, columns)
            databases = {"postgres": point(bench.database()), "mysql": point(stack.enter_context(mysql.another()))}
            for title, timing in _timings(folder, databases, rows):
                print(title, timing, file=sys.stderr)
                table.setdefault(title, []).append(timing)
    print(f"| Seconds | {' | '.join(shapes)} | Most memory |\n|---|{'---|' * (len(shapes) + 1)}")
    for title, timings in table.items():
        seconds = " | ".join(f"{each.seconds:.1f}" for each in timings)
        print(f"| {title} | {seconds} | {max(each.megabytes for each in timings):,.0f} MB |")


if __name__ == "__main__":
    main()
