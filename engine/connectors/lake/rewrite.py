"""Takes rows out of a table by writing the files that hold them again without them."""

import time
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake.transaction import AddAction, RemoveAction

from engine import marks
from engine.connectors.lake.parts import Bounds, Part, among, marks_for
from engine.connectors.lake.place import Place
from engine.connectors.lake.staging import Staging, in_files
from engine.digests import Digests, Mask, Multiset, concatenate, digest_keys
from engine.report import Report
from engine.target import Rows, Write, is_own, rows_of
from engine.text import is_text

type Action = AddAction | RemoveAction

# Up to this many keys are kept to be held against each file's range. Of more, only the range of each batch is.
_LISTED_KEYS = 50_000


@dataclass
class Keys:
    """The keys that a load writes or deletes."""

    names: tuple[str, ...]
    _digests: list[Digests] = field(default_factory=list)
    _deletes: list[Mask] = field(default_factory=list)
    _listed: list[Any] = field(default_factory=list)
    _ranges: list[tuple[Any, Any]] = field(default_factory=list)
    _anywhere: bool = False

    def add(self, batch: pa.RecordBatch) -> None:
        self._digests.append(digest_keys(batch, self.names))
        deletes = marks.DELETED in batch.schema.names
        self._deletes.append(np.asarray(batch[marks.DELETED]) if deletes else np.zeros(len(batch), np.bool_))
        first = batch[self.names[0]]
        if first.null_count or not (pa.types.is_integer(first.type) or is_text(first.type)):
            self._anywhere = True
        elif len(self._listed) + len(first) <= _LISTED_KEYS:
            self._listed += first.to_pylist()
        else:
            self._ranges.append(tuple(pc.min_max(first).as_py().values()))

    def __bool__(self) -> bool:
        return bool(self._digests)

    @cached_property
    def _index(self) -> tuple[Multiset, Mask, list[Any]]:
        return Multiset(concatenate(self._digests)), np.concatenate(self._deletes), sorted(self._listed)

    def may_be_within(self, bounds: Bounds) -> bool:
        listed = self._index[2]
        known = self._listed or [low for low, _ in self._ranges]
        if self._anywhere or type(bounds.low) is not type(known[0]) or bounds.high is None:
            return True
        place = bisect_left(listed, bounds.low)
        if place < len(listed) and listed[place] <= bounds.high:
            return True
        return any(low <= bounds.high and high >= bounds.low for low, high in self._ranges)

    def find(self, batch: pa.RecordBatch) -> tuple[Mask, Mask]:
        """Which rows have one of the keys, and which of those keys are to be deleted."""
        keys, deletes, _ = self._index
        places = keys.find(digest_keys(batch, self.names))
        return places >= 0, (places >= 0) & deletes[places]


@dataclass
class Rewrite:
    """`displaced` says that rows of others were taken out, which an undo could not bring back."""

    place: Place
    write: Write
    stream: str
    keys: Keys
    staging: Staging
    report: Report
    removed: list[Part] = field(default_factory=list)
    deleted: int = 0
    displaced: bool = False

    def take_from(self, part: Part, *, retyped: bool) -> None:
        self.report.tick()
        cleared = self.write.clear is not None and part.matches(self.write.clear)
        if cleared:
            self.displaced |= part.matches(self._mine) is not True and self._has_others(part)
            self.removed.append(part)
            return
        keyed = bool(self.keys) and self.keys.may_be_within(part.bounds[self.keys.names[0]])
        gone = self._gone(part, cleared is None, keyed) if cleared is None or keyed else None
        if retyped or (gone is not None and gone.any()):
            self.removed.append(part)
            if gone is None or not gone.all():
                for table, _ in in_files(self._kept(part, gone)):
                    self.staging.add(table)

    def actions(self) -> list[RemoveAction]:
        return [removal(part, data_change=True) for part in self.removed]

    @property
    def _mine(self) -> Rows:
        return rows_of(self.stream, self.write.schema)

    def _has_others(self, part: Part) -> bool:
        batches = part.batches(self.place, pa.schema(marks_for(self._mine, self.write.schema)))
        return any(among(batch, self._mine).false_count for batch in batches)

    def _gone(self, part: Part, clears: bool, keyed: bool) -> Mask:
        schema, shared = self.write.schema, part.matches(self._mine) is not True
        names = {*(self.keys.names if keyed else ()), *(marks.STORED if is_own(schema) and (clears or shared) else ())}
        masks = [np.zeros(0, np.bool_)]
        for batch in part.batches(self.place, pa.schema([each for each in schema if each.name in names])):
            gone = np.asarray(among(batch, self.write.clear)) if clears and self.write.clear else False
            if keyed:
                matched, deleted = self.keys.find(batch)
                self.deleted += int((deleted & ~np.asarray(gone)).sum())
                gone = gone | matched
            masks.append(np.asarray(gone))
            self.displaced |= shared and bool((masks[-1] & ~np.asarray(among(batch, self._mine))).any())
        return np.concatenate(masks)

    def _kept(self, part: Part, gone: Mask | None) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in part.batches(self.place, self.write.schema, encoded=True):
            yield batch if gone is None else batch.filter(~gone[start : start + len(batch)])
            start += len(batch)


def removal(part: Part, *, data_change: bool) -> RemoveAction:
    return RemoveAction(part.path, data_change, time.time_ns() // 10**6, part.size)
