"""Runs the engine with no Django: `loader.job(source, target, **document)` is a stream that remembers its receipts."""

import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from uuid import uuid4

import pytest

from engine import inspect, marks, pool
from engine.document import Document
from engine.events import Committed
from engine.load import execute
from engine.plan import Endpoint, Input, Options, Output, Plan, Work


def endpoint(kind, url, name=None, secrets=None, **settings):
    return Endpoint(name=name or kind, kind=kind, settings={"url": str(url), **settings}, secrets=secrets or {})


def rows_in(target, table, *columns):
    """A table's rows as sorted tuples: these columns, or all but the marks."""
    with inspect.written_rows(target, table) as reader:
        found = reader.read_all()
    columns = columns or [name for name in found.schema.names if name not in marks.STORED]
    rows = zip(*(found[name].to_pylist() for name in columns), strict=True)
    return sorted(rows, key=lambda row: [(value is None, value if value is not None else 0) for value in row])


@dataclass
class Job:
    home: Path
    work: Work
    stream: str = field(default_factory=lambda: uuid4().hex)
    seen: int | None = None
    runs: int = 0
    events: list = field(default_factory=list)
    # Further fields of each plan, such as `siblings`, `task` and `peers`.
    extras: dict = field(default_factory=dict)

    def plan(self, **options):
        self.runs += 1
        return Plan(
            work=self.work,
            options=Options(**options),
            stream=self.stream,
            receipt=time.time_ns() // 1000,
            seen=self.seen,
            job=uuid4().hex,
            run=self.runs,
            state_url=str(self.home / "state"),
            scratch=str(self.home / "scratch"),
        ).model_copy(update=self.extras)

    def hear(self, event):
        self.events.append(event)
        if isinstance(event, Committed):
            self.seen = max(self.seen or 0, event.receipt)

    def attempt(self, stop: Event | None = None, **options):
        """The result, whatever it is."""
        return execute(self.plan(**options), self.hear, stop)

    def run(self, **options):
        """The result of a run that must not fail."""
        result = self.attempt(**options)
        log = [event.text for event in self.events[-5:] if getattr(event, "level", "") == "error"]
        assert result.status in ("Completed", "Warning"), "\n".join([result.error or result.status, *log])
        return result

    def fail(self, **options):
        """The result of a run that must fail, and for a reason that the product foresaw."""
        result = self.attempt(**options)
        assert result.status == "Failed", result
        assert "did not expect" not in result.error, self.events[-1].text
        return result

    def edit(self, **document):
        first = self.work.source
        edited = Document.model_validate(first.document.model_dump(exclude_unset=True) | document)
        inputs = (first.model_copy(update={"document": edited}), *self.work.inputs[1:])
        self.work = self.work.model_copy(update={"inputs": inputs})

    def rows(self, *columns):
        return rows_in(self.work.output.endpoint, self.work.output.table, *columns)


@dataclass
class Loader:
    home: Path

    @property
    def lake(self):
        return endpoint("lake", self.home / "lake")

    def job(self, source, target=None, *, into=None, output=None, others=(), work=None, **document):
        """`into` names the target's table. `output` and `work` hold further fields of those, such as `steps`."""
        document = Document(**{"name": document.get("table", "rows")} | document)
        return Job(
            self.home,
            Work(
                inputs=(Input(alias=document.name, endpoint=source, document=document), *others),
                output=Output(endpoint=target or self.lake, table=into or document.name, **(output or {})),
                **(work or {}),
            ),
        )


@dataclass
class SqliteFile:
    path: Path

    @property
    def endpoint(self):
        return endpoint("sqlite", self.path)

    def execute(self, script):
        with closing(sqlite3.connect(self.path)) as connection:
            connection.executescript(script)


@pytest.fixture
def loader(tmp_path):
    yield Loader(tmp_path)
    pool.close_idle()


@pytest.fixture
def sqlite_file(tmp_path):
    found = SqliteFile(tmp_path / "source.db")
    found.execute("pragma user_version = 1")
    return found


def ids(job):
    return [row[0] for row in job.rows("id")]
