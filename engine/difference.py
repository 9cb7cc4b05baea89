"""Finds the rows in which a source and its target differ. Rows wait on disk; only their digests stay in memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import JsonValue

from engine.ahead import map_ahead
from engine.digests import Digests, Mask, Multiset, Slotted, concatenate, digest_rows
from engine.report import Report
from engine.spool import Spool
from engine.text import as_text

SAMPLES = 20
_SHOWN_CHARACTERS = 300


@dataclass
class Side:
    """`odd` marks the rows that have no equal on the other side."""

    rows: Spool
    odd: Mask

    def where(self, mask: Mask) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in self.rows if mask.any() else ():
            wanted = mask[start : start + len(batch)]
            start += len(batch)
            if wanted.any():
                yield batch.filter(wanted)

    def keys(self, mask: Mask, key: tuple[str, ...]) -> Digests:
        return concatenate([digest_rows(batch, key) for batch in self.where(mask)])

    def texts(self, places: Iterable[int]) -> dict[int, dict[str, str | None]]:
        mask = np.zeros(len(self.odd), np.bool_)
        mask[list(places)] = True
        rows = [
            row
            for batch in self.where(mask)
            for row in pa.record_batch([*map(as_text, batch.columns)], batch.schema.names).to_pylist()
        ]
        return dict(zip(np.flatnonzero(mask).tolist(), rows, strict=True))


def spool_and_digest(
    batches: Iterable[pa.RecordBatch], spool: Spool, columns: list[str], report: Report
) -> Iterator[Digests]:
    def spooled() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            report.tick()
            spool.add(batch)
            yield batch

    return map_ahead(lambda batch: digest_rows(batch, columns), spooled(), threads=2)


class Difference:
    """`missing` and `extra` are places in the source and in the target. `pairs` share a key but not all values."""

    def __init__(
        self, source: Spool, theirs: Digests, target: Spool, ours: Iterable[Digests], key: tuple[str, ...]
    ) -> None:
        unmatched = Slotted(theirs)
        self.target = Side(target, ~np.concatenate([np.empty(0, np.bool_), *map(unmatched.take, ours)]))
        self.source = Side(source, np.zeros(len(theirs), np.bool_))
        self.source.odd[unmatched.untaken()] = True
        self.missing, self.extra = np.flatnonzero(self.source.odd), np.flatnonzero(self.target.odd)
        self.pairs = np.empty((0, 2), np.intp)
        self._key = key
        if key and len(self.missing) and len(self.extra):
            partner = Multiset(self.target.keys(self.target.odd, key)).find(self.source.keys(self.source.odd, key))
            self.pairs = np.column_stack([self.missing[partner >= 0], self.extra[partner[partner >= 0]]])
            self.missing, self.extra = self.missing[partner < 0], np.setdiff1d(self.extra, self.pairs[:, 1])

    def spare_extra(self) -> None:
        self.target.odd[self.extra] = False
        self.extra = self.extra[:0]

    def __bool__(self) -> bool:
        return bool(self.source.odd.any() or self.target.odd.any())

    def __str__(self) -> str:
        return f"{len(self.missing):,} missing, {len(self.extra):,} extra and {len(self.pairs):,} different rows"

    def details(self, columns: list[str]) -> dict[str, JsonValue]:
        missing, extra = self.missing[:SAMPLES].tolist(), self.extra[:SAMPLES].tolist()
        pairs = self.pairs[:SAMPLES].tolist()
        source = self.source.texts([*missing, *(pair[0] for pair in pairs)])
        target = self.target.texts([*extra, *(pair[1] for pair in pairs)])
        samples: list[JsonValue] = []
        for theirs, ours in ((source[one], target[other]) for one, other in pairs):
            samples += [
                self._sample("different", theirs, name, theirs[name], ours.get(name))
                for name in columns
                if theirs[name] != ours.get(name)
            ][:SAMPLES]
        samples += [self._sample("missing", source[at], None, _spelled(source[at], columns), None) for at in missing]
        samples += [self._sample("extra", target[at], None, None, _spelled(target[at], columns)) for at in extra]
        counts = {"missing": len(self.missing), "extra": len(self.extra), "different": len(self.pairs)}
        return {**counts, "compared": self.source.rows.rows, "samples": samples}

    def _sample(
        self, kind: str, row: dict[str, str | None], column: str | None, source: str | None, target: str | None
    ) -> JsonValue:
        values = {"source": source and source[:_SHOWN_CHARACTERS], "target": target and target[:_SHOWN_CHARACTERS]}
        return {"kind": kind, "key": _spelled(row, self._key), "column": column, **values}


def _spelled(row: dict[str, str | None], columns: Iterable[str]) -> str:
    return ", ".join(f"{name}={'NULL' if row.get(name) is None else row[name]}" for name in columns)
