"""A Delta table as one stream finds it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import pyarrow as pa
import pyarrow.fs as pafs
from deltalake import DeltaTable

from engine.connectors.lake import history
from engine.connectors.lake.commit import Commit
from engine.connectors.lake.parts import Part, among, marks_for, parts_of
from engine.connectors.lake.place import Place, explained
from engine.connectors.lake.source import LakeSource
from engine.connectors.lake.types import schema_of, stored_type
from engine.errors import LoadError
from engine.report import Report
from engine.target import Rows, Write, Written, is_own, rows_of

# What a writer has to honour, and files written past the library would not.
_RULES = {
    "delta.constraints.": "constraints",
    "delta.invariants": "invariants",
    "delta.generationExpression": "generated columns",
    "delta.identity.": "identity columns",
    "delta.columnMapping.id": "column mapping",
}
_FEATURES = {"deletionVectors": "deletion vectors", "rowTracking": "row tracking"}


class LakeTarget(LakeSource):
    def open(self, table: str, stream: str) -> LakeTable:
        return LakeTable(Place(self.settings, table), stream)


class LakeTable:
    primary_key: tuple[str, ...] = ()

    def __init__(self, place: Place, stream: str, version: int | None = None) -> None:
        self._place, self._stream = place, stream
        self._table = table = place.open(version)
        self.schema = schema_of(table) if table else None
        with explained(place.subject):
            self.receipt = history.receipt_of(table, stream) if table else None
        if table and (rule := _unsupported(table, self.schema)):
            raise LoadError(f"{place.subject} uses {rule}, so LoaderUI can read it but not write it.")

    def disturbance(self) -> str | None:
        restored = self._table and self.receipt and history.was_restored(self._table, self._place, self.receipt)
        return "was restored to an earlier version" if restored else None

    def store_as(self, field: pa.Field) -> pa.Field:
        kind = stored_type(field.type)
        return pa.field(field.name, pa.string() if kind is None else kind)

    def has(self, rows: Rows) -> bool:
        return any(self._counts(rows))

    def count(self, rows: Rows) -> int:
        return sum(self._counts(rows))

    @contextmanager
    def read(self, rows: Rows, columns: list[str]) -> Iterator[pa.RecordBatchReader]:
        assert self.schema is not None
        schema = pa.schema([pa.field(name, self.schema.field(name).type) for name in columns])
        yield pa.RecordBatchReader.from_batches(
            schema, (batch for part in self._parts for batch in self._batches(part, rows, schema))
        )

    def commit(self, write: Write, rows: pa.RecordBatchReader, ready: Callable[[], None], report: Report) -> Written:
        if write.pre_sql or write.post_sql:
            raise LoadError("A lake runs no SQL. Remove the job's pre and post SQL.")
        return Commit(self._place, self._stream, self._table, self.receipt, write, report).run(rows, ready)

    @contextmanager
    def before(self, receipt: int) -> Iterator[pa.RecordBatchReader]:
        assert self._table
        version = history.version_before(self._table, self._place, self._stream, receipt, marked=is_own(self.schema))
        earlier, mine = LakeTable(self._place, self._stream, version), rows_of(self._stream, self.schema)
        assert earlier.schema is not None
        needed = [part.path for part in earlier._parts if part.matches(mine) is not False]
        with explained(self._place.subject):
            if any(each.type == pafs.FileType.NotFound for each in self._place.files.get_file_info(needed)):
                raise LoadError("The files that this load replaced have been vacuumed, so it cannot be undone.")
        with earlier.read(mine, earlier.schema.names) as rows:
            yield rows

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_of(self._table, self._place) if self._table else []

    def _counts(self, rows: Rows) -> Iterator[int]:
        for part in self._parts:
            if part.rows is not None and part.matches(rows):
                yield part.rows
            else:
                assert self.schema is not None
                yield from map(len, self._batches(part, rows, pa.schema([self.schema.field(0)])))

    def _batches(self, part: Part, rows: Rows, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        if verdict := part.matches(rows):
            yield from part.batches(self._place, schema)
        elif verdict is None:
            telling = [field for field in marks_for(rows, self.schema) if field.name not in schema.names]
            for batch in part.batches(self._place, pa.schema([*schema, *telling])):
                yield batch.filter(among(batch, rows)).select(schema.names)


def _unsupported(table: DeltaTable, schema: pa.Schema) -> str | None:
    said = [*table.metadata().configuration, *(key.decode() for field in schema for key in field.metadata or ())]
    rules = [rule for prefix, rule in _RULES.items() if any(each.startswith(prefix) for each in said)]
    features = [_FEATURES[name] for name in table.protocol().writer_features or () if name in _FEATURES]
    return ", ".join([*rules, *features]) or None
