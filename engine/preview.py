"""Counts what a delivery would do, and commits nothing."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from engine import marks
from engine.commit import check_guards
from engine.delivery import Delivery, Pass
from engine.digests import Digests, digest_rows
from engine.guard import Tally, count_held
from engine.target import Rows


def preview(this: Pass, delivery: Delivery) -> None:
    table, report, write, tally = this.table, this.report, delivery.write, Tally()
    keys: list[Digests] = []
    for batch in _written(tally.count(delivery.batches, write.key, report)):
        if write.key and table.schema is not None:
            keys.append(digest_rows(batch, write.key))
    position = this.position_after(delivery)
    changed = count_held(table, Rows(), write.key, keys)
    removed = report.deleted = count_held(table, Rows(), write.key, tally.deleted_keys)
    if write.clear is not None:
        removed += table.count(write.clear) - count_held(table, write.clear, write.key, keys + tally.deleted_keys)
    report.details |= {"added": tally.rows - changed, "changed": changed, "removed": removed}
    report.position_after = position.shown if position else {}
    if table.schema is None and delivery.schema:
        report.note(f"Table {this.plan.work.output.table} would be created.")
    check_guards(this, delivery, tally)


def _written(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.filter(pc.invert(batch[marks.DELETED])) if marks.DELETED in batch.schema.names else batch
