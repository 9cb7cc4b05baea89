"""Takes back a stream's latest load, as a new commit that repeats the state before it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa

from engine import marks
from engine.conform import in_types
from engine.delivery import Delivery, Pass
from engine.errors import LoadError
from engine.state import Entry
from engine.target import Rows, Versioned, Write, is_own


@contextmanager
def undoing(this: Pass) -> Iterator[Delivery]:
    plan, table, report = this.plan, this.table, this.report
    if plan.work.source.document.load == "cdc":
        raise LoadError("A change log cannot be wound back, so this load cannot be undone. Restart from the beginning.")
    origin = this.footing.entry.origin if this.footing.entry else None
    if origin is None or table.schema is None:
        report.note("There is no load to undo.")
        yield Delivery(pa.schema([]), (), Write(pa.schema([]), plan.receipt), lambda: None, ())
        return
    load = _kept(this, origin)
    parent = load.commit.parent
    before = _kept(this, parent) if parent else Entry(commit=load.commit, position=None, fingerprint=load.fingerprint)
    nothing = Delivery(
        schema=pa.schema([]),
        batches=(),
        write=Write(table.schema, plan.receipt),
        position=lambda: before.position,
        columns=before.columns,
        restores=before,
        guarded=False,
    )
    report.details["undone_run"] = load.commit.run
    if load.only_added and (is_own(table.schema) or not load.commit.counts.written):
        added = Rows(stream=plan.stream, after_load=origin - 1) if load.commit.counts.written else None
        report.deleted += table.count(added) if added else 0
        yield replace(nothing, write=replace(nothing.write, clear=added))
    elif isinstance(table, Versioned):
        with table.before(origin) as rows:
            schema = pa.schema([table.schema.field(name) for name in rows.schema.names if name != marks.STREAM_ID])
            batches = (in_types(batch, schema) for batch in rows)
            yield replace(nothing, schema=schema, batches=batches, write=replace(nothing.write, clear=this.mine))
    elif load.only_added:
        raise LoadError(
            "LoaderUI did not create this table, so it cannot tell the rows of its latest load from others."
        )
    else:
        raise LoadError(
            f"Run {load.commit.run} changed or removed earlier rows, and a database table keeps no copy of them, "
            "so it cannot be undone exactly."
        )


def _kept(this: Pass, receipt: int) -> Entry:
    if (entry := this.drawer.entry(receipt)) is None:
        raise LoadError("The state before that load is no longer kept, so it cannot be undone.")
    return entry
