"""Writes new data files, which no reader sees until a commit names them."""

import json
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake.transaction import AddAction

from engine import marks
from engine.connectors.lake.place import Place, explained
from engine.errors import LoadError
from engine.text import as_text, is_text

# Of Arrow memory. Small files keep an upsert's rewriting, and a load's memory, small.
FILE_BYTES = 32 << 20
# The name of a file that holds much less, and so is worth merging with others.
SMALL = "small"
WRITERS = 2

_BOUNDED_COLUMNS = 32
_LONGEST_BOUND = 200
_SAMPLE_ROWS = 2000


class Staging:
    """Encodes files on other threads while the caller reads on. Files that are not `keep`-ed are removed at the end."""

    def __init__(self, place: Place, partitioned_by: list[str], key: tuple[str, ...] = ()) -> None:
        self._place, self._partitioned_by, self._key = place, partitioned_by, key
        self._pool = ThreadPoolExecutor(WRITERS)
        self._files: list[Future[tuple[AddAction, int]]] = []
        self._names: list[str] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for name in self._names:
            # Vacuum takes whatever is left.
            with suppress(Exception):
                self._place.files.delete_file(name)

    def add(self, table: pa.Table) -> None:
        for partition, rows in self._split(table):
            if len(self._files) >= WRITERS:
                self._files[-WRITERS].result()
            name = f"{SMALL if table.nbytes < FILE_BYTES // 8 else 'part'}-{uuid4()}.snappy.parquet"
            self._names.append(name)
            self._files.append(self._pool.submit(self._write, name, rows, partition))

    def actions(self) -> list[AddAction]:
        return [file.result()[0] for file in self._files]

    @property
    def rows(self) -> int:
        """As the files themselves count them."""
        return sum(file.result()[1] for file in self._files)

    def keep(self, kept: bool = True) -> None:
        self._names = [] if kept else [action.path for action in self.actions()]

    def _split(self, table: pa.Table) -> Iterator[tuple[dict[str, str | None], pa.Table]]:
        names = self._partitioned_by
        if not names:
            yield {}, table
            return
        texts = [_partition_text(table, name) for name in names]
        places = [str(place) for place in range(len(names))]
        numbered = pa.table([*texts, pa.arange(0, len(table))], [*places, "row"])
        groups = numbered.group_by(places, use_threads=False).aggregate([("row", "list")])
        stored = table.select([name for name in table.schema.names if name not in names])
        for at, rows in enumerate(groups["row_list"]):
            yield {name: groups[str(place)][at].as_py() for place, name in enumerate(names)}, stored.take(rows.values)

    def _write(self, name: str, table: pa.Table, partition: dict[str, str | None]) -> tuple[AddAction, int]:
        coded = [field.name for field in table.schema if _repeats(table[field.name])]
        wanted = {*table.schema.names[:_BOUNDED_COLUMNS], *marks.STORED, *self._key[:1]}
        bounded = [field.name for field in table.schema if field.name in wanted and self._has_bounds(field, coded)]
        found: list[pq.FileMetaData] = []
        with explained(self._place.subject):
            self._place.make()
            with self._place.files.open_output_stream(name, buffer_size=1 << 20) as file:
                pq.write_table(
                    table,
                    file,
                    row_group_size=len(table),
                    use_dictionary=coded,
                    write_statistics=bounded,
                    store_schema=False,
                    store_decimal_as_integer=True,
                    metadata_collector=found,
                )
                size = file.tell()
            self._place.sync(name)
        statistics = json.dumps(_statistics(found[0], table.schema, bounded))
        return AddAction(name, size, partition, time.time_ns() // 10**6, True, statistics), found[0].num_rows

    def _has_bounds(self, field: pa.Field, coded: list[str]) -> bool:
        if is_text(field.type) or pa.types.is_dictionary(field.type):
            return field.name in coded or field.name in marks.STORED or field.name in self._key
        return bool(
            pa.types.is_integer(field.type) or pa.types.is_date(field.type) or pa.types.is_timestamp(field.type)
        )


def in_files(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.Table, bool]]:
    """Groups batches into a file's worth each, and says whether it is the remainder at the end."""
    held: list[pa.RecordBatch] = []
    size = 0
    for whole in batches:
        step = max(len(whole) * FILE_BYTES // max(whole.nbytes, 1), 1)
        for start in range(0, len(whole), step):
            held.append(whole.slice(start, step))
            if (size := size + held[-1].nbytes) >= FILE_BYTES * 0.9:
                yield pa.Table.from_batches(held), False
                held, size = [], 0
    if held:
        yield pa.Table.from_batches(held), True


def _repeats(values: pa.ChunkedArray) -> bool:
    """A dictionary of values that are mostly distinct costs time and saves nothing."""
    if pa.types.is_dictionary(values.type):
        return True
    return is_text(values.type) and pc.count_distinct(values[:_SAMPLE_ROWS]).as_py() * 2 <= min(
        len(values), _SAMPLE_ROWS
    )


def _partition_text(table: pa.Table, name: str) -> pa.Array:
    if name not in table.schema.names:
        return pa.nulls(len(table), pa.string())
    values = table[name].combine_chunks()
    text = as_text(values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values)
    if pc.any(pc.equal(text, "")).as_py():
        raise LoadError(f"The table is partitioned by {name}, where Delta would turn an empty text into NULL.")
    return text


def _statistics(metadata: pq.FileMetaData, schema: pa.Schema, bounded: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {"numRecords": metadata.num_rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    if metadata.num_row_groups != 1:
        return found
    group = metadata.row_group(0)
    for index in range(group.num_columns):
        name, statistics = metadata.schema.column(index).name, group.column(index).statistics
        if name not in bounded or name != group.column(index).path_in_schema or statistics is None:
            continue
        found["nullCount"][name] = statistics.null_count
        # A date outside the years 1 to 9999 has no spelling here.
        with suppress(OverflowError, ValueError):
            if statistics.has_min_max:
                low, high = (_spelled(raw, schema.field(name).type) for raw in (statistics.min_raw, statistics.max_raw))
                if max(len(str(low)), len(str(high))) <= _LONGEST_BOUND:
                    found["minValues"][name], found["maxValues"][name] = low, high
    return found


def _spelled(raw: int | bytes, kind: pa.DataType) -> int | str:
    if isinstance(raw, bytes):
        return raw.decode()
    if pa.types.is_timestamp(kind):
        return f"{pa.scalar(raw, pa.timestamp('us')).as_py().isoformat()}{'Z' if kind.tz else ''}"
    return str(pa.scalar(raw, kind).as_py()) if pa.types.is_date(kind) else raw
