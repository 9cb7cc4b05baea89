"""Each kind of connection point as a test meets it: through the product, and through its own driver."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

import pyarrow as pa

from engine import marks
from engine.columns import lay_out
from engine.conform import conform, conformed_schema
from engine.document import Document
from engine.events import Result
from engine.plan import Endpoint
from engine.pool import connected
from engine.report import Report
from engine.source import Selection
from engine.target import Rows, Write
from tests.support.engine import endpoint, rows_in

_receipts = count(1)


def endpoint_of(kind, settings):
    secrets = {name: settings[name] for name in ("password", "secret_key") if name in settings}
    return endpoint(kind, secrets=secrets, **{name: settings[name] for name in settings.keys() - secrets})


@dataclass
class SqliteDatabase:
    path: Path

    @property
    def settings(self):
        return {"url": self.path}

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(script)

    def rows(self, query):
        with closing(sqlite3.connect(self.path)) as connection:
            return connection.execute(query).fetchall()


@dataclass
class System:
    """`native` is the database, or the lake's folder."""

    kind: str
    native: Any

    @property
    def endpoint(self) -> Endpoint:
        return endpoint_of(self.kind, {"url": self.native} if self.kind == "lake" else self.native.settings)

    def execute(self, script):
        self.native.execute(script)

    def rows(self, table="t", *columns):
        return rows_in(self.endpoint, table, *columns)

    def drop(self, table="t"):
        if self.kind == "lake":
            shutil.rmtree(self.native / table)
        else:
            self.execute(f"DROP TABLE {table}")

    def read(self, selection=None, report=None, **document):
        document = Document(name="d", **(document if "query" in document else {"table": "t"} | document))
        with (
            connected("source", self.endpoint) as source,
            source.read(document, selection or Selection(), report or Report()) as selected,
        ):
            rows = selected.rows.read_all()
        return rows.drop_columns([name for name in rows.schema.names if name in marks.STORED])

    def writer(self, table="t"):
        return Writer(self.endpoint, table)


@dataclass
class Writer:
    """One stream that commits to a table directly, with no source."""

    endpoint: Endpoint
    table: str
    stream: str = field(default_factory=lambda: uuid4().hex)
    receipt: int | None = None

    def look(self, ask):
        with connected("target", self.endpoint) as target:
            return ask(target.open(self.table, self.stream))

    def put(self, columns, *, ready=lambda table: None, then=(), report=None, **write):
        """`then` yields further batches, and `ready` is given the table."""
        rows, report = pa.table(columns), report or Report()

        def commit(table):
            layout = lay_out(rows.schema, table, retype=write.get("clear") == Rows())
            schema = conformed_schema(rows.schema, layout)
            batches = (batch for batches in (rows.to_batches(), then) for batch in batches)
            reader = pa.RecordBatchReader.from_batches(
                schema, conform(batches, schema, layout, write.get("key", ()), report)
            )
            receipt = next(_receipts)
            written = table.commit(Write(layout.schema, receipt, **write), reader, lambda: ready(table), report)
            self.receipt = receipt
            return written

        return self.look(commit)


def deleting(columns, *deleted):
    return columns | {marks.DELETED: list(deleted)}


def run_apart(job):
    """A job's result from a process of its own, and the modules that it imported."""
    program = (
        "import sys; from engine.lean import import_arrow_without_pandas as start; start();"
        "from engine.load import execute; from engine.plan import Plan;"
        "print(execute(Plan.model_validate_json(sys.stdin.read())).model_dump_json()); print(*sys.modules)"
    )
    plan, root = job.plan().model_dump_json(), Path(__file__).parents[2]
    ran = subprocess.run([sys.executable, "-c", program], input=plan, stdout=subprocess.PIPE, text=True, cwd=root)
    result, modules = ran.stdout.splitlines()
    return Result.model_validate_json(result), modules.split()
