"""Looks at sources and targets for the screens. Nothing here changes anything."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from engine import marks
from engine.casts import type_name
from engine.connectors import CONNECTORS
from engine.document import Document
from engine.errors import LoadError, StartOver
from engine.flow import flowing
from engine.plan import Endpoint, Input, Output, Plan, Work
from engine.pool import connected
from engine.report import Report
from engine.source import TableInfo
from engine.state import Drawer
from engine.storage.store import open_store
from engine.target import Rows
from engine.text import as_text
from engine.tracking.tracker import Reading

_NO_STREAM = "0" * 32
_CHANGE_TIME = re.compile("updat|modif|chang|edited|mtime", re.IGNORECASE)
_TIME_TYPE = re.compile("time|date|text|char", re.IGNORECASE)
_TIME_NAME = re.compile("(at|on|date|time|ts|ed|stamp|update)$", re.IGNORECASE)


@dataclass(frozen=True)
class Sample:
    columns: list[tuple[str, str]]
    rows: list[list[str | None]]


@dataclass(frozen=True)
class WrittenTable:
    rows: int
    sample: Sample


def check(endpoint: Endpoint) -> str:
    with connected("folder" if CONNECTORS[endpoint.kind].folder else "source", endpoint) as part:
        return str(part.check())


def tables(endpoint: Endpoint) -> list[TableInfo]:
    with connected("source", endpoint) as source:
        return list(source.tables())


def suggest_keys(table: TableInfo) -> tuple[str, ...]:
    """Only a time of last change is suggested. An id or a creation time would silently miss updates."""
    changed = [column for column in table.columns if _CHANGE_TIME.search(column.name)]
    times = [column for column in changed if re.search("time|date", column.type, re.IGNORECASE)]
    times = times or [column for column in changed if _TIME_TYPE.search(column.type) and _TIME_NAME.search(column.name)]
    return (times[0].name,) if times else ()


def sample(endpoint: Endpoint, document: Document, limit: int = 50) -> Sample:
    source = Input(alias=document.name, endpoint=endpoint, document=document)
    return sample_steps(Work(inputs=(source,), output=Output(endpoint=endpoint, table=document.name)), 0, limit)


def sample_steps(work: Work, step_count: int, limit: int = 50) -> Sample:
    """The first rows after that many steps, from the whole of the sources."""
    document = work.source.document.model_copy(update={"load": "full", "settle_seconds": 0})
    work = work.model_copy(update={"steps": work.steps[:step_count]})
    memo: dict[str, Any] = {}
    with TemporaryDirectory(prefix="loaderui-") as scratch:
        plan = Plan(work=work, stream=_NO_STREAM, receipt=1, job="", run=0, state_url=scratch, scratch=scratch)
        drawer = Drawer(open_store(scratch), _NO_STREAM, discards=True)
        while True:
            report, most = Report(max_rejects=document.max_rejects), None if work.steps else limit
            try:
                with flowing(
                    Reading(plan, work.source.endpoint, document, None, drawer, report, memo, limit=most)
                ) as flow:
                    return _sample(flow.rows, marks.others(flow.rows.schema.names), limit)
            except StartOver:
                continue


def written_table(endpoint: Endpoint, table: str, limit: int = 50) -> WrittenTable | None:
    with connected("target", endpoint) as target:
        found = target.open(table, _NO_STREAM)
        if found.schema is None:
            return None
        count = found.count(Rows())
        with found.read(Rows(), found.schema.names) as rows:
            return WrittenTable(count, _sample(rows, rows.schema.names, limit))


@contextmanager
def written_rows(endpoint: Endpoint, table: str) -> Iterator[pa.RecordBatchReader]:
    with connected("target", endpoint) as target:
        found = target.open(table, _NO_STREAM)
        if found.schema is None:
            raise LoadError(f"There is no table {table} in {endpoint.name}.")
        with found.read(Rows(), found.schema.names) as rows:
            yield rows


def _sample(rows: pa.RecordBatchReader, names: Iterable[str], limit: int) -> Sample:
    columns = [(name, type_name(rows.schema.field(name).type)) for name in names]
    found: list[list[str | None]] = []
    for batch in rows:
        batch = batch.slice(0, limit - len(found))
        found += map(list, zip(*(as_text(batch[name]).to_pylist() for name, _ in columns), strict=True))
        if len(found) >= limit:
            break
    return Sample(columns, found)
