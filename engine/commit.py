"""Saves a delivery's position, then commits its rows and its receipt together."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from engine import marks
from engine.delivery import Delivery, Pass, steps_digest
from engine.errors import LoadError
from engine.events import Committed, Counts
from engine.guard import Tally, guard, guard_deletes
from engine.settle import fingerprint
from engine.state import Entry
from engine.target import Rows


def commit(this: Pass, delivery: Delivery) -> Committed | None:
    """Returns None if there was nothing to commit."""
    plan, report, write, tally = this.plan, this.report, delivery.write, Tally()
    batches = _sliced(tally.count(delivery.batches, write.key, report), plan.work.batch_size)
    first = next(batches, None)
    if first is None and not _matters_without_rows(this, delivery):
        return None
    entries = []

    def ready() -> None:
        if not tally.ended:
            raise LoadError("The target stopped reading before the last row, so nothing was committed.")
        check_guards(this, delivery, tally)
        entries.append(_entry(this, delivery, tally))
        this.drawer.save_entry(entries[0])
        report.tick()

    schema = pa.schema([field for field in delivery.schema if write.key or field.name != marks.DELETED])
    rows = pa.RecordBatchReader.from_batches(schema, () if first is None else chain([first], batches))
    written = this.table.commit(write, rows, ready, report)
    report.deleted += written.deleted
    report.data_objects += written.data_objects
    counts = {"deleted": written.deleted, "data_objects": written.data_objects}
    committed = entries[0].commit.model_copy(update={"counts": entries[0].commit.counts.model_copy(update=counts)})
    report.log(f"Committed: {written.rows:,} written, {written.deleted:,} deleted, under receipt {plan.receipt}.")
    if not this.drawer.discards:
        report.emit(committed)
    if written.rows != tally.rows:
        raise LoadError(
            f"The table was handed {tally.rows:,} rows but counts {written.rows:,} as written, and has committed "
            "them. A trigger or a rule on the table may be at work. Verify it."
        )
    return committed


def check_guards(this: Pass, delivery: Delivery, tally: Tally) -> None:
    if delivery.guarded and not this.plan.options.approve:
        guard(delivery.write, tally, this.table, this.mine, this.footing.entry.at_least if this.footing.entry else 0)
        truncated = this.plan.work.source.document.load == "cdc" and not this.plan.options.reset
        if truncated and delivery.write.clear is not None:
            total = this.table.count(this.mine)
            guard_deletes(total - tally.rows, total)


def _sliced(batches: Iterable[pa.RecordBatch], size: int | None) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        step = size or len(batch)
        yield from (batch.slice(start, step) for start in range(0, len(batch), step))


def _matters_without_rows(this: Pass, delivery: Delivery) -> bool:
    write, table = delivery.write, this.table
    return bool(
        delivery.position()
        or delivery.restores
        or write.clear is not None
        # A job that follows a log makes many passes with nothing to load.
        or ((write.pre_sql or write.post_sql) and not this.memo.get("committed"))
        or this.footing.accepted
        or (this.plan.options.reset and (this.footing.entry or this.footing.orphaned))
        or (delivery.schema and (table.schema is None or write.schema != table.schema))
    )


def _entry(this: Pass, delivery: Delivery, tally: Tally) -> Entry:
    plan, options, write, before = this.plan, this.plan.options, delivery.write, this.footing.entry
    position = this.position_after(delivery)
    action = "reset" if options.reset else "reprocess" if options.reprocess else options.action
    committed = Committed(
        receipt=plan.receipt,
        parent=before and before.commit.receipt,
        job=plan.job,
        run=plan.run,
        action=action,
        position=position.shown if position else {},
        counts=Counts(
            read=this.report.read, written=tally.rows, deleted=tally.deletes, rejected=len(this.report.rejects)
        ),
    )
    if delivery.restores:
        return delivery.restores.model_copy(update={"commit": committed})
    at_least = tally.rows
    if before and write.clear is None and not this.footing.accepted:
        at_least = max(before.at_least - tally.deletes, tally.rows) if write.key else before.at_least + tally.rows
    untouched = not (tally.rows or tally.deletes) or not write.key
    return Entry(
        commit=committed,
        position=position,
        fingerprint=fingerprint(plan.work),
        columns=delivery.columns,
        untyped=delivery.untyped,
        steps=steps_digest(plan.work),
        # Another stream may take over any of this one's keys.
        at_least=min(at_least, 1) if plan.siblings and write.key else at_least,
        only_added=(write.clear is None and untouched) or not ((before and before.at_least) or _has_rows(this)),
        upserts=bool(write.key if delivery.schema else before and before.upserts),
        origin=(before.origin if before else None) if action == "edit" else plan.receipt,
    )


def _has_rows(this: Pass) -> bool:
    return this.table.schema is not None and this.table.has(Rows())
