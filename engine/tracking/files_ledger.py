"""What a stream knows of each file that it has met."""

from collections.abc import Collection
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from engine.source import FileInfo
from engine.state import Drawer, Position


class Record(NamedTuple):
    """The fields up to `content` describe the version last examined. The others describe what the target holds."""

    path: str
    size: int = 0
    modified: int = 0
    stamp: str = ""
    state: Literal["loaded", "held", "skipped"] = "skipped"
    reason: str = ""
    content: bytes = b""
    # Every modification time seen. Like all times here, in nanoseconds since 1970.
    times: list[int] = []
    # How many versions have rows in the target, and the hashes by which a copy of one of them is known.
    deliveries: int = 0
    prints: list[bytes] = []
    outline: int = 0
    rows: int = 0
    run: int = 0
    loaded_at: int = 0
    # The file's place in the order of arrival, from 1. Below 0 for one that was left out at first, for its age.
    arrival: int = 0

    def describes(self, file: FileInfo) -> bool:
        return self.modified == file.modified and self.size == file.size and self.stamp == file.stamp

    def seen_as(self, file: FileInfo, content: bytes) -> Record:
        times = self.times if file.modified in self.times else [*self.times, file.modified]
        return self._replace(size=file.size, modified=file.modified, stamp=file.stamp, content=content, times=times)


_TYPES = {
    "path": pa.string(),
    "stamp": pa.string(),
    "state": pa.string(),
    "reason": pa.string(),
    "content": pa.binary(),
    "times": pa.list_(pa.int64()),
    "prints": pa.list_(pa.binary()),
}
_SCHEMA = pa.schema([(name, _TYPES.get(name, pa.int64())) for name in Record._fields])


class Ledger:
    """Kept as layers, of which the later one wins, so that a run writes about as much as it changed."""

    def __init__(self, drawer: Drawer, position: Position | None) -> None:
        self._drawer = drawer
        self._layers = {name: drawer.table(name) for name in (position.tables if position else ())}
        self._saved = pa.concat_tables([_SCHEMA.empty_table(), *self._layers.values()])
        self.amended: dict[str, Record] = {}

    def records(self, paths: Collection[str] | None = None) -> dict[str, Record]:
        """The records of at least these paths, or all of them."""
        table = self._saved
        if paths is not None:
            table = table.filter(pc.is_in(table["path"], pa.array(paths, pa.string())))
        return _records_of(table) | self.amended

    def originals(self, prints: Collection[bytes]) -> dict[bytes, str]:
        """For at least these hashes, the loaded file that has each."""
        held = self._saved["prints"]
        found = pc.is_in(pc.list_flatten(held), pa.array(prints, pa.binary()))
        paths = self._saved["path"].take(pc.list_parent_indices(held).filter(found)).to_pylist()
        return {each: record.path for record in self.records(paths).values() for each in record.prints}

    def with_outlines(self, outlines: set[int]) -> list[Record]:
        found = pc.is_in(self._saved["outline"], pa.array(outlines, pa.int64()))
        records = self.records(self._saved["path"].filter(found).to_pylist()).values()
        return [record for record in records if record.deliveries and record.outline in outlines]

    def amend(self, record: Record) -> None:
        self.amended[record.path] = record

    def save(self) -> tuple[str, ...]:
        """Returns the tables of the next position."""
        layers, records = dict(self._layers), dict(self.amended)
        # Each layer stays over twice the size of the next, so there are few and a record is rewritten seldom.
        while layers and len(layers[next(reversed(layers))]) <= 2 * len(records):
            records = _records_of(layers.popitem()[1]) | records
        columns = [[record[index] for record in records.values()] for index in range(len(_SCHEMA))]
        return (*layers, self._drawer.save_table("ledger", pa.table(columns, schema=_SCHEMA)))


def _records_of(table: pa.Table) -> dict[str, Record]:
    columns = [column.to_pylist() for column in table.columns]
    return dict(zip(columns[0], map(Record._make, zip(*columns, strict=True)), strict=True))
