"""The prior version of a compared source, kept in parts so that a run writes about as much as changed."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from engine import digests
from engine.digests import DIGEST, Digests, Mask, digest_rows
from engine.state import Drawer

PART_BYTES = 16 << 20
# Past this many parts that are far from full, they are written again as one.
_SMALL_PARTS = 16

type Places = NDArray[np.intp]


class Records(NamedTuple):
    """Rows with the digest of each, and of its key. `keys` is empty where there is no key."""

    rows: pa.RecordBatch
    digests: Digests
    keys: Digests

    def where(self, mask: Mask) -> Records:
        if mask.all():
            return self
        return Records(self.rows.filter(mask), self.digests[mask], self.keys[mask] if len(self.keys) else self.keys)


class Part(NamedTuple):
    """The names of two tables with the same rows. An ordinary run reads only `digests`."""

    digests: str
    values: str
    rows: int
    small: bool


class Baseline:
    """A record's place counts through the live records of all parts, as `digests` and `keys` do."""

    def __init__(self, drawer: Drawer, saved: dict[str, Any] | None) -> None:
        self._drawer = drawer
        self._parts = [Part(*part) for part in saved["parts"]] if saved else []
        self._starts = np.cumsum([0, *(part.rows for part in self._parts)])
        self._spelling: dict[str, str] | None = None
        live = np.ones(self._starts[-1], np.bool_)
        if saved and saved["gone"]:
            live[drawer.table(saved["gone"])["slot"].to_numpy()] = False
        self._slots = np.flatnonzero(live)

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def digests(self) -> Digests:
        return self._index[0]

    @property
    def keys(self) -> Digests:
        return self._index[1]

    @cached_property
    def _index(self) -> list[Digests]:
        """Read at first use, which a comparison leaves to its second thread."""
        found = {name: np.empty(len(self), DIGEST) for name in ("record", "key")}
        bounds = np.searchsorted(self._slots, self._starts)
        for number, part in enumerate(self._parts):
            table, span = self._drawer.table(part.digests), slice(bounds[number], bounds[number + 1])
            for name in found:
                if name in table.column_names:
                    found[name][span] = digests.from_arrow(table[name]).take(self._slots[span] - self._starts[number])
                else:
                    found[name] = found[name][:0]
        return list(found.values())

    def reshape(self, spelling: dict[str, str], columns: Sequence[str], key: Sequence[str]) -> None:
        """Digests the records again over other columns. `spelling` has today's name of each column that remains."""
        self._spelling = spelling
        parts = [(digest_rows(rows, columns), _digest_keys(rows, key)) for rows in self.rows(np.arange(len(self)))]
        self._index = [digests.concatenate([part[side] for part in parts]) for side in (0, 1)]

    def rows(self, places: Places, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The records at these ascending places, a batch for each part."""
        slots = self._slots[places]
        bounds = np.searchsorted(slots, self._starts)
        for number in np.flatnonzero(np.diff(bounds)):
            table = self._values(self._parts[number], columns)
            wanted = slots[bounds[number] : bounds[number + 1]] - self._starts[number]
            yield from table.take(wanted).combine_chunks().to_batches()

    def save(self, kept: Mask, entering: Iterable[Records]) -> tuple[dict[str, Any], tuple[str, ...]]:
        """The next version has the `kept` records and those entering. Returns what to open it with, and its tables."""
        live = np.zeros(self._starts[-1], np.bool_)
        live[self._slots[kept]] = True
        crowded = sum(part.small for part in self._parts) >= _SMALL_PARTS
        masks = {part: live[start : start + part.rows] for part, start in zip(self._parts, self._starts, strict=False)}
        staying = {
            part: mask
            for part, mask in masks.items()
            if self._spelling is None and mask.sum() * 2 > part.rows and not (crowded and part.small)
        }
        moving = np.repeat([part not in staying for part in self._parts], [part.rows for part in self._parts])
        writer = _Writer(self._drawer)
        for records in (self._records(np.flatnonzero(kept & moving[self._slots].astype(np.bool_))), entering):
            writer.write(records)
        parts = [*staying, *writer.finish()]
        slots = np.flatnonzero(~np.concatenate([np.empty(0, np.bool_), *staying.values()]))
        gone = writer.save("gone", pa.table({"slot": slots})) if len(slots) else None
        tables = [name for part in parts for name in (part.digests, part.values)] + ([gone] if gone else [])
        return {"parts": [list(part) for part in parts], "gone": gone}, tuple(tables)

    def _records(self, places: Places) -> Iterator[Records]:
        for rows in self.rows(places):
            these, places = places[: len(rows)], places[len(rows) :]
            yield Records(rows, self.digests[these], self.keys[these] if len(self.keys) else self.keys)

    def _values(self, part: Part, columns: list[str] | None) -> pa.Table:
        if self._spelling is None:
            return self._drawer.table(part.values, columns)
        table = self._drawer.table(part.values)
        table = table.select([name for name in table.column_names if name in self._spelling])
        table = table.rename_columns([self._spelling[name] for name in table.column_names])
        return table if columns is None else table.select(columns)


def _digest_keys(rows: pa.RecordBatch, key: Sequence[str]) -> Digests:
    return digest_rows(rows, key) if key else digests.concatenate([])


def records_of(rows: pa.RecordBatch, made: Digests, key: Sequence[str]) -> Records:
    return Records(rows, made, _digest_keys(rows, key))


class _Writer:
    def __init__(self, drawer: Drawer) -> None:
        self._drawer = drawer
        self._held: list[Records] = []
        self._bytes = 0
        self._parts: list[Part] = []

    def write(self, records: Iterable[Records]) -> None:
        for each in records:
            if not len(each.rows):
                continue
            if self._held and (self._bytes >= PART_BYTES or each.rows.schema != self._held[0].rows.schema):
                self._flush()
            self._held.append(each)
            self._bytes += each.rows.nbytes

    def finish(self) -> list[Part]:
        if self._held:
            self._flush()
        return self._parts

    def save(self, label: str, table: pa.Table) -> str:
        # A pass that starts over may have saved under this receipt already.
        return self._drawer.save_table(f"{label}-{uuid4().hex[:12]}", table)

    def _flush(self) -> None:
        rows, records, keys = zip(*self._held, strict=True)
        index = {"record": digests.concatenate(records), "key": digests.concatenate(keys)}
        values = pa.Table.from_batches(rows)
        stored = pa.table({name: digests.to_arrow(each) for name, each in index.items() if len(each)})
        small = self._bytes * 8 < PART_BYTES
        self._parts.append(Part(self.save("index", stored), self.save("values", values), len(values), small))
        self._held, self._bytes = [], 0
