"""A job's rows on their way from its sources: tracked, renamed, and through the mapping's steps."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

import pyarrow as pa

from engine import marks
from engine.intent import write_mode
from engine.names import match_name
from engine.plan import Input, Options, Work
from engine.report import Report
from engine.target import is_own
from engine.tracking.tracker import Changes, Reading, Tracker
from engine.transform.lineage import columns_used, key_after
from engine.transform.rules import check
from engine.words import plural


@dataclass(frozen=True)
class Flow:
    """`key` identifies a row as it leaves the steps, if anything does."""

    rows: pa.RecordBatchReader
    key: tuple[str, ...]
    unique: bool
    changes: Changes


@contextmanager
def flowing(reading: Reading) -> Iterator[Flow]:
    plan, work = reading.plan, reading.plan.work
    used = _columns_used(work) if work.steps else {}
    with _tracked(replace(reading, used=used.get(work.source.alias))) as changes:
        key = changes.primary_key
        if not work.steps or not changes.rows.schema:
            yield Flow(changes.rows, work.output.key or key, changes.unique and work.output.key is None, changes)
            return
        # A table's own key was unknown when the definition was saved.
        keyed = work.source.model_copy(update={"document": reading.document.model_copy(update={"primary_key": key})})
        if reading.document.load != "full" or work.output.write == "upsert":
            check(work.model_copy(update={"inputs": (keyed, *work.inputs[1:])}))
        unordered = reading.document.load == "full" and "upsert" not in (work.output.write, reading.document.write)
        # DuckDB is slow to import, and most jobs have no steps.
        from engine.transform.query import transform
        from engine.transform.versions import Upsert

        after = work.output.key or key_after(work.steps, key) or ()
        with transform(
            changes.rows,
            {each.alias: partial(_whole, reading, each, used[each.alias]) for each in work.inputs[1:]},
            work.steps,
            work.parameters,
            scratch=plan.scratch,
            compute_units=plan.compute_units,
            alias=work.source.alias,
            ordered=not unordered,
            upsert=Upsert(after, reading.document.load == "files") if write_mode(work, after) == "upsert" else None,
        ) as rows:
            yield Flow(rows, after, False, changes)


def _columns_used(work: Work) -> dict[str, frozenset[str] | None]:
    used = columns_used(work.steps, [each.alias for each in work.inputs])
    # Other load types tell what is new by whole rows, and a filter or a rename speaks of columns that no step does.
    for each in work.inputs:
        tracked = each is work.source and each.document.load != "full"
        if tracked or each.document.filter or each.document.renames or each.document.columns:
            used[each.alias] = None
        elif (names := used[each.alias]) is not None:
            used[each.alias] = names | {name.casefold() for name in each.document.primary_key or ()}
    return used


@contextmanager
def _tracked(reading: Reading) -> Iterator[Changes]:
    renames = reading.document.renames
    track: Tracker = import_module(f"engine.tracking.{reading.document.load}").track
    with track(reading) as changes:
        schema = changes.rows.schema
        # A source that the product wrote carries the marks of that load, which this one replaces with its own.
        unwanted = (marks.STREAM_ID, marks.LOAD_ID) if is_own(schema) else ()
        names = {name: renames.get(match_name(name, renames) or "", name) for name in schema.names}
        kept = [place for place, name in enumerate(schema.names) if names[name] not in unwanted]
        wanted = pa.schema([schema.field(place).with_name(names[schema.names[place]]) for place in kept])
        if wanted.names != schema.names:
            batches = (batch.select(kept).rename_columns(wanted.names) for batch in changes.rows)
            rows = pa.RecordBatchReader.from_batches(wanted, batches)
            yield replace(changes, rows=rows, primary_key=tuple(names[name] for name in changes.primary_key))
        else:
            yield changes


@contextmanager
def _whole(first: Reading, source: Input, used: frozenset[str] | None) -> Iterator[pa.RecordBatchReader]:
    report = Report(stop=first.report.stop, max_rejects=source.document.max_rejects)
    reading = Reading(
        plan=first.plan.model_copy(update={"options": Options()}),
        endpoint=source.endpoint,
        document=source.document.model_copy(update={"load": "full"}),
        position=None,
        drawer=replace(first.drawer, discards=True),
        report=report,
        memo=first.memo.setdefault(f"source {source.alias}", {}),
        used=used,
    )
    with _tracked(reading) as changes:
        schema = pa.schema([field for field in changes.rows.schema if field.name not in marks.ALL])
        yield pa.RecordBatchReader.from_batches(schema, (batch.select(schema.names) for batch in changes.rows))
    for note in report.notes:
        first.report.note(f"{source.alias}: {note.text}", warning=note.warning)
    if report.rejects:
        rows = plural(len(report.rejects), "row")
        first.report.warn(f"{source.alias}: {rows} left out. The first: {report.rejects[0]}")
