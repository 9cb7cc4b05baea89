"""Finds the records that differ from a baseline, as a multiset."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from engine import digests, marks
from engine.digests import Digests, Mask, Multiset, digest_rows
from engine.errors import LoadError, Question
from engine.events import Reject
from engine.report import Report
from engine.spool import Spool
from engine.text import as_text
from engine.tracking.compare_baseline import Baseline, Places, Records, records_of
from engine.tracking.compare_matching import Matcher
from engine.tracking.compare_shape import Shape


class Difference:
    """The records that the baseline lacks wait in the spool. When the columns have changed, all of them do.

    After `read`: `differs` marks the spooled records to deliver, `replaces` has for each the place of its key in the
    baseline or -1, and `missing` has the places of the records that nothing took or replaced.
    """

    def __init__(self, baseline: Baseline, before: Shape | None, shape: Shape, spool: Spool, *, upserts: bool) -> None:
        self.baseline, self.shape, self.spool = baseline, shape, spool
        self._before, self._upserts = before, upserts
        self._compared = shape.columns
        self.reshaped = before is not None and (before.columns, before.key) != (shape.columns, shape.key)
        self.knows_old_keys = before is not None
        if before and self.reshaped:
            spelling = shape.successors(before)
            self.knows_old_keys = set(shape.key) <= set(spelling.values())
            if not upserts and spelling:
                # Appending every record again for the sake of a new column would double them.
                self._compared = sorted(spelling.values())
            baseline.reshape(spelling, self._compared, shape.key)
        self.records = 0

    def read(self, batches: Iterable[pa.RecordBatch], report: Report) -> None:
        known = Matcher(self.baseline)
        made, keys, differs = [], [], [np.empty(0, np.bool_)]
        empty = set(self.shape.empty)
        for batch, compared, new in known.match(batches, self._compared):
            self.records += len(batch)
            empty -= {name for name in empty if batch[name].null_count < len(batch)}
            if self.reshaped:
                entering = records_of(batch, digest_rows(batch, self.shape.columns), self.shape.key)
            else:
                entering = records_of(batch.filter(new), compared[new], self.shape.key)
            if len(entering.rows):
                self.spool.add(entering.rows)
                made.append(entering.digests)
                keys.append(entering.keys)
                differs.append(new if self.reshaped else new[new])
        self.shape = replace(self.shape, empty=frozenset(empty))
        self._digests, self._keys = digests.concatenate(made), digests.concatenate(keys)
        self.differs = np.concatenate(differs)
        self._match(known.untaken(), report)

    def delivered(self) -> Iterator[pa.RecordBatch]:
        return (each.rows for each in self._entering(self.differs) if len(each.rows))

    def spooled(self, places: Places) -> pa.Table:
        """The spooled records at these places, in the order given."""
        mask = np.zeros(len(self.differs), np.bool_)
        mask[places] = True
        rows = pa.Table.from_batches([each.rows for each in self._entering(mask)])
        return rows.take(np.searchsorted(np.sort(places), places))

    def next_version(self, rejects: list[Reject]) -> tuple[Mask, Iterator[Records]]:
        """Which records of the baseline stay, and those that enter it.

        A rejected record stays out, so that the next run tries it again. Since it may be any of the missing ones,
        those stay in.
        """
        landed = self._landed(rejects)
        kept = np.full(len(self.baseline), not self.reshaped)
        kept[self._lost] = bool(rejects)
        kept[self.replaces[landed & (self.replaces >= 0)]] = False
        names = self.shape.schema.names
        return kept, (each._replace(rows=each.rows.select(names)) for each in self._entering(landed))

    def _landed(self, rejects: list[Reject]) -> Mask:
        numbers = [reject.record for reject in rejects if reject.record is not None]
        if not numbers or not self.spool.rows:
            return np.ones(self.spool.rows, np.bool_)
        return ~np.isin(np.concatenate([batch[marks.RECORD].to_numpy() for batch in self.spool]), numbers)

    def _entering(self, mask: Mask) -> Iterator[Records]:
        start = 0
        for batch in self.spool:
            span = slice(start, start := start + len(batch))
            yield Records(batch, self._digests[span], self._keys[span]).where(mask[span])

    def _match(self, lost: Places, report: Report) -> None:
        self._lost = lost
        self.replaces = np.full(len(self.differs), -1, np.intp)
        if self.shape.key:
            self._refuse_repeats(~digests.last_of_each(self._keys), report)
            self.replaces[self.differs] = _find(self._keys[self.differs], self.baseline.keys)
            # The baseline's keys are unique, so the unchanged records need no check among themselves.
            if not self.reshaped:
                self._refuse_repeats((self.replaces >= 0) & ~np.isin(self.replaces, lost), report)
        self.missing = lost[~np.isin(lost, self.replaces)]
        if self._before and len(lost):
            self._refuse_retyped(self._before)

    def _refuse_repeats(self, repeated: Mask, report: Report) -> None:
        if not repeated.any():
            return
        (row,) = self.spooled(np.flatnonzero(repeated)[:1]).combine_chunks().to_batches()
        values = ", ".join(f"{name} = {as_text(row[name])[0].as_py() or 'NULL'}" for name in self.shape.key)
        reason = f"The primary key {values} comes more than once. Correct the source, or choose a key that is unique."
        if marks.SOURCE_FILE in row.schema.names:
            place = Reject(reason=reason, file=row[marks.SOURCE_FILE][0].as_py(), record=row[marks.RECORD][0].as_py())
            reason = str(report.locate([place])[0])
        raise LoadError(reason)

    def _refuse_retyped(self, before: Shape) -> None:
        """An upsert can safely write a record again, as long as its key still matches."""
        for name, change in self.shape.retyped(before).items():
            if name in self.shape.key or not self._upserts:
                raise LoadError(
                    f"{change}, so its records cannot be matched with those already loaded. Correct the source, set "
                    "the column's type on the document, or reload.",
                    question=Question(kind="reload", subject={"carry_on": False}),
                )


def _find(few: Digests, many: Digests) -> Places:
    """The place of each among `many`, or -1. It sorts only the likely ones."""
    if not len(few) or not len(many):
        return np.full(len(few), -1, np.intp)
    seen = np.zeros(1 << min(len(few).bit_length() + 5, 26), np.bool_)
    seen[few["high"].view(np.int64) & len(seen) - 1] = True
    likely = np.flatnonzero(seen[many["high"].view(np.int64) & len(seen) - 1])
    places: Places = np.append(likely, -1)[Multiset(many[likely]).find(few)]
    return places
