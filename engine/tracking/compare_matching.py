"""Matches records with a baseline's, on a second thread while the first goes on reading."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import pyarrow as pa

from engine.ahead import map_ahead
from engine.digests import Digests, Mask, Slotted, digest_rows
from engine.tracking.compare_baseline import Baseline, Places

# Enough for the reading to go on while the baseline's digests are being read and placed.
_BATCHES_AHEAD = 7


class Matcher:
    def __init__(self, baseline: Baseline) -> None:
        self._baseline = baseline

    def match(
        self, batches: Iterable[pa.RecordBatch], columns: Sequence[str]
    ) -> Iterator[tuple[pa.RecordBatch, Digests, Mask]]:
        """Each batch, its digests over these columns, and which of its records found no equal left to take."""

        def matched(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Digests, Mask]:
            digests = digest_rows(batch, columns)
            return batch, digests, ~self._left.take(digests)

        return map_ahead(matched, batches, depth=_BATCHES_AHEAD)

    def untaken(self) -> Places:
        return self._left.untaken()

    @cached_property
    def _left(self) -> Slotted:
        return Slotted(self._baseline.digests)
