"""Compares a target with all of its source, by value, and repairs the differences."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import pyarrow as pa

from engine import marks
from engine.conform import in_types
from engine.delivery import Delivery, Pass, deliver
from engine.difference import Difference, spool_and_digest
from engine.digests import Multiset, concatenate
from engine.errors import LoadError
from engine.guard import guard_deletes
from engine.spool import Spool
from engine.target import Rows, is_own
from engine.transform.lineage import sql_of
from engine.words import plural


def verify(this: Pass) -> None:
    with _compared(this) as (_, difference):
        if difference:
            this.report.warn(f"The target differs from its source: {difference}.")
        else:
            this.report.note(f"The target equals its source: {plural(difference.source.rows.rows, 'row')}.")


@contextmanager
def repairing(this: Pass) -> Iterator[Delivery]:
    """The position moves too, so that the next run does not deliver the repaired rows again."""
    with _compared(this) as (whole, difference):
        nothing = replace(whole, batches=(), write=replace(whole.write, clear=None))
        if not difference:
            this.report.note("The target equals its source, so there is nothing to repair.")
            yield replace(nothing, position=lambda: None)
            return
        # A row that seems extra may be the earlier version of one that was rejected.
        if this.report.rejects and len(difference.extra):
            this.report.warn("No row was deleted, since a rejected row may be one of those that seem to be gone.")
            difference.spare_extra()
        if not this.plan.options.approve:
            guard_deletes(len(difference.extra), difference.target.rows.rows)
        this.report.note(f"Repair of {difference}.")
        source, repair = difference.source, replace(nothing, guarded=False)
        if not difference.target.odd.any():
            yield replace(repair, batches=source.where(source.odd))
        elif whole.write.key:
            schema = pa.schema([*whole.schema, pa.field(marks.DELETED, pa.bool_())])
            yield replace(repair, schema=schema, batches=_by_key(difference, whole.write.key, schema))
        else:
            yield _afresh(this, repair, difference)


def _afresh(this: Pass, repair: Delivery, difference: Difference) -> Delivery:
    """Without a key to address a row by, the stream's rows are written again, the right ones just as they were."""
    source, target, schema = difference.source, difference.target, repair.schema
    write = replace(repair.write, clear=_compared_rows(this, repair))
    if repair.mode == "replace" and not this.report.rejects:
        return replace(repair, batches=source.rows, write=write)
    if unread := [field for field in write.schema if field.name not in (*schema.names, *marks.STORED)]:
        if not is_own(write.schema):
            raise LoadError(
                f"With no key to match, a repair writes every row again, and would lose column {unread[0].name}, "
                "which the source lacks. Set primary_key and write: upsert."
            )
        schema = pa.schema([*schema, *unread])
    batches = chain(target.where(~target.odd), source.where(source.odd))
    return replace(repair, schema=schema, batches=(in_types(batch, schema) for batch in batches), write=write)


@contextmanager
def _compared(this: Pass) -> Iterator[tuple[Delivery, Difference]]:
    plan, table, report, document = this.plan, this.table, this.report, this.plan.work.source.document
    if table.schema is None:
        raise LoadError(f"Table {plan.work.output.table} does not exist yet, so there is nothing to compare.")
    reading = replace(this.reading(), position=None, discarded=this.position)
    if document.load == "cdc":
        reading = replace(reading, document=document.model_copy(update={"load": "full"}))
    with (
        deliver(this, reading) as whole,
        Spool(plan.scratch) as source,
        Spool(plan.scratch) as target,
    ):
        if reason := _meaningless(this, whole):
            raise LoadError(f"A comparison has no meaning here: {reason}.")
        whole = replace(whole, schema=pa.schema([field for field in whole.schema if field.name != marks.DELETED]))
        # Only the ledger relies on which file a row came from.
        columns = whole.schema.names if document.load == "files" else marks.others(whole.schema.names)
        columns = columns or marks.others(table.schema.names)
        rewrites = plan.options.action == "repair" and not whole.write.key
        held = [name for name in table.schema.names if rewrites or name in columns] or table.schema.names[:1]
        batches = (batch.select(whole.schema.names) for batch in whole.batches)
        theirs = concatenate(list(spool_and_digest(batches, source, columns, report)))
        # Reading again from the start may find something that starts the pass over.
        whole.position()
        with table.read(_compared_rows(this, whole), held) as rows:
            ours = spool_and_digest(rows, target, columns, report)
            difference = Difference(source, theirs, target, ours, whole.key)
        del theirs
        report.details["verify"] = difference.details(columns)
        yield whole, difference


def _compared_rows(this: Pass, whole: Delivery) -> Rows:
    return whole.write.clear if whole.mode == "replace" and whole.write.clear is not None else this.mine


def _meaningless(this: Pass, whole: Delivery) -> str | None:
    work, document = this.plan.work, this.plan.work.source.document
    if this.plan.shared and not is_own(this.table.schema):
        return "several jobs write this table, and it has no column that tells their rows apart"
    if whole.mode != "append":
        return None
    if document.load == "full":
        return "each run appends the whole source again"
    if document.load in ("compare", "cdc") or (document.load == "keys" and whole.key):
        return "the target keeps every version of a row, and the source only the latest"
    if document.on_change == "add":
        return "the target keeps every delivery of a file, and the folder only the latest"
    if any(step.aggregate for step in work.steps) or any(each.totals for step in sql_of(work.steps) for each in step):
        return "the target holds a subtotal for each run"
    return None


def _by_key(difference: Difference, key: tuple[str, ...], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    source, target = difference.source, difference.target
    odd_keys, source_keys = target.keys(target.odd, key), source.keys(np.ones_like(source.odd), key)
    # A key that the target holds twice is written again, since deleting it would take the right row too.
    rewritten = source.odd | (Multiset(odd_keys).find(source_keys) >= 0)
    for batch in source.where(rewritten):
        yield pa.record_batch([*batch.columns, pa.repeat(False, len(batch))], schema=schema)
    first_of_key = Multiset(odd_keys).find(odd_keys) == np.arange(len(odd_keys))
    gone = np.zeros_like(target.odd)
    gone[np.flatnonzero(target.odd)[first_of_key & (Multiset(source_keys).find(odd_keys) < 0)]] = True
    for batch in target.where(gone):
        columns = [
            batch[field.name].cast(field.type) if field.name in key else pa.nulls(len(batch), field.type)
            for field in schema
        ]
        yield pa.record_batch([*columns[:-1], pa.repeat(True, len(batch))], schema=schema)
