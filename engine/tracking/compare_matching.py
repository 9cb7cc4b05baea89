"""Matches records with a baseline's, on a second thread while the first goes on reading."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from engine.ahead import map_ahead
from engine.digests import Digests, Mask, Multiset, digest_rows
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
    def _left(self) -> _Slotted:
        return _Slotted(self._baseline.digests)


class _Slotted:
    """A multiset for evenly spread digests. Most have a slot of their own, so only the others need sorting."""

    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._places = np.full(2 << len(digests).bit_length(), -1, np.int32)
        slots, places = self._slots(digests), np.arange(len(digests))
        self._places[slots] = places
        self._crowded = places[self._places[slots] != places]
        self._others = Multiset(digests[self._crowded])

    def untaken(self) -> Places:
        return np.sort(np.concatenate([self._places[self._places >= 0], self._crowded[self._others.untaken()]]))

    def take(self, digests: Digests) -> Mask:
        taken = np.zeros(len(digests), np.bool_)
        if not len(self._digests):
            return taken
        slots = self._slots(digests)
        places = self._places[slots]
        held = self._digests.take(places)
        equal = np.flatnonzero((places >= 0) & (held["high"] == digests["high"]) & (held["low"] == digests["low"]))
        # Each writes its own negative mark, which empties the slot. Of equal records, only one finds its mark there.
        self._places[slots[equal]] = ~equal
        taken[equal] = self._places[slots[equal]] == ~equal
        rest = np.flatnonzero(~taken)
        taken[rest] = self._others.take(digests[rest])
        return taken

    def _slots(self, digests: Digests) -> Places:
        return (digests["low"] & np.uint64(len(self._places) - 1)).astype(np.intp)
