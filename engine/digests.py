"""128-bit digests of rows, and multisets of them."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_128_digest

from engine.text import as_text

type Digests = NDArray[np.void]
type Mask = NDArray[np.bool_]

DIGEST = np.dtype([("high", "<u8"), ("low", "<u8")])

# Neither byte occurs in UTF-8, so no value can pose as a boundary or as NULL.
_SEPARATOR = b"\xff"
_NULL = b"\xfe"


def digest_rows(batch: pa.RecordBatch, columns: Sequence[str]) -> Digests:
    """Equal values give equal digests, whatever their width: 1.5 and 1.50, or 7 as int32 and as a decimal.

    Columns count in the order given. One that the batch lacks counts as NULL.
    """
    present = set(batch.schema.names)
    parts = [_canonical(batch[name]) if name in present else pa.nulls(len(batch), pa.binary()) for name in columns]
    joined = pc.binary_join_element_wise(*parts, _SEPARATOR, null_handling="replace", null_replacement=_NULL)
    return np.fromiter(map(xxh3_128_digest, joined.to_numpy(zero_copy_only=False)), "S16", len(batch)).view(DIGEST)


def digest_keys(batch: pa.RecordBatch, key: Sequence[str]) -> Digests:
    """Like `digest_rows`, but only for comparing batches of the same types. An integer stands for itself."""
    if len(key) > 1 or not pa.types.is_integer(batch[key[0]].type):
        return digest_rows(batch, key)
    values = batch[key[0]]
    found = np.zeros(len(values), DIGEST)
    found["high"] = (values.fill_null(0) if values.null_count else values).to_numpy()
    if values.null_count:
        found["low"] = values.is_null().to_numpy(zero_copy_only=False)
    return found


def _canonical(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type):
        values = _time_as_text(values)
    elif pa.types.is_decimal(values.type) and values.type.scale > 0:
        values = pc.ascii_rtrim(pc.ascii_rtrim(as_text(values), "0"), ".")
    return as_text(values).cast(pa.binary())


def _time_as_text(values: pa.Array) -> pa.Array:
    # Printing the count is several times faster than printing the date.
    if values.type.unit != "ns":
        return values.cast(pa.timestamp("us", values.type.tz)).view(pa.int64())
    return values.view(pa.int64())


def to_arrow(digests: Digests) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(16), len(digests), [None, pa.py_buffer(digests.tobytes())])


def from_arrow(column: pa.Array | pa.ChunkedArray) -> Digests:
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if not len(array):
        return concatenate([])
    return np.frombuffer(array.buffers()[1], DIGEST, len(array), array.offset * DIGEST.itemsize)


def concatenate(parts: Sequence[Digests]) -> Digests:
    return np.concatenate(parts) if parts else np.empty(0, DIGEST)


def sort_order(digests: Digests) -> NDArray[np.intp]:
    """An order in which equal digests stand together, each run in its original order."""
    order = np.argsort(digests["high"])
    high = digests["high"][order]
    tied = np.flatnonzero(high[1:] == high[:-1])
    if len(tied):
        places = np.union1d(tied, tied + 1)
        rows = order[places]
        order[places] = rows[np.lexsort((rows, digests["low"][rows], digests["high"][rows]))]
    return order


def last_of_each(digests: Digests) -> Mask:
    order = sort_order(digests)
    ordered = digests[order]
    mask = np.ones(len(digests), np.bool_)
    mask[order[:-1][ordered[1:] == ordered[:-1]]] = False
    return mask


class Multiset:
    """Digests, each of which can be taken once. About 25 bytes a digest."""

    def __init__(self, digests: Digests) -> None:
        self._order = sort_order(digests)
        self._high = digests["high"][self._order]
        self._low = digests["low"][self._order]
        self._taken = np.zeros(len(digests), np.uint32)

    def find(self, digests: Digests) -> NDArray[np.intp]:
        """For each digest, the index of its first equal among the originals, or -1."""
        order = sort_order(digests)
        places = self._places(digests[order])
        found = np.full(len(digests), -1, np.intp)
        found[order[places >= 0]] = self._order[places[places >= 0]]
        return found

    def take(self, digests: Digests) -> Mask:
        """For each digest, whether an equal one was left to take."""
        order = sort_order(digests)
        places = self._places(digests[order])
        order, places = order[places >= 0], places[places >= 0]
        slots = places + self._taken[places] + np.arange(len(places)) - np.searchsorted(places, places)
        within = np.minimum(slots, len(self._high) - 1)
        left = (slots == within) & (self._high[within] == self._high[places]) & (self._low[within] == self._low[places])
        np.add.at(self._taken, places[left], np.uint32(1))
        mask = np.zeros(len(digests), np.bool_)
        mask[order[left]] = True
        return mask

    def untaken(self) -> NDArray[np.intp]:
        """The indices of the originals that nothing took, ascending."""
        places = np.arange(len(self._taken))
        taken = np.maximum.accumulate(np.where(self._taken > 0, places + self._taken, 0)) > places
        return np.sort(self._order[~taken])

    def _places(self, ordered: Digests) -> NDArray[np.intp]:
        if not len(self._high):
            return np.full(len(ordered), -1, np.intp)
        high, low, last = ordered["high"], ordered["low"], len(self._high) - 1
        places = np.minimum(np.searchsorted(self._high, high), last)
        same_high = self._high[places] == high
        for index in np.flatnonzero(same_high & (self._low[places] != low)):
            end = np.searchsorted(self._high, high[index], "right")
            places[index] = min(places[index] + np.searchsorted(self._low[places[index] : end], low[index]), end - 1)
        return np.where(same_high & (self._low[places] == low), places, -1)


class Slotted:
    """A multiset for evenly spread digests. Most have a slot of their own, so only the others need sorting."""

    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._places = np.full(2 << len(digests).bit_length(), -1, np.int32)
        slots, places = self._slots(digests), np.arange(len(digests), dtype=np.int32)
        self._places[slots] = places
        self._crowded = places[self._places[slots] != places]
        self._others = Multiset(digests[self._crowded])

    def untaken(self) -> NDArray[np.intp]:
        return np.sort(np.concatenate([self._places[self._places >= 0], self._crowded[self._others.untaken()]]))

    def take(self, digests: Digests) -> Mask:
        taken = np.zeros(len(digests), np.bool_)
        if not len(self._digests):
            return taken
        slots = self._slots(digests)
        places = self._places[slots]
        # An emptied slot holds any negative number.
        held = self._digests.take(places, mode="clip")
        equal = np.flatnonzero((places >= 0) & (held["high"] == digests["high"]) & (held["low"] == digests["low"]))
        # Each writes its own negative mark, which empties the slot. Of equal records, only one finds its mark there.
        self._places[slots[equal]] = ~equal
        taken[equal] = self._places[slots[equal]] == ~equal
        rest = np.flatnonzero(~taken)
        taken[rest] = self._others.take(digests[rest])
        return taken

    def _slots(self, digests: Digests) -> NDArray[np.intp]:
        return (digests["low"] & np.uint64(len(self._places) - 1)).astype(np.intp)
