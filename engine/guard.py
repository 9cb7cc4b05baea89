"""Counts what a load hands to its table, and stops one that would empty or halve it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from engine import marks
from engine.digests import Digests, Multiset, concatenate, digest_rows
from engine.errors import LoadError, Question
from engine.report import Report
from engine.target import Rows, Table, Write
from engine.words import plural


@dataclass
class Tally:
    rows: int = 0
    deletes: int = 0
    ended: bool = False
    deleted_keys: list[Digests] = field(default_factory=list)

    def count(
        self, batches: Iterable[pa.RecordBatch], key: tuple[str, ...], report: Report
    ) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            deletes = batch[marks.DELETED].true_count if marks.DELETED in batch.schema.names else 0
            if deletes and not key:
                raise LoadError("The source reports deleted rows, which only write: upsert with a key can apply.")
            if deletes:
                self.deleted_keys.append(digest_rows(batch.filter(batch[marks.DELETED]), key))
            self.deletes += deletes
            self.rows += len(batch) - deletes
            report.written += len(batch) - deletes
            report.debug(f"A batch of {plural(len(batch), 'row')}, {batch.get_total_buffer_size():,} bytes.")
            report.tick()
            if len(batch):
                yield batch if key or marks.DELETED not in batch.schema.names else batch.drop_columns(marks.DELETED)
        self.ended = True


def count_held(table: Table, rows: Rows, key: tuple[str, ...], keys: list[Digests]) -> int:
    """How many of those rows have one of these keys."""
    if table.schema is None or not keys or not set(key) <= set(table.schema.names):
        return 0
    wanted = Multiset(concatenate(keys))
    with table.read(rows, list(key)) as held:
        return sum(int((wanted.find(digest_rows(batch, key)) >= 0).sum()) for batch in held)


def guard(write: Write, tally: Tally, table: Table, mine: Rows, at_least: int) -> None:
    """`mine` are the stream's rows, known to number `at_least`, which spares most loads a count."""
    if table.schema is None:
        return
    if write.clear is not None and not tally.rows and table.has(write.clear):
        lost = table.count(write.clear)
        if write.clear.files is None or lost * 2 > table.count(mine):
            raise _ask(f"The source is empty, and loading it would remove {plural(lost, 'row')} from the table.", lost)
    if tally.deletes * 2 > at_least and tally.deletes * 2 > (total := table.count(mine)):
        guard_deletes(count_held(table, mine, write.key, tally.deleted_keys), total)


def guard_deletes(lost: int, total: int) -> None:
    if lost * 2 > total:
        raise _ask(f"This load would delete {lost:,} of the table's {plural(total, 'row')}.", lost)


def _ask(message: str, rows: int) -> LoadError:
    question = Question(kind="approve", subject={"rows": rows})
    return LoadError(f"{message} If that is intended, approve it (--approve).", question=question)
