"""What one pass has for its table: rows in the table's own types, and what their commit does and stands for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from engine import marks
from engine.casts import type_name
from engine.columns import Layout, dropped_columns, lay_out
from engine.conform import conform, conformed_schema
from engine.document import WriteMode
from engine.flow import flowing
from engine.intent import matched_key, to_clear, write_mode
from engine.latest import latest, unless_later_file_has_key
from engine.names import match_name
from engine.plan import Plan, Work
from engine.report import Report
from engine.settle import Footing, digest_of
from engine.state import Drawer, Entry, Position
from engine.target import Rows, Table, Write, rows_of
from engine.tracking.files_fallback import with_fallback
from engine.tracking.tracker import Reading


@dataclass(frozen=True)
class Pass:
    """One go at a commit. A job makes another after `StartOver`, and for as long as it follows a log."""

    plan: Plan
    table: Table
    footing: Footing
    drawer: Drawer
    report: Report
    memo: dict[str, Any]

    @property
    def position(self) -> Position | None:
        return self.footing.entry.position if self.footing.entry else None

    def position_after(self, delivery: Delivery) -> Position | None:
        afresh = self.plan.options.reset or delivery.restores or self.plan.work.source.document.load == "full"
        return delivery.position() or (None if afresh else self.position)

    @property
    def mine(self) -> Rows:
        return rows_of(self.plan.stream, self.table.schema)

    def reading(self) -> Reading:
        source, reset = self.plan.work.source, self.plan.options.reset
        position, discarded = (None, self.position) if reset else (self.position, None)
        return Reading(
            self.plan, source.endpoint, source.document, position, self.drawer, self.report, self.memo, discarded
        )


@dataclass(frozen=True)
class Delivery:
    """`position` may be called once the rows have ended, and gives None if the stream stays where it is."""

    schema: pa.Schema
    batches: Iterable[pa.RecordBatch]
    write: Write
    position: Callable[[], Position | None]
    columns: tuple[str, ...]
    untyped: tuple[str, ...] = ()
    mode: WriteMode = "append"
    # What identifies a row, also where the write mode matches nothing.
    key: tuple[str, ...] = ()
    done: Callable[[], bool] = lambda: False
    # An undo returns to this entry, or with an empty one to the time before the first load.
    restores: Entry | None = None
    guarded: bool = True


def steps_digest(work: Work) -> str:
    return digest_of([work.source.document.columns, [step.spelled() for step in work.steps]])


@contextmanager
def deliver(this: Pass, reading: Reading) -> Iterator[Delivery]:
    plan, table, report, work = this.plan, this.table, this.report, this.plan.work
    with flowing(reading) as flow:
        changes, entry = flow.changes, this.footing.entry
        mode = write_mode(work, flow.key)
        compares = plan.options.action in ("verify", "repair")
        clear = to_clear(plan, mode, changes, Footing(None) if compares else this.footing, table, report)
        untyped = entry.untyped if entry else ()
        alone = clear == Rows(stream=plan.stream) and not (plan.siblings or table.has(Rows(other_than=(plan.stream,))))
        layout = lay_out(flow.rows.schema, table, retype=alone or clear == Rows(), untyped=untyped)
        if alone and layout.retypes(table.schema):
            clear = Rows()
        if layout.fields:
            nulls = (field.name for field in flow.rows.schema if pa.types.is_null(field.type))
            untyped = tuple(layout.fields[name].name for name in nulls)
        key = matched_key(mode, flow.key, layout, table)
        if layout.fields and plan.options.action != "verify":
            _announce(this, layout)
            report.log(f"Writing to {work.output.table} by {mode}{f' on {", ".join(key)}' if key else ''}.")
            for name, field in layout.fields.items():
                was = type_name(flow.rows.schema.field(name).type)
                report.debug(f"Column {name} ({was}) goes to {field.name} ({type_name(field.type)}).")
        schema = conformed_schema(flow.rows.schema, layout)
        batches = conform(flow.rows, schema, layout, key, report)
        if key:
            batches = latest(batches, key, plan.scratch, report, unique=flow.unique and bool(flow.key))
        if key and changes.arrival and table.schema is not None and marks.SOURCE_FILE in table.schema.names:
            with table.read(replace(this.mine, files=changes.retract_files), list(key)) as retracted:
                batches = with_fallback(batches, key, retracted, changes)
            others = tuple(changes.arrival.keys() - set(changes.retract_files))
            batches = unless_later_file_has_key(batches, key, changes.arrival, table, replace(this.mine, files=others))
        identifying = [match_name(name, schema.names) for name in flow.key]
        around = (work.output.pre_sql, work.output.post_sql) if plan.options.action == "load" else (None, None)
        yield Delivery(
            schema=schema,
            batches=batches,
            write=Write(layout.schema, plan.receipt, clear, key, *around),
            position=cache(changes.position),
            columns=layout.delivered or (entry.columns if entry else ()),
            untyped=untyped,
            mode=mode,
            key=key or (() if None in identifying else tuple(filter(None, identifying))),
            done=changes.done,
        )


def _announce(this: Pass, layout: Layout) -> None:
    """Tells how the columns change, and asks where that may be a rename."""
    work, entry, report = this.plan.work, this.footing.entry, this.report
    if entry:
        # Whoever edits the steps or the chosen columns knows what they did.
        answered = work.source.document.renames.values() if entry.steps == steps_digest(work) else layout.delivered
        for name in dropped_columns(layout, entry.columns, this.table, set(answered)):
            report.warn(f"Column {name} is no longer in the source. The table keeps it, and it is NULL from now on.")
    for change in layout.changes:
        report.note(change)
